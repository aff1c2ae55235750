"""What a set of warps knows to be finished, as a vector clock.

Each access gets a stamp, a time on the timeline of what performs it. Only a wait or a barrier moves a clock
past a stamp, so no verdict depends on how fast anything runs.

The warps of an actor run the same ops, so their knowledge has just two levels. After a wait, each warp has
finished its own share of the work. After the next rendezvous, every warp knows that of all the others.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tritonlite.dialects.events import Commit, Engine, Event, Fence, Proxy, Rendezvous, Wait
from tritonlite.hardware.mma import WARPS_PER_GROUP


class Timeline:
    __slots__ = ("fenced", "publishes_writes")

    def __init__(self, *, publishes_writes: bool = True, fenced: Timeline | None = None) -> None:
        self.publishes_writes = publishes_writes
        self.fenced = fenced
        """For the threads' accesses: how far a proxy fence has followed them."""


Clock = dict[Timeline, int]


def merge(clock: Clock, other: Clock) -> None:
    for timeline, time in other.items():
        if clock.get(timeline, 0) < time:
            clock[timeline] = time


def merged(clocks: Iterable[Clock]) -> Clock:
    total, *others = clocks
    total = dict(total)
    for clock in others:
        merge(total, clock)
    return total


class Stamp(NamedTuple):
    timeline: Timeline
    time: int


class WorkQueue:
    """What one actor has given to one engine. Its groups finish in order."""

    def __init__(self, timeline: Timeline) -> None:
        self.timeline = timeline
        self.issued = 0
        self.finished = 0
        """How much each warp has seen its own share of."""
        self._groups = deque[int]()

    def issue(self) -> Stamp:
        self.issued += 1
        return Stamp(self.timeline, self.issued)

    def commit(self) -> None:
        self._groups.append(self.issued)

    def wait(self, left_running: int) -> None:
        while len(self._groups) > left_running:
            self.finished = self._groups.popleft()

    def groups_after(self, time: int) -> int | None:
        """How many were committed after the one that holds this time. None if no unfinished one does."""
        holding = sum(end >= time for end in self._groups)
        return holding - 1 if holding and time > self.finished else None


class Actor:
    """The warps of one partition in one CTA. They begin with what `parent` knows."""

    def __init__(self, warps: int, cta: int = 0, parent: Actor | None = None) -> None:
        self.warps, self.cta = warps, cta
        self.clock: Clock = parent.release(by_every_thread=True) if parent else {}
        """What all of its warps know."""
        self.queues = {engine: WorkQueue(Timeline()) for engine in Engine}
        self.queues[Engine.THREADS].timeline.fenced = Timeline()
        # Reads have their own timeline because a relaxed barrier orders them, but publishes no write.
        self._reads = WorkQueue(Timeline(publishes_writes=False, fenced=Timeline()))
        self._own = {queue.timeline: queue for queue in (self._reads, *self.queues.values())}
        self._steps = Timeline(publishes_writes=False)
        self.start: Stamp = parent.start if parent else self.step()
        """Whoever knows of this stamp knows that the CTA is running."""

    def step(self) -> Stamp:
        """Marks this point of the program. It does not say that any access has finished."""
        time = self.clock[self._steps] = self.clock.get(self._steps, 0) + 1
        return Stamp(self._steps, time)

    def issue(self, engine: Engine = Engine.THREADS, *, writes: bool = True) -> Stamp:
        if engine is not Engine.THREADS:
            return self.queues[engine].issue()
        queue = self.queues[engine] if writes else self._reads
        queue.finished += 1
        if self.warps == 1:
            self.clock[queue.timeline] = queue.finished
        return queue.issue()

    def last_issued(self, engine: Engine) -> Stamp:
        return Stamp(self.queues[engine].timeline, self.queues[engine].issued)

    def knows(self, stamp: Stamp) -> bool:
        return self.clock.get(stamp.timeline, 0) >= stamp.time

    def has_waited_for(self, stamp: Stamp) -> bool:
        """Each warp has, for its own share at least."""
        queue = self._own.get(stamp.timeline)
        return self.knows(stamp) or (queue is not None and queue.finished >= stamp.time)

    def knowledge(self) -> tuple[Clock, list[int]]:
        """A wait that leaves this as it was orders nothing."""
        return dict(self.clock), [queue.finished for queue in self._own.values()]

    def perform(self, event: Event) -> None:
        """The events that concern no barrier object and no other actor. It ignores the rest."""
        match event:
            case Commit(engine):
                self.queues[engine].commit()
            case Wait(engine):
                queue = self.queues[engine]
                queue.wait(event.left_running)
                is_one_group = engine is Engine.WGMMA and self.warps <= WARPS_PER_GROUP
                if is_one_group or engine is Engine.TCGEN05 or self.warps == 1:
                    merge(self.clock, {queue.timeline: queue.finished})
            case Fence(Proxy.ASYNC):
                seen = self.release(by_every_thread=True)
                merge(self.clock, {line.fenced: time for line, time in seen.items() if line.fenced})
            case Rendezvous():
                self._add_own_work(self.clock)
            case _:
                pass

    def wait_for(self, engine: Engine, time: int) -> None:
        """For the group that holds the work of this time, as a token names it."""
        if (younger := self.queues[engine].groups_after(time)) is not None:
            self.perform(Wait(engine, younger))

    def release(
        self, *, by_every_thread: bool = False, after: Engine | None = None, relaxed: bool = False
    ) -> Clock:
        """What an arrival tells. One thread, arriving for all, can tell only what all of them know."""
        self.step()
        known = dict(self.clock)
        if by_every_thread:
            self._add_own_work(known)
        if after is not None:
            known[self.queues[after].timeline] = self.queues[after].issued
        return {line: time for line, time in known.items() if not line.publishes_writes} if relaxed else known

    def acquire(self, clock: Clock) -> None:
        merge(self.clock, clock)

    def _add_own_work(self, clock: Clock) -> None:
        for timeline, queue in self._own.items():
            if queue.finished and clock.get(timeline, 0) < queue.finished:
                clock[timeline] = queue.finished


def meet(actors: Sequence[Actor]) -> None:
    """All of their warps learn what any of them knows."""
    known = merged(actor.release(by_every_thread=True) for actor in actors)
    for actor in actors:
        actor.acquire(known)
