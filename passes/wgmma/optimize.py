"""What `optimize` does to the dots of a function. Each rewrite is imported only once there is work for it."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from itertools import filterfalse
from typing import TYPE_CHECKING

from xdsl.ir import Block, Operation

from tritonlite.analysis.async_order.findings import Hazards
from tritonlite.analysis.dependence.graph import Dependences
from tritonlite.analysis.memory.shared_memory import shared_use
from tritonlite.analysis.memory.shared_scratch import likely_excess, surely_fits
from tritonlite.analysis.values.casts import TO_FLOAT
from tritonlite.analysis.wgmma.chains import DotChain, dot_chains, dot_loops, has_register_a, why_not_subtiled
from tritonlite.analysis.wgmma.producers import AnyDot, made_for
from tritonlite.checks.hazards import rule_of
from tritonlite.diagnostics import collecting, remark
from tritonlite.dialects import scf, tt, ttg
from tritonlite.dialects.types import bits_of
from tritonlite.hardware.shared_memory import shared_memory_limit
from tritonlite.ir.nesting import loop_of, team_of
from tritonlite.ir.target import compute_capability
from tritonlite.passes.editing import insert_before, replace, twin_of
from tritonlite.passes.hazards.repair import repair_hazards
from tritonlite.passes.operands.lean_copies import lean_copies
from tritonlite.passes.operands.mma_sync import speed_up_unpacking, unpacking_loops
from tritonlite.passes.operands.operand_layouts import lay_out_operands
from tritonlite.passes.wgmma.waits import pin_accumulators, repair_races
from tritonlite.sync.hazards import Hazard
from tritonlite.sync.running_dots import Dot

if TYPE_CHECKING:
    from tritonlite.passes.optimize import Rewrites
    from tritonlite.passes.wgmma.cost import Choice

_ESTIMATE_ERROR = 1024


def optimize_dots(function: tt.FuncOp, rewrites: Rewrites) -> None:
    """Rewrites each loop of dots as the cost model says, and repairs every hazard.

    A rewrite changes the timing by which stock Triton may win a race. So a function keeps its rewrites only
    if the trace of the result is whole and clean.
    """
    graph = Dependences(function)
    looped = [dot for dot in graph.flight.dots if loop_of(dot)]
    unpacking = unpacking_loops(function)
    if rewrites == "none" or not (unpacking or any(map(_may_gain, looped))):
        for dot in filterfalse(has_register_a, looped if rewrites == "all" else ()):
            remark(dot, why_not_subtiled(dot))
        repair_hazards(function)
        return
    given = twin_of(function)
    with collecting() as sink:
        if sum(map(lay_out_operands, dot_loops(looped))):
            graph = Dependences(function)
        _rewrite_loops(function, looped, graph, only_convert=rewrites == "mild")
        for loop in unpacking:
            speed_up_unpacking(loop, function, prefetch=rewrites == "all")
        obstacle = _obstacle(repair_hazards(function))
        if rewrites == "all":
            for loop in dot_loops(op for op in function.walk() if isinstance(op, AnyDot)):
                lean_copies(loop)
    if obstacle is not None:
        remark(obstacle[0], f"not rewritten for speed: {obstacle[1]}")
        replace(function, given)
        optimize_dots(given, "none")
    elif size := _overflow(function, given):
        remark(function, f"not rewritten in full: that would take about {size} bytes of shared memory")
        replace(function, given)
        optimize_dots(given, "mild" if rewrites == "all" else "none")
    else:
        sink.pass_on()


def _overflow(function: tt.FuncOp, given: tt.FuncOp) -> int | None:
    """What `function` is likely to need, if that is more than `given` does and may be more than there is."""
    limit = shared_memory_limit(compute_capability(function) or 0)
    if limit is None or surely_fits(function, limit - _ESTIMATE_ERROR):
        return None
    if not (size := likely_excess(shared_use(function), limit - _ESTIMATE_ERROR)[0]):
        return None
    insert_before(function, given)  # for the module's target
    before = likely_excess(shared_use(given), 0)[0]
    given.detach()
    return size if size > before else None


def _may_gain(dot: Dot) -> bool:
    """Some operand is computed in the loop."""
    return has_register_a(dot) or any(isinstance(op, ttg.LocalAllocOp) for op in made_for([dot], with_b=True))


def _obstacle(hazards: Hazards) -> tuple[Operation, str] | None:
    """A partition that waits for ever on some inputs does so at any speed."""
    for finding in hazards.findings:
        fault = finding.incident
        is_steady = fault.hazard is Hazard.NEVER_COMPLETES and not (fault.timing or finding.certain)
        if not (is_steady and team_of(fault.op)[0]):
            return fault.op, f"a hazard is left ({rule_of(finding).name}), which other timing could expose"
    return next(((gap.op, f"hazards could not be ruled out, as {gap.why}") for gap in hazards.gaps), None)


def _rewrite_loops(
    function: Operation, looped: Sequence[Dot], graph: Dependences, only_convert: bool
) -> None:
    blocks = dict.fromkeys(dot.parent for dot in looped if dot.parent)
    if only_convert:
        for block in blocks:
            speed_up_conversions(block)
        return
    for dot in filterfalse(has_register_a, looped):
        remark(dot, why_not_subtiled(dot))
    chains = dot_chains(looped)
    choices = _take_steps(chains, graph) if chains else {}
    makers = {block: speed_up_conversions(block) for block in blocks}
    if choices:
        # What follows places ops by a trip's waits, so the new steps get theirs first.
        repair_races(function)
        graph = Dependences(function)
    for block in blocks:
        if isinstance(loop := block.parent_op(), scf.ForOp):
            may_have_scales = any(isinstance(op, tt.LoadOp) for op in makers[block])
            _move_ops(loop, choices.get(block), may_have_scales, graph)


def _take_steps(chains: Sequence[DotChain], graph: Dependences) -> dict[Block | None, Choice]:
    """Returns, per block, the first choice that has work to overlap."""
    from tritonlite.passes.wgmma.cost import Body, choose
    from tritonlite.passes.wgmma.steps import StepPlan, subtile

    chosen: list[tuple[DotChain, StepPlan]] = []
    paying: dict[Block | None, Choice] = {}
    body_of = cache(Body.of)
    for chain in chains:
        choice = choose(chain, body_of(chain.dots[0].parent))
        steps = "leaves the dots as they are" if choice.k is None else f"takes K in steps of {choice.k}"
        remark(chain.dots[0], f"the cost model {steps}: {choice.reason}")
        if choice.k is not None:
            chosen.append((chain, StepPlan(choice.k, choice.loads_ahead, choice.running)))
        if choice.overlaps:
            paying.setdefault(chain.dots[0].parent, choice)
    subtile(graph, chosen)
    return paying


def speed_up_conversions(block: Block) -> list[Operation]:
    """Those of the dots' operands. Returns the ops that made those operands."""
    dots = [op for op in block.ops if isinstance(op, Dot)]
    makers = made_for(dots, with_b=True)
    # Weights that are unpacked from words into B gain too little to risk the registers that it may take.
    from_bytes = any(
        isinstance(op, tt.LoadOp | ttg.LocalLoadOp) and bits_of(op.result.type) == 8 for op in makers
    )
    converted = makers if from_bytes else made_for(dots)
    if any(isinstance(op, TO_FLOAT) for op in converted):
        from tritonlite.passes.convert.fast_convert import convert_fast

        convert_fast(converted)
    return makers


def _move_ops(loop: scf.ForOp, choice: Choice | None, may_have_scales: bool, graph: Dependences) -> None:
    if choice:
        pin_accumulators(loop, graph.flight)
    if may_have_scales:
        from tritonlite.passes.loops.scales import prefetch_scales

        prefetch_scales(loop, graph)
    if choice and choice.prefetch:
        from tritonlite.passes.loops.first_steps import prefetch_steps

        prefetch_steps(loop, graph, count=1, convert=True, only_overlapped=True)
    if choice:
        from tritonlite.passes.loops.group_barriers import GroupBarriersPass

        GroupBarriersPass().group(loop, graph)
