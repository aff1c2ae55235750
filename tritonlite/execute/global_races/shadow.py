"""For each element of a region, who last accessed it."""

from __future__ import annotations

from collections.abc import Iterator
from enum import Enum, auto

import numpy as np

from tritonlite.execute.numerics import Array

WARP_BITS = 6
WARP_MASK = (1 << WARP_BITS) - 1
CHANGED = 1 << WARP_BITS
RECORD_SHIFT = WARP_BITS + 1
"""An entry holds a warp, whether a store changed the bits, and the number of a record. Zero is no access."""
MOST_RECORDS = 1 << (32 - RECORD_SHIFT)


class Use(Enum):
    LOAD = auto()
    STORE = auto()
    UPDATE = auto()
    """An atomic one."""


class Shadow:
    """It keeps the last store. Of loads and of updates it keeps the last, and one by someone else."""

    def __init__(self, unit_bytes: int) -> None:
        self._unit_bytes, self._length = unit_bytes, 0
        self._planes: dict[Use, list[Array]] = {}

    def units(self, positions: Array, size: int, capacity_bytes: int) -> Array:
        """For elements of `size` bytes, the units of each along a new last axis."""
        if size < self._unit_bytes:
            parts, self._unit_bytes = self._unit_bytes // size, size
            self._planes = {
                use: [each.repeat(parts) for each in planes] for use, planes in self._planes.items()
            }
        if self._length != (length := capacity_bytes // self._unit_bytes):
            self._length = length
            self._planes = {use: [*map(self._grown, planes)] for use, planes in self._planes.items()}
        parts = size // self._unit_bytes
        return positions[:, None] if parts == 1 else positions[:, None] * parts + np.arange(parts)

    def _grown(self, plane: Array) -> Array:
        grown = np.zeros(self._length, np.uint32)
        grown[: len(plane)] = plane
        return grown

    def entries(self, use: Use, units: Array) -> Iterator[Array]:
        for plane in self._planes.get(use, ()):
            if (found := plane[units]).any():
                yield found

    def note(self, use: Use, units: Array, entries: Array, actors: Array) -> None:
        """`actors` tells, by record, whose it is."""
        if use not in self._planes:
            self._planes[use] = [
                np.zeros(self._length, np.uint32) for _ in range(1 if use is Use.STORE else 2)
            ]
        latest, *others = self._planes[use]
        if others and (displaced := latest[units]).any():
            own, kept = actors[entries.flat[0] >> RECORD_SHIFT], others[0][units]
            is_foreign = actors[displaced >> RECORD_SHIFT] != own
            has_room = (kept == 0) | (actors[kept >> RECORD_SHIFT] == own)
            is_other_warp = (displaced ^ entries) & WARP_MASK != 0
            others[0][units] = np.where(
                (displaced != 0) & (is_foreign | is_other_warp & has_room), displaced, kept
            )
        latest[units] = entries
