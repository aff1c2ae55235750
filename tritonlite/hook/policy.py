"""Which compiled candidate the hook keeps. Pure functions of resources, which timings calibrate."""

from __future__ import annotations

from dataclasses import dataclass
from math import hypot

TRIES = 2.0
"""Candidates compiled beside the baseline. Each takes about as long as a stock compile."""
MISFIT_COST = 0.4
"""Of a try. A candidate with too much shared memory is dropped before it is assembled."""

_SURE_GAIN = 0.7
"""Of the baseline's time. A restructured kernel that is estimated under it may cost registers and CTAs."""
_SPARE_STACK_BYTES_IF_SURE = 64
_MOST_REGISTERS = 255
_SPILLS_IN_EARNEST_BYTES = 128
_FEW_LOOP_SPILLS = 2
_PLENTY_OF_WARPS = 12
"""With this many resident, an SM hides latency about as well as with more."""
_KEPT_SHARE_OF_CTAS = 0.6
_TENSOR_SLOTS = 2.0
"""What an SM could issue while its tensor cores make 1024 products. Fewer instructions are hidden by them."""
_BUSY_WARPS = 16
_WORTH_OF_WARPS = 0.2
"""Below that many, half the warps take 2 to this power as long."""
_COST_OF_SERIALIZING = 1.15
_SPARE_TIME = 1.04
"""A rewrite that overlaps better may add this much work."""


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
    issue_slots: float | None = None
    """That its main loop takes for 1024 products, where they bound its time."""
    loop_spills: int = 0
    """The most loads and stores of the stack in one innermost loop."""


def objection(
    candidate: Resources,
    baseline: Resources,
    *,
    restructured: bool,
    specialized: bool = False,
    cooperative: bool = False,
) -> str | None:
    """Why a candidate that fits is likely to be slower than the baseline, or None to keep it.

    The baseline is Triton's own kernel, with its races repaired. A candidate is `restructured` if TTIR
    passes made it. A `cooperative` grid must be resident at once.
    """
    if specialized:
        return _against_partitions(candidate, baseline)
    ratio = _time_ratio(candidate, baseline)
    is_sure = restructured and (ratio is None or ratio <= _SURE_GAIN)
    spare = _SPARE_STACK_BYTES_IF_SURE * is_sure
    if candidate.stack_bytes > baseline.stack_bytes + spare:
        return f"it spills: {candidate.stack_bytes} bytes of stack against {baseline.stack_bytes}"
    if candidate.resident_ctas < baseline.resident_ctas and (
        cooperative or (not is_sure and _starves(candidate, baseline))
    ):
        return f"an SM holds {candidate.resident_ctas} of its CTAs against {baseline.resident_ctas}"
    if candidate.serialized and not baseline.serialized and not is_sure:
        return "ptxas serializes its wgmmas"
    if restructured and not is_sure and candidate.registers == _MOST_REGISTERS:
        return "it takes every register, and saves few instructions"
    if ratio is not None and ratio > _SPARE_TIME:
        return f"by its instructions and resident warps, its loop would take {ratio:.2f} times as long"
    return None


def _against_partitions(candidate: Resources, baseline: Resources) -> str | None:
    """They spill at no cost before they get their registers. A producer that spills starves the consumers."""
    if candidate.loop_spills > _FEW_LOOP_SPILLS:
        return f"it spills: a loop loads or stores the stack {candidate.loop_spills} times"
    if candidate.resident_ctas < baseline.resident_ctas:
        return f"an SM holds {candidate.resident_ctas} of its CTAs against {baseline.resident_ctas}"
    return "ptxas serializes its wgmmas" if candidate.serialized and not baseline.serialized else None


def is_hopeless(rewrites: str, baseline: Resources | None) -> bool:
    """Steps hold more registers, and Triton's own form of the kernel has none left."""
    return rewrites == "all" and baseline is not None and baseline.stack_bytes > _SPILLS_IN_EARNEST_BYTES


def _time_ratio(candidate: Resources, baseline: Resources) -> float | None:
    if candidate.issue_slots is None or baseline.issue_slots is None:
        return None
    work = hypot(candidate.issue_slots, _TENSOR_SLOTS) / hypot(baseline.issue_slots, _TENSOR_SLOTS)
    ours, theirs = (
        min(max(each.resident_ctas, 1) * each.warps, _BUSY_WARPS) for each in (candidate, baseline)
    )
    stalls = _COST_OF_SERIALIZING ** (candidate.serialized - baseline.serialized)
    return work * max(theirs / ours, 1) ** _WORTH_OF_WARPS * stalls


def _starves(candidate: Resources, baseline: Resources) -> bool:
    few_warps = candidate.resident_ctas * candidate.warps < _PLENTY_OF_WARPS
    return few_warps and candidate.resident_ctas < _KEPT_SHARE_OF_CTAS * baseline.resident_ctas
