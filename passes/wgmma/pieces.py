"""Cuts tensors and buffers into pieces, and puts them together again."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import cast

from xdsl.ir import Attribute, SSAValue

from tritonlite.analysis.memory.parts import slice_origin
from tritonlite.dialects import tt, ttg
from tritonlite.dialects.types import element_of, encoding_of, memdesc, shape_of, tensor_type
from tritonlite.layout.build import linear_layout
from tritonlite.layout.distributed import as_encoding
from tritonlite.layout.encodings import DistributedEncoding, Linear, Shape
from tritonlite.layout.errors import LayoutError
from tritonlite.layout.linear import REGISTER, LinearLayout
from tritonlite.passes.editing import Builder
from tritonlite.passes.wgmma.cuts import Cut, segments, widened
from tritonlite.release.spelling import INDEX_AND_SUBSLICE
from tritonlite.syntax.source import supports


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


class Cutter(Builder):
    def convert(self, value: SSAValue, encoding: DistributedEncoding) -> SSAValue:
        if encoding_of(value.type) == encoding:
            return value
        return self.make(ttg.ConvertLayoutOp, value, src=value, encoding=encoding)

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
        is_moved = list(order) != sorted(order)
        return self.make(tt.TransOp, value, src=value, order=tuple(order)) if is_moved else value

    def join(self, lhs: SSAValue, rhs: SSAValue) -> SSAValue:
        layout = widened(layout_of(lhs), 1, (*shape_of(lhs.type), 2))
        result = like(lhs, layout.shape, as_encoding(layout))
        return self.make(tt.JoinOp, lhs, lhs=lhs, rhs=rhs, result=result)

    def piece(self, whole: SSAValue, cut: Cut, shape: Shape, encoding: DistributedEncoding) -> SSAValue:
        """Takes a piece out of a tensor in registers. Data moves between threads once at most."""
        layout = widened(layout_for(encoding, shape), cut.mask, shape_of(whole.type))
        if not cut.mask:
            same_shape = layout.shape == shape
            return self.fit(self.convert(whole, encoding if same_shape else spelt(layout)), shape, encoding)
        sizes, order = segments(cut, layout.shape)
        value = self.transpose(self.hold(self.hold(whole, layout), layout.reshape(sizes)), order)
        for bit in cut.fixed_bits():
            value = self.make_all(tt.SplitOp, value, src=value)[bool(cut.value & bit)]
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
        if supports(self.cause, INDEX_AND_SUBSLICE):
            return self.make(ttg.MemDescSubsliceOp, buffer, src=buffer, offsets=corner, shape=shape)
        offsets, result = tuple(map(self.constant, corner)), memdesc(buffer).changed(shape=shape)
        return self.make(ttg.MemDescSubviewOp, buffer, src=buffer, offsets=offsets, result=result)
