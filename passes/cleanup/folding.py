"""Integer arithmetic on constants, and the identities that hold for every integer.

Floats are left alone: `x + 0.0` and `x * 1.0` change signed zeros and NaNs, and the GPU flushes differently.
"""

from __future__ import annotations

from xdsl.ir import Operation, SSAValue
from xdsl.traits import Commutative

from tritonlite.analysis.values.integers import NEUTRAL, constant_result, integer_function, signed
from tritonlite.dialects import arith
from tritonlite.dialects.traits import class_has
from tritonlite.dialects.types import bits_of

Folded = SSAValue | int | None
"""A value that exists, a number to make a constant of, or nothing."""

_ABSORBING: dict[type[Operation], int] = {arith.MulIOp: 0, arith.AndIOp: 0, arith.OrIOp: -1}
_IDEMPOTENT = (arith.AndIOp, arith.OrIOp, arith.MaxSIOp, arith.MinSIOp, arith.MaxUIOp, arith.MinUIOp)


def signed_constant(value: SSAValue) -> int | None:
    number = arith.constant_value(value)
    return signed(number, bits_of(value.type)) if isinstance(number, int) else None


def fold_binary(op: arith.IntegerBinaryOp) -> Folded:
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


def fold_comparison(op: arith.CmpIOp) -> Folded:
    compare = integer_function(op)
    return compare([0, 0]) if compare and op.lhs is op.rhs else constant_result(op)


def fold_cast(op: arith.ExtSIOp | arith.ExtUIOp | arith.TruncIOp) -> Folded:
    widening = op.src.owner
    if isinstance(widening, arith.ExtSIOp | arith.ExtUIOp) and widening.src.type == op.result.type:
        return widening.src
    return constant_result(op)


def fold_select(op: arith.SelectOp) -> Folded:
    condition = signed_constant(op.condition)
    if condition is None:
        return op.true_value if op.true_value is op.false_value else None
    return op.true_value if condition else op.false_value
