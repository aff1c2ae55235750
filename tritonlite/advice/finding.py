"""What a rule finds, and the work in which its cost is counted."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from enum import StrEnum
from math import hypot
from typing import NamedTuple

from xdsl.ir import Operation


class SlowRule(StrEnum):
    """Stable: programs match on these names."""

    NARROW_ACCESS = "slow-narrow-access"
    UNCOALESCED_ACCESS = "slow-uncoalesced-access"
    REPEATED_LOAD = "slow-repeated-load"
    SPILL = "slow-spill"
    OCCUPANCY = "slow-occupancy"
    UNPIPELINED_LOOP = "slow-unpipelined-loop"
    LAYOUT_CONVERSION = "slow-layout-conversion"
    TRANSPOSE = "slow-transpose"
    BANK_CONFLICTS = "slow-bank-conflicts"
    SCALAR_DOT = "slow-scalar-dot"
    WIDENED_DOT = "slow-widened-dot"
    OLD_MMA = "slow-old-mma"
    SERIALIZED_WGMMA = "slow-serialized-wgmma"
    WIDE_ARITHMETIC = "slow-64-bit"


class Work(NamedTuple):
    """The cycles for which one program keeps each unit of an SM busy, and those in which all are idle."""

    issue: float = 0
    tensor: float = 0
    l1: float = 0
    """Shared memory, and the requests for global memory."""
    memory: float = 0
    waiting: float = 0

    @staticmethod
    def total(parts: Iterable[Work]) -> Work:
        return Work(*map(sum, zip(*parts)))

    def times(self, factor: float) -> Work:
        return Work(*(part * factor for part in self))

    def less(self, other: Work) -> Work:
        return Work(*(max(ours - theirs, 0) for ours, theirs in zip(self, other)))

    @property
    def cycles(self) -> float:
        """The units work side by side, but never perfectly: the busiest counts most, and each a little."""
        return hypot(self.issue, self.tensor, self.l1, self.memory) + self.waiting


@dataclass(frozen=True)
class Waste:
    """One place where a rule applies. Those of a rule with the same `fix` make one finding."""

    rule: SlowRule
    op: Operation
    cause: str
    fix: str
    saved: Work
    """By the fix, over the whole program. Its `waiting` is time that no op's own work holds."""
    removes: Collection[Operation] = ()
    """Ops that the fix does away with, and whose own findings are therefore moot."""
