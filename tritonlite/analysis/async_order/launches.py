"""The inputs that a trace assumes for the integers that steer a kernel."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from xdsl.ir import SSAValue

from tritonlite.dialects import arith
from tritonlite.graphs import reached


@dataclass(frozen=True)
class Inputs:
    """One launch: what every integer argument is, in tiles, and every flag."""

    tiles: float
    flag: bool
    program: int
    programs: int = 16
    empty: SSAValue | None = None
    """One size that is zero, whatever the others are."""
    starts: frozenset[SSAValue] = frozenset()
    """Zero too. They are offsets, from which lengths are computed."""
    least: int = 0
    """Of the others."""
    sharers: frozenset[SSAValue] = frozenset()
    """Taken to be the number of programs."""

    def size(self, value: SSAValue, tile: int) -> int:
        if value in self.sharers:
            return self.programs
        is_zero = value is self.empty or value in self.starts
        return 0 if is_zero else max(int(self.tiles * tile), self.tiles > 0, self.least)

    def ragged(self) -> Inputs:
        """For a kernel whose later programs return early, and for the remainder of an unrolled loop."""
        return replace(self, tiles=self.tiles + 0.5, program=0)


LAUNCHES = (Inputs(9, True, 3), Inputs(1, True, 0), Inputs(2, False, 1), Inputs(0, False, 0))
"""Enough iterations to go round a ring twice; one; two with the other branches; and none."""
SMALL = Inputs(3, True, 3)
"""For a kernel whose loops multiply several sizes, so that the first of those is too long."""
EMPTY_SHARE = Inputs(1e-9, True, 15)
"""The least work there can be, and the last program, which a split of that work leaves with none."""
_MOST_EMPTY_SIZES = 6
_LONG = 512
_PROGRAMS = (14, 4, 1, 0)


def further_launches(sizes: Sequence[SSAValue]) -> Iterator[Inputs]:
    """For code that launches of equal sizes do not reach."""
    first = replace(SMALL, program=0)
    if starts := frozenset(filter(_is_subtracted, sizes)):  # as the offsets of packed sequences are
        yield replace(LAUNCHES[0], starts=starts)
        yield replace(first, starts=starts).ragged()
    yield from (replace(first, empty=size) for size in sizes[:_MOST_EMPTY_SIZES])
    # A length that is only compared with a program's offset has no tile.
    yield from (replace(SMALL, program=program, starts=starts, least=_LONG) for program in _PROGRAMS)


def crowded_launches(sharers: frozenset[SSAValue]) -> Iterator[Inputs]:
    """Several tiles for each program. A step may be a part of the grid, or have to be a multiple of 16."""
    for programs in (1, 4, 16):
        yield Inputs(programs * SMALL.tiles, True, 0, programs, sharers=sharers)


def variations(inputs: Inputs) -> Iterator[Inputs]:
    """The usual sizes and flags, for the code that `inputs` was the first to reach."""
    for usual in LAUNCHES:
        for program in (inputs.program, 0):
            yield replace(inputs, tiles=usual.tiles, flag=usual.flag, program=program)


def _is_subtracted(size: SSAValue) -> bool:
    def casts(value: SSAValue) -> list[SSAValue]:
        users = (use.operation for use in value.uses)
        return [
            op.results[0] for op in users if isinstance(op, arith.ExtSIOp | arith.ExtUIOp | arith.TruncIOp)
        ]

    uses = (use for value in reached([size], casts) for use in value.uses)
    return any(isinstance(use.operation, arith.SubIOp) and use.index == 1 for use in uses)
