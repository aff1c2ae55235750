"""Takes back the options for speed that Triton turns into a wrong kernel."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from tritonlite.hardware.mma import HOPPER
from tritonlite.hook import inspection, policy
from tritonlite.hook.arithmetic import periods
from tritonlite.hook.lowering import PARTITIONS, StageInput, TritonLowering
from tritonlite.release import Release

_WARPS_WITH_ALL_REGISTERS = 8
"""One CTA holds the tile of several, so it gets their warps, up to the count that leaves each thread 255."""


class Retreat(NamedTuple):
    start: StageInput
    reason: str


def retreat(
    start: StageInput, lowering: TritonLowering, release: Release, *, for_speed: bool, cooperative: bool
) -> Retreat | None:
    """None if Triton's kernel has no such fault. `for_speed` allows stages that make up for the option."""
    if lowering.capability != HOPPER or start.ttir is None:
        return None
    ctas = lowering.ctas_of(start)
    if ctas > 1 and (fault := _fault_of_cluster(start, lowering, release)):
        is_fixed = cooperative or inspection.knows_its_warps(start.ttir, release)
        warps = 0 if is_fixed else min(start.num_warps * ctas, _WARPS_WITH_ALL_REGISTERS)
        start = replace(start, num_ctas=1, num_warps=max(start.num_warps, warps))
        further = retreat(start, lowering, release, for_speed=for_speed, cooperative=cooperative)
        reason = f"compiled with one CTA: {fault}"
        return Retreat(further.start, f"{reason}; {further.reason}") if further else Retreat(start, reason)
    plain = start.unspecialized()
    if plain == start or PARTITIONS not in (ttgir := lowering.ttgir_of(start)):
        return None
    if not (fault := inspection.fault_of_partitions(ttgir, release)):
        return None
    if periods(ttgir) and periods(ttgir) != periods(lowering.ttgir_of(plain)):
        return Retreat(plain.capped(1), f"compiled without warp_specialize, with one stage: {fault}")
    if for_speed and not cooperative and (deeper := _with_more_stages(start, lowering, release)):
        return Retreat(deeper, f"compiled without warp_specialize, with more stages: {fault}")
    return Retreat(plain, f"compiled without warp_specialize: {fault}")


def _fault_of_cluster(start: StageInput, lowering: TritonLowering, release: Release) -> str | None:
    """Where Triton refuses the kernel, its error stays."""
    if fault := inspection.fault_of_cluster(ttgir := lowering.ttgir_of(start), release):
        with suppress(Exception):
            lowering.lower(start, ttgir)
            return fault
    return None


def _with_more_stages(start: StageInput, lowering: TritonLowering, release: Release) -> StageInput | None:
    """The producer's partition kept every buffer busy. Without it, one holds the tile that the dots read."""
    from tritonlite.hook import rewriting

    def resources(form: StageInput) -> policy.Resources | None:
        return lowering.lower(form, lowering.ttgir_of(form)).resources

    with suppress(Exception):  # a repair may be what makes it compile
        for ttir, is_persistent in rewriting.with_more_stages(start.ttir or "", release, start.num_stages):
            form = replace(start, ttir=ttir).unspecialized()
            plain, deeper = resources(start.unspecialized()), resources(form)
            if plain and deeper and policy.is_worth_stages(deeper, plain, is_persistent=is_persistent):
                return form
    return None
