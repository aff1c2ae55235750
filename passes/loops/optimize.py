"""The Hopper part of `optimize`: a function gets a schedule, or else has its dots rewritten in place.

Each rewrite is imported only once there is work for it.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from xdsl.dialects.builtin import ModuleOp

from tritonlite.analysis.dependence.graph import Dependences
from tritonlite.analysis.wgmma.chains import dot_chains, dot_loops
from tritonlite.analysis.wgmma.producers import made_for
from tritonlite.diagnostics import collecting
from tritonlite.dialects import arith, tt
from tritonlite.dialects.types import as_tensor
from tritonlite.ir.flow import functions
from tritonlite.passes.editing import replace, twin_of
from tritonlite.passes.loops.choice import paying_schedule
from tritonlite.passes.operands.operand_layouts import lay_out_operands
from tritonlite.passes.wgmma.optimize import optimize_dots, speed_up_conversions
from tritonlite.sync.running_dots import Dot, InFlight, Wait

if TYPE_CHECKING:
    from tritonlite.passes.optimize import Rewrites, ScheduleKind


def optimize_hopper(module: ModuleOp, rewrites: Rewrites, schedule: ScheduleKind, reorder: bool) -> None:
    for place, function in enumerate(functions(module)):
        if rewrites != "all":
            optimize_dots(function, rewrites)
            continue
        kind = paying_schedule(function) if schedule == "auto" else schedule
        if reorder and kind != "none":
            from tritonlite.passes.loops.merge_scales import merge_scales

            merge_scales(function)
            kind = paying_schedule(function) if schedule == "auto" else schedule
        if kind == "none" or not _schedule(module, place, kind, is_asked=schedule != "auto"):
            optimize_dots(functions(module)[place], rewrites)
        _skip_masks(functions(module)[place])


def _schedule(module: ModuleOp, place: int, kind: ScheduleKind, is_asked: bool) -> bool:
    """Returns whether the function got partitions. If not, it is as it was."""
    from tritonlite.passes.loops.overlap_dots import OverlapDotsPass
    from tritonlite.passes.loops.specialize_warps import SpecializeWarpsPass

    given = twin_of(function := functions(module)[place])
    with collecting() as sink:
        converts = _take_whole_tiles(function)
    if not SpecializeWarpsPass(only_apart=not is_asked, hold_a=kind == "overlap").specialize(module, place):
        replace(functions(module)[place], given)
        return False
    given.drop_all_references()
    sink.pass_on()
    if kind == "overlap":
        OverlapDotsPass().run(module)
    elif not converts:
        optimize_dots(functions(module)[place], "all")
    return True


def _take_whole_tiles(function: tt.FuncOp) -> bool:
    """One warpgroup converts its weights under the other's dot, so neither needs steps. Returns if any do."""
    from tritonlite.passes.loops.scales import prefetch_scales
    from tritonlite.passes.wgmma.steps import StepPlan, subtile

    graph = Dependences(function)
    loops = dot_loops(graph.flight.dots)
    if sum(map(lay_out_operands, loops)):
        graph = Dependences(function)
    chains = dot_chains(dot for dot in graph.flight.dots if dot.parent_op() in loops)
    chains = [chain for chain in chains if not any(isinstance(op, Dot | Wait) for op in made_for(chain.dots))]
    subtile(graph, [(chain, StepPlan(chain.k, 0)) for chain in chains])
    for loop in loops:
        speed_up_conversions(loop.body.block)
        if chains:
            prefetch_scales(loop, Dependences(function))
    return bool(chains)


def _skip_masks(function: tt.FuncOp) -> None:
    selects = (
        op for op in function.walk() if isinstance(op, arith.SelectOp) and as_tensor(op.condition.type)
    )
    if masked := {op.parent_op() for op in selects}:
        from tritonlite.passes.loops.skip_masks import skip_masks

        for loop in dot_loops(InFlight(function).dots):
            if loop in masked:
                skip_masks(loop)
