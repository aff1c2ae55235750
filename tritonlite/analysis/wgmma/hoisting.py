"""How early the compiler may emit an op, whatever its place in the text.

A wgmma wait orders memory accesses and inline assembly, but not arithmetic. LLVM's vectorizer moves that up
to where its operands are made, and so does ptxas when it pairs 16-bit floats.
"""

from __future__ import annotations

from xdsl.dialects.builtin import BFloat16Type
from xdsl.ir import Operation

from tritonlite.analysis.memory.registers import renames_registers
from tritonlite.analysis.values.aliases import TETHER_ASM
from tritonlite.dialects import arith, tt, ttg
from tritonlite.dialects.traits import is_pure
from tritonlite.dialects.types import as_tensor, bits_of, element_of

_ASSEMBLY = (tt.ElementwiseInlineAsmOp, tt.FpToFpOp, ttg.Fp4ToFpOp)
_CASTS = (arith.ExtFOp, arith.SIToFPOp, arith.UIToFPOp)


def stays_in_place(op: Operation) -> bool:
    """It touches memory, exchanges data between threads, or is lowered to inline assembly."""
    if isinstance(op, arith.SIToFPOp):
        return bits_of(op.src.type) == 8 and isinstance(element_of(op.result.type), BFloat16Type)
    if isinstance(op, ttg.ConvertLayoutOp):
        return not renames_registers(op)
    return isinstance(op, _ASSEMBLY) or bool(op.regions) or not is_pure(op)


def can_be_tethered(op: Operation, is_last: bool) -> bool:
    """A tether on its operand keeps it in place. ptxas moves a rounding with the ops after it."""
    is_cast = isinstance(op, _CASTS) or (is_last and isinstance(op, arith.TruncFOp))
    return is_cast and bits_of(op.operands[0].type) in TETHER_ASM


def earliest_place(op: Operation) -> tuple[Operation, Operation | None]:
    """The first op of its block that `op` may come before, and the last cast between that all of it needs."""
    needed: set[object] = {op}
    place, cast, is_half = op, None, False
    earlier: Operation | None = op
    while earlier is not None:
        if earlier in needed:
            if stays_in_place(earlier):
                break
            is_half |= isinstance(earlier, tt.JoinOp)
            if cast is None and not is_half and can_be_tethered(earlier, is_last=earlier is op):
                cast = earlier
            # A scale may be the same on every trip, and so be computed before the loop.
            if not isinstance(earlier, tt.BroadcastOp):
                needed.update(used.owner for used in earlier.operands if as_tensor(used.type) is not None)
        place, earlier = earlier, earlier.prev_op
    return place, cast
