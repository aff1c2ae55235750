"""Emits the ops that cut tensors and buffers into pieces and put them together again."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, TypeVar, cast

from xdsl.dialects.builtin import i32
from xdsl.ir import Attribute, Operation, SSAValue

from tritonlite.analysis.memory.parts import slice_origin
from tritonlite.dialects import tt, ttg
from tritonlite.dialects.types import MemDescType, element_of, encoding_of, shape_of, tensor_type
from tritonlite.layout.build import linear_layout
from tritonlite.layout.distributed import as_encoding
from tritonlite.layout.encodings import DistributedEncoding, Linear, Shape
from tritonlite.layout.errors import LayoutError
from tritonlite.layout.linear import REGISTER, LinearLayout
from tritonlite.layout.positions import paired_bits
from tritonlite.passes.editing import constant_before, copy_of, insert_before
from tritonlite.passes.wgmma.cuts import Cut, moved, segments, widened
from tritonlite.release.wgmma import SUBSLICE
from tritonlite.syntax.op import TritonOp
from tritonlite.syntax.source import supports

_Op = TypeVar("_Op", bound=Operation)


@lru_cache(maxsize=4096)
def layout_for(encoding: DistributedEncoding, shape: Shape) -> LinearLayout:
    """Without the registers that are only copies, which releases count differently."""
    return linear_layout(encoding, shape).without_zero_bases(REGISTER)


def layout_of(value: SSAValue) -> LinearLayout:
    return layout_for(cast(DistributedEncoding, encoding_of(value.type)), shape_of(value.type))


@lru_cache(maxsize=4096)
def _spells(encoding: DistributedEncoding, layout: LinearLayout) -> bool:
    """Whether every release reads just `layout` into `encoding`."""
    if isinstance(encoding, Linear):
        return encoding == as_encoding(layout)
    try:
        return min(layout.shape) > 1 and linear_layout(encoding, layout.shape, keep_copies=True) == layout
    except LayoutError:
        return False


def spelt(layout: LinearLayout, *preferred: object) -> DistributedEncoding:
    """The first of `preferred` that means `layout`, or else a `#ttg.linear`."""
    for encoding in preferred:
        if isinstance(encoding, DistributedEncoding) and _spells(encoding, layout):
            return encoding
    return as_encoding(layout)


@lru_cache(maxsize=4096)
def _type(shape: Shape, element: Attribute, encoding: DistributedEncoding) -> Attribute:
    return tensor_type(shape, element, encoding)


def like(value: SSAValue, shape: Shape, encoding: DistributedEncoding) -> Attribute:
    return _type(shape, element_of(value.type), encoding)


class Builder:
    """Inserts before one op, and makes no pure op twice."""

    def __init__(self, before: Operation) -> None:
        self._before = before
        self._made: dict[object, Operation] = {}
        self._constants: dict[tuple[int, Attribute], SSAValue] = {}

    def add(self, op: _Op) -> _Op:
        return insert_before(self._before, op)

    def make(self, kind: type[TritonOp], like: SSAValue, /, **fields: Any) -> SSAValue:
        """A pure op with the location and the name of `like`."""
        return self._once((kind, *fields.values()), kind, like, fields).results[0]

    def _once(self, key: object, kind: type[TritonOp], like: SSAValue, fields: dict[str, Any]) -> Operation:
        if (op := self._made.get(key)) is None:
            cause = like.owner if isinstance(like.owner, Operation) else self._before
            op = self._made[key] = self.add(kind.make(cause, **fields))
            for result in op.results:
                result.name_hint = like.name_hint
        return op

    def copy(self, op: Operation, operands: Sequence[SSAValue], types: Sequence[Attribute]) -> Operation:
        """`op` on other operands. Triton's hints are left out, since they describe the old shape."""
        key = (op, *operands, *types)
        if (new := self._made.get(key)) is None:
            new = copy_of(op, operands, types)
            new.attributes = {
                name: value for name, value in op.attributes.items() if not name.startswith("tt.")
            }
            for result, old in zip(new.results, op.results):
                result.name_hint = old.name_hint
            self._made[key] = self.add(new)
        return new

    def constant(self, number: int, type: Attribute = i32) -> SSAValue:
        if (number, type) not in self._constants:
            self._constants[number, type] = constant_before(self._before, number, type)
        return self._constants[number, type]

    def convert(self, value: SSAValue, encoding: DistributedEncoding) -> SSAValue:
        if encoding_of(value.type) == encoding:
            return value
        result = like(value, shape_of(value.type), encoding)
        return self.make(ttg.ConvertLayoutOp, value, src=value, result=result)

    def fit(self, value: SSAValue, shape: Shape, encoding: DistributedEncoding) -> SSAValue:
        """The same elements in row-major order, with this shape and encoding."""
        if shape_of(value.type) != shape:
            layout = layout_of(value)
            value = self.convert(value, spelt(layout, encoding_of(value.type)))
            result = like(value, shape, spelt(layout.reshape(shape), encoding))
            value = self.make(tt.ReshapeOp, value, src=value, result=result)
        return self.convert(value, encoding)

    def hold(self, value: SSAValue, layout: LinearLayout) -> SSAValue:
        return self.fit(value, layout.shape, as_encoding(layout))

    def transpose(self, value: SSAValue, order: Sequence[int]) -> SSAValue:
        if list(order) == sorted(order):
            return value
        layout = layout_of(value).permute(order)
        result = like(value, layout.shape, as_encoding(layout))
        return self.make(tt.TransOp, value, src=value, order=tuple(order), result=result)

    def join(self, lhs: SSAValue, rhs: SSAValue) -> SSAValue:
        layout = widened(layout_of(lhs), 1, (*shape_of(lhs.type), 2))
        result = like(lhs, layout.shape, as_encoding(layout))
        return self.make(tt.JoinOp, lhs, lhs=lhs, rhs=rhs, result=result)

    def _split(self, value: SSAValue) -> Sequence[SSAValue]:
        shape = shape_of(value.type)
        layout = moved(layout_of(value), paired_bits(shape, len(shape) - 1), shape[:-1])
        half = like(value, layout.shape, as_encoding(layout))
        return self._once((tt.SplitOp, value), tt.SplitOp, value, {"src": value, "out_lhs": half}).results

    def piece(self, whole: SSAValue, cut: Cut, shape: Shape, encoding: DistributedEncoding) -> SSAValue:
        """Takes a piece out of a tensor in registers. Data moves between threads once at most."""
        layout = widened(layout_for(encoding, shape), cut.mask, shape_of(whole.type))
        if not cut.mask:
            same_shape = layout.shape == shape
            return self.fit(self.convert(whole, encoding if same_shape else spelt(layout)), shape, encoding)
        sizes, order = segments(cut, layout.shape)
        value = self.transpose(self.hold(self.hold(whole, layout), layout.reshape(sizes)), order)
        for bit in cut.fixed_bits():
            value = self._split(value)[bool(cut.value & bit)]
        return self.fit(value, shape, encoding)

    def assemble(
        self, pieces: Mapping[Cut, SSAValue], shape: Shape, encoding: DistributedEncoding
    ) -> SSAValue:
        """The inverse of `piece`: all pieces have one type and one mask."""
        cut = next(iter(pieces))
        sizes, order = segments(cut, shape)
        free = tuple(sizes[axis] for axis in order[: len(order) - len(cut.fixed_bits())])
        values = {
            cut.value: self.hold(value, layout_of(value).reshape(free)) for cut, value in pieces.items()
        }
        for bit in reversed(cut.fixed_bits()):
            values = {at: self.join(value, values[at | bit]) for at, value in values.items() if not at & bit}
        inverse = sorted(range(len(order)), key=order.__getitem__)
        return self.fit(self.transpose(values[0], inverse), shape, encoding)

    def view(self, buffer: SSAValue, corner: Shape, shape: Shape) -> SSAValue:
        """A slice of shared memory. It keeps its parent's swizzle and alloc shape."""
        if shape == shape_of(buffer.type):
            return buffer
        while origin := slice_origin(buffer):
            buffer, corner = origin[0], tuple(map(sum, zip(corner, origin[1])))
        result = cast(MemDescType, buffer.type).changed(shape=shape)
        if supports(self._before, SUBSLICE):
            return self.make(ttg.MemDescSubsliceOp, buffer, src=buffer, offsets=corner, result=result)
        offsets = tuple(map(self.constant, corner))
        return self.make(ttg.MemDescSubviewOp, buffer, src=buffer, offsets=offsets, result=result)
