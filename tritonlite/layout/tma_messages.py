"""Each message of a TMA copy: the coordinates that it starts at, and where it lands in shared memory."""

from __future__ import annotations

from itertools import product
from typing import NamedTuple

from tritonlite.layout.build import linear_layout
from tritonlite.layout.encodings import Shape, SharedEncoding
from tritonlite.layout.gf2 import Span, combine, powers_below
from tritonlite.layout.linear import OFFSET, LinearLayout
from tritonlite.layout.queries import cga_of
from tritonlite.layout.shared import swizzled_address
from tritonlite.layout.tma import TmaBox


class Message(NamedTuple):
    cta: int
    coords: Shape
    """Added to the copy's own coordinates, in the tile's elements. A gather's row counts its indices."""
    unpacked_coords: Shape
    """The same as the hardware takes it: with `fp4Padded` the contiguous coordinate counts 4-bit values."""
    shared_offset: int
    """Bytes from the first element of the tile, in that CTA's shared memory."""


class TilePlacement(NamedTuple):
    """A tile and the buffer that it lies in. `buffer` is larger than the tile for a slice."""

    box: TmaBox
    encoding: SharedEncoding
    buffer: Shape
    element_bits: int

    @property
    def _layout(self) -> LinearLayout:
        return linear_layout(self.encoding, self.buffer)

    def _unswizzled(self, offsets: Span, coords: Shape) -> int | None:
        """The address that the hardware is given for an element. It applies the swizzle itself."""
        offset = offsets.solve(self._layout.pack(coords))
        if offset is None:
            return None
        return swizzled_address(offset * self.element_bits // 8, self.box.swizzle_bytes)

    def _steps(self, dim: int, sizes: list[int]) -> list[int | None]:
        offsets = Span(self._layout.images(OFFSET))
        rank = len(self.buffer)
        return [self._unswizzled(offsets, tuple(size * (d == dim) for d in range(rank))) for size in sizes]

    def message_strides(self) -> tuple[tuple[int, ...], ...]:
        """Per dimension, the byte offset of the messages numbered 1, 2, 4, ... along it."""
        return tuple(
            tuple(step or 0 for step in self._steps(dim, [extent * n for n in powers_below(count)]))
            for dim, (extent, count) in enumerate(zip(self.box.packed_box, self.box.grid))
        )

    def box_is_contiguous(self) -> bool:
        """Whether the layout holds a box as the hardware writes it: row after row, with no gaps."""
        *outer, inner = self.box.packed_box
        stride = self.box.box[-1] * self.element_bits // 8
        if inner == self.box.box[-1]:
            columns = powers_below(inner)
            if self._steps(len(outer), columns) != [n * self.element_bits // 8 for n in columns]:
                return False
        for dim in reversed(range(len(outer))):
            rows = powers_below(outer[dim])
            if self._steps(dim, rows) != [n * stride for n in rows]:
                return False
            stride *= outer[dim]
        return True

    def messages(self) -> tuple[Message, ...]:
        """Every CTA's messages in the order that Triton numbers them, the first dimension fastest."""
        box, strides, cga = self.box, self.message_strides(), cga_of(self.encoding)
        found: list[Message] = []
        for cta in range(1 << len(cga)):
            origin = [combine([step[dim] for step in cga], cta) * size for dim, size in enumerate(box.tile)]
            for backwards in product(*map(range, reversed(box.grid))):
                numbers = backwards[::-1]
                coords = [start + n * size for start, n, size in zip(origin, numbers, box.packed_box)]
                unpacked = list(coords)
                dim = box.contiguous_dim
                unpacked[dim] *= box.box[dim] // box.packed_box[dim]
                offset = sum(combine(steps, n) for steps, n in zip(strides, numbers))
                found.append(Message(cta, tuple(coords), tuple(unpacked), offset))
        return tuple(found)
