"""Keeps a new schedule only if all of it went through, and the trace of the result is whole and clean."""

from __future__ import annotations

from collections.abc import Callable

from tritonlite.checks.hazards import rule_of
from tritonlite.diagnostics import collecting
from tritonlite.dialects import tt
from tritonlite.passes.editing import replace, twin_of
from tritonlite.passes.hazards.repair import repair_hazards
from tritonlite.passes.loops.schedule import Unschedulable


def attempt(function: tt.FuncOp, rewrite: Callable[[tt.FuncOp], None]) -> Unschedulable | None:
    """If it is refused, `function` is replaced by what it was, and its remarks are dropped."""
    module, given = function.parent_op(), twin_of(function)
    assert module is not None
    attributes = dict(module.attributes)
    try:
        with collecting() as sink:
            rewrite(function)
    except Unschedulable as refusal:
        replace(function, given)
        module.attributes = attributes
        return refusal
    given.drop_all_references()
    sink.pass_on()
    return None


def require_no_hazards(function: tt.FuncOp) -> None:
    """Other timing may expose those that the kernel had, so they are repaired first."""
    hazards = repair_hazards(function)
    for finding in hazards.findings:
        raise Unschedulable(finding.incident.op, f"that would leave a hazard ({rule_of(finding).name})")
    for gap in hazards.gaps:
        raise Unschedulable(gap.op, f"hazards could not be ruled out, as {gap.why}")
