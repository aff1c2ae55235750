"""fbtriton's explicit clusters, whose CTAs each run a program of their own and reach each other by rank."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from math import lcm

from xdsl.ir import Operation

from tritonlite.diagnostics import Severity
from tritonlite.dialects import tt
from tritonlite.execute.faults import Fault, FaultKind
from tritonlite.execute.local_memory import View
from tritonlite.execute.state import Partition, Program
from tritonlite.sync.clocks import Actor, Stamp
from tritonlite.sync.mbarrier import HardwareBarrier

WHOLE_CTA = lcm(*range(1, 33))
"""What a CTA counts at the cluster barrier, however many partitions share that."""


class Peers:
    def __init__(self, kernel: tt.FuncOp, size: int, hoisted: Collection[Operation]) -> None:
        self.programs: list[Program] = []
        self.starts: list[Stamp] = []
        """Both by rank."""
        self.hoisted = hoisted
        self.barrier = HardwareBarrier(kernel, size * WHOLE_CTA)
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

    def leave(self, op: Operation, partition: Partition) -> None:
        """The barrier waits only for threads that have not ended. The last CTA judges all the visits."""
        self._ends[partition.program.rank] = op, partition.actors[0]
        barrier = self.barrier
        if barrier.arrived_in.get(partition.actors[0]) == barrier.phase:
            barrier.arrived -= WHOLE_CTA
        barrier.count -= WHOLE_CTA
        barrier.arrive(barrier.last_op, {}, 0)
        for (rank, visitor, _), stamp in self._visits.items() if not barrier.count else ():
            end, host = self._ends[rank]
            if not host.knows(stamp):
                message = f"{visitor.name} reaches CTA {rank}, which may have ended by then"
                note = "nothing makes it wait before it ends here"
                partition.log.report(
                    Fault(FaultKind.UNSYNCHRONISED, visitor, message, end, note, Severity.WARNING)
                )
