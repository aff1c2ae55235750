"""An mbarrier: how it counts, and what each phase tells a waiter. Named and cluster barriers count alike.

Asynchronous arrivals count at once. That ends a phase as early as it can end, so a wait that still blocks
would block for ever.
"""

from __future__ import annotations

from xdsl.ir import Operation

from tritonlite.sync.clocks import Actor, Clock, Stamp, Timeline, merge
from tritonlite.sync.hazards import Hazard, Incident


class Mbarrier:
    """A phase ends when all of its arrivals are in, and its copies have delivered the bytes expected."""

    def __init__(self, init: Operation, count: int) -> None:
        self.init, self.count = init, count
        self.last_op = init
        """The op that last changed it."""
        self.phase: int = 0
        """How many phases have ended."""
        self.arrived: int = 0
        self.published: Clock = {}
        """All that the ended phases tell."""
        self.gathered: Clock = {}
        """All that the current one will."""
        self._expected_bytes = self._copied_bytes = self._last_phase_bytes = 0
        self._expect: Operation | None = None
        """The latest op that expected bytes, in this phase or an earlier one."""
        self._copy: Operation | None = None
        self._timeline = Timeline()
        self._awaited: dict[Actor, int] = {}

    def phase_end(self) -> Stamp:
        """When a copy that delivers to the current phase is known to be done."""
        return Stamp(self._timeline, self.phase + 1)

    def arrive(
        self, op: Operation, clock: Clock, count: int = 1, expects_bytes: int | None = None
    ) -> Incident | None:
        """After an incident, the barrier's phases mean nothing."""
        if count and self.arrived == self.count:
            return self.wrong_bytes()
        if self.arrived + count > self.count:
            detail = f"{self.arrived + count} arrivals in a phase of a barrier that counts {self.count}"
            return Incident(Hazard.EXTRA_ARRIVAL, op, self.init, detail=detail)
        if expects_bytes is not None:
            self._expect = op
            self._expected_bytes += expects_bytes
        self.arrived += count
        self._signal(op, clock)
        return None

    def deliver(self, op: Operation, clock: Clock, size_bytes: int) -> None:
        self._copy = op
        self._copied_bytes += size_bytes
        self.gathered[self._timeline] = self.phase + 1
        self._signal(op, clock)

    def _signal(self, op: Operation, clock: Clock) -> None:
        self.last_op = op
        merge(self.gathered, clock)
        if self.arrived == self.count and self._expected_bytes == self._copied_bytes:
            self.phase += 1
            self.published, self._last_phase_bytes = dict(self.gathered), self._expected_bytes
            self.arrived = self._expected_bytes = self._copied_bytes = 0

    def lets_through(self, parity: int) -> bool:
        """A new barrier lets a wait for parity 1 pass, as if a phase had ended before the first."""
        return self.phase & 1 != parity & 1

    def pass_wait(self, actor: Actor) -> None:
        actor.acquire(self.published)
        self._awaited[actor] = self.phase

    def unawaited_phases(self, actor: Actor) -> int:
        return self.phase - self._awaited.get(actor, 0)

    def surplus_bytes(self) -> Incident | None:
        """Bytes beyond an expectation that was met spill into the next phase, where nobody expects them."""
        return self.wrong_bytes() if self._last_phase_bytes and not self.arrived else None

    def wrong_bytes(self) -> Incident | None:
        """The mismatch in the current phase between the bytes expected and the bytes copied, if any."""
        if self._expected_bytes == self._copied_bytes:
            return None
        spilt = 0 if self._expected_bytes else self._last_phase_bytes
        expected, copied = self._expected_bytes + spilt, self._copied_bytes + spilt
        detail = f"the barrier expects {expected} bytes, but the copies that signal it deliver {copied}"
        if expected and self._expect:
            return Incident(Hazard.WRONG_BYTES, self._expect, self._copy if copied else None, detail=detail)
        return self._copy and Incident(Hazard.WRONG_BYTES, self._copy, detail=detail)

    def state(self) -> str:
        text = f"phase {self.phase} lacks {self.count - self.arrived} of {self.count} arrivals"
        missing = self._expected_bytes - self._copied_bytes
        if missing > 0:
            return f"{text} and {missing} expected bytes"
        return f"{text} and has {-missing} more bytes than were expected" if missing else text
