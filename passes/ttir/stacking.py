"""Computes a dot's operand for several trips at once, with the same ops on a new leading axis.

Keeping the ops keeps what Triton decides from them: which products it fuses, and how `mma.sync` takes K.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from tritonlite.analysis.values.shapes import source_bits
from tritonlite.analysis.values.trips import Trips
from tritonlite.dialects import arith, tt
from tritonlite.dialects.types import shape_of
from tritonlite.layout.encodings import Shape
from tritonlite.layout.gf2 import log2, powers_below
from tritonlite.layout.positions import BitMap, followed, index_bits, same_bits
from tritonlite.passes.ttir.reindex import DEEPEST_CHAIN, Reindexer, Selection, Skipped, is_lane_free


class Stack(NamedTuple):
    """A value of several trips. Reshapes and transposes wait in `bits`, so that a plain load stays one."""

    held: SSAValue
    bits: BitMap
    """From a position in the value, and then the trip, to a position in `held`."""


class Stacker:
    def __init__(
        self, reindexer: Reindexer, trips: Trips, count: int, k_axes: Mapping[tt.LoadOp, int | None]
    ) -> None:
        self._k_axes = k_axes
        self._reindexer, self._writer, self._trips, self._count = reindexer, reindexer.writer, trips, count
        self._stacks: dict[SSAValue, Stack] = {}

    def along(self, value: SSAValue, axis: int) -> SSAValue:
        """The trips' values, end to end along `axis`."""
        shape = shape_of(value.type)
        stack, wide = self._stack(value, 0), self._widened(shape, axis)
        trip_bits = tuple(later << index_bits(shape) for later in wide.later)
        return self._writer.rearrange(
            stack.held, followed(tuple(map(int.__or__, wide.bits, trip_bits)), stack.bits), wide.shape
        )

    def _widened(self, shape: Shape, axis: int) -> Selection:
        place, bits, extra = index_bits(shape[axis:]), same_bits(shape), log2(self._count)
        return Selection(
            (*shape[:axis], shape[axis] * self._count, *shape[axis + 1 :]),
            (*bits[:place], *[0] * extra, *bits[place:]),
            (*[0] * place, *powers_below(self._count), *[0] * (len(bits) - place)),
        )

    def _leading(self, value: SSAValue, depth: int) -> SSAValue:
        stack = self._stack(value, depth + 1)
        return self._writer.rearrange(stack.held, stack.bits, (self._count, *shape_of(value.type)))

    def _stack(self, value: SSAValue, depth: int) -> Stack:
        if depth > DEEPEST_CHAIN:
            raise Skipped("an operand takes too many steps to compute")
        if value not in self._stacks:
            self._stacks[value] = self._stacked(value, depth)
        return self._stacks[value]

    def _stacked(self, value: SSAValue, depth: int) -> Stack:
        op, shape, writer = value.owner, shape_of(value.type), self._writer
        stacked = (self._count, *shape)
        if value not in self._trips.changing:
            return Stack(value, (*same_bits(shape), *[0] * log2(self._count)))
        if isinstance(op, tt.LoadOp) and shape == shape_of(op.ptr.type):
            return self._load(op)
        if not isinstance(op, Operation):
            held = self._reindexer.whole(value, self._widened((1, *shape), 0))
        elif not isinstance(op, tt.JoinOp) and (bits := source_bits(op)) is not None:
            source = self._stack(op.operands[0], depth + 1)
            return Stack(source.held, (*followed(bits, source.bits), *source.bits[-log2(self._count) :]))
        elif isinstance(op, tt.JoinOp | tt.SplitOp) or is_lane_free(op):
            operands = [self._leading(used, depth) for used in op.operands]
            if isinstance(op, arith.SelectOp):  # its condition may be a scalar
                operands = [writer.rearrange(used, _repeating(used, stacked), stacked) for used in operands]
            held = writer.in_shape(op, operands, stacked).results[op.results.index(value)]
        else:
            raise Skipped(f"an operand comes from '{op.name}', which works on one trip's tile at a time")
        return Stack(held, same_bits(stacked))

    def _load(self, op: tt.LoadOp) -> Stack:
        """The trips go along the load's own K axis, so that neighbouring threads read neighbouring bytes."""
        shape = shape_of(op.result.type)
        along_k = self._k_axes.get(op)
        axes = [axis for axis, size in enumerate(shape) if size == 1] if along_k is None else [along_k]
        wide = self._widened(shape, axes[0]) if axes else self._widened((1, *shape), 0)
        places = [*map(wide.bits.index, same_bits(shape)), *map(wide.later.index, powers_below(self._count))]
        return Stack(self._reindexer.load(op, wide), tuple(1 << place for place in places))


def _repeating(operand: SSAValue, shape: Shape) -> BitMap:
    own = same_bits(shape_of(operand.type))
    return (*[0] * (index_bits(shape) - len(own)), *own)
