"""The edges that a consumer may break, since its arrival only hands a ring's slot back to the producer."""

from __future__ import annotations

from itertools import takewhile

from xdsl.ir import Operation, SSAValue

from tritonlite.analysis.dependence.graph import Dependences, Edge, EdgeKind
from tritonlite.analysis.dependence.rules import Act
from tritonlite.analysis.wgmma.rings import COPIES
from tritonlite.dialects import tt, ttg, ttng
from tritonlite.dialects.traits import is_pure
from tritonlite.ir.nesting import team_of
from tritonlite.ir.order import ops_from
from tritonlite.sync.running_dots import Dot

_PASSES_ARRIVALS = Dot | tt.LoadOp | ttg.LocalLoadOp | ttng.WaitBarrierOp | ttng.ArriveBarrierOp


def holds_up(graph: Dependences, dot: Dot, op: Operation, trips: int) -> bool:
    """Whether `op`, that many trips after `dot`, must not start while the dot reads shared memory."""
    if isinstance(op, ttng.ArriveBarrierOp) and (buffers := _handed_back(graph, op)) is not None:
        return any(buffer in buffers for tile in (dot.a, dot.b) for buffer in graph.views.buffers_of(tile))
    if is_pure(op) or isinstance(op, Dot):
        return False
    edge = graph.edge(dot, op, max(trips, 0))
    return edge is not None and edge.kind is not EdgeKind.COUNT


def _handed_back(graph: Dependences, arrive: ttng.ArriveBarrierOp) -> set[SSAValue] | None:
    """The buffers that another partition fills once it has waited for `arrive`. None if it does more."""
    own, barriers = team_of(arrive)[1], set(graph.views.buffers_of(arrive.alloc))
    found = set[SSAValue]()
    for wait in graph.events:
        if isinstance(wait, ttng.WaitBarrierOp) and not barriers.isdisjoint(
            graph.views.buffers_of(wait.alloc)
        ):
            guarded = takewhile(lambda op: not isinstance(op, ttng.WaitBarrierOp), ops_from(wait.next_op))
            copies = [op for op in guarded if isinstance(op, COPIES)]
            if not copies or team_of(wait)[1] is own:
                return None
            found.update(buffer for copy in copies for buffer in graph.views.buffers_of(copy.dst))
    return found or None


def is_excused(graph: Dependences, edge: Edge) -> bool:
    """A fence is for the threads' own accesses, and not for a dot's."""
    is_fence = isinstance(edge.first, Dot) and isinstance(edge.second, ttng.FenceAsyncSharedOp)
    return is_fence or _only_hands_back_others(graph, edge)


def _only_hands_back_others(graph: Dependences, edge: Edge) -> bool:
    """An arrival that frees a ring's slot need only follow the reads of that ring.

    It may follow the wait for the next tile, as a ring has two slots. One with a predicate is a trip late
    already, and may not.
    """
    arrive = edge.second if isinstance(edge.second, ttng.ArriveBarrierOp) else edge.first
    if not isinstance(arrive, ttng.ArriveBarrierOp) or edge.kind is not EdgeKind.ORDER:
        return False
    if (buffers := _handed_back(graph, arrive)) is None:
        return False
    if arrive is edge.first:
        if arrive.pred is not None and isinstance(edge.second, ttng.WaitBarrierOp):
            return False
        return isinstance(edge.second, _PASSES_ARRIVALS | ttg.LocalAllocOp | ttng.FenceAsyncSharedOp)
    touched = (buffer for touch in graph.of(edge.first) if touch.act is Act.READ for buffer in touch.buffers)
    return isinstance(edge.first, _PASSES_ARRIVALS) and buffers.isdisjoint(touched)
