"""Keeps a producer's pointers out of its registers.

LLVM computes before the loop whatever it can: a pointer for each cp.async of a trip, at two registers each.
The producer has time to spare and the consumers need the registers, so it works them out on every trip.
"""

from __future__ import annotations

from xdsl.ir import Operation, SSAValue

from tritonlite.analysis.memory.registers import registers_per_thread
from tritonlite.dialects import arith, scf, tt, ttg
from tritonlite.dialects.types import as_tensor
from tritonlite.ir.slices import backward_slice, used_by
from tritonlite.passes.editing import Builder, erase_dead, op_after
from tritonlite.passes.inline_asm import tethered
from tritonlite.passes.loops.counting import trip_number
from tritonlite.passes.loops.schedule import is_cheap
from tritonlite.syntax.rules import int_of

_FEW_REGISTERS = 32
_ALIGNMENT = 1024
"""So that Triton still sees how a row is aligned."""


def recompute_addresses(loop: scf.ForOp) -> int:
    """If they are many. Returns about how many registers they then take."""
    copies = (op for op in loop.walk() if isinstance(op, ttg.AsyncCopyGlobalToLocalOp))
    registers = sum(registers_per_thread(op.src) // int_of(op.contiguity, 1) for op in copies)
    if registers <= _FEW_REGISTERS or any(as_tensor(each.type) for each in loop.iter_args):
        return registers
    _sink_ranges(loop)
    return registers * 3 // 8


def _sink_ranges(loop: scf.ForOp) -> None:
    """With what is computed from them. Each gets a zero added that LLVM takes to depend on the trip."""
    assert loop.parent is not None
    body = loop.body.block
    users = list(loop.walk())[1:]
    used = (value for op in body.ops for value in used_by(op))
    makers = list(filter(_makes_tensors, backward_slice(used, loop.parent, _makes_tensors)))
    builder, values = Builder(op_after(body), loop), dict[SSAValue, SSAValue]()
    trip = trip_number(builder, loop)
    zero = builder.binary(arith.SubIOp, tethered(builder, trip), trip)
    zero = builder.binary(arith.MulIOp, zero, _ALIGNMENT, "zero")
    for op in makers:
        if isinstance(op, tt.MakeRangeOp):
            values[op.result] = builder.binary(
                arith.AddIOp, op.result, builder.make(tt.SplatOp, src=zero, result=op.result.type)
            )
        elif any(each in values for each in op.operands):
            builder.clone(op, values)
    for op in users:
        op.operands = [values.get(each, each) for each in op.operands]
    erase_dead(makers)


def _makes_tensors(op: Operation) -> bool:
    return is_cheap(op) and not op.regions and all(as_tensor(each.type) for each in op.results)
