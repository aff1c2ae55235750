"""An mbarrier, with the clock that each of its phases publishes."""

from __future__ import annotations

from xdsl.ir import Operation

from tritonlite.analysis.async_order.phases import Phases
from tritonlite.execute.faults import Fault, FaultKind, Halt
from tritonlite.execute.ordering import Clock, Stamp, Timeline, merge


class Mbarrier(Phases):
    def __init__(self, init: Operation, count: int) -> None:
        super().__init__(count)
        self.last_op = init
        """The op that last changed it."""
        self.published: Clock = {}
        """What a successful wait learns."""
        self._gathered: Clock = {}
        self._timeline = Timeline()

    def phase_end(self) -> Stamp:
        """When a copy that signals the current phase is known to be done."""
        return Stamp(self._timeline, self.phase + 1)

    @property
    def last_phase(self) -> Stamp:
        return Stamp(self._timeline, self.phase)

    def signal(
        self,
        op: Operation,
        clock: Clock,
        *,
        arrivals: int = 0,
        expected_bytes: int = 0,
        copied_bytes: int = 0,
    ) -> None:
        if self.arrived + arrivals > self.count:
            message = f"{op.name} arrives {arrivals} times on a barrier whose {self.state()}"
            note = "it was last signalled here"
            raise Halt(Fault(FaultKind.BARRIER_MISUSE, op, message, self.last_op, note))
        self.last_op = op
        merge(self._gathered, clock)
        self.arrived += arrivals
        self.expected_bytes += expected_bytes
        self.copied_bytes += copied_bytes
        if self.advance():
            self.published = {**self._gathered, self._timeline: self.phase}

    def state(self) -> str:
        text = f"phase {self.phase} lacks {self.count - self.arrived} of {self.count} arrivals"
        missing = self.expected_bytes - self.copied_bytes
        if missing > 0:
            return f"{text} and {missing} expected bytes"
        return f"{text} and has {-missing} more bytes than were expected" if missing else text
