"""Integer arithmetic on constants, and the identities that hold for every integer.

Floats are left alone: `x + 0.0` and `x * 1.0` change signed zeros and NaNs, and the GPU flushes differently.
"""

from __future__ import annotations

from xdsl.ir import Operation, SSAValue
from xdsl.traits import Commutative

from tritonlite.analysis.values.integers import NEUTRAL, constant_result, integer_function, signed
from tritonlite.dialects import arith, tt
from tritonlite.dialects.traits import class_has
from tritonlite.dialects.types import bits_of

Folded = SSAValue | int | None
"""A value that exists, a number to make a constant of, or nothing."""

_ABSORBING: dict[type[Operation], int] = {arith.MulIOp: 0, arith.AndIOp: 0, arith.OrIOp: -1}
_IDEMPOTENT = (arith.AndIOp, arith.OrIOp, arith.MaxSIOp, arith.MinSIOp, arith.MaxUIOp, arith.MinUIOp)


def signed_constant(value: SSAValue) -> int | None:
    number = arith.constant_value(value)
    return signed(number, bits_of(value.type)) if isinstance(number, int) else None


def fold_integers(op: Operation) -> Folded:
    match op:
        case arith.IntegerBinaryOp():
            return _fold_binary(op)
        case arith.CmpIOp() if op.lhs is op.rhs and (compare := integer_function(op)):
            return compare([0, 0])
        case arith.TruncIOp() if isinstance(widening := op.src.owner, arith.ExtSIOp | arith.ExtUIOp):
            return widening.src if widening.src.type == op.result.type else None
        case arith.CmpIOp() | arith.ExtSIOp() | arith.ExtUIOp() | arith.TruncIOp():
            return constant_result(op)
        case arith.SelectOp() if (condition := signed_constant(op.condition)) is not None:
            return op.true_value if condition else op.false_value
        case arith.SelectOp() if op.true_value is op.false_value:
            return op.true_value
        case tt.AddPtrOp() if signed_constant(op.offset) == 0:
            return op.ptr
        case _:
            return None


def _fold_binary(op: arith.IntegerBinaryOp) -> Folded:
    kind, lhs, rhs = op.__class__, op.lhs, op.rhs
    if class_has(kind, Commutative) and signed_constant(rhs) is None:
        lhs, rhs = rhs, lhs
    if (number := signed_constant(rhs)) is None:
        if lhs is rhs and kind in (arith.SubIOp, arith.XOrIOp):
            return 0
        return lhs if lhs is rhs and kind in _IDEMPOTENT else None
    if NEUTRAL.get(kind) == number:
        return lhs
    return rhs if _ABSORBING.get(kind) == number else constant_result(op)
