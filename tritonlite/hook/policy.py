"""Which compiled candidate the hook keeps. Pure functions of resources, which timings calibrate."""

from __future__ import annotations

from dataclasses import dataclass
from math import ceil
from typing import NamedTuple

from tritonlite.hardware.main_loop import LoopCost, LoopTraffic

TRIES = 2.0
"""Candidates compiled beside the baseline. Each takes about as long as a stock compile."""
MISFIT_COST = 0.4
"""Of a try. A candidate with too much shared memory is dropped before it is assembled."""

_LEAST_GAIN = 1.1
"""By the estimate. Under it, losses that it does not see are too common."""
_LEAST_GAIN_WITH_SOFTMAX = 1.03
_LEAST_GAIN_WITH_SOFTMAX_AND_COPIES = 0.98
"""Such a loop gains more from earlier refills than the estimate sees, above all from those by TMA."""
_RISK_OF_A_LOAD = 1.2
"""For one where the baseline has only copies. The estimate takes it to hit the L2."""
_LEAST_AT_WORST = 0.95
_LIGHT_TRAFFIC = 1 / 3
_SURE_GAIN = 1.4
_SPARE_STACK_BYTES_IF_SURE = 64
_SPILLS_IN_EARNEST_BYTES = 128
_FEW_LOOP_SPILLS = 2
_PLENTY_OF_WARPS = 32
_MANY_CTAS = 840
"""On one SM. Up to eight at a time make whole waves."""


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


class Gain(NamedTuple):
    """A candidate's speed over the baseline's. The grid is not known when a kernel is compiled."""

    usual: float
    """The least for one CTA on each SM, for two, and for many."""
    on_a_full_sm: float
    """For as many CTAs as an SM just holds of the baseline's. The candidate may need two waves for them."""
    with_light_traffic: float
    """As `usual`, if the IR overstates what both move, as it may for copies of one address."""


def objection(
    candidate: Resources,
    baseline: Resources,
    *,
    gain: Gain | None,
    restructured: bool,
    specialized: bool = False,
    cooperative: bool = False,
    repaired: bool = False,
) -> str | None:
    """Why a candidate that fits is not sure to be faster than the baseline, or None to keep it.

    The baseline is Triton's own kernel. If that must be `repaired`, it is no safer than a candidate, which
    need only match it. `gain` is the estimate, if there is one. A candidate is `restructured` if TTIR passes
    made it. A `cooperative` grid must be resident at once.
    """
    if specialized:
        return _against_partitions(candidate, baseline)
    is_sure = restructured and (gain is None or gain.usual >= _SURE_GAIN)
    if candidate.stack_bytes > baseline.stack_bytes + _SPARE_STACK_BYTES_IF_SURE * is_sure:
        return f"it spills: {candidate.stack_bytes} bytes of stack against {baseline.stack_bytes}"
    if cooperative and (loss := _lost_ctas(candidate, baseline)):
        return loss
    if gain is None:
        return None if is_sure else _lost_ctas(candidate, baseline) or _serialization(candidate, baseline)
    if gain.usual < (least := _least_gain(candidate, baseline, repaired)):
        return _too_little(gain.usual, least)
    # The estimate is least sure of a last wave that has few warps.
    least = _LEAST_GAIN if _has_fewer_warps(candidate, baseline) else _LEAST_AT_WORST
    if gain.on_a_full_sm < least:
        return _too_little(gain.on_a_full_sm, least, " on a full SM")
    if gain.with_light_traffic < _LEAST_AT_WORST:
        return _too_little(gain.with_light_traffic, _LEAST_AT_WORST, " with less traffic")
    return None


def _too_little(gain: float, least: float, where: str = "") -> str:
    shown = min(gain, least - 0.01)  # rounding must not lift it to the bound
    return f"by its machine code it would gain {shown:.2f}x{where}, and under {least:.2f}x it may lose"


def estimated_gain(
    candidate: Resources, baseline: Resources, traffic: LoopTraffic, baseline_traffic: LoopTraffic
) -> Gain:
    def gain(ctas: int, share: float = 1) -> float:
        theirs = _cycles(baseline, baseline_traffic.times(share), ctas)
        return theirs / _cycles(candidate, traffic.times(share), ctas)

    usual, light = (min(gain(ctas, share) for ctas in (1, 2, _MANY_CTAS)) for share in (1, _LIGHT_TRAFFIC))
    return Gain(usual, gain(max(baseline.resident_ctas, 1)), light)


def _cycles(kernel: Resources, traffic: LoopTraffic, ctas: int) -> float:
    assert kernel.main_loop
    waves = ceil(ctas / max(kernel.resident_ctas, 1))
    return kernel.main_loop.cycles(traffic, kernel.warps * ctas / waves)


def _least_gain(candidate: Resources, baseline: Resources, repaired: bool) -> float:
    ours, theirs = candidate.main_loop, baseline.main_loop
    assert ours and theirs
    least = _LEAST_GAIN
    if theirs.has_softmax:
        least = _LEAST_GAIN_WITH_SOFTMAX if theirs.loads else _LEAST_GAIN_WITH_SOFTMAX_AND_COPIES
    risk = _RISK_OF_A_LOAD if ours.loads and not theirs.loads else 1
    return (min(least, 1) if repaired else least) * risk


def lacks_registers(candidate: Resources, baseline: Resources) -> bool:
    """A milder form of a dropped candidate is worth a try only then."""
    spills = candidate.stack_bytes > baseline.stack_bytes
    return spills or bool(_serialization(candidate, baseline)) or _has_fewer_warps(candidate, baseline)


def _has_fewer_warps(candidate: Resources, baseline: Resources) -> bool:
    return candidate.resident_warps < min(baseline.resident_warps, _PLENTY_OF_WARPS)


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
