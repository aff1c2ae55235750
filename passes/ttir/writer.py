"""Emits TTIR: arithmetic that broadcasts and folds, and the shape ops for a map of position bits."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from itertools import groupby
from math import prod
from typing import NamedTuple

from xdsl.ir import Attribute, Operation, SSAValue

from tritonlite.analysis.values.facts import AxisFacts
from tritonlite.analysis.values.integers import NEUTRAL, constant_result, is_scalar
from tritonlite.dialects import arith, tt
from tritonlite.dialects.types import bits_of, element_of, shape_of, with_shape
from tritonlite.ir.nesting import op_of
from tritonlite.layout.encodings import Shape
from tritonlite.layout.linear import axis_bits
from tritonlite.layout.positions import BitMap
from tritonlite.passes.editing import Builder
from tritonlite.syntax.op import TritonOp


def common_shape(values: Sequence[SSAValue]) -> Shape:
    """Of scalars and tensors of one rank."""
    return tuple(map(max, zip(*(shape for value in values if (shape := shape_of(value.type))))))


def per_axis(bits: Sequence[int], shape: Shape) -> list[Sequence[int]]:
    """What `bits` holds for each axis's position bits, lowest first."""
    return [[bits[bit.bit_length() - 1] for bit in axis] for axis in axis_bits(shape)]


def adds_only_unit_axes(source: Shape, target: Shape) -> bool:
    sizes = iter(target)
    return prod(source) == prod(target) and all(size in sizes for size in source)


class _Run(NamedTuple):
    """Neighbouring bits of one axis that are neighbours in the source too, or all absent from it."""

    size: int
    lowest: int


def _runs(bits: Sequence[int]) -> list[_Run]:
    """From the highest down."""
    runs: list[_Run] = []
    for bit in bits:
        if runs and bit == runs[-1].lowest * runs[-1].size:
            runs[-1] = _Run(runs[-1].size * 2, runs[-1].lowest)
        else:
            runs.append(_Run(2, bit))
    return runs[::-1] or [_Run(1, 0)]


class Writer(Builder):
    def in_shape(self, op: Operation, operands: Sequence[SSAValue], shape: Shape) -> Operation:
        return self.copy(op, operands, [with_shape(result.type, shape) for result in op.results])

    def spread(self, value: SSAValue, shape: Shape) -> SSAValue:
        """A scalar, or a tensor of the same rank, repeated to `shape`."""
        if shape_of(value.type) == shape:
            return value
        result, number = with_shape(value.type, shape), arith.constant_value(value)
        if number is not None and number == number:  # a NaN would lose its bits
            return self.constant(number, result)
        if isinstance(value.owner, tt.SplatOp | tt.BroadcastOp):
            value = value.owner.src
        return self.make(tt.BroadcastOp if shape_of(value.type) else tt.SplatOp, src=value, result=result)

    def apply(self, kind: type[TritonOp], left: SSAValue, right: SSAValue | int) -> SSAValue:
        """Integer arithmetic, or `tt.addptr`."""
        if isinstance(right, int):
            right = self.constant(right, element_of(left.type))
        if kind in (arith.AddIOp, arith.MulIOp) and arith.constant_value(left) is not None:
            left, right = right, left
        if arith.constant_value(right) == NEUTRAL.get(kind, "none"):
            return left
        shape = common_shape([left, right])
        left, right = self.spread(left, shape), self.spread(right, shape)
        if kind is tt.AddPtrOp:
            return self.make(kind, ptr=left, offset=right)
        return self.folded(self.make(kind, lhs=left, rhs=right))

    def folded(self, value: SSAValue) -> SSAValue:
        number = constant_result(op_of(value)) if is_scalar(value) else None
        return value if number is None else self.constant(number, value.type)

    def resized(self, value: SSAValue, element: Attribute) -> SSAValue:
        """A signed integer in another width."""
        if bits_of(value.type) == bits_of(element):
            return value
        kind = arith.ExtSIOp if bits_of(value.type) < bits_of(element) else arith.TruncIOp
        return self.folded(self.make(kind, src=value, element=element_of(element)))

    def reshape(self, value: SSAValue, shape: Shape) -> SSAValue:
        while isinstance(value.owner, tt.ReshapeOp) and value.owner.allow_reorder is None:
            value = value.owner.src
        if not shape_of(value.type):
            return self.spread(value, shape)
        if not adds_only_unit_axes(shape_of(value.type), shape):
            return self.make(tt.ReshapeOp, src=value, shape=shape)
        # Triton's own analysis of addresses sees through this op, and not through a reshape.
        for axis, size in enumerate(shape):
            have = shape_of(value.type)
            if len(have) < len(shape) and have[axis : axis + 1] != (size,):
                value = self.make(tt.ExpandDimsOp, src=value, axis=axis)
        return value

    def transpose(self, value: SSAValue, order: Sequence[int] = (1, 0)) -> SSAValue:
        if isinstance(value.owner, tt.TransOp):
            inner = value.owner.order.get_values()
            value, order = value.owner.src, [int(inner[axis]) for axis in order]
        return value if list(order) == sorted(order) else self.make(tt.TransOp, src=value, order=tuple(order))

    def rearrange(self, value: SSAValue, bits: BitMap, shape: Shape) -> SSAValue:
        """The tensor of `shape` that reads `value` by `bits`, which must reach all of it."""
        if not shape_of(value.type):
            return self.spread(value, shape)
        runs = [run for axis in per_axis(bits, shape) for run in _runs(axis)]
        read = [run for run in runs if run.lowest]
        stored = sorted(read, key=lambda run: -run.lowest)
        unrepeated = tuple(run.size if run.lowest else 1 for run in runs)
        if read != stored:
            value = self.reshape(value, tuple(run.size for run in stored))
            value = self.transpose(value, [stored.index(run) for run in read])
        elif unrepeated == shape_of(value.type)[::-1] and len(unrepeated) == 2 and 1 in unrepeated:
            value = self.transpose(value)
        if prod(unrepeated) < prod(shape):
            value = self.spread(self.reshape(value, unrepeated), tuple(run.size for run in runs))
        return self.reshape(value, shape)

    def counted(self, facts: AxisFacts, shape: Shape, element: Attribute) -> SSAValue:
        """The known part of `facts`, from ranges. An axis along which it is constant has size 1."""
        terms = [self.constant(facts.offset, element)]
        for axis, weights in enumerate(per_axis(facts.weights, shape)):
            size = shape[axis]
            along = tuple(size if other == axis else 1 for other in range(len(shape)))
            for unit, run in groupby(enumerate(weights), lambda pair: pair[1] / 2 ** pair[0]):
                if unit:
                    (first, weight), *others = run
                    index = self.make(tt.MakeRangeOp, start=0, end=size)
                    field = self.apply(arith.DivSIOp, index, 1 << first)
                    if first + len(others) + 1 < len(weights):
                        field = self.apply(arith.RemSIOp, field, 2 << len(others))
                    term = self.apply(arith.MulIOp, self.resized(field, element), weight)
                    terms.append(self.reshape(term, along))
        return reduce(lambda total, term: self.apply(arith.AddIOp, total, term), terms)
