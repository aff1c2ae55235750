"""What atomics hand from one program or partition to another.

A counter that every program passes would give each a clock as long as the grid. So a flag, which is an
address, has a timeline of its own: a release is a time on it, and an acquire learns only that time. What the
release knew is kept aside, and looked up when a verdict hangs on it.
"""

from __future__ import annotations

from bisect import bisect_left, insort
from collections import defaultdict, deque
from collections.abc import Hashable, Iterable, Iterator, Sequence
from operator import itemgetter

from tritonlite.sync.clocks import Actor, Clock, Stamp, Timeline, merged

_Releases = dict[Timeline, list[tuple[int, Sequence[Stamp]]]]
"""For a timeline: how much of it each release knew, and where that release is on its flags."""


class Flags:
    def __init__(self) -> None:
        self._latest: dict[tuple[Hashable, Hashable], Stamp] = {}
        """By flag, and by the program to which a scope confines it, if any."""
        self._of_all_warps: _Releases = defaultdict(list)
        self._of_first_warp: _Releases = defaultdict(list)

    def release(
        self,
        flags: Iterable[Hashable],
        scopes: Sequence[Hashable],
        actors: Sequence[Actor],
        *,
        by_first_warp: bool,
    ) -> None:
        """A scalar atomic is the first warp's, so without a barrier it releases no other warp's accesses."""
        stamps: list[Stamp] = []
        for key in ((flag, scope) for flag in flags for scope in scopes):
            line, time = self._latest.get(key) or (Timeline(), 0)
            self._latest[key] = Stamp(line, time + 1)
            stamps.append(self._latest[key])
        if not stamps:
            return
        done = merged(actor.release(by_every_thread=True) for actor in actors)
        _note(self._of_first_warp if by_first_warp else self._of_all_warps, done, stamps)
        if by_first_warp:
            _note(self._of_all_warps, actors[0].release(), stamps)

    def acquire(self, flags: Iterable[Hashable], scopes: Sequence[Hashable], actors: Sequence[Actor]) -> None:
        seen = dict(filter(None, (self._latest.get((flag, scope)) for flag in flags for scope in scopes)))
        for actor in actors:
            actor.acquire(seen)

    def have_told(self, actor: Actor, stamp: Stamp, *, of_first_warp: bool = False) -> bool:
        """Whether a chain of releases and acquires leads from `stamp` to `actor`."""
        pending = deque([_releases_of(self._of_first_warp if of_first_warp else self._of_all_warps, stamp)])
        earliest: Clock = {}
        while pending:
            for told in pending.popleft():
                if actor.knows(told):
                    return True
                if earliest.get(told.timeline, told.time + 1) > told.time:
                    earliest[told.timeline] = told.time
                    pending.append(_releases_of(self._of_all_warps, told))
        return False


def _note(releases: _Releases, clock: Clock, stamps: Sequence[Stamp]) -> None:
    for line, time in clock.items():
        insort(releases[line], (time, stamps), key=itemgetter(0))


def _releases_of(releases: _Releases, stamp: Stamp) -> Iterator[Stamp]:
    known = releases.get(stamp.timeline, ())
    for position in range(bisect_left(known, stamp.time, key=itemgetter(0)), len(known)):
        yield from known[position][1]
