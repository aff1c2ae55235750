"""An mbarrier: how it counts, and what each phase tells a waiter. Named and cluster barriers count alike.

Asynchronous arrivals count at once. That ends a phase as early as it can end, so a wait that still blocks
would block for ever.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from xdsl.ir import Operation

from tritonlite.dialects.events import Arrive, Engine
from tritonlite.ir.target import warp_size
from tritonlite.sync.clocks import Actor, Clock, Stamp, Timeline, merge, merged
from tritonlite.sync.hazards import Hazard, Incident

_PHASES_KEPT = 4


class RefusedArrival(NamedTuple):
    """The phase has no room for it. From here on, the barrier's phases mean nothing."""

    barrier: Mbarrier
    arrivals: int
    incident: Incident


class Mbarrier:
    """A phase ends when all of its arrivals are in, and its copies have delivered the bytes expected."""

    def __init__(self, init: Operation, count: int) -> None:
        self.init, self.count = init, count
        self.last_op = init
        """The op that last changed it."""
        self.phase: int = 0
        """How many phases have ended."""
        self.arrived: int = 0
        self.gathered: Clock = {}
        """All that the signals so far tell."""
        self._published = deque[Clock]([{}], maxlen=_PHASES_KEPT)
        """The same at the end of each of the last phases."""
        self._expected_bytes = self._copied_bytes = self._last_phase_bytes = 0
        self._expect: Operation | None = None
        """The latest op that expected bytes, in this phase or an earlier one."""
        self._copy: Operation | None = None
        self._timeline = Timeline()
        self._awaited: dict[Actor, int] = {}
        self._late_signals: dict[Timeline, tuple[Operation, Engine, Stamp]] = {}

    def phase_end(self) -> Stamp:
        """When a copy that delivers to the current phase is known to be done."""
        return Stamp(self._timeline, self.phase + 1)

    def arrive(
        self, op: Operation, clock: Clock, count: int, expects_bytes: int | None = None
    ) -> RefusedArrival | None:
        if self.arrived + count > self.count:
            detail = f"{self.arrived + count} arrivals in a phase of a barrier that counts {self.count}"
            extra = Incident(Hazard.EXTRA_ARRIVAL, op, self.init, detail=detail)
            return RefusedArrival(self, count, (self.arrived == self.count and self.wrong_bytes()) or extra)
        if expects_bytes is not None:
            self._expect = op
            self._expected_bytes += expects_bytes
        self.arrived += count
        return self._signal(op, clock)

    def deliver(self, op: Operation, engine: Engine, clock: Clock, size_bytes: int) -> None:
        self.signal_later(op, engine, self.phase_end())
        self._copy = op
        self._copied_bytes += size_bytes
        self.gathered[self._timeline] = self.phase + 1
        self._signal(op, clock)

    def signal_later(self, op: Operation, engine: Engine, end: Stamp) -> None:
        """What `op` has just been counted for reaches the barrier only at `end`."""
        self._late_signals[end.timeline] = op, engine, end

    def unfinished_signals(self, init: Operation, actor: Actor) -> list[Incident]:
        """Each would count toward the barrier that `init` makes in the same place."""
        return [
            Incident(Hazard.EARLY_INITIALIZATION, init, op, engine)
            for op, engine, end in self._late_signals.values()
            if not actor.has_waited_for(end)
        ]

    def _signal(self, op: Operation, clock: Clock) -> None:
        self.last_op = op
        merge(self.gathered, clock)
        if self.arrived == self.count and self._expected_bytes == self._copied_bytes:
            self.phase += 1
            self._published.append(dict(self.gathered))
            self._last_phase_bytes = self._expected_bytes
            self.arrived = self._expected_bytes = self._copied_bytes = 0

    def lets_through(self, parity: int) -> bool:
        """A new barrier lets a wait for parity 1 pass, as if a phase had ended before the first."""
        return self.phase & 1 != parity & 1

    @property
    def published(self) -> Clock:
        return self._published[-1]

    def pass_wait(self, actor: Actor) -> None:
        """A wait names only a parity, so it may end two phases early unless the one between is known."""
        back, unawaited = 0, self.unawaited_phases(actor)
        while back + 1 < unawaited and not self._is_known(back + 1, actor):
            back += 2
        if back < len(self._published):
            actor.acquire(self._published[-1 - back])
        self._awaited[actor] = self.phase

    def _is_known(self, back: int, actor: Actor) -> bool:
        """Whether the actor knows all that went into an earlier phase, and so that it has ended."""
        stamps = self._published[-1 - back].items() if back < len(self._published) else None
        return stamps is not None and all(actor.has_waited_for(Stamp(*stamp)) for stamp in stamps)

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


def arrive(
    op: Operation, event: Arrive, issuers: Sequence[Actor], barriers: Iterable[Mbarrier]
) -> RefusedArrival | None:
    """At each of the barriers. The first of `issuers` does so for all."""
    count = event.count * (issuers[0].warps * warp_size(op) if event.per_thread else 1)
    clock = merged(actor.release(by_every_thread=event.per_thread, after=event.after) for actor in issuers)
    for barrier in barriers:
        if refusal := barrier.arrive(op, clock, count, event.expects_bytes):
            return refusal
        if event.after is not None:
            barrier.signal_later(op, event.after, issuers[0].last_issued(event.after))
    return None


class Arrival(NamedTuple):
    op: Operation
    company: list[Stamp]
    """Where each actor that has arrived in its phase did so."""


class HardwareBarrier(Mbarrier):
    """A named barrier, or a cluster's. A wait is for the phase in which the waiter last arrived."""

    def __init__(self, init: Operation, count: int) -> None:
        super().__init__(init, count)
        self.arrived_in: dict[Actor, int] = {}
        self.last_arrivals: dict[Actor, Arrival] = {}
        self._company: list[Stamp] = []

    def may_be_lapped_by(self, actor: Actor) -> bool:
        """It counts threads, whoever they are, so an arrival that is too early ends the phase before."""
        last = self.last_arrivals.get(actor)
        is_open = self.arrived > 0 and self.arrived_in.get(actor) == self.phase
        return last is not None and (is_open or not all(map(actor.knows, last.company)))

    def enter(
        self, op: Operation, actor: Actor, count: int, *, together: bool = True, relaxed: bool = False
    ) -> RefusedArrival | None:
        """Warps that do not arrive `together` learn nothing of each other."""
        self.arrived_in[actor] = self.phase
        self._company = self._company if self.arrived else []
        self._company.append(actor.step())
        self.last_arrivals[actor] = Arrival(op, self._company)
        return self.arrive(op, actor.release(by_every_thread=together, relaxed=relaxed), count)

    def wait(self, actor: Actor) -> Iterator[Callable[[], bool]]:
        """For as long as it blocks, it yields the test of whether it has ended."""
        phase = self.arrived_in.pop(actor, self.phase)
        while self.phase == phase:
            yield lambda: self.phase != phase
        actor.acquire(self.published)
