"""What atomics hand from one program or partition to another."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from typing import NamedTuple

from tritonlite.sync.clocks import Actor, Clock, Stamp, Timeline, merge


class _Published(NamedTuple):
    clock: Clock
    program: Hashable


class Flags:
    """A flag is an address. It gathers what every release on it knew, and gives that to each acquire."""

    def __init__(self) -> None:
        self._published: dict[tuple[Hashable, Hashable], _Published] = {}
        """By flag, and by the program to which the scope of the release confines it, if any."""
        self._first_warps: dict[Timeline, Timeline] = {}

    def known_to_first_warp(self, actor: Actor) -> Clock:
        """A scalar atomic is the first warp's, so without a barrier it releases no other warp's accesses."""
        known = actor.release()
        for line, time in actor.release(by_every_thread=True).items() - known.items():
            known[self._first_warps.setdefault(line, Timeline())] = time
        return known

    def knows_first_warp(self, actor: Actor, stamp: Stamp) -> bool:
        line = self._first_warps.get(stamp.timeline)
        return line is not None and actor.knows(Stamp(line, stamp.time))

    def release(self, flags: Iterable[Hashable], clock: Clock, program: Hashable, *, is_local: bool) -> None:
        updated: dict[int, _Published] = {}
        earlier = {
            key: self._published.get(key) for flag in flags if (key := (flag, program if is_local else None))
        }
        for key, before in earlier.items():
            if id(before) not in updated:
                updated[id(before)] = _Published(_joined(before.clock, clock) if before else clock, program)
            self._published[key] = updated[id(before)]

    def acquire(
        self, flags: Iterable[Hashable], actors: Iterable[Actor], program: Hashable, *, is_local: bool
    ) -> None:
        found = (self._published.get((flag, confined)) for flag in flags for confined in (program, None))
        seen = {id(each): each.clock for each in found if each and (not is_local or each.program == program)}
        for actor in actors:
            for clock in seen.values():
                actor.clock = _joined(clock, actor.clock)


def _joined(one: Clock, other: Clock) -> Clock:
    """A counter that all programs pass has a long clock, so only what differs is merged by hand."""
    small, large = sorted((one, other), key=len)
    joined = dict(large)
    merge(joined, dict(small.items() - large.items()))
    return joined
