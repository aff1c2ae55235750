"""The result types that `make` works out. `Infers` says how it calls these functions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import prod
from typing import Any

from xdsl.dialects.builtin import i32, i64
from xdsl.ir import Attribute, Operation

from tritonlite.dialects.types import (
    MemDescType,
    as_tensor,
    element_of,
    encoding_of,
    shape_of,
    signless_element,
    tensor_type,
    with_element,
    with_shape,
)
from tritonlite.layout import rearranged
from tritonlite.layout.encodings import DistributedEncoding, Encoding, Shape, SharedEncoding, Slice
from tritonlite.release.spelling import KEEPS_REGISTER_COPIES
from tritonlite.syntax.rules import int_of, ints_of
from tritonlite.syntax.source import release_of
from tritonlite.wording import extents


def _rearranged(
    src: Attribute, shape: Sequence[int], change: Callable[[DistributedEncoding], DistributedEncoding]
) -> Attribute:
    """TTIR has no encodings to change."""
    if (tensor := as_tensor(src)) is None:
        raise ValueError(f"it takes a tensor, not {src}")
    encoding = encoding_of(src)
    if not shape:
        return tensor.element_type
    changed = change(encoding) if isinstance(encoding, DistributedEncoding) else tensor.encoding
    return tensor_type(shape, tensor.element_type, changed)


def _keeps_copies(cause: Operation | None) -> bool:
    return cause is not None and release_of(cause).has(KEEPS_REGISTER_COPIES)


def _in_order(shape: Shape, order: Shape) -> Shape:
    if sorted(order) != list(range(len(shape))):
        raise ValueError(f"{list(order)} is not an order of the axes of {extents(shape)}")
    return tuple(shape[axis] for axis in order)


def _axis(axis: Attribute, rank: int) -> int:
    if not 0 <= (number := int_of(axis)) < rank:
        raise ValueError(f"axis {number} is out of bounds for rank {rank}")
    return number


def of_value(value: Any) -> Attribute:
    return value.type


def cast_to(src: Attribute, element: Attribute) -> Attribute:
    return with_element(src, element)


def resized(src: Attribute, shape: Sequence[int]) -> Attribute:
    return with_shape(src, shape)


def addresses(src: Attribute) -> Attribute:
    return with_element(src, i64)


def accumulated(c: Attribute) -> Attribute:
    return c


def carried(init_args: Sequence[Attribute]) -> Sequence[Attribute]:
    return init_args


def scanned(srcs: Sequence[Attribute]) -> Sequence[Attribute]:
    return srcs


def in_registers(src: Attribute, encoding: Encoding | None) -> Attribute:
    return tensor_type(shape_of(src), element_of(src), encoding)


def block_in_registers(desc: Attribute, encoding: Encoding | None = None) -> Attribute:
    return tensor_type(shape_of(desc), signless_element(desc), encoding)


def in_memory(src: Attribute | None, encoding: Encoding, mutable: bool = False) -> Attribute:
    if src is None:
        raise ValueError("a buffer with no 'src' needs its type as 'result'")
    return MemDescType.of(shape_of(src), element_of(src), encoding, mutable)


def gathered(src: Attribute, indices: Attribute) -> Attribute:
    return with_element(indices, element_of(src))


def counted(start: Attribute, end: Attribute, encoding: Encoding | None = None) -> Attribute:
    return tensor_type((int_of(end) - int_of(start),), i32, encoding)


def splatted(src: Attribute, shape: Sequence[int], encoding: Encoding | None = None) -> Attribute:
    return tensor_type(shape, src, encoding)


def expanded(src: Attribute, axis: Attribute) -> Attribute:
    shape = shape_of(src)
    new = _axis(axis, len(shape) + 1)

    def parent(encoding: DistributedEncoding) -> DistributedEncoding:
        if not isinstance(encoding, Slice) or encoding.dim != new:
            raise ValueError(f"its source's encoding must be a slice with dim = {new}; or reshape it")
        return encoding.parent

    return _rearranged(src, (*shape[:new], 1, *shape[new:]), parent)


def reduced(srcs: Sequence[Attribute], axis: Attribute) -> list[Attribute]:
    shape = shape_of(srcs[0]) if srcs else ()
    gone = _axis(axis, len(shape))
    rest = shape[:gone] + shape[gone + 1 :]
    return [_rearranged(src, rest, lambda encoding: Slice(gone, encoding)) for src in srcs]


def reshaped(cause: Operation | None, src: Attribute, shape: Sequence[int]) -> Attribute:
    old, new = shape_of(src), tuple(shape)
    if prod(old) != prod(new):
        raise ValueError(f"{extents(old)} and {extents(new)} differ in their number of elements")
    return _rearranged(
        src, new, lambda encoding: rearranged.reshaped(encoding, old, new, _keeps_copies(cause))
    )


def transposed(src: Attribute, order: Attribute) -> Attribute:
    shape, axes = shape_of(src), ints_of(order)
    return _rearranged(src, _in_order(shape, axes), lambda old: rearranged.transposed(old, shape, axes))


def joined(cause: Operation | None, lhs: Attribute) -> Attribute:
    return _rearranged(
        lhs, (*shape_of(lhs), 2), lambda old: rearranged.joined(old, shape_of(lhs), _keeps_copies(cause))
    )


def split(cause: Operation | None, src: Attribute) -> Attribute:
    if (shape := shape_of(src))[-1:] != (2,):
        raise ValueError(f"the last dimension of {extents(shape)} must be 2")
    return _rearranged(src, shape[:-1], lambda old: rearranged.split(old, shape, _keeps_copies(cause)))


def _buffer(src: Attribute) -> MemDescType:
    if not isinstance(src, MemDescType):
        raise ValueError(f"it takes a memdesc, not {src}")
    return src


def slot(src: Attribute) -> Attribute:
    shape = shape_of(src)[1:] or (1,)
    return _buffer(src).changed(shape=shape, alloc_shape=shape)


def transposed_view(src: Attribute, order: Attribute) -> Attribute:
    buffer, axes, encoding = _buffer(src), ints_of(order), encoding_of(src)
    slots, tile = buffer.alloc_shape[: -len(axes)], buffer.alloc_shape[-len(axes) :]
    return buffer.changed(
        shape=_in_order(buffer.shape, axes),
        alloc_shape=(*slots, *_in_order(tile, axes)),
        encoding=rearranged.transposed_buffer(encoding, tile, axes)
        if isinstance(encoding, SharedEncoding)
        else buffer.encoding,
    )
