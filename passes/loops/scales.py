"""Loads a loop's scales and zero points from global memory one trip ahead."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate
from math import prod

from xdsl.ir import SSAValue

from tritonlite.analysis.dependence.graph import Crossing, Dependences, EdgeKind
from tritonlite.analysis.memory.register_budget import carried_registers, loop_registers, tile_budget
from tritonlite.analysis.memory.registers import registers_per_thread
from tritonlite.analysis.values.analysis import Values
from tritonlite.analysis.values.contraction import MAY_ROUND_DIFFERENTLY
from tritonlite.analysis.wgmma.chains import has_register_a
from tritonlite.analysis.wgmma.producers import AnyDot, made_for
from tritonlite.diagnostics import remark
from tritonlite.dialects import arith, scf, tt, ttng
from tritonlite.dialects.types import shape_of
from tritonlite.passes.editing import Builder, Carried, set_operands
from tritonlite.passes.loops.expander import expand, mask_with
from tritonlite.passes.loops.schedule import LoopSchedule
from tritonlite.wording import counted

_MOST_REGISTERS = 8
_MOST_REGISTERS_IN_ALL = 16
"""Each load that goes ahead holds its registers for a whole trip, and an unrolled loop has many."""
_SMALLEST_GROUP = 8
"""A load is taken for scales if this many weights share each of its own."""


def _scale_loads(loop: scf.ForOp, dots: Sequence[AnyDot]) -> list[tt.LoadOp]:
    tiles = (prod(shape_of(used.type)) for dot in dots for used in (dot.a, dot.b))
    most = max(tiles) * len(dots) // _SMALLEST_GROUP
    loads = [
        op
        for op in made_for(dots, with_b=True)
        if isinstance(op, tt.LoadOp)
        and shape_of(op.ptr.type) == shape_of(op.result.type)
        and prod(shape_of(op.result.type)) <= most
        and registers_per_thread(op.result) <= _MOST_REGISTERS
    ]
    operands = sum(registers_per_thread(dot.a) for dot in dots if has_register_a(dot))
    spare = tile_budget(loop) - loop_registers(loop) - operands
    packed = accumulate(registers_per_thread(load.result) for load in loads)
    # This trip's scales and the next one's are held at once.
    held = accumulate(2 * carried_registers(load.result) for load in loads)
    return [
        load
        for load, few, many in zip(loads, packed, held)
        if few <= _MOST_REGISTERS_IN_ALL and many <= spare
    ]


def prefetch_scales(loop: scf.ForOp, graph: Dependences) -> bool:
    """Returns whether it did.

    No pointers are assumed to differ. After a conditional store, as in a persistent loop, the loads are
    repeated. After a store on every trip, or anything that orders them, they wait until the end of the trip.
    """
    written = LoopSchedule.of(loop)
    if not (candidates := _scale_loads(loop, [op for op in written.order if isinstance(op, AnyDot)])):
        return False
    fences = list(dict.fromkeys(edge.first for edge in Crossing(graph, written.order).edges(candidates[0])))
    branches = [
        op for op in fences if isinstance(op, scf.IfOp) and _only_stores_if_taken(op, candidates[0], graph)
    ]
    anchor = written.order[0] if branches == fences else loop.terminator
    loads: list[tt.LoadOp] = []
    for load in candidates:
        if edge := graph.why_not_before(load, written.order[: written.place[load] + 1]):
            remark(load, f"not prefetched: {edge.reason}")
        elif graph.may_be_stored_to(load.ptr):
            # Other threads' stores may be ordered only by the barriers that Triton adds to each trip.
            remark(load, "not prefetched: the kernel stores through the same pointer")
        elif load in graph.fragile:
            remark(load, f"not prefetched: {MAY_ROUND_DIFFERENTLY}")
        elif written.moved_ahead([load], anchor) is None:
            remark(load, "not prefetched: its next address is not known early")
        else:
            loads.append(load)
    if not loads or (schedule := written.moved_ahead(loads, anchor)) is None:
        return False
    carried = expand(schedule, graph)
    if branches and branches == fences:
        _load_again(loop, [carried[load.result] for load in loads], [op.condition for op in branches[::-1]])
    remark(loop, f"prefetched {counted(len(loads), 'global load')} for the next trip")
    return True


def load_small_tensors_first(loop: scf.ForOp, graph: Dependences) -> None:
    """Before the trip's first dot. ptxas moves no load up past a wait for an mbarrier."""
    schedule = written = LoopSchedule.of(loop)
    first = next((op for op in written.order if isinstance(op, AnyDot)), loop.terminator)
    loads = [op for op in written.order[written.place[first] :] if isinstance(op, tt.LoadOp)]
    held = 0
    for load in loads:
        # Triton loads equal pointers once.
        registers = registers_per_thread(load.result) if Values().of(load.ptr).varies else 1
        moved = schedule.moved_up([load], first) if held + registers <= _MOST_REGISTERS else None
        if moved is not None and moved.obstacle(graph) is None:
            schedule, held = moved, held + registers
    if held:
        expand(schedule, graph)


def _only_stores_if_taken(branch: scf.IfOp, load: tt.LoadOp, graph: Dependences) -> bool:
    """A wait for TMA stores counts as a store."""
    leaves = [op for op in branch.walk() if not isinstance(op, scf.IfOp | scf.ForOp | ttng.TMAStoreWaitOp)]
    only_stores = all(edge.kind is EdgeKind.MEMORY for edge in Crossing(graph, leaves).edges(load))
    return only_stores and not graph.why_not_before(load, branch.else_region.walk())


def _load_again(loop: scf.ForOp, scales: Sequence[Carried], stored: list[SSAValue]) -> None:
    builder, condition = Builder(loop.terminator), stored[0]
    for other in stored[1:]:
        condition = builder.make(arith.OrIOp, condition, lhs=condition, rhs=other)
    for scale in scales:
        early = loop.terminator.values[scale.result.index].owner
        assert isinstance(early, tt.LoadOp)
        again = early.clone()
        mask_with(builder, again, condition)
        set_operands(again, other=early.result)
        scale.set_next(builder.add(again).result)
