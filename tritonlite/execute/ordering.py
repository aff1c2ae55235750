"""Which accesses to on-chip memory are ordered, by vector clocks.

Asynchronous ops take effect at once, so a kernel with a race still computes what it meant to. What is
asynchronous is the knowledge that they are done: each access has a stamp, a time on some timeline, and only
a wait or a barrier moves an actor's clock past it. A verdict therefore does not depend on the schedule.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from xdsl.ir import Operation

from tritonlite.dialects.events import Engine
from tritonlite.execute.faults import Fault, FaultKind


@dataclass(eq=False)
class Timeline:
    asynchronous: bool = True
    in_order: bool = False
    """Its ops need no wait between them."""
    reads_only: bool = False


Clock = dict[Timeline, int]


def merge(clock: Clock, other: Clock) -> None:
    for timeline, time in other.items():
        if clock.get(timeline, 0) < time:
            clock[timeline] = time


def merged(clocks: Iterable[Clock]) -> Clock:
    total: Clock = {}
    for clock in clocks:
        merge(total, clock)
    return total


@dataclass(frozen=True, slots=True)
class Stamp:
    timeline: Timeline
    time: int

    def precedes(self, clock: Clock) -> bool:
        return clock.get(self.timeline, 0) >= self.time


@dataclass(eq=False)
class Queue:
    timeline: Timeline
    issued: int = 0
    groups: list[int] = field(default_factory=list[int])
    """How many ops had been issued at each commit."""

    def issue(self) -> Stamp:
        self.issued += 1
        return Stamp(self.timeline, self.issued)

    def commit(self) -> None:
        self.groups.append(self.issued)

    def done(self, pending_groups: int | None = None) -> Clock:
        """What is known once only that many groups are pending; by default, once every op is done."""
        if pending_groups is None:
            return {self.timeline: self.issued}
        return {self.timeline: self.groups[-pending_groups - 1]} if pending_groups < len(self.groups) else {}


class Actor:
    """The warps of one partition in one CTA. Triton puts the barriers between those warps itself."""

    def __init__(self, cta: int, parent: Actor | None = None) -> None:
        self.cta = cta
        # Reads have their own timeline because a relaxed barrier orders them, but publishes no write.
        self._reads = Timeline(asynchronous=False, reads_only=True)
        self._writes = Timeline(asynchronous=False)
        self.clock: Clock = {**(parent.release() if parent else {}), self._reads: 1, self._writes: 1}
        self.start: Stamp = parent.start if parent else self.now(write=False)
        """Whoever knows of this stamp knows that the CTA is running."""
        self.queues = {engine: Queue(Timeline(in_order=engine is Engine.TCGEN05)) for engine in Engine}

    def now(self, *, write: bool) -> Stamp:
        timeline = self._writes if write else self._reads
        return Stamp(timeline, self.clock[timeline])

    def release(self, *, relaxed: bool = False) -> Clock:
        """What another actor learns by synchronising with this point."""
        known = {line: time for line, time in self.clock.items() if line.reads_only or not relaxed}
        self.clock[self._reads] += 1
        self.clock[self._writes] += 1
        return known

    def acquire(self, clock: Clock) -> None:
        merge(self.clock, clock)


@dataclass(frozen=True, slots=True)
class Access:
    op: Operation
    write: bool
    stamp: Stamp
    actor: Actor
    footprint: int
    """One bit per byte of the buffer."""


class AccessLog:
    """The accesses to one CTA's part of a buffer that a later one could still conflict with."""

    def __init__(self) -> None:
        self._accesses: dict[tuple[Timeline, bool, int], Access] = {}

    def __iter__(self) -> Iterator[Access]:
        return iter(self._accesses.values())

    def add(self, access: Access) -> list[Access]:
        """Logs `access`, and returns the earlier ones that it races with."""
        timeline, clock = access.stamp.timeline, access.actor.clock
        races: list[Access] = []
        for key, earlier in list(self._accesses.items()):
            if not (access.write or earlier.write) or not (overlap := earlier.footprint & access.footprint):
                continue
            pipelined = timeline.in_order and earlier.stamp.timeline is timeline
            if not pipelined and not earlier.stamp.precedes(clock):
                races.append(earlier)
            if access.write and overlap == earlier.footprint:
                del self._accesses[key]
        self._accesses[timeline, access.write, access.footprint] = access
        return races


def race_fault(access: Access, earlier: Access, memory: str, verb: str | None = None) -> Fault:
    verb = verb or ("overwrites" if access.write else "reads")
    name, other_verb = access.op.name, "writes" if earlier.write else "reads"
    if not earlier.stamp.timeline.asynchronous:
        crosses = access.actor.cta != earlier.actor.cta
        who, barrier = ("another CTA", "cluster barrier") if crosses else ("another partition", "barrier")
        message = f"{name} {verb} {memory} that {who} {other_verb}, with no {barrier} between them"
        return Fault(FaultKind.UNSYNCHRONISED, access.op, message, earlier.op, f"{who} {other_verb} it here")
    kind = FaultKind.OVERWRITE_IN_FLIGHT if access.write else FaultKind.READ_BEFORE_WAIT
    message = f"{name} {verb} {memory} before the {earlier.op.name} that {other_verb} it is waited for"
    return Fault(kind, access.op, message, earlier.op, "this op may still be in flight")
