"""What a trip of a kernel's main loop costs, estimated from sm_90 machine code.

The weights are fitted to the candidates that the fuzzer times with `--rungs`. They rank two forms of one
kernel, and are not the chip's latencies.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import hypot

from tritonlite.hardware.sass import EncodedInstruction, Opcode, innermost, instructions, loops
from tritonlite.hardware.throughput import SCHEDULERS

_PRODUCTS = 1024
_MEMORY_CYCLES: dict[int, int] = {
    **dict.fromkeys((Opcode.LDS, Opcode.LDSM, Opcode.SHFL), 3),
    **dict.fromkeys((Opcode.STS, Opcode.STSM), 12),
    **dict.fromkeys((Opcode.LDG, Opcode.LDL, Opcode.STL), 17),
    Opcode.LDGSTS: 49,
}
_TENSOR_CYCLES = 6.3
_WGMMA_PRODUCTS_PER_CYCLE: dict[int, int] = {Opcode.HGMMA: 512, Opcode.QGMMA: 1024}
_LATENCY, _GLOBAL_LATENCY, _WGMMA_LATENCY = 30, 150, 150
_BARRIER_CYCLES, _TRIP_CYCLES = 47, 244
_SOFTMAX = 8
"""Special functions in a trip. A division takes one."""


@dataclass(frozen=True)
class LoopCost:
    """In cycles for 1024 products of one warp."""

    busy: float
    """Of the scheduler, the memory pipe and the tensor cores, which overlap in part."""
    alone: float
    """What the warp takes by itself. The other warps of its scheduler hide their share of that."""
    loads_from_global: bool
    """Into registers, so that no copy runs ahead."""
    has_softmax: bool

    def cycles(self, resident_warps: float) -> float:
        return self.busy + self.alone * SCHEDULERS / resident_warps


def main_loop_cost(code: bytes) -> LoopCost | None:
    """None if no loop has a dot of floats."""
    if not (trip := main_trip(code)):
        return None
    opcodes, share = [each.opcode for each in trip], _PRODUCTS / sum(each.products for each in trip)
    memory = sum(_MEMORY_CYCLES.get(opcode, 0) for opcode in opcodes)
    alone = cycles_alone(trip) + _BARRIER_CYCLES * opcodes.count(Opcode.BAR) + _TRIP_CYCLES
    return LoopCost(
        round(hypot(len(trip) * share, memory * share, _TENSOR_CYCLES), 3),
        round(alone * share, 3),
        Opcode.LDG in opcodes,
        opcodes.count(Opcode.MUFU) >= _SOFTMAX and Opcode.SHFL in opcodes,
    )


def main_trip(code: bytes) -> list[EncodedInstruction]:
    """Of the first innermost loop that makes most products."""
    listing = instructions(code)
    made = {loop: count for loop in loops(listing) if (count := sum(listing[at].products for at in loop))}
    return list(_usual_path(listing, max(innermost(list(made)), key=made.__getitem__))) if made else []


def _usual_path(listing: Sequence[EncodedInstruction], loop: range) -> Iterator[EncodedInstruction]:
    """A branch round no dot is taken to be rare, as is the epilogue in a flattened pair of loops."""
    at = loop.start
    while at < loop.stop:
        yield listing[at]
        target = at + listing[at].step
        skips = at < target < loop.stop and not any(each.products for each in listing[at:target])
        at = target if skips else at + 1


def cycles_alone(trip: Sequence[EncodedInstruction]) -> float:
    """Plays the stalls and waits that ptxas wrote. The second trip counts, as it waits for the first."""
    now = began = tensor_cores_free = 0.0
    ready: dict[int, float] = {}
    groups_end: list[float] = []
    for _ in range(2):
        began = now
        for each in trip:
            now = max([now, *(ready.get(number, 0) for number in each.awaited)])
            if (pending := each.pending_groups) is not None and len(groups_end) > pending:
                now = max(now, groups_end[-pending - 1])
            if rate := _WGMMA_PRODUCTS_PER_CYCLE.get(each.opcode):
                tensor_cores_free = max(tensor_cores_free, now) + each.products / rate
                if each.ends_group:
                    groups_end.append(tensor_cores_free + _WGMMA_LATENCY)
            # The copies that LDGDEPBAR commits are awaited trips later.
            if (number := each.scoreboard) is not None and each.opcode != Opcode.LDGDEPBAR:
                latency = _GLOBAL_LATENCY if each.opcode == Opcode.LDG else _LATENCY
                ready[number] = max(ready.get(number, 0), now + latency)
            now += each.stall
    return now - began
