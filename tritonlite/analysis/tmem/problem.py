"""The packing problem, free of IR. A set of buffers is an integer with one bit per buffer."""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

from tritonlite.analysis.memory.gaps import first_gap
from tritonlite.hardware.tmem import COLUMN_ALIGNMENT, aligned_columns

LOWER, UPPER, BOTH = 1, 2, 3
"""Which halves of the rows a buffer takes, as bits."""
DEFAULT_EFFORT = 3000
"""What the search may spend on a problem, in thousands of steps."""


def members(mask: int) -> Iterator[int]:
    while mask:
        lowest = mask & -mask
        yield lowest.bit_length() - 1
        mask ^= lowest


def union(masks: Iterable[int]) -> int:
    found = 0
    for mask in masks:
        found |= mask
    return found


def mask_of(indices: Iterable[int]) -> int:
    return union(1 << index for index in indices)


def passed_by(events: Iterable[tuple[int, int]]) -> Callable[[int], int]:
    """From the (time, index) of each buffer's event, the set of those that have happened by any time."""
    ordered = sorted(events)
    times = [time for time, _ in ordered]
    sets = [0, *accumulate((1 << index for _, index in ordered), int.__or__)]
    return lambda time: sets[bisect_right(times, time)]


def maximal(sets: Iterable[int]) -> tuple[int, ...]:
    """Drops each set that a neighbour contains, which thins a program's live sets in one sweep."""
    kept: list[int] = []
    for current in sets:
        if not current or (kept and not current & ~kept[-1]):
            continue
        while kept and not kept[-1] & ~current:
            kept.pop()
        kept.append(current)
    return tuple(dict.fromkeys(kept))


class Item(NamedTuple):
    columns: int
    halves: tuple[int, ...] = (BOTH,)
    """The choices of rows."""
    tie: int | None = None
    """64-row items with the same tie take the same half."""


class Spot(NamedTuple):
    column: int
    halves: int


@dataclass(frozen=True)
class Problem:
    items: tuple[Item, ...]
    cliques: tuple[int, ...]
    """Sets of items that are live together. Two items may overlap unless one set holds both."""

    @cached_property
    def conflicts(self) -> tuple[int, ...]:
        found = [0] * len(self.items)
        for clique in self.cliques:
            for index in members(clique):
                found[index] |= clique
        return tuple(mask & ~(1 << index) for index, mask in enumerate(found))

    def extent(self, spots: Sequence[Spot]) -> int:
        return max((spot.column + item.columns for item, spot in zip(self.items, spots)), default=0)

    def overlaps(self, spots: Sequence[Spot]) -> tuple[int, ...]:
        """For each item, the others that share a cell with it."""
        # A long function has many items in the same few places, so it is the places that are compared.
        places = [(spot, item.columns) for spot, item in zip(spots, self.items)]
        holders = defaultdict[tuple[Spot, int], int](int)
        for index, place in enumerate(places):
            holders[place] |= 1 << index if place[1] else 0
        found = dict(holders)
        reaching: list[tuple[Spot, int]] = []
        for place in sorted(place for place in holders if place[1]):
            spot = place[0]
            reaching = [(other, width) for other, width in reaching if other.column + width > spot.column]
            for other in reaching:
                if other[0].halves & spot.halves:
                    found[place] |= holders[other]
                    found[other] |= holders[place]
            reaching.append(place)
        return tuple(found[place] & ~(1 << index) for index, place in enumerate(places))

    def demand(self, clique: int) -> int:
        """No placement of the items in `clique` takes fewer columns."""
        full = pinned = slack = 0
        movable: dict[tuple[bool, int], int] = {}
        for index in members(clique):
            item = self.items[index]
            width = aligned_columns(item.columns)
            slack = max(slack, width - item.columns)
            if item.halves == (BOTH,):
                full += width
            elif item.halves == (LOWER,):
                pinned += width
            else:
                key = (False, index) if item.tie is None else (True, item.tie)
                movable[key] = movable.get(key, 0) + width
        total = pinned + sum(movable.values())
        lower_sums = 1 << pinned
        for width in movable.values():
            lower_sums |= lower_sums << width
        return full + min(max(lower, total - lower) for lower in members(lower_sums)) - slack

    @cached_property
    def peak(self) -> int:
        """The set of items that needs the most columns."""
        return max(self.cliques, key=self.demand, default=0)

    @cached_property
    def lower_bound(self) -> int:
        return max([self.demand(self.peak), *(item.columns for item in self.items)])


def first_fit(columns: int, halves: Sequence[int], taken: Iterable[tuple[Spot, int]]) -> Spot:
    """The lowest aligned spot, lower half first, that avoids each (spot, columns) in `taken`."""
    blocks = [(spot.column, spot.column + width, spot.halves) for spot, width in taken if width]
    best: Spot | None = None
    for wanted in halves:
        column = first_gap(
            columns, COLUMN_ALIGNMENT, [(start, end) for start, end, used in blocks if used & wanted]
        )
        if best is None or column < best.column:
            best = Spot(column, wanted)
    assert best is not None
    return best
