"""Shortens chains of conversions, and removes those that move nothing."""

from __future__ import annotations

from tritonlite.analysis.cluster.conversions import Conversion, Decision, Strategy, plan_between
from tritonlite.diagnostics import record, remark
from tritonlite.dialects import ttg
from tritonlite.layout.conversion import ConversionPlan, Scope
from tritonlite.passes.editing import replace


def fold(found: tuple[Conversion, ...]) -> list[Conversion]:
    """Takes conversions in program order, and returns those that are left, with their new plans."""
    plans = {conversion.op: conversion.plan for conversion in found}
    # A conversion that loses one of two users may now fold into the other, which was met earlier.
    while _fold_once(plans):
        pass
    return [Conversion(op, plan) for op, plan in plans.items()]


def _fold_once(plans: dict[ttg.ConvertLayoutOp, ConversionPlan]) -> bool:
    count, shortened = len(plans), False
    for op in list(plans):
        while isinstance(inner := op.src.owner, ttg.ConvertLayoutOp) and inner in plans:
            direct = plan_between(inner.src.type, op.result.type)
            if direct is None or not _may_skip(inner, op, direct, plans[op]):
                break
            op.operands[0], plans[op], shortened = inner.src, direct, True
            if inner.result.first_use is None:
                _remove(inner, plans.pop(inner), "the next conversion starts from its source")
        if op.src.type == op.result.type:
            _remove(op, plans.pop(op), "its result has its source's layout")
    for op, plan in list(plans.items()):
        if plan.scope is Scope.NONE and _users_take_any_layout(op):
            _remove(op, plans.pop(op), "it moves nothing, and its users take any layout")
    return shortened or len(plans) < count


def _may_skip(
    inner: ttg.ConvertLayoutOp, outer: ttg.ConvertLayoutOp, direct: ConversionPlan, now: ConversionPlan
) -> bool:
    """It must not repeat a wider move that others still need, nor carry one into a loop."""
    if inner.force_warp_shuffle is not None or outer.force_warp_shuffle is not None:
        return False
    replaces_both = inner.result.has_one_use() and inner.parent is outer.parent
    return replaces_both or (direct.scope.reach, direct.remote_bytes) <= (now.scope.reach, now.remote_bytes)


def _users_take_any_layout(op: ttg.ConvertLayoutOp) -> bool:
    users = [use.operation for use in op.result.uses]
    return bool(users) and all(isinstance(user, ttg.LocalAllocOp | ttg.LocalStoreOp) for user in users)


def _remove(op: ttg.ConvertLayoutOp, plan: ConversionPlan, why: str) -> None:
    record(op, Decision(plan, Strategy.FOLDED, why))
    remark(op, f"conversion folded: {why}")
    replace(op, [op.src])
