"""Which compiled candidate the hook keeps. Pure functions of resources, which timings calibrate."""

from __future__ import annotations

from dataclasses import dataclass
from math import hypot

from tritonlite.hardware.main_loop import LoopCost

TRIES = 2.0
"""Candidates compiled beside the baseline. Each takes about as long as a stock compile."""
MISFIT_COST = 0.4
"""Of a try. A candidate with too much shared memory is dropped before it is assembled."""

_LEAST_GAIN = 1.08
"""By the estimate. Under it, losses that it does not see are too common."""
_LEAST_GAIN_WITH_SOFTMAX = 1.03
_LEAST_GAIN_WITH_SOFTMAX_AND_COPIES = 0.98
"""Such a loop gains from earlier refills, which the estimate does not see."""
_RISK = 1.1
"""How much more a candidate must gain if it hides latency less well."""
_SURE_GAIN = 1.4
_SPARE_STACK_BYTES_IF_SURE = 64
_SPILLS_IN_EARNEST_BYTES = 128
_FEW_LOOP_SPILLS = 2
_USEFUL_CTAS, _PLENTY_OF_WARPS = 4, 32
_DOUBT_OF_A_FULL_SM = 1.05
_WAVEFRONT_CYCLES = 6


@dataclass(frozen=True)
class Resources:
    registers: int
    """Per thread."""
    stack_bytes: int
    """Per thread. Spilled registers live there."""
    shared_bytes: int
    warps: int
    resident_ctas: int
    serialized: bool
    """ptxas made every wgmma wait for the one before."""
    main_loop: LoopCost | None = None
    loop_spills: int = 0
    """The most loads and stores of the stack in one innermost loop."""

    @property
    def resident_warps(self) -> int:
        return max(self.resident_ctas, 1) * self.warps


def objection(
    candidate: Resources,
    baseline: Resources,
    *,
    restructured: bool,
    specialized: bool = False,
    cooperative: bool = False,
    repaired: bool = False,
) -> str | None:
    """Why a candidate that fits is not sure to be faster than the baseline, or None to keep it.

    The baseline is Triton's own kernel. If that must be `repaired`, it is no safer than a candidate, which
    need only match it. One is `restructured` if TTIR passes made it. A `cooperative` grid
    must be resident at once.
    """
    if specialized:
        return _against_partitions(candidate, baseline)
    gain = estimated_gain(candidate, baseline)
    is_sure = restructured and (gain is None or gain >= _SURE_GAIN)
    if candidate.stack_bytes > baseline.stack_bytes + _SPARE_STACK_BYTES_IF_SURE * is_sure:
        return f"it spills: {candidate.stack_bytes} bytes of stack against {baseline.stack_bytes}"
    if cooperative and (loss := _lost_ctas(candidate, baseline)):
        return loss
    if gain is None:
        return None if is_sure else _lost_ctas(candidate, baseline) or _serialization(candidate, baseline)
    if gain < (least := _least_gain(candidate, baseline, repaired)):
        return f"by its machine code it would gain {gain:.2f}x, and under {least:.2f}x it may lose"
    return None


def estimated_gain(candidate: Resources, baseline: Resources) -> float | None:
    """With a few CTAs for each SM, or with as many as it holds if that is clearly less."""
    if not (candidate.main_loop and baseline.main_loop and (cycles := _cycles(candidate, baseline))):
        return None
    ours, theirs = (
        loop.cycles(each.resident_warps)
        for each, loop in ((candidate, candidate.main_loop), (baseline, baseline.main_loop))
    )
    return min(cycles[1] / cycles[0], theirs / ours * _DOUBT_OF_A_FULL_SM)


def _cycles(candidate: Resources, baseline: Resources) -> tuple[float, float] | None:
    """More resident warps than the baseline's earn nothing, since the grid may be too small to bring them."""
    if candidate.main_loop is None or baseline.main_loop is None:
        return None
    ours, theirs = (min(each.resident_warps, _USEFUL_CTAS * each.warps) for each in (candidate, baseline))
    brought = max(baseline.resident_warps, baseline.resident_ctas * candidate.warps)
    return candidate.main_loop.cycles(min(ours, brought)), baseline.main_loop.cycles(theirs)


def _least_gain(candidate: Resources, baseline: Resources, repaired: bool) -> float:
    ours, theirs = candidate.main_loop, baseline.main_loop
    assert ours and theirs
    is_risky = _hides_less(candidate, baseline) or ours.loads_from_global > theirs.loads_from_global
    least = _LEAST_GAIN
    if theirs.has_softmax:
        least = _LEAST_GAIN_WITH_SOFTMAX if theirs.loads_from_global else _LEAST_GAIN_WITH_SOFTMAX_AND_COPIES
    return (min(least, 1) if repaired else least) * _RISK**is_risky


def _hides_less(candidate: Resources, baseline: Resources) -> bool:
    has_fewer_warps = candidate.resident_warps < min(baseline.resident_warps, _PLENTY_OF_WARPS)
    return has_fewer_warps or candidate.serialized > baseline.serialized


def lacks_registers(candidate: Resources, baseline: Resources) -> bool:
    """A milder form of a dropped candidate is worth a try only then."""
    return candidate.stack_bytes > baseline.stack_bytes or _hides_less(candidate, baseline)


def _against_partitions(candidate: Resources, baseline: Resources) -> str | None:
    """They spill at no cost before they get their registers. A producer that spills starves the consumers."""
    if candidate.loop_spills > _FEW_LOOP_SPILLS:
        return f"it spills: a loop loads or stores the stack {candidate.loop_spills} times"
    return _lost_ctas(candidate, baseline) or _serialization(candidate, baseline)


def _lost_ctas(candidate: Resources, baseline: Resources) -> str | None:
    ours, theirs = candidate.resident_ctas, baseline.resident_ctas
    return f"an SM holds {ours} of its CTAs against {theirs}" if ours < theirs else None


def _serialization(candidate: Resources, baseline: Resources) -> str | None:
    return "ptxas serializes its wgmmas" if candidate.serialized > baseline.serialized else None


def is_hopeless(rewrites: str, baseline: Resources | None) -> bool:
    """Steps hold more registers, and Triton's own form of the kernel has none left."""
    return rewrites == "all" and baseline is not None and baseline.stack_bytes > _SPILLS_IN_EARNEST_BYTES


def objection_to_conflicts(
    candidate: Resources, baseline: Resources, wavefronts: float, baseline_wavefronts: float
) -> str | None:
    """Machine code does not show bank conflicts. The wavefronts are for 1024 products of the main loop."""
    if (cycles := _cycles(candidate, baseline)) is None or wavefronts <= baseline_wavefronts:
        return None
    ours, theirs = (
        hypot(each, _WAVEFRONT_CYCLES * count)
        for each, count in zip(cycles, (wavefronts, baseline_wavefronts))
    )
    if theirs / ours >= _LEAST_GAIN:
        return None
    return f"it takes {wavefronts:.2g} wavefronts of shared memory against {baseline_wavefronts:.2g}"
