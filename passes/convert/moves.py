"""Converts a small tensor, and then repeats the result as the tensor itself was repeated."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import Operation, SSAValue

from tritonlite.analysis.values.shapes import source_bits
from tritonlite.dialects import tt
from tritonlite.dialects.types import element_of, with_element
from tritonlite.passes.editing import copy_of, insert_before


def moves_behind(value: SSAValue, *, to_scalar: bool) -> tuple[SSAValue, list[Operation]]:
    """What `value` only rearranges or repeats, and in order the ops that do so."""
    moves: list[Operation] = []
    while isinstance(op := value.owner, Operation) and source_bits(op) is not None:
        if isinstance(op, tt.SplatOp) and not to_scalar:
            break
        moves.append(op)
        value = op.operands[0]
    return value, moves[::-1]


def move_again(anchor: Operation, move: Operation, values: Sequence[SSAValue]) -> Operation:
    """A copy of `move` before `anchor`, on another element type. One value serves as both sides of a join."""
    type = with_element(move.results[0].type, element_of(values[0].type))
    return insert_before(anchor, copy_of(move, [*values, *values][: len(move.operands)], [type]))
