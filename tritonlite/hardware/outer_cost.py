"""What a CTA costs beside its main loop, which counts where that loop is short. Fitted as `main_loop` is."""

from __future__ import annotations

from dataclasses import dataclass

from tritonlite.hardware.main_loop import FENCE_LATENCY, LoopCost, loop_cost, trips_with_dots
from tritonlite.hardware.sass import Opcode, instructions
from tritonlite.hardware.throughput import SCHEDULERS

_INSTRUCTION_CYCLES = 1.5
_START_AND_END_LATENCY = 2000
_ATOMICS = (Opcode.REDG_OF_FLOATS, Opcode.ATOMG_OF_FLOATS)


@dataclass(frozen=True)
class OuterCost:
    instructions: int
    """Outside the loops with dots."""
    fences: int
    """Those of them that wait for the L2. An atomic that is not relaxed has one before each instruction."""
    has_atomics: bool
    """Of floats."""
    leftover_loop: LoopCost | None = None
    """It has shorter trips, for what does not fill one of the main loop's."""

    def cycles(self, warps: float, waves: int) -> float:
        """For so many warps on one SM. Those of one wave wait at the same time."""
        waiting = _START_AND_END_LATENCY + FENCE_LATENCY * self.fences
        return warps * self.instructions * _INSTRUCTION_CYCLES / SCHEDULERS + waves * waiting


def outer_cost(code: bytes) -> OuterCost | None:
    """None if no loop has a dot."""
    listing = instructions(code)
    if not (trips := trips_with_dots(listing)):
        return None
    looping = {each for trip in trips for each in trip}
    outside = [each for each in listing if each not in looping]
    main, least = (sum(each.products for each in trip) for trip in (trips[0], trips[-1]))
    fences = sum(each.fences_beyond_cta for each in outside)
    has_atomics = any(each.opcode in _ATOMICS for each in outside)
    return OuterCost(len(outside), fences, has_atomics, loop_cost(trips[-1]) if least < main else None)
