"""An estimate of where one program of a kernel spends its time."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from math import prod

from xdsl.ir import Block, Operation

from tritonlite.advice.addresses import AccessOp, Addresses
from tritonlite.advice.finding import Work
from tritonlite.advice.instructions import instructions
from tritonlite.advice.pressure import Pressure, highest_pressure
from tritonlite.advice.tiling import RowTiling, row_tiling
from tritonlite.analysis.memory.banks import shared_moves
from tritonlite.analysis.memory.registers import known_layout, registers_per_thread, renames_registers
from tritonlite.analysis.memory.shared_memory import shared_use
from tritonlite.analysis.memory.shared_scratch import likely_bytes, scratch_buffers, scratch_bytes
from tritonlite.analysis.tma import tma_copy
from tritonlite.analysis.values.trips import most_left_over
from tritonlite.diagnostics import python_line
from tritonlite.dialects import scf, tt, ttg, ttng
from tritonlite.dialects.types import bits_of, encoding_of, shape_in_cta, shape_of
from tritonlite.hardware import throughput
from tritonlite.hardware.cubin import MachineCode
from tritonlite.hardware.mma import WGMMA_M
from tritonlite.hardware.occupancy import resident_ctas
from tritonlite.ir.nesting import LOOP, ancestors, loop_of
from tritonlite.ir.target import compute_capability, warp_size, warps_at, warps_in_cta
from tritonlite.layout.banks import LINE_BYTES, MAX_VECTOR_BYTES
from tritonlite.layout.encodings import NvidiaMma
from tritonlite.syntax.rules import int_of

AnyDot = tt.DotOp | ttng.WarpGroupDotOp | ttng.AnyGen5MMA

ASSUMED_TRIPS = 32
"""Of a loop whose bounds are known only at run time."""
_ASSUMED_TARGET = 90
_BESIDE_TILES = 40
"""Registers for addresses, counters and what is being computed."""
_THIN = 16
"""A product with no more rows or columns is taken for a decode step's."""


def products_of(dot: AnyDot) -> int:
    return prod(shape_in_cta(dot.d.type)) * shape_of(dot.a.type)[-1]


@dataclass(frozen=True)
class Compiled:
    """What Triton made of the module."""

    code: MachineCode
    shared_bytes: int | None


class Profile:
    def __init__(self, function: tt.FuncOp, compiled: Compiled | None) -> None:
        self.function, self.code = function, compiled and compiled.code
        self._stated_shared_bytes = compiled and compiled.shared_bytes
        self.capability = compute_capability(function) or _ASSUMED_TARGET
        self.ops = list(function.body.walk())
        self.dots = [op for op in self.ops if isinstance(op, AnyDot)]
        self.calls = [op for op in self.ops if isinstance(op, tt.CallOp | tt.PrintOp)]
        self.addresses = Addresses(function, self.ops)
        self.moves = {move.op: move for move in shared_moves(function)}
        self.warps = warps_in_cta(function)
        self._around_dots = {parent for dot in self.dots for parent in ancestors(dot)}
        self._runs: dict[Operation, float] = {function: 1}

    def is_thin(self, dot: AnyDot) -> bool:
        """It reads its larger operand once."""
        rows, columns = shape_of(dot.d.type)[-2:]
        most_rows = {RowTiling.ALL_ROWS: WGMMA_M, RowTiling.ONE_OF_MANY: 0, RowTiling.UNKNOWN: _THIN}
        if columns <= _THIN or rows > WGMMA_M:
            return columns <= _THIN
        return rows <= most_rows[row_tiling(self.addresses, shape_of(dot.a.type), shape_of(dot.b.type))]

    @cached_property
    def bytes_per_cycle(self) -> float:
        """The programs of a GEMM share their tiles through the L2. Other kernels stream their data."""
        return throughput.DRAM_BYTES if all(map(self.is_thin, self.dots)) else throughput.L2_BYTES

    @cached_property
    def pressure(self) -> Pressure:
        return highest_pressure(self.function, self.ops, self.addresses.links)

    @cached_property
    def registers(self) -> int:
        return (
            self.code.registers
            if self.code
            else min(self.pressure.registers + _BESIDE_TILES, self.pressure.cap)
        )

    @cached_property
    def shared_bytes(self) -> int:
        if self._stated_shared_bytes is not None:
            return self._stated_shared_bytes
        use = shared_use(self.function)
        return likely_bytes(use.side_by_side([*use.buffers.values(), *scratch_buffers(use)]))[0]

    @cached_property
    def resident_ctas(self) -> int:
        return max(resident_ctas(self.capability, self.warps, self.registers, self.shared_bytes), 1)

    def stall(self, cycles: float) -> Work:
        """While one program waits, the others on its SM run."""
        return Work(waiting=cycles / self.resident_ctas)

    def runs(self, op: Operation) -> float:
        """How often one program executes it."""
        share = 1 / ASSUMED_TRIPS if op.parent in self._edges else 1
        return share * self.runs_inside(op.parent_op() or self.function)

    @cached_property
    def _edges(self) -> set[Block]:
        """A branch with masks, beside one that needs none, is for the blocks at the edge of the data."""
        found = set[Block]()
        for branches in (op.regions for op in self.ops if isinstance(op, scf.IfOp)):
            accesses = [[op for op in each.walk() if isinstance(op, AccessOp)] for each in branches]
            masks = [sum(op.mask is not None for op in each) for each in accesses]
            if len(accesses[0]) == len(accesses[1]) and masks[0] != masks[1]:
                found.update(branches[masks.index(max(masks))].blocks)
        return found

    def runs_inside(self, op: Operation) -> float:
        if op not in self._runs:
            self._runs[op] = self.runs(op) * self._repeats(op)
        return self._runs[op]

    def _trips(self, loop: scf.ForOp) -> float:
        known = self.addresses.known
        first, end, step = (known.of(bound).constant for bound in loop.operands[:3])
        if first is not None and end is not None and step:
            return max(-((first - end) // step), 0)
        if _is_left_over(loop):
            return 0
        most = most_left_over(loop, known.of)
        return ASSUMED_TRIPS if most is None else most / 2

    def _repeats(self, op: Operation) -> float:
        if isinstance(op, LOOP):
            return self._trips(op) if isinstance(op, scf.ForOp) else ASSUMED_TRIPS
        # A branch beside a loop's dots is the start or the end of a tile, in a flattened pair of loops.
        is_rare = (
            isinstance(op, scf.IfOp) and loop_of(op) in self._around_dots and op not in self._around_dots
        )
        return 1 / ASSUMED_TRIPS if is_rare else 1

    @cached_property
    def total(self) -> Work:
        """A program also waits for its first load, and for its last store."""
        return Work.total([self.stall(2 * throughput.MEMORY_LATENCY), self.in_loops, self._of(False)])

    @cached_property
    def in_loops(self) -> Work:
        return self._of(True)

    def _of(self, looping: bool) -> Work:
        return self.spent_on(op for op in self.ops if (loop_of(op) is not None) == looping)

    def work(self, op: Operation) -> Work:
        """Of one execution."""
        if access := self.addresses.accesses.get(op):
            moved = 0 if access.is_invariant else access.bytes_moved  # the L1 keeps it
            return Work.total([access.work, Work(memory=moved / self.bytes_per_cycle)])
        if copy := tma_copy(op):
            return Work(memory=prod(shape_in_cta(copy.type)) * bits_of(copy.type) / 8 / self.bytes_per_cycle)
        if move := self.moves.get(op):
            return self.issued(op, move.access.instructions)._replace(
                l1=move.access.wavefronts * warps_at(op)
            )
        if isinstance(op, AnyDot):
            return self._dot(op)
        if isinstance(op, ttg.ConvertLayoutOp):
            return self._conversion(op)
        count = instructions(op, self.addresses.known, self.capability)
        return self.issued(op, count) if count else Work()

    def issued(self, op: Operation, count: float) -> Work:
        """Of `count` instructions in each thread that runs `op`."""
        return Work(count * warps_at(op) / throughput.SCHEDULERS)

    def spent_on(self, ops: Iterable[Operation]) -> Work:
        """Over the whole program."""
        return Work.total([Work(), *(self.work(op).times(self.runs(op)) for op in ops)])

    def moved(self, op: Operation, registers: int) -> Work:
        """Of moving that many of each thread's registers to or from shared memory, as well as can be."""
        wavefronts = 4 * registers * warp_size(op) / LINE_BYTES * warps_at(op)
        return self.issued(op, 4 * registers / MAX_VECTOR_BYTES)._replace(l1=wavefronts)

    def on_tensor_cores(self, dot: AnyDot, *, mma_sync: bool = False) -> Work:
        rate = throughput.tensor_products(self.capability, max(bits_of(dot.a.type), 8), mma_sync=mma_sync)
        return Work(tensor=products_of(dot) / rate)

    def _dot(self, dot: AnyDot) -> Work:
        if not isinstance(dot, tt.DotOp) or isinstance(encoding_of(dot.d.type), NvidiaMma):
            return self.on_tensor_cores(dot, mma_sync=isinstance(dot, tt.DotOp))
        return Work(products_of(dot) / warp_size(dot) / throughput.SCHEDULERS)

    def _conversion(self, op: ttg.ConvertLayoutOp) -> Work:
        if renames_registers(op) or not (known_layout(op.src.type) and known_layout(op.result.type)):
            return Work()
        written, read = map(registers_per_thread, (op.src, op.result))
        if scratch_bytes(op):
            return self.moved(op, written + read)
        return self.issued(op, 2 * read)._replace(l1=read * warps_at(op))  # a shuffle and a select each


def _is_left_over(loop: scf.ForOp) -> bool:
    """The copy that `widen-k` leaves behind a loop, for which the usual sizes leave no trips."""
    if int_of(loop.attributes.get("tt.num_stages"), 0) != 1 or loop.parent is None:
        return False
    earlier = takewhile(lambda op: op is not loop, loop.parent.ops)
    line = python_line(loop.location)
    return line is not None and any(
        isinstance(op, scf.ForOp) and python_line(op.location) == line for op in earlier
    )
