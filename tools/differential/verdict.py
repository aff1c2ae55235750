"""Whether the hooked kernel is right, given that stock Triton's may race or be miscompiled."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from math import inf

TOLERANCE = 0.03
"""The error against float64 above which a kernel is wrong. Rounding to bf16 gives about a tenth of it."""
_REORDER_FACTOR = 2
_ROUNDING, _DISCREDITING_FACTOR = TOLERANCE / 3, 4
"""A reference may be wrong by less than the tolerance: by more than rounding, and than the hooked kernel."""


@dataclass(frozen=True)
class Observation:
    """Of one compiled kernel, over all its workloads."""

    digest: tuple[int, ...] = ()
    error: float = inf
    """The largest against float64."""
    fault: str | None = None
    """Launches that disagree, a crash or a hang; or what the executor or `check` found."""

    @property
    def is_sound(self) -> bool:
        return self.fault is None and self.error < TOLERANCE


class FuzzOutcome(StrEnum):
    REFUSED = "refused"
    UNCHANGED = "unchanged"
    UNJUDGED = "unjudged"
    SAME = "same"
    REPAIRED = "repaired"
    ARBITRATED = "arbitrated"
    REORDERED = "reordered"
    INHERITED = "inherited"
    DIFFERS = "differs"
    BROKEN = "broken"


FAILURES = (FuzzOutcome.INHERITED, FuzzOutcome.DIFFERS, FuzzOutcome.BROKEN)


def _vouches(reference: Observation, hooked: Observation) -> bool:
    return reference.is_sound and reference.error <= max(_ROUNDING, _DISCREDITING_FACTOR * hooked.error)


def judge(
    hooked: Observation, stock: Observation, observe_plain: Callable[[], Observation], reorder: bool
) -> FuzzOutcome:
    """The plain kernel, with one stage, costs a compile and is asked for only when stock cannot decide."""
    if not hooked.is_sound:
        return FuzzOutcome.DIFFERS if stock.is_sound else FuzzOutcome.INHERITED
    if hooked.digest == stock.digest:
        return FuzzOutcome.SAME if stock.is_sound else FuzzOutcome.REPAIRED
    reference = stock if _vouches(stock, hooked) else observe_plain()
    if not _vouches(reference, hooked):
        return FuzzOutcome.ARBITRATED
    if hooked.digest == reference.digest:
        return FuzzOutcome.REPAIRED
    if reorder and hooked.error <= _REORDER_FACTOR * reference.error:
        return FuzzOutcome.REORDERED
    if reference is stock and (plain := observe_plain()).is_sound and plain.digest == hooked.digest:
        return FuzzOutcome.REPAIRED
    return FuzzOutcome.DIFFERS
