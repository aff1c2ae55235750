"""Which compiled candidate the hook keeps. Pure functions of resources, which timings calibrate."""

from __future__ import annotations

from dataclasses import dataclass

TRIES = 2.0
"""Candidates compiled beside the baseline. Each takes about as long as a stock compile."""
MISFIT_COST = 0.4
"""Of a try. A candidate with too much shared memory is dropped before it is assembled."""

_SPARE_STACK_BYTES = 16
_SPARE_STACK_BYTES_RESTRUCTURED = 64
_PLENTY_OF_WARPS = 12
"""With this many resident, an SM hides latency about as well as with more."""
_KEPT_SHARE_OF_CTAS = 0.6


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


def objection(
    candidate: Resources, baseline: Resources, *, restructured: bool, cooperative: bool = False
) -> str | None:
    """Why a candidate that fits is likely to be slower than the baseline, or None to keep it.

    The baseline is Triton's own kernel, with its races repaired. A candidate is `restructured` if TTIR
    passes made it: those gain far more than occupancy costs. A `cooperative` grid must be resident at once.
    """
    spare = _SPARE_STACK_BYTES_RESTRUCTURED if restructured else _SPARE_STACK_BYTES
    if candidate.stack_bytes > baseline.stack_bytes + spare:
        return f"it spills: {candidate.stack_bytes} bytes of stack against {baseline.stack_bytes}"
    if candidate.resident_ctas < baseline.resident_ctas and (
        cooperative or (not restructured and _starves(candidate, baseline))
    ):
        return f"an SM holds {candidate.resident_ctas} of its CTAs against {baseline.resident_ctas}"
    if candidate.serialized and not baseline.serialized and not restructured:
        return "ptxas serializes its wgmmas"
    return None


def _starves(candidate: Resources, baseline: Resources) -> bool:
    few_warps = candidate.resident_ctas * candidate.warps < _PLENTY_OF_WARPS
    return few_warps and candidate.resident_ctas < _KEPT_SHARE_OF_CTAS * baseline.resident_ctas
