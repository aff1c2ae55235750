"""fbtriton's explicit clusters, whose CTAs each run a program of their own and reach each other by rank."""

from __future__ import annotations

from dataclasses import replace
from math import lcm

from xdsl.ir import Operation

from tritonlite.diagnostics import Severity
from tritonlite.dialects import tt
from tritonlite.dialects.events import Rendezvous
from tritonlite.execute.faults import Fault, FaultKind
from tritonlite.execute.local_memory import View
from tritonlite.execute.state import Partition, Program, Stalled, Steps
from tritonlite.sync.clocks import Actor, Stamp
from tritonlite.sync.mbarrier import Mbarrier
from tritonlite.sync.meetings import AddedMeetings

_WHOLE_CTA = lcm(*range(1, 33))
"""What a CTA counts at the cluster barrier, however many partitions share that."""


class Peers:
    def __init__(self, kernel: tt.FuncOp, size: int, added: AddedMeetings) -> None:
        self.programs: list[Program] = []
        self.starts: list[Stamp] = []
        """Both by rank."""
        self.added = added
        self._barrier = Mbarrier(kernel, size * _WHOLE_CTA)
        self._arrived_in: dict[Partition, int] = {}
        self._visits: dict[tuple[int, Operation, Actor], Stamp] = {}
        self._ends: dict[int, tuple[Operation, Actor]] = {}

    def join(self, partition: Partition) -> None:
        self.programs.append(partition.program)
        self.starts.append(partition.actors[0].start)

    def view_in(self, view: View, rank: int) -> View:
        own = view.buffer
        theirs = self.programs[rank].buffer_of(own.op, own.size_bytes, tensor_memory=own.tensor_memory)
        return replace(view, buffer=theirs)

    def visit(self, partition: Partition, rank: int) -> None:
        """The op that is executing uses the memory of that CTA, which must be running for as long."""
        op, (actor,) = partition.op, partition.actors
        if op is None or rank == partition.program.rank:
            return
        self._visits[rank, op, actor] = actor.step()
        if not actor.knows(self.starts[rank]):
            message = f"{op.name} reaches CTA {rank} before a cluster barrier shows that it has started"
            partition.log.report(Fault(FaultKind.UNSYNCHRONISED, op, message, severity=Severity.WARNING))

    def arrive(self, op: Operation, partition: Partition, *, relaxed: bool) -> bool:
        """Returns false if the last arrival has not been waited for."""
        if partition in self._arrived_in:
            return False
        self._arrived_in[partition] = self._barrier.phase
        clock = partition.actors[0].release(by_every_thread=True, relaxed=relaxed)
        self._barrier.arrive(op, clock, _WHOLE_CTA // partition.program.partitions)
        return True

    def wait(self, op: Operation, partition: Partition) -> Steps:
        phase = self._arrived_in.pop(partition, self._barrier.phase)

        def deadlock() -> Fault:
            message = "this wait can never complete: not every warp of the cluster arrives at its barrier"
            return Fault(FaultKind.DEADLOCK, op, message, self._barrier.last_op, "the last arrival is here")

        while self._barrier.phase <= phase:
            yield Stalled(lambda: self._barrier.phase > phase, deadlock, on_whole_cluster=True)
        partition.perform([Rendezvous()])
        partition.actors[0].acquire(self._barrier.published)
        return ()

    def meet(self, op: Operation, partition: Partition, *, relaxed: bool = False) -> Steps:
        self.arrive(op, partition, relaxed=relaxed)
        return (yield from self.wait(op, partition))

    def leave(self, op: Operation, partition: Partition) -> None:
        """The barrier waits only for threads that have not ended. The last CTA judges all the visits."""
        self._ends[partition.program.rank] = op, partition.actors[0]
        if self._arrived_in.get(partition) == self._barrier.phase:
            self._barrier.arrived -= _WHOLE_CTA
        self._barrier.count -= _WHOLE_CTA
        self._barrier.arrive(self._barrier.last_op, {}, 0)
        for (rank, visitor, _), stamp in self._visits.items() if not self._barrier.count else ():
            end, host = self._ends[rank]
            if not host.knows(stamp):
                message = f"{visitor.name} reaches CTA {rank}, which may have ended by then"
                note = "nothing makes it wait before it ends here"
                partition.log.report(
                    Fault(FaultKind.UNSYNCHRONISED, visitor, message, end, note, Severity.WARNING)
                )
