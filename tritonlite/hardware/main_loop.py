"""What a trip of a kernel's main loop costs, estimated from sm_90 machine code.

The weights are fitted to the candidates that the fuzzer times with `--rungs`. They rank two forms of one
kernel, and are not the chip's latencies.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from math import hypot

from tritonlite.hardware.sass import WGMMA_DEPTHS, EncodedInstruction, Opcode, innermost, instructions, loops
from tritonlite.hardware.throughput import SCHEDULERS

PRODUCTS = 1024
"""Costs are for so many products of one warp."""
_MEMORY_CYCLES: dict[int, int] = {
    Opcode.LDGSTS: 7,
    Opcode.LDL: 11,
    Opcode.STL: 11,
    Opcode.STS: 1,
    Opcode.STSM: 1,
}
_SLOW_PIPE, _SLOW_PIPE_CYCLES = (Opcode.F2F, Opcode.I2F, Opcode.MUFU), 4.4
_TENSOR_CYCLES = 2
_WGMMA_SUMS_PER_CYCLE = 32
_LATENCY, _LOAD_LATENCY, _COPY_LATENCY, _WGMMA_LATENCY = 18, 320, 700, 25
_BARRIER_CYCLES = 17
FENCE_LATENCY = 600
_SCALAR_ATOMIC = 48
"""The most instructions of one."""
_FILLING_TRIPS, _TIMED_TRIPS = 2, 4
_SOFTMAX = 8
"""Special functions in a trip. A division takes one."""


@dataclass(frozen=True, order=True)
class LoopTraffic:
    """In wavefronts of the L1. From the IR, as machine code shows no conflicts or scattered loads."""

    beside_loads: float = 0
    """Of shared memory, and of copies and stores to or from global memory."""
    per_load: float = 0
    """Only machine code shows how many loads there are, since LLVM merges those of one address."""
    trip_k: int = 1
    """How much of K one trip takes."""

    def times(self, factor: float) -> LoopTraffic:
        return LoopTraffic(self.beside_loads * factor, self.per_load * factor, self.trip_k)


@dataclass(frozen=True)
class LoopCost:
    """In cycles."""

    arithmetic: float
    """Of the scheduler, the pipe for conversions and special functions, and the tensor cores."""
    memory: float
    """What spills, copies and stores take beyond their wavefronts."""
    alone: float
    """What the warp takes by itself. The warps that are resident with it wait at the same time."""
    loads: float
    """A count, of those from global memory into registers. No copy runs ahead of them."""
    is_fed_by_tma: bool
    """By nothing else."""
    has_softmax: bool
    products: int
    """Of one warp, in a trip."""

    def cycles(self, traffic: LoopTraffic, resident_warps: float, *, hides_waits: bool = False) -> float:
        """An SM serves one wavefront in each cycle, for all its schedulers.

        Usually waits add to the work. If its warps drift apart, it `hides_waits` that are shorter.
        """
        wavefronts = traffic.beside_loads + traffic.per_load * self.loads
        busy = hypot(self.arithmetic, self.memory + SCHEDULERS * wavefronts)
        waiting = self.alone * SCHEDULERS / resident_warps
        return hypot(busy, waiting) if hides_waits else busy + waiting


def main_loop_cost(code: bytes) -> LoopCost | None:
    """None if no loop has a dot."""
    trips = trips_with_dots(instructions(code))
    return loop_cost(trips[0]) if trips else None


def loop_cost(trip: Sequence[EncodedInstruction]) -> LoopCost:
    counts, products = Counter(each.opcode for each in trip), sum(each.products for each in trip)
    share = PRODUCTS / products
    slow = _SLOW_PIPE_CYCLES * sum(counts[opcode] for opcode in _SLOW_PIPE)
    memory = sum(counts[opcode] * cycles for opcode, cycles in _MEMORY_CYCLES.items())
    return LoopCost(
        round(hypot(len(trip) * share, slow * share, _TENSOR_CYCLES), 3),
        round(memory * share, 3),
        round(cycles_alone(trip) * share, 3),
        round(counts[Opcode.LDG] * share, 5),
        not (counts[Opcode.LDG] or counts[Opcode.LDGSTS]),
        counts[Opcode.MUFU] >= _SOFTMAX and Opcode.SHFL in counts,
        products,
    )


def trips_with_dots(listing: Sequence[EncodedInstruction]) -> list[list[EncodedInstruction]]:
    """One of each innermost loop that makes products. The main loop, which makes most, comes first."""
    made = {loop: count for loop in loops(listing) if (count := sum(listing[at].products for at in loop))}
    return [
        list(_usual_path(listing, loop)) for loop in sorted(innermost(list(made)), key=lambda at: -made[at])
    ]


def _usual_path(listing: Sequence[EncodedInstruction], loop: range) -> Iterator[EncodedInstruction]:
    """A branch round no dot is taken to be rare, as is the epilogue in a flattened pair of loops.

    The few instructions of a scalar atomic are not: one thread runs them, and a barrier holds the others.
    """
    at = loop.start
    while at < loop.stop:
        yield listing[at]
        target = at + listing[at].step
        passed = listing[at:target] if at < target < loop.stop else ()
        is_scalar_atomic = len(passed) <= _SCALAR_ATOMIC and any(each.fences_beyond_cta for each in passed)
        at = target if passed and not (is_scalar_atomic or any(each.products for each in passed)) else at + 1


def cycles_alone(trip: Sequence[EncodedInstruction]) -> float:
    """Of a trip in the middle of the loop, which waits for what earlier ones began."""
    warp, ends = _Warp(), list[float]()
    for _ in range(_FILLING_TRIPS + _TIMED_TRIPS):
        for each in trip:
            warp.issue(each)
        ends.append(warp.now)
    return (ends[-1] - ends[_FILLING_TRIPS - 1]) / _TIMED_TRIPS


@dataclass
class _Warp:
    """Plays the stalls and waits that ptxas wrote. It does not see how long an mbarrier keeps it waiting."""

    now: float = 0
    scoreboards: dict[int, float] = field(default_factory=dict[int, float])
    """When each is free. A load that shares one makes the other's users wait for it too."""
    last_wgmma: float = 0
    wgmma_groups: list[float] = field(default_factory=list[float])
    last_copy: float = 0
    copy_groups: list[float] = field(default_factory=list[float])

    def issue(self, instruction: EncodedInstruction) -> None:
        for number in instruction.awaited:
            self.now = max(self.now, self.scoreboards.get(number, 0))
        self._await(self.wgmma_groups, instruction.pending_groups)
        self._await(self.copy_groups, instruction.pending_copies)
        opcode = instruction.opcode
        if depth := WGMMA_DEPTHS.get(opcode):
            cycles = instruction.products / depth / _WGMMA_SUMS_PER_CYCLE
            self.last_wgmma = max(self.last_wgmma, self.now) + cycles
            self.wgmma_groups += [self.last_wgmma + _WGMMA_LATENCY] * instruction.ends_group
        elif opcode == Opcode.LDGSTS:
            self.last_copy = self.now + _COPY_LATENCY
        if opcode == Opcode.LDGDEPBAR:
            self.copy_groups.append(self.last_copy)
        elif (number := instruction.scoreboard) is not None:
            latency = _LOAD_LATENCY if opcode == Opcode.LDG else _LATENCY
            self.scoreboards[number] = max(self.scoreboards.get(number, 0), self.now + latency)
        self.now += instruction.stall + _BARRIER_CYCLES * (opcode == Opcode.BAR)
        self.now += FENCE_LATENCY * instruction.fences_beyond_cta

    def _await(self, groups: Sequence[float], pending: int | None) -> None:
        if pending is not None and len(groups) > pending:
            self.now = max(self.now, groups[-pending - 1])
