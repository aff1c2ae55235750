"""Keeps the compiler fusing the same products into their sums, when code is copied to another place."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from functools import cache

from xdsl.ir import Operation, SSAValue

from tritonlite.analysis.values.contraction import (
    MAY_ROUND_DIFFERENTLY,
    Sum,
    fusable_terms,
    guards_of,
    terms_of,
)
from tritonlite.dialects import arith
from tritonlite.dialects.traits import is_pure
from tritonlite.dialects.types import bits_of
from tritonlite.passes.editing import Builder, op_after
from tritonlite.passes.inline_asm import tethered
from tritonlite.passes.loops.schedule import Unschedulable

Fusion = tuple[tuple[int, int], ...]

_NEUTRAL: dict[type[Operation], tuple[str, ...]] = {
    arith.MulFOp: ("1.0", "-1.0"),
    arith.DivFOp: ("1.0", "-1.0"),
    arith.AddFOp: ("-0.0",),
    arith.SubFOp: ("0.0", "-0.0"),
    arith.MaximumFOp: ("-inf",),
    arith.MinimumFOp: ("inf",),
}
"""What LLVM folds with no fast-math flags. Not `maxnumf`, which would turn a NaN into its constant."""


def fusion_of(op: Operation) -> Fusion:
    """For each operand of a sum: the products in it, and how many of them can be fused. Empty for others."""
    operands = op.operands if isinstance(op, Sum) else ()
    return tuple((len(terms_of(used)), len(fusable_terms(op, used))) for used in operands)


def require_fusion(op: Operation, as_before: Fusion) -> None:
    if fusion_of(op) != as_before:
        raise Unschedulable(op, MAY_ROUND_DIFFERENTLY)


def hide_from_masks(ops: Iterable[Operation], known: Collection[SSAValue]) -> None:
    """Keeps LLVM from using `known` to decide a select that stands between a product and a sum among `ops`.

    In `where(row >= column, score * scale, -1e8) - peak` the select is all that keeps the two apart. Given
    the first trip's columns, or the second half's rows, LLVM would drop some selects and fuse there.
    """

    @cache
    def hidden(value: SSAValue) -> SSAValue:
        op = value.owner
        if value in known:
            return _opaque(value)
        if not isinstance(op, Operation) or op.regions or not is_pure(op):
            return value
        values = {used: hidden(used) for used in op.operands}
        if all(new is old for old, new in values.items()):
            return value
        Builder(op_after(op)).clone(op, values)
        return values[value]

    sums = [op for op in ops if isinstance(op, Sum)]
    for select in dict.fromkeys(guard for op in sums for used in op.operands for guard in guards_of(used)):
        select.operands[0] = hidden(select.condition)


def _opaque(value: SSAValue) -> SSAValue:
    builder = Builder(op_after(value.owner))
    if bits_of(value.type) != 32:
        raise Unschedulable(builder.cause, MAY_ROUND_DIFFERENTLY)
    return tethered(builder, value)


def require_no_folding(op: Operation, known: Collection[SSAValue]) -> None:
    """`1.0 * (a * b)` becomes `a * b` once the 1.0 is known, and the next sum would take that product."""
    for given, other in (op.operands, op.operands[::-1]) if isinstance(op, arith.FloatBinaryOp) else ():
        number = arith.constant_value(given) if given in known else None
        if repr(number) in _NEUTRAL.get(type(op), ()) and terms_of(other):
            raise Unschedulable(op, MAY_ROUND_DIFFERENTLY)


def require_no_new_product(result: SSAValue, value: SSAValue) -> None:
    """A branch that gives `value` as `result` may be folded away, which a loop was not."""
    for use in result.uses if terms_of(value) else ():
        if isinstance(use.operation, Sum):
            raise Unschedulable(use.operation, MAY_ROUND_DIFFERENTLY)
