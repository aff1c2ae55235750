"""When a kernel's results count as right. Every comparison here fails on a NaN."""

from __future__ import annotations

import enum
from dataclasses import dataclass

TOLERANCE = 1e-2
"""Of the relative error's norm. Rounding to bf16 alone costs a fifth of this."""
_REORDER_FACTOR = 2
_SPREAD_FACTOR = 2
_PEAK_FACTOR = 2
_ATOMICS_ERROR_FACTOR = 1.25


@dataclass(frozen=True)
class Deviation:
    """Relative to the yardstick's own. The norm sees many small errors, and the peak a few large ones."""

    norm: float
    peak: float

    def within(self, factor: float, other: Deviation) -> bool:
        return self.norm <= factor * other.norm and self.peak <= _PEAK_FACTOR * other.peak


@dataclass(frozen=True)
class Accuracy:
    """The worst of a kernel's checked launches."""

    same_bits: bool
    from_stock: Deviation
    """From stock's first launch. For stock itself, this is its spread."""
    from_float64: Deviation | None


class CheckVerdict(enum.StrEnum):
    RIGHT = "right"
    SAME_BITS = "same bits"
    WITHIN_SPREAD = "within spread"
    AS_ACCURATE = "as accurate"
    UNCHECKED = "unchecked"
    WRONG = "WRONG"


def judge_alone(accuracy: Accuracy, *, may_vary: bool) -> CheckVerdict:
    """For stock and the libraries, and for ours where stock is no yardstick."""
    if not (may_vary or accuracy.same_bits):
        return CheckVerdict.WRONG
    if accuracy.from_float64 is None:
        return CheckVerdict.UNCHECKED
    return CheckVerdict.RIGHT if accuracy.from_float64.norm < TOLERANCE else CheckVerdict.WRONG


def judge(ours: Accuracy, stock: Accuracy, *, keeps_bits: bool, atomics: bool) -> CheckVerdict:
    if judge_alone(stock, may_vary=atomics) is CheckVerdict.WRONG:
        return judge_alone(ours, may_vary=True)
    if ours.same_bits:
        return CheckVerdict.SAME_BITS
    if keeps_bits and not atomics:
        return CheckVerdict.WRONG
    if atomics and ours.from_stock.within(_SPREAD_FACTOR, stock.from_stock):
        return CheckVerdict.WITHIN_SPREAD
    if ours.from_float64 is None or stock.from_float64 is None:
        return CheckVerdict.UNCHECKED if ours.from_stock.norm < TOLERANCE else CheckVerdict.WRONG
    # A card often repeats one order of atomics, so stock's spread can be far less than another order costs.
    factor = _ATOMICS_ERROR_FACTOR if keeps_bits else _REORDER_FACTOR
    is_accurate = ours.from_float64.within(factor, stock.from_float64)
    return CheckVerdict.AS_ACCURATE if is_accurate else CheckVerdict.WRONG
