"""The Hopper part of `optimize`. Each rewrite is imported only once there is work for it."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import filterfalse
from typing import TYPE_CHECKING

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation

from tritonlite.analysis.flow import functions
from tritonlite.analysis.producers import made_for
from tritonlite.analysis.wgmma import Dot
from tritonlite.analysis.wgmma_chains import DotChain, dot_chains, has_register_a, why_not_subtiled
from tritonlite.analysis.wgmma_motion import Facts
from tritonlite.diagnostics import remark
from tritonlite.dialects import arith, scf, tt
from tritonlite.passes.wgmma.waits import pin_accumulators, repair_races
from tritonlite.syntax.nesting import enclosing
from tritonlite.wording import counted

if TYPE_CHECKING:
    from tritonlite.passes.wgmma.cost import Choice

_WIDENS = (arith.SIToFPOp, arith.UIToFPOp, arith.ExtFOp, tt.FpToFpOp)


def optimize_hopper(ctx: Context, module: ModuleOp) -> None:
    """Rewrites each loop of register-A dots as the cost model says, and repairs every register race."""
    for function in functions(module):
        facts, choices = Facts(function), dict[Operation | None, "Choice"]()
        if chains := dot_chains(filter(_is_in_a_loop, facts.flight.dots)):
            choices = _take_steps(chains, facts)
            facts = Facts(function)
        by_block: dict[Block | None, list[Dot]] = {}
        for dot in filter(_is_in_a_loop, facts.flight.dots):
            by_block.setdefault(dot.parent, []).append(dot)
        for dots in by_block.values():
            _rewrite_block(dots, choices.get(dots[0].parent_op()), facts)
        if count := repair_races(function):
            remark(function, f"repaired {counted(count, 'register race')}")


def _is_in_a_loop(op: Operation) -> bool:
    return enclosing(op, scf.ForOp, scf.WhileOp) is not None


def _take_steps(chains: Sequence[DotChain], facts: Facts) -> dict[Operation | None, Choice]:
    """Returns, per loop, the first choice that has work to overlap."""
    from tritonlite.passes.wgmma.cost import choose
    from tritonlite.passes.wgmma.steps import Steps, subtile

    chosen: list[tuple[DotChain, Steps]] = []
    paying: dict[Operation | None, Choice] = {}
    for chain in chains:
        choice = choose(chain)
        steps = "leaves the dots as they are" if choice.k is None else f"takes K in steps of {choice.k}"
        remark(chain.dots[0], f"the cost model {steps}: {choice.reason}")
        if choice.k is not None:
            chosen.append((chain, Steps(choice.k, choice.loads_ahead)))
        if choice.overlaps:
            paying.setdefault(chain.dots[0].parent_op(), choice)
    if chosen:
        subtile(facts, chosen)
        # What follows places ops by a trip's waits, so the new steps get theirs at once.
        repair_races(facts.function)
    return paying


def _rewrite_block(dots: Sequence[Dot], choice: Choice | None, facts: Facts) -> None:
    for dot in filterfalse(has_register_a, dots):
        remark(dot, why_not_subtiled(dot))
    makers = made_for(dots, with_b=True)
    if any(isinstance(op, _WIDENS) for op in makers):
        from tritonlite.passes.fast_convert import convert_fast

        convert_fast(makers)
    if not isinstance(loop := dots[0].parent_op(), scf.ForOp):
        return
    if choice:
        pin_accumulators(loop, facts.flight)
    if any(isinstance(op, tt.LoadOp) for op in makers):
        from tritonlite.passes.wgmma.scales import prefetch_scales

        loop = prefetch_scales(loop, facts)
    if choice and choice.prefetch:
        from tritonlite.passes.wgmma.first_steps import prefetch_steps

        loop = prefetch_steps(loop, facts, count=1, convert=True, only_overlapped=True)
    if choice:
        from tritonlite.passes.group_barriers import GroupBarriersPass

        GroupBarriersPass().group(loop, facts)
