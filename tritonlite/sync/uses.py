"""Uses of buffers, as coarsely as Triton's own searches for barriers and fences tell them apart."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable
from enum import Enum, auto
from typing import NamedTuple

from xdsl.ir import SSAValue

from tritonlite.dialects.types import MemDescType


class UseRole(Enum):
    THREADS = auto()
    ENGINE = auto()
    BOOKKEEPING = auto()
    """One thread sets a barrier up, or tells it what to expect."""
    DELIVERY = auto()
    ARRIVAL = auto()
    """Counted as an access to all of shared memory."""
    SIGNAL = auto()
    WAIT = auto()


class KnownPiece(NamedTuple):
    """What the search sees of a view. By default, it may be anywhere in its buffer."""

    slot: int | None = None
    box: tuple[tuple[int, int], ...] = ()

    def overlaps(self, other: KnownPiece) -> bool:
        if None not in (self.slot, other.slot) and self.slot != other.slot:
            return False
        sides = zip(self.box, other.box) if len(self.box) == len(other.box) else ()
        return all(own[0] < theirs[1] and theirs[0] < own[1] for own, theirs in sides)


class BufferUse(NamedTuple):
    buffer: SSAValue
    piece: KnownPiece
    writes: bool
    role: UseRole

    @property
    def in_tmem(self) -> bool:
        return isinstance(self.buffer.type, MemDescType) and self.buffer.type.in_tmem


class UseSets:
    """Numbers the uses, so that a set of them is an integer and a search costs the same at every op."""

    def __init__(self) -> None:
        self._bits = defaultdict[SSAValue, dict[BufferUse, int]](dict)
        self._count = 0

    def of(self, uses: Iterable[BufferUse]) -> int:
        found = 0
        for use in uses:
            if use not in (bits := self._bits[use.buffer]):
                bits[use], self._count = 1 << self._count, self._count + 1
            found |= bits[use]
        return found

    def of_buffer(self, buffer: SSAValue) -> int:
        return sum(self._bits[buffer].values())

    def conflicting(
        self, later: BufferUse, counts: Callable[[BufferUse, BufferUse], bool] = lambda first, second: True
    ) -> int:
        """Of the uses numbered so far. `counts` is asked of each pair, the earlier first."""
        return sum(
            bit
            for use, bit in self._bits[later.buffer].items()
            if (use.writes or later.writes) and use.piece.overlaps(later.piece) and counts(use, later)
        )
