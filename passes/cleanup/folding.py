"""Integer arithmetic on constants, and the identities that hold for every integer.

Floats are left alone: `x + 0.0` and `x * 1.0` change signed zeros and NaNs, and the GPU flushes differently.
"""

from __future__ import annotations

from xdsl.ir import Operation, SSAValue
from xdsl.traits import Commutative

from tritonlite.analysis.values.integers import NEUTRAL, integer_function, signed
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


def _evaluated(op: Operation, *numbers: int) -> int | None:
    """None where the result is undefined."""
    function = integer_function(op)
    results = function and function.each([[number] for number in numbers])
    return results[0] if results else None


def fold_binary(op: arith.IntegerBinaryOp) -> Folded:
    kind, lhs, rhs = op.__class__, op.lhs, op.rhs
    if class_has(kind, Commutative) and signed_constant(rhs) is None:
        lhs, rhs = rhs, lhs
    a, b = signed_constant(lhs), signed_constant(rhs)
    if b is None:
        if lhs is rhs and kind in (arith.SubIOp, arith.XOrIOp):
            return 0
        return lhs if lhs is rhs and kind in _IDEMPOTENT else None
    if NEUTRAL.get(kind) == b:
        return lhs
    if _ABSORBING.get(kind) == b:
        return rhs
    return None if a is None else _evaluated(op, a, b)


def fold_comparison(op: arith.CmpIOp) -> Folded:
    a, b = (0, 0) if op.lhs is op.rhs else (signed_constant(op.lhs), signed_constant(op.rhs))
    return None if a is None or b is None else _evaluated(op, a, b)


def fold_cast(op: arith.ExtSIOp | arith.ExtUIOp | arith.TruncIOp) -> Folded:
    if (number := signed_constant(op.src)) is not None:
        return _evaluated(op, number)
    widening = op.src.owner
    if isinstance(widening, arith.ExtSIOp | arith.ExtUIOp) and widening.src.type == op.result.type:
        return widening.src
    return None


def fold_select(op: arith.SelectOp) -> Folded:
    condition = signed_constant(op.condition)
    if condition is None:
        return op.true_value if op.true_value is op.false_value else None
    return op.true_value if condition else op.false_value
