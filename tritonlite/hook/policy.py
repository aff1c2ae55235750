"""Which compiled candidate the hook keeps. Pure functions of resources, which timings calibrate."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from math import ceil
from typing import NamedTuple

from tritonlite.hardware.main_loop import PRODUCTS, LoopCost, LoopTraffic
from tritonlite.hardware.occupancy import allocated_registers
from tritonlite.hardware.outer_cost import OuterCost
from tritonlite.hardware.throughput import SCHEDULERS

TRIES = 2.0
"""Candidates compiled beside the baseline. Each takes about as long as a stock compile."""
MISFIT_COST = 0.4
"""Of a try. A candidate with too much shared memory is dropped before it is assembled."""

_LEAST_GAIN = 1.1
"""By the estimate. Under it, losses that it does not see are too common."""
_LEAST_GAIN_WITH_SOFTMAX = 1.06
_LEAST_GAIN_WITH_SOFTMAX_AND_TMA = 0.98
"""Such a loop gains more from earlier refills than the estimate sees."""
_RISK_OF_A_NEW_LOAD, _RISK_OF_A_RESTRUCTURED_LOAD = 1.2, 1.13
"""The estimate takes each global load to hit the L2."""
_LONG_LOOP_TRIPS, _SHORT_LOOP_TRIPS = 1 << 20, 16
"""Of the baseline."""
_SHORT_K, _SHORT_K_IF_SPLIT = 2048, 256
"""Wide trips make a short loop shorter still. A kernel that ends in atomics is taken to split K."""
_MARGIN_LEFT_AT_WORST = 1 / 3
_LIGHT_TRAFFIC, _LEAST_WITH_LIGHT_TRAFFIC = 1 / 3, 0.95
_SURE_GAIN = 1.4
_SPARE_STACK_BYTES_IF_SURE = 64
_SPILLS_IN_EARNEST_BYTES = 128
_FEW_LOOP_SPILLS = 2
_PLENTY_OF_WARPS = 32
_CTAS_THAT_HIDE_COPIES = 4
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
    outside: OuterCost | None = None
    loop_spills: int = 0
    """The most loads and stores of the stack in one innermost loop."""

    @property
    def resident_warps(self) -> int:
        return max(self.resident_ctas, 1) * self.warps


class Gain(NamedTuple):
    """A candidate's speed over the baseline's. The grid and K are not known when a kernel is compiled."""

    usual: float
    """Of a long loop: the least for one CTA on each SM, for two, and for many."""
    at_worst: float
    """Also of a short one, with as many CTAs as an SM just holds of the baseline's, and with waits hidden."""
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

    The baseline is Triton's own kernel. A candidate is `restructured` if TTIR passes made it. Any other
    need only match a baseline that must be `repaired`. `gain` is the estimate, if there is one.
    A `cooperative` grid must be resident at once.
    """
    if specialized:
        return _against_partitions(candidate, baseline)
    is_sure = restructured and (gain is None or gain.usual >= _SURE_GAIN)
    if spills := _spills(candidate, baseline, _SPARE_STACK_BYTES_IF_SURE * is_sure):
        return spills
    if cooperative and (loss := _lost_ctas(candidate, baseline)):
        return loss
    if gain is None:
        return None if is_sure else _lost_ctas(candidate, baseline) or _serialization(candidate, baseline)
    least = _least_gain(candidate, baseline, restructured, repaired)
    at_worst = min(least, 1 + (least - 1) * _MARGIN_LEFT_AT_WORST)
    if _has_fewer_warps(candidate, baseline):  # the estimate is least sure of a last wave of few warps
        at_worst = _LEAST_GAIN
    for found, bound, where in (
        (gain.usual, least, ""),
        (gain.at_worst, at_worst, " in a short loop or on a full SM"),
        (gain.with_light_traffic, _LEAST_WITH_LIGHT_TRAFFIC, " with less traffic"),
    ):
        if found < bound:
            shown = min(found, bound - 0.01)  # rounding must not lift it to the bound
            return (
                f"by its machine code it would gain {shown:.2f}x{where}, and under {bound:.2f}x it may lose"
            )
    return None


def estimated_gain(
    candidate: Resources, baseline: Resources, traffic: LoopTraffic, baseline_traffic: LoopTraffic
) -> Gain:
    assert baseline.main_loop and baseline.outside
    short_k = _SHORT_K_IF_SPLIT if baseline.outside.has_atomics else _SHORT_K
    short = min(ceil(short_k / baseline_traffic.trip_k), _SHORT_LOOP_TRIPS)
    trip = baseline.main_loop.products * baseline.warps

    def gain(
        grids: Iterable[int], trips: int = _LONG_LOOP_TRIPS, share: float = 1, hides_waits: bool = False
    ) -> float:
        return min(
            _cycles(baseline, baseline_traffic.times(share), ctas, trips * trip, hides_waits)
            / _cycles(candidate, traffic.times(share), ctas, trips * trip, hides_waits)
            for ctas in grids
        )

    usual = (1, 2, _MANY_CTAS)
    every = (*usual, max(baseline.resident_ctas, 1))
    at_worst = min(gain(every), gain(every, short), gain([_MANY_CTAS], hides_waits=True))
    return Gain(gain(usual), at_worst, gain(usual, share=_LIGHT_TRAFFIC))


def _cycles(kernel: Resources, traffic: LoopTraffic, ctas: int, products: int, hides_waits: bool) -> float:
    """Of an SM with so many CTAs, each of which makes `products` and has the most trips left over."""
    main, around = kernel.main_loop, kernel.outside
    assert main and around
    rest = around.leftover_loop or main
    left_over = min((main.products - rest.products) * kernel.warps, products)
    warps, waves = kernel.warps * ctas, ceil(ctas / max(kernel.resident_ctas, 1))
    loops = ((main, products - left_over), (rest, left_over))
    looping = sum(loop.cycles(traffic, warps / waves, hides_waits=hides_waits) * made for loop, made in loops)
    return ctas * looping / PRODUCTS / SCHEDULERS + around.cycles(warps, waves)


def _least_gain(candidate: Resources, baseline: Resources, restructured: bool, repaired: bool) -> float:
    ours, theirs = candidate.main_loop, baseline.main_loop
    assert ours and theirs
    least = _LEAST_GAIN
    if theirs.has_softmax:
        least = _LEAST_GAIN_WITH_SOFTMAX_AND_TMA if theirs.is_fed_by_tma else _LEAST_GAIN_WITH_SOFTMAX
    if repaired and not restructured:
        least = min(least, 1)
    if ours.loads and not theirs.loads:
        return least * _RISK_OF_A_NEW_LOAD
    return least * _RISK_OF_A_RESTRUCTURED_LOAD if ours.loads and restructured else least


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


def _spills(candidate: Resources, baseline: Resources, spare_bytes: int = 0) -> str | None:
    ours, theirs = candidate.stack_bytes, baseline.stack_bytes
    return f"it spills: {ours} bytes of stack against {theirs}" if ours > theirs + spare_bytes else None


def _lost_ctas(candidate: Resources, baseline: Resources) -> str | None:
    ours, theirs = candidate.resident_ctas, baseline.resident_ctas
    return f"an SM holds {ours} of its CTAs against {theirs}" if ours < theirs else None


def _serialization(candidate: Resources, baseline: Resources) -> str | None:
    return "ptxas serializes its wgmmas" if candidate.serialized > baseline.serialized else None


def register_cap(repaired: Resources, stock: Resources, *, cooperative: bool) -> int | None:
    """The registers that Triton's own kernel is given, if a repair takes more and an SM holds fewer of it."""
    given = allocated_registers(stock.registers)
    is_loss = _lost_ctas(repaired, stock) if cooperative else _has_fewer_warps(repaired, stock)
    return given if repaired.registers > given and is_loss else None


def against_cap(capped: Resources, free: Resources, *, cooperative: bool) -> str | None:
    """A few spills round the loops cost less than a resident CTA. A `cooperative` grid must have it."""
    if capped.resident_ctas <= free.resident_ctas:
        return "an SM holds no more of its CTAs"
    spare_bytes = _SPARE_STACK_BYTES_IF_SURE * (capped.loop_spills <= free.loop_spills)
    return None if cooperative else _spills(capped, free, spare_bytes) or _serialization(capped, free)


def is_hopeless(rewrites: str, baseline: Resources | None) -> bool:
    """Steps hold more registers, and Triton's own form of the kernel has none left."""
    return rewrites == "all" and baseline is not None and baseline.stack_bytes > _SPILLS_IN_EARNEST_BYTES


def is_worth_stages(deeper: Resources, baseline: Resources, *, is_persistent: bool) -> bool:
    """A softmax already hides the copies. A persistent grid was sized for partitions, which fill an SM."""
    has_softmax = baseline.main_loop is not None and baseline.main_loop.has_softmax
    lacks_ctas = not is_persistent and deeper.resident_ctas < min(
        baseline.resident_ctas, _CTAS_THAT_HIDE_COPIES
    )
    return not (has_softmax or lacks_ctas or deeper.stack_bytes > baseline.stack_bytes)
