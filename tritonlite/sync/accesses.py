"""Which accesses to one piece of memory conflict.

Two do if they overlap, one of them writes, and the actor of the later does not know that the earlier is done.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from enum import Enum
from itertools import permutations
from typing import NamedTuple

from xdsl.ir import Operation

from tritonlite.dialects.events import Engine, Proxy
from tritonlite.dialects.tt.descriptors import CreateTensormapOp
from tritonlite.sync.clocks import Actor, Stamp
from tritonlite.sync.hazards import Hazard, Incident

WarpFootprints = Callable[[], Sequence[int] | None]
"""What each warp touches, if that is known. It is asked only when a verdict hangs on it."""
ISSUED_BY_ONE_THREAD = (Engine.TMA_LOAD, Engine.TMA_STORE, Engine.LAUNCH_CONTROL, Engine.TCGEN05)


class Space(Enum):
    SHARED = "shared memory"
    TENSOR = "tensor memory"
    TENSOR_MAP = "a tensor map"


class Touch(NamedTuple):
    """One execution of an access, by one actor."""

    op: Operation
    writes: bool
    engine: Engine
    actor: Actor
    footprint: int
    """One bit for each unit of the memory."""
    end: Stamp
    start: Stamp
    by_warp: WarpFootprints | None = None

    def incident(self, hazard: Hazard, op: Operation, actor: Actor, *, timing: bool = False) -> Incident:
        """Of `op`, which `actor` runs while this may be unfinished."""
        younger = self.actor.queues[self.engine].groups_after(self.end.time)
        verb = "writing" if self.writes else "reading"
        return Incident(hazard, op, self.op, self.engine, verb, timing, younger, actor.knows(self.start))

    def unordered_with(self, actor: Actor) -> Hazard:
        """For a plain access that another actor does not know of."""
        return Hazard.PARTITION_RACE if self.actor.cta == actor.cta else Hazard.CTA_RACE


class AccessLog:
    """The accesses to one CTA's copy of an allocation that a later one could still conflict with."""

    def __init__(self, space: Space) -> None:
        self.space = space
        self._reads: dict[object, Touch] = {}
        self._writes: dict[object, Touch] = {}
        self.is_acquired = False
        """Of a tensor map: a fence has followed its last write."""

    def __iter__(self) -> Iterator[Touch]:
        return iter([*self._writes.values(), *self._reads.values()])

    def add(self, touch: Touch) -> list[tuple[Incident, Touch]]:
        """Returns each conflict, with the earlier access."""
        found: list[tuple[Incident, Touch]] = []
        for log in (self._writes, self._reads) if touch.writes else (self._writes,):
            for key, earlier in list(log.items()):
                if overlap := earlier.footprint & touch.footprint:
                    if incident := self._conflict(earlier, touch):
                        found.append((incident, earlier))
                    if touch.writes and overlap == earlier.footprint:
                        del log[key]
        # A timeline finishes in order, so its newest access to these bytes stands for those before.
        (self._writes if touch.writes else self._reads)[touch.end.timeline, touch.footprint] = touch
        self.is_acquired &= not touch.writes
        return found

    def clear(self, keeping: Callable[[Touch], bool]) -> None:
        for log in (self._reads, self._writes):
            for key in [key for key, touch in log.items() if not keeping(touch)]:
                del log[key]

    def _conflict(self, earlier: Touch, later: Touch) -> Incident | None:
        actor, is_map = later.actor, self.space is Space.TENSOR_MAP
        if is_map and not later.writes and not self.is_acquired:
            return Incident(Hazard.UNFENCED_MAP, later.op, earlier.op, later.engine)
        if not actor.has_waited_for(earlier.end):
            if earlier.engine is Engine.THREADS:
                hazard = earlier.unordered_with(actor)
            elif earlier.engine is Engine.TCGEN05 and earlier.end.timeline is later.end.timeline:
                return None  # One thread's tcgen05 copies and MMAs form a pipeline.
            elif is_map:
                hazard = Hazard.MAP_REWRITTEN
            else:
                hazard = Hazard.EARLY_WRITE if later.writes else Hazard.EARLY_READ
            return earlier.incident(hazard, later.op, actor)
        # The first warp alone writes and uses a tensor map.
        if not is_map and not actor.knows(earlier.end) and _involves_other_warps(earlier, later):
            return earlier.incident(Hazard.WARP_RACE, later.op, actor)
        fenced = earlier.end.timeline.fenced
        crosses = fenced and self.space is Space.SHARED and later.engine.proxy is Proxy.ASYNC
        if fenced and crosses and not actor.knows(Stamp(fenced, earlier.end.time)):
            hazard = Hazard.UNFENCED_REFILL if later.writes else Hazard.MISSING_FENCE
            return Incident(hazard, later.op, earlier.op, later.engine)
        return None


class TensorMaps:
    """The accesses to the maps that a kernel writes itself, by their address."""

    def __init__(self) -> None:
        self._logs: dict[int, AccessLog] = {}

    def use(self, op: Operation, address: int, actor: Actor, engine: Engine, end: Stamp) -> list[Incident]:
        """The threads write a map, and a copy reads it for as long as it runs."""
        if (writes := isinstance(op, CreateTensormapOp)) and address not in self._logs:
            self._logs[address] = AccessLog(Space.TENSOR_MAP)
        touch, log = Touch(op, writes, engine, actor, 1, end, actor.step()), self._logs.get(address)
        return [incident for incident, _ in log.add(touch)] if log else []

    def acquire(self, address: int) -> None:
        if log := self._logs.get(address):
            log.is_acquired = True


def _involves_other_warps(earlier: Touch, later: Touch) -> bool:
    """For two accesses of one actor: some byte passes from one warp to another."""
    if earlier.engine in ISSUED_BY_ONE_THREAD and later.engine in ISSUED_BY_ONE_THREAD:
        return False
    first, second = (touch.by_warp and touch.by_warp() for touch in (earlier, later))
    if not first or not second or len(first) != len(second):
        return True
    return any(first[one] & second[other] for one, other in permutations(range(len(first)), 2))
