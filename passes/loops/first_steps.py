"""Loads, and perhaps converts, the next trip's first pieces of A while this trip's last dots run."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import Operation

from tritonlite.analysis.dependence.graph import Dependences
from tritonlite.analysis.values.contraction import MAY_ROUND_DIFFERENTLY, paired_ops
from tritonlite.analysis.wgmma.chains import dot_chains
from tritonlite.analysis.wgmma.producers import made_for
from tritonlite.diagnostics import remark
from tritonlite.dialects import scf, ttg, ttng
from tritonlite.dialects.traits import is_pure
from tritonlite.dialects.types import as_tensor
from tritonlite.passes.loops.expander import expand
from tritonlite.passes.loops.schedule import LoopSchedule
from tritonlite.sync.running_dots import Dot, next_wait
from tritonlite.wording import counted

_NOT_READY = "the next trip's A is not ready before this trip ends"


def prefetch_steps(
    loop: scf.ForOp, graph: Dependences, count: int, convert: bool, only_overlapped: bool
) -> bool:
    """Returns whether it did.

    The loads go before the trip's last wait, with the waits that say that their data has landed. Where the
    rest of the trip is what brings that data, they go to its end, unless `only_overlapped`.
    """
    written = LoopSchedule.of(loop)
    dots = [op for op in written.order if isinstance(op, Dot)]
    if not (chains := dot_chains(dots)):
        return False
    makers = made_for(chains[0].dots[:count])
    loads = [op for op in makers if isinstance(op, ttg.LocalLoadOp)]
    reason = _why_never(loads, graph)
    anchors = [*filter(None, [next_wait(dots[-1])]), *([] if only_overlapped else [loop.terminator])]
    for anchor in () if reason else anchors:
        schedule = written.moved_ahead(_with_their_waits(written, loads, graph), anchor)
        is_later = written.place[loads[-1]] > written.place[anchor]
        reason = _NOT_READY if schedule is None or is_later else schedule.obstacle(graph)
        if schedule is not None and reason is None:
            expand(_with_their_math(schedule, makers if convert else (), anchor), graph)
            remark(loop, f"prefetched {counted(len(loads), 'shared load')} for the next trip")
            return True
    remark(chains[0].dots[0], f"not prefetched: {reason or _NOT_READY}")
    return False


def _why_never(loads: Sequence[ttg.LocalLoadOp], graph: Dependences) -> str | None:
    if not loads:
        return "the first step loads nothing from shared memory in this trip"
    if graph.has_partners:
        return "after the last trip, another partition or CTA may be filling that buffer"
    return None if graph.fragile.isdisjoint(loads) else MAY_ROUND_DIFFERENTLY


def _with_their_waits(
    written: LoopSchedule, loads: Sequence[Operation], graph: Dependences
) -> list[Operation]:
    return [
        op
        for op in written.order[: written.place[loads[-1]] + 1]
        if op in loads
        or isinstance(op, ttg.AsyncWaitOp)
        or (isinstance(op, ttng.WaitBarrierOp) and graph.why_not_after(op, loads))
    ]


def _with_their_math(schedule: LoopSchedule, makers: Sequence[Operation], wait: Operation) -> LoopSchedule:
    """As much as needs only what is known a trip ahead. It follows the wait, which frees its registers.

    A product and its sum stay, since they are fused only where they share a block.
    """
    paired = paired_ops(schedule.loop.walk()) if makers else set[Operation]()
    before = wait if wait.next_op is None else schedule.after(wait)
    for op in makers:
        is_plain = is_pure(op) and not op.regions and op not in paired and as_tensor(op.results[0].type)
        if is_plain and any(used.owner in schedule.ahead for used in op.operands):
            more = schedule.moved_ahead([op], before)
            if more is not None and paired.isdisjoint(more.recomputed):
                schedule = more
                before = more.after(op)
    return schedule
