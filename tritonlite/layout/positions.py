"""Shape ops as maps between the bits of row-major positions.

Every tensor size is a power of two. In a 4x8 tensor a position is `rrccc`, and in its transpose `cccrr`. A
reshape keeps positions, and every other shape op only moves or drops their bits.
"""

from __future__ import annotations

from collections.abc import Sequence
from math import prod

from tritonlite.layout.encodings import Shape
from tritonlite.layout.gf2 import combine, log2
from tritonlite.layout.linear import axis_bits

BitMap = tuple[int, ...]
"""Per index bit of an op's result, the source's index bit as a power of two. 0 if the source has none."""


def index_bits(shape: Shape) -> int:
    return log2(prod(shape))


def same_bits(shape: Shape) -> BitMap:
    return tuple(1 << bit for bit in range(index_bits(shape)))


def followed(first: BitMap, then: BitMap) -> BitMap:
    """From a result, by `first` to its source, and by `then` to the source of that."""
    return tuple(combine(then, bit) for bit in first)


def transposed_bits(source: Shape, order: Sequence[int]) -> BitMap:
    bits = axis_bits(source)
    return tuple(bit for axis in reversed(order) for bit in bits[axis])


def broadcast_bits(source: Shape, result: Shape) -> BitMap:
    per_axis = [bits or (0,) * log2(size) for bits, size in zip(axis_bits(source), result)]
    return tuple(bit for bits in reversed(per_axis) for bit in bits)


def paired_bits(result: Shape, axis: int) -> BitMap:
    """For an op that makes two neighbours along `axis` from each source element."""
    bits = [1 << bit for bit in range(index_bits(result) - 1)]
    bits.insert(index_bits(result[axis + 1 :]), 0)
    return tuple(bits)


def position_of_basis(basis: Shape, shape: Shape) -> int:
    """The row-major position of the element at those coordinates."""
    return sum(step * prod(shape[axis + 1 :]) for axis, step in enumerate(basis))
