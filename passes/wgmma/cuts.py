"""Pieces of a tensor, named by the bits of the row-major element index.

Every tensor size is a power of two, so a piece is "these index bits have these values". In a 4x8 tensor
the index is `rrccc`. Columns 4 to 5 are `rr10c`: mask 0b00110, value 0b00100. A reshape keeps the index,
so it keeps the cut. Every other shape op only moves or drops bits, which a `BitMap` describes.
"""

from __future__ import annotations

from functools import lru_cache
from math import prod
from typing import NamedTuple

from tritonlite.layout.encodings import Shape
from tritonlite.layout.gf2 import combine
from tritonlite.layout.linear import BLOCK, LANE, REGISTER, WARP, LinearLayout, axis_bits
from tritonlite.layout.positions import BitMap, index_bits


class Cut(NamedTuple):
    mask: int = 0
    value: int = 0

    @staticmethod
    def columns(total: int, start: int, count: int) -> Cut:
        """`count` aligned columns, out of a last axis of `total`."""
        return Cut(total - count, start)

    def shape(self, whole: Shape) -> Shape:
        return tuple(1 << sum(not bit & self.mask for bit in bits) for bits in axis_bits(whole))

    def free_bits(self, whole: Shape) -> BitMap:
        """From the piece's index to the whole's."""
        return tuple(1 << bit for bit in range(index_bits(whole)) if not self.mask >> bit & 1)

    def fixed_bits(self) -> BitMap:
        return tuple(1 << bit for bit in range(self.mask.bit_length()) if self.mask >> bit & 1)

    def through(self, bits: BitMap) -> Cut:
        """The piece of the source that this piece of the result reads."""
        return Cut(combine(bits, self.mask), combine(bits, self.value))

    def corner(self, whole: Shape) -> Shape | None:
        """The first element's coordinates, if the piece is one solid box."""
        corner: list[int] = []
        for axis, size in enumerate(self.shape(whole)):
            stride = prod(whole[axis + 1 :])
            if self.mask // stride % size:
                return None
            corner.append(self.value // stride % whole[axis])
        return tuple(corner)

    def keeps_order(self, bits: BitMap) -> bool:
        """Whether the op leaves this piece's elements in the order that its source has them."""
        moved = [source for bit, source in enumerate(bits) if not self.mask >> bit & 1]
        return all(moved) and moved == sorted(moved)


@lru_cache(maxsize=1024)
def moved(layout: LinearLayout, bits: BitMap, shape: Shape) -> LinearLayout:
    """The layout in which each thread holds, of a tensor of `shape`, just what `bits` leads it to."""
    flat = layout.reshape([prod(layout.shape)])
    bases = {
        name: [[combine(bits, image)] for image in flat.images(name)]
        for name in (REGISTER, LANE, WARP, BLOCK)
    }
    return LinearLayout.from_bases(bases, [prod(shape)]).without_zero_bases(REGISTER).reshape(shape)


@lru_cache(maxsize=1024)
def widened(piece: LinearLayout, mask: int, whole: Shape) -> LinearLayout:
    """The layout of the whole in which each thread holds every piece as `piece` says.

    The bits of `mask` go to its fastest registers.
    """
    cut = Cut(mask)
    flat = moved(piece, cut.free_bits(whole), (prod(whole),))
    return flat.with_images(REGISTER, [*cut.fixed_bits(), *flat.images(REGISTER)]).reshape(whole)


def segments(cut: Cut, whole: Shape) -> tuple[Shape, tuple[int, ...]]:
    """A reshape that gives each fixed bit an axis of its own, and an order that puts those axes last.

    The lowest fixed bit ends up as the very last axis.
    """
    sizes: list[int] = []
    fixed: list[int] = []
    for bits in axis_bits(whole):
        sizes.append(1)
        for bit in reversed(bits):
            if sizes[-1] > 1 and (bit & cut.mask or len(sizes) - 1 in fixed):
                sizes.append(1)
            sizes[-1] *= 2
            if bit & cut.mask:
                fixed.append(len(sizes) - 1)
    if len(fixed) == len(sizes):
        sizes.append(1)
    free = [axis for axis in range(len(sizes)) if axis not in fixed]
    return tuple(sizes), (*free, *fixed)
