"""The inputs that a trace assumes for the integers that steer a kernel."""

from __future__ import annotations

from dataclasses import dataclass, replace

from xdsl.ir import SSAValue


@dataclass(frozen=True)
class Inputs:
    """One launch: what every integer argument is, in tiles, and every flag."""

    tiles: float
    flag: bool
    program: int
    programs: int = 16
    empty: SSAValue | None = None
    """One size that is zero, whatever the others are."""

    def size(self, value: SSAValue, tile: int) -> int:
        return 0 if value is self.empty else max(int(self.tiles * tile), self.tiles > 0)

    def ragged(self) -> Inputs:
        """For a kernel whose later programs return early, and for the remainder of an unrolled loop."""
        return replace(self, tiles=self.tiles + 0.5, program=0)


LAUNCHES = (Inputs(9, True, 3), Inputs(1, True, 0), Inputs(2, False, 1), Inputs(0, False, 0))
"""Enough iterations to go round a ring twice; one; two with the other branches; and none."""
SMALL = Inputs(3, True, 3)
"""For a kernel whose loops multiply several sizes, so that the first of those is too long."""
EMPTY_SHARE = Inputs(1e-9, True, 15)
"""The least work there can be, and the last program, which a split of that work leaves with none."""
