"""The shared buffers that asynchronous work may still be using, and who may get their memory meanwhile."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence

from xdsl.ir import Operation, SSAValue

from tritonlite.analysis.async_order.skeleton import Skeleton
from tritonlite.dialects import ttg, ttng
from tritonlite.dialects.events import Engine
from tritonlite.ir.nesting import op_of, team_of
from tritonlite.sync.accesses import ISSUED_BY_ONE_THREAD, AccessLog, Touch
from tritonlite.sync.clocks import Actor
from tritonlite.sync.hazards import Hazard, Incident


class BusyBuffers:
    """Of one CTA."""

    def __init__(
        self, skeleton: Skeleton, logs: Mapping[SSAValue, AccessLog], report: Callable[[Incident], None]
    ) -> None:
        self._skeleton, self._logs, self._report = skeleton, logs, report
        self._busy = 0
        """A set of `SharedBuffers`."""
        self._inherited: dict[SSAValue, list[tuple[SSAValue, Touch]]] = {}
        """For a buffer allocated empty, the dead ones that other warps were still using, and by what work."""

    def add(self, root: SSAValue) -> None:
        self._busy |= self._skeleton.buffers.bit(root)

    def free(self, op: Operation, root: SSAValue, actor: Actor) -> None:
        for _, touch in self.unfinished(actor, bit := self._skeleton.buffers.bit(root)):
            if not actor.has_waited_for(touch.end):
                self._report(touch.incident(Hazard.EARLY_FREE, op, actor))
        if self._busy & bit:
            self._logs[root].clear(keeping=lambda touch: actor.has_waited_for(touch.end))

    def unfinished(self, actor: Actor, among: int = -1) -> Iterator[tuple[SSAValue, Touch]]:
        """The asynchronous work on these buffers that some warp may not have seen end."""
        for root in self._skeleton.buffers.members(self._busy & among):
            log = self._logs[root]
            work = [each for each in log if each.engine is not Engine.THREADS and not actor.knows(each.end)]
            if not work:
                self._busy &= ~self._skeleton.buffers.bit(root)
            # Triton copies scales even for an MMA that is predicated off. Nothing reads what that copy gets.
            yield from ((root, touch) for touch in work if not isinstance(touch.op, ttng.TMEMCopyOp))

    def take_memory(self, op: Operation, actor: Actor, *, in_partitions: bool) -> None:
        """The allocator may give `op` the memory of any buffer that is not live there."""
        skeleton, awaited = self._skeleton, list[tuple[SSAValue, Touch]]()
        for root, touch in self.unfinished(actor, skeleton.buffers.dead_at(op)) if self._busy else ():
            is_apart = in_partitions and team_of(op_of(root))[1] is not team_of(op)[1]
            if is_apart or not skeleton.takes_memory(op) or skeleton.buffers.begins_during(root, op):
                continue
            if actor.has_waited_for(touch.end):
                awaited.append((root, touch))
            else:
                is_ahead = touch.actor.cta != actor.cta and not actor.knows(touch.start)
                hazard = Hazard.REUSED_BY_CTA if is_ahead else Hazard.REUSED
                self._report(touch.incident(hazard, op, actor, timing=True))
        if isinstance(op, ttg.LocalAllocOp) and op.src is None:
            self._inherited[op.result] = awaited
        else:
            self._overwrite(op, actor, awaited)

    def fill(self, op: Operation, buffer: SSAValue, actor: Actor, *, by_one_thread: bool) -> None:
        """The thread that has waited for a copy may go on to start one, or to initialize a barrier."""
        if inherited := self._inherited.get(buffer):
            safe = ISSUED_BY_ONE_THREAD if by_one_thread else ()
            self._overwrite(
                op, actor, [(root, touch) for root, touch in inherited if touch.engine not in safe]
            )

    def _overwrite(self, op: Operation, actor: Actor, awaited: Sequence[tuple[SSAValue, Touch]]) -> None:
        """Of dead buffers' work, each warp has waited for its own share."""
        for root, touch in awaited:
            if not actor.knows(touch.end) and not self._skeleton.lowering.guards_reuse(op, root):
                self._report(touch.incident(Hazard.REUSED_BY_WARPS, op, actor, timing=True))
