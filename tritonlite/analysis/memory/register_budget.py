"""How many registers a thread may have, and how many a loop holds from trip to trip."""

from __future__ import annotations

from xdsl.ir import Operation, SSAValue

from tritonlite.analysis.memory.registers import known_layout
from tritonlite.dialects import scf, tt
from tritonlite.dialects.traits import memory_of
from tritonlite.dialects.types import bits_of
from tritonlite.hardware.cards import REGISTERS_PER_SM
from tritonlite.hardware.occupancy import MOST_REGISTERS
from tritonlite.ir.nesting import team_of
from tritonlite.ir.target import module_attribute, warp_size, warps_at, warps_in_cta
from tritonlite.layout.linear import REGISTER
from tritonlite.syntax.rules import INT32, int_of, ints_of

REGISTER_GRANULE = 8
"""A thread gets its registers in multiples of this."""
FOR_ADDRESSES = 39
"""What a pipelined loop takes for its addresses and counters."""


def _capped_share(op: Operation, registers: int, warps: int) -> int:
    asked = module_attribute(op, "ttg.maxnreg")
    cap = int_of(asked) if asked is not None and INT32.accepts(asked) else MOST_REGISTERS
    return min(cap, MOST_REGISTERS, registers // warps // REGISTER_GRANULE * REGISTER_GRANULE)


def launch_registers(function: tt.FuncOp) -> int:
    """The most that each thread starts with, before any partition asks for more."""
    return _capped_share(function, REGISTERS_PER_SM // warp_size(function), warps_in_cta(function))


def register_cap(op: Operation) -> int:
    """The least of `maxnreg`, what the op's partition asks for, and its threads' share of the CTA's."""
    team, region = team_of(op)
    free, warps = REGISTERS_PER_SM // warp_size(op), warps_at(op)
    if team is not None and team.requested_registers is not None:
        requests = dict(zip(team.partition_regions, ints_of(team.requested_registers)))
        if region is not None and region in requests:
            return min(requests[region], MOST_REGISTERS)
        free -= sum(count * each for count, each in zip(ints_of(team.partition_num_warps), requests.values()))
    elif team is not None:
        warps = warps_at(team) + sum(ints_of(team.partition_num_warps))
    return _capped_share(op, free, warps)


def tile_budget(op: Operation) -> int:
    return register_cap(op) - FOR_ADDRESSES


def carried_registers(value: SSAValue) -> int:
    """LLVM carries a tensor round a loop element by element, however narrow those are."""
    layout = known_layout(value.type)
    if layout is None or memory_of(value.type):  # pointers mostly differ by constants
        return 1
    return layout.without_zero_bases(REGISTER).in_size(REGISTER) * -(-bits_of(value.type) // 32)


def loop_registers(loop: scf.ForOp) -> int:
    """Of the tensors that it carries."""
    return sum(carried_registers(value) for value in loop.iter_args if known_layout(value.type))
