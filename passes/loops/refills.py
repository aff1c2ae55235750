"""What lets a slot be refilled: a CTA barrier after the wait for its dot.

Triton puts a barrier between a dot and the refill of its tile, but anywhere between them. If it needs one
before the dot's wait for another reason, it adds no second, and a copy can start under a slower warp's dot.
"""

from __future__ import annotations

from collections.abc import Iterable
from itertools import islice, pairwise

from xdsl.ir import Operation

from tritonlite.analysis.dependence.graph import Dependences
from tritonlite.analysis.dependence.rules import Act
from tritonlite.analysis.wgmma.chains import dot_chains
from tritonlite.analysis.wgmma.rings import COPIES
from tritonlite.dialects import gpu, ttg, ttng
from tritonlite.dialects.traits import SHARED
from tritonlite.passes.editing import insert_before
from tritonlite.passes.loops.schedule import LoopSchedule
from tritonlite.sync.running_dots import Dot, Wait
from tritonlite.syntax.rules import int_of

REFILLS = ttng.BarrierExpectOp | ttg.AsyncCommitGroupOp | COPIES


def synchronize(ops: Iterable[Operation]) -> None:
    """Puts a barrier before each."""
    for op in ops:
        insert_before(op, gpu.BarrierOp.make(op))


def writes_shared(graph: Dependences, op: Operation) -> bool:
    return any(touch.space is SHARED and touch.act is Act.WRITE for touch in graph.of(op))


def ops_behind_waits(schedule: LoopSchedule, graph: Dependences) -> list[Operation]:
    """Those that need a barrier of ours, in a schedule that keeps the loop's waits for its dots."""
    order, found = schedule.order, dict[Operation, None]()
    for earlier, wait in pairwise(order):
        is_crowded = earlier in schedule.ahead and any(touch.space is SHARED for touch in graph.of(earlier))
        if isinstance(wait, Wait) and is_crowded and _frees_a_tile(wait, schedule, graph):
            refills = (op for op in order[schedule.place[wait] :] if _touches_ring(graph, op))
            found[next(refills, order[-1])] = None
    if any(isinstance(op, Wait) for op in order):
        last = [op for op in order if isinstance(op, Dot | Wait)][-1]
        early = (op for op in order[: schedule.place[last]] if isinstance(op, COPIES))
        found |= dict.fromkeys(islice((op for op in early if last.is_before_in_block(op)), 1))
    return list(found)


def _frees_a_tile(wait: Wait, schedule: LoopSchedule, graph: Dependences) -> bool:
    chains = dot_chains(op for op in schedule.order if isinstance(op, Dot))
    not_last = {dot for chain in chains for dot in chain.dots[:-1]}
    return not all(entry <= not_last for entry in graph.flight.before(wait)[int_of(wait.pendings) :])


def _touches_ring(graph: Dependences, op: Operation) -> bool:
    writes = any(touch.space is SHARED and touch.act in (Act.WRITE, Act.MBARRIER) for touch in graph.of(op))
    return writes and not isinstance(op, ttng.BarrierExpectOp)
