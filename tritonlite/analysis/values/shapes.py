"""Which element of its operand each element of a shape op's result is."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import Block, Operation, SSAValue

from tritonlite.dialects import tt, ttg
from tritonlite.dialects.types import shape_of
from tritonlite.layout.positions import (
    BitMap,
    broadcast_bits,
    index_bits,
    paired_bits,
    same_bits,
    transposed_bits,
)
from tritonlite.syntax.rules import ints_of, is_set


def source_bits(op: Operation | Block) -> BitMap | None:
    """For an op whose one result only rearranges or repeats the elements of its first operand."""
    match op:
        case tt.ReshapeOp() if not is_set(op.allow_reorder):
            return same_bits(shape_of(op.result.type))
        case tt.ExpandDimsOp() | ttg.ConvertLayoutOp():
            return same_bits(shape_of(op.result.type))
        case tt.TransOp():
            return transposed_bits(shape_of(op.src.type), ints_of(op.order))
        case tt.BroadcastOp():
            return broadcast_bits(shape_of(op.src.type), shape_of(op.result.type))
        case tt.SplatOp():
            return (0,) * index_bits(shape_of(op.result.type))
        case tt.JoinOp() if op.lhs is op.rhs:
            return joined_bits(op)
        case _:
            return None


def copied_from(value: SSAValue, *casts: type[Operation]) -> Sequence[SSAValue]:
    """The operand that `value` only rearranges, repeats, or casts by one of `casts`; or none."""
    op = value.owner
    is_copy = isinstance(op, casts) or source_bits(op) is not None
    return op.operands[:1] if is_copy and isinstance(op, Operation) else ()


def joined_bits(op: tt.JoinOp) -> BitMap:
    """Into either operand."""
    return paired_bits(shape_of(op.result.type), len(shape_of(op.lhs.type)))


def split_bits(op: tt.SplitOp) -> BitMap:
    """From either result."""
    return same_bits(shape_of(op.src.type))[1:]
