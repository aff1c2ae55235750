"""How an SM's shared memory and registers are shared among a kernel's rings and partitions."""

from __future__ import annotations

from math import prod

from xdsl.dialects.builtin import DenseArrayBase, IntegerAttr, i32
from xdsl.ir import Region

from tritonlite.analysis.memory.register_budget import FOR_ADDRESSES, REGISTER_GRANULE, loop_registers
from tritonlite.analysis.memory.registers import registers_per_thread
from tritonlite.analysis.memory.shared_memory import shared_use
from tritonlite.analysis.memory.shared_scratch import likely_excess
from tritonlite.analysis.memory.views import view_root
from tritonlite.analysis.wgmma.producers import AnyDot
from tritonlite.dialects import arith, scf, tt, ttg, ttng
from tritonlite.dialects.types import MemDescType, bits_of, encoding_of, shape_of
from tritonlite.hardware.mma import HOPPER, WARPS_PER_GROUP, wgmma_registers
from tritonlite.hardware.occupancy import resident_ctas
from tritonlite.hardware.shared_memory import shared_memory_limit
from tritonlite.ir.target import warps_at
from tritonlite.layout.encodings import NvidiaMma
from tritonlite.passes.loops.schedule import Unschedulable
from tritonlite.sync.running_dots import Dot

FEWEST_SLOTS = 2

_USUAL_SLOTS = 3
_CONSUMER_OF_TMA, _CONSUMER_OF_POINTERS = 240, 208
"""The registers that `assign` leaves it at the least."""
_BYTES_FOR_RINGS = 176 * 1024
_SPARE_BYTES = 1024
"""For the partitions' arguments, which Triton passes through shared memory."""
_POOL, _FEWEST_REGISTERS, _MOST_REGISTERS = 512, 24, 256
"""An SM has 512 registers for each thread of one warpgroup. The rest are the limits of `setmaxnreg`."""


class Budget:
    def __init__(self, function: tt.FuncOp, team: ttg.WarpSpecializeOp, pointer_registers: int) -> None:
        self._function, self._team = function, team
        self._bytes = likely_excess(shared_use(function), 0)[0] + _SPARE_BYTES
        self._consumers = warps_at(team) // WARPS_PER_GROUP + len(team.partition_regions) - 1
        self._consumer_needs = max(map(_consumer_registers, _loops_of(team.default_region)))
        self._producer_needs = _FEWEST_REGISTERS + _granules(pointer_registers + REGISTER_GRANULE - 1)
        self._least_at_launch = max(
            (
                wgmma_registers(layout.instr_shape[1], bits_of(op.d.type))
                for op in function.walk()
                if isinstance(op, Dot) and isinstance(layout := encoding_of(op.d.type), NvidiaMma)
            ),
            default=0,
        )

    def best_slots(self, now: int, slot_bytes: int, stages: int) -> int:
        """A second CTA comes first, as it hides the first one's waits."""
        counts = range(FEWEST_SLOTS, max(_USUAL_SLOTS, stages) + 1)
        ctas = {slots: self._ctas(self._bytes + (slots - now) * slot_bytes) for slots in counts}
        return max(slots for slots in counts if ctas[slots] == ctas[FEWEST_SLOTS])

    def _ctas(self, shared_bytes: int) -> int:
        if shared_bytes > (shared_memory_limit(HOPPER) or 0):
            return 0
        are_few = self._consumer_needs + self._producer_needs <= _POOL // 2 and self._consumers == 1
        fit_twice = are_few and self._least_at_launch <= self._at_launch(2)
        return 2 if fit_twice and resident_ctas(HOPPER, WARPS_PER_GROUP, 1, shared_bytes) > 1 else 1

    def _at_launch(self, ctas: int) -> int:
        return _granules(_POOL // ((self._consumers + 1) * ctas))

    def assign(self) -> None:
        """A launch gives all warps the same, and Triton the default partition what the others then leave."""
        if not (ctas := self._ctas(self._bytes)):
            raise Unschedulable(self._team, f"that would take about {self._bytes} bytes of shared memory")
        groups, at_launch = self._consumers + 1, self._at_launch(ctas)
        if at_launch >= _MOST_REGISTERS:
            return
        spare = _granules(at_launch * groups - self._consumers * self._consumer_needs)
        # Pointers also need offsets and masks, which are the first to spill if there is no room.
        wanted = self._producer_needs + _FEWEST_REGISTERS * (self._producer_needs > _FEWEST_REGISTERS)
        producer = min(wanted, max(spare, 2 * _FEWEST_REGISTERS), at_launch)
        consumer = _granules((at_launch * groups - producer) // self._consumers)
        asked = [
            *[consumer] * (len(self._team.partition_regions) - 1),
            at_launch * groups - self._consumers * consumer,
        ]
        self._team.requested_registers = DenseArrayBase.from_list(i32, asked)
        if ctas > 1 and (module := self._function.parent_op()) is not None:
            module.attributes["ttg.maxnreg"] = IntegerAttr(at_launch, i32)


def likely_slots(loop: scf.ForOp) -> int:
    """What `best_slots` will say, going by the tiles that the dots read."""
    read = (tile for op in loop.body.block.ops if isinstance(op, Dot) for tile in (op.a, op.b))
    fresh = (tile for tile in read if isinstance(tile.type, MemDescType) and loop.is_ancestor(tile.owner))
    tiles = {view_root(tile): tile for tile in fresh}
    stages = [shape_of(ring.type)[0] for ring in tiles if len(shape_of(ring.type)) > 2]
    slot_bytes = sum(prod(shape_of(tile.type)) * bits_of(tile.type) // 8 for tile in tiles.values())
    fitting = _BYTES_FOR_RINGS // max(slot_bytes, 1)
    return max(min(max(_USUAL_SLOTS, 0, *stages), fitting), FEWEST_SLOTS)


def spare_registers(loop: scf.ForOp) -> int:
    """Of a consumer of it. LLVM keeps the number of each column that a mask compares."""
    ops = list(loop.walk())
    masked = (registers_per_thread(op.condition) for op in ops if isinstance(op, arith.SelectOp))
    has_tma = any(isinstance(op, ttng.AnyTMALoad) for op in ops)
    has_pointers = not has_tma or any(isinstance(op, ttg.AsyncCopyGlobalToLocalOp) for op in ops)
    given = _CONSUMER_OF_POINTERS if has_pointers else _CONSUMER_OF_TMA
    return given - _consumer_registers(loop) - max(masked, default=0) // 2


def _granules(registers: int) -> int:
    return registers // REGISTER_GRANULE * REGISTER_GRANULE


def _loops_of(region: Region) -> list[scf.ForOp]:
    return [op for op in region.walk() if isinstance(op, scf.ForOp)]


def _consumer_registers(loop: scf.ForOp) -> int:
    """What it carries, and each other result of a dot with the A that is made of it."""
    dots = [op for op in loop.walk() if isinstance(op, AnyDot)]
    fresh = sum(registers_per_thread(dot.d) for dot in dots if not loop.is_ancestor(dot.c.owner))
    return loop_registers(loop) + fresh * 3 // 2 + FOR_ADDRESSES
