"""Which bits of an allocation a part covers, so that parts in different frames can be compared.

A footprint has one bit for each byte of shared memory, or for each byte of 16 lanes of tensor memory.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import product
from math import prod
from typing import cast

from xdsl.ir import Attribute

from tritonlite.analysis.memory.parts import Box, Part
from tritonlite.dialects.types import MemDescType, bits_of, encoding_of
from tritonlite.layout.build import linear_layout
from tritonlite.layout.encodings import SharedEncoding, TmemEncoding
from tritonlite.layout.errors import LayoutError
from tritonlite.layout.gf2 import Span, all_sums, powers_below
from tritonlite.layout.linear import COL, LANE, OFFSET, REGISTER, ROW, WARP, LinearLayout
from tritonlite.layout.queries import rank_of
from tritonlite.layout.shared import element_bytes, slot_bytes
from tritonlite.layout.tmem import COLUMN_BITS, tmem_size

_LANES_PER_BIT, _BITS_PER_TMEM_BYTE = 16, 8


class _Frame:
    """How a type stores its elements. Dimensions in front of the encoding's own count slots."""

    def __init__(self, type: Attribute) -> None:
        self._type, encoding = cast(MemDescType, type), encoding_of(type)
        if not isinstance(encoding, SharedEncoding | TmemEncoding):
            raise LayoutError("the buffer has no layout yet")
        self._encoding, self._element_bytes = encoding, element_bytes(bits_of(type))
        self.leading = max(0, len(self._type.shape) - rank_of(encoding))
        self._tile = (self._type.alloc_shape or self._type.shape)[self.leading - len(self._type.shape) :]
        if isinstance(encoding, TmemEncoding):
            columns = tmem_size(encoding, self._tile, bits_of(type)).columns
            self._slot_bits, unit = columns * COLUMN_BITS // 8 * _BITS_PER_TMEM_BYTE, _BITS_PER_TMEM_BYTE
        else:
            self._slot_bits, unit = slot_bytes(encoding, self._tile, bits_of(type)), 1
        self.element = [unit * byte for byte in powers_below(self._element_bytes)]
        """The address bits that run through one element."""

    @cached_property
    def address(self) -> Callable[[Sequence[int]], int]:
        """Of an element within its slot. It is linear over GF(2)."""
        shape = [1 << (size - 1).bit_length() for size in self._tile]
        inverse = linear_layout(self._encoding, shape, bits_of(self._type)).pseudo_invert()

        def address(element: Sequence[int]) -> int:
            at = inverse.apply(dict(zip(inverse.in_dims, element)))
            if OFFSET in at:
                return at[OFFSET] * self._element_bytes
            return at[COL] * self._element_bytes * _BITS_PER_TMEM_BYTE + at[ROW] // _LANES_PER_BIT

        return address

    def slots(self, box: Box) -> Iterator[int]:
        strides = [prod(self._type.shape[dim + 1 : self.leading]) for dim in range(self.leading)]
        for index in product(*(range(*side) for side in box[: self.leading])):
            yield self._slot_bits * sum(at * stride for at, stride in zip(index, strides))

    def start(self, box: Box) -> int:
        corner = [start for start, _ in box[self.leading :]]
        return next(self.slots(box)) + (self.address(corner) if any(corner) else 0)

    def within_slot(self, box: Box) -> int:
        sides, found = box[self.leading :], 0
        if sides == tuple((0, size) for size in self._tile) and not self._type.in_tmem:
            return (1 << self._slot_bits) - 1
        for blocks in product(*map(_aligned_blocks, sides)):
            steps = [
                self.address([step * (other == dim) for other in range(len(sides))])
                for dim, (_, size) in enumerate(blocks)
                for step in powers_below(size)
            ]
            found |= _spanned(self.address([start for start, _ in blocks]), [*self.element, *steps])
        return found


def _aligned_blocks(side: tuple[int, int]) -> Iterator[tuple[int, int]]:
    """The start and size of each of the fewest aligned powers of two that make up a range."""
    start, end = side
    while start < end:
        size = 1 << (end - start).bit_length() - 1
        size = min(size, start & -start or size)
        yield start, size
        start += size


def _spanned(origin: int, steps: Sequence[int]) -> int:
    """The footprint of `origin` plus every sum of `steps`."""
    span, run, free = Span(steps), 1, 0
    for bit in powers_below(1 << max(steps, default=0).bit_length()):
        if bit in span:
            run, free = run | run << bit, free | bit
    rest, found = Span(), 0
    for offset in all_sums([step & ~free for step in steps if rest.add(step & ~free)]):
        found |= run << (origin & ~free ^ offset)
    return found


def _last_frame(part: Part) -> tuple[_Frame, int]:
    """With its address in the allocation."""
    *outer, last = map(_Frame, (part.root.type, *part.frames))
    return last, sum(frame.start(box) for frame, box in zip(outer, part.boxes))


def start_of(type: Attribute, corner: Sequence[int]) -> int:
    """The byte at which an element of a shared buffer lies. Raises `LayoutError` as `footprint_of` does."""
    return _Frame(type).start(tuple((at, at + 1) for at in corner))


def tmem_start(column: int, is_upper_half: bool) -> int:
    """The bit at which the footprints of an allocation begin, within all of tensor memory."""
    return column * COLUMN_BITS // 8 * _BITS_PER_TMEM_BYTE + is_upper_half


def footprint_of(part: Part) -> int:
    """Raises `LayoutError` if an encoding does not fit its buffer."""
    (frame, base), box = _last_frame(part), part.boxes[-1]
    tile = frame.within_slot(box)
    return sum(tile << base + slot for slot in frame.slots(box))


def footprints_by_warp(part: Part, registers: LinearLayout) -> list[int]:
    """Of each warp's share of a tensor that is loaded from one slot of `part`, or stored to it."""
    (frame, base), box = _last_frame(part), part.boxes[-1]

    def address(image: int) -> int:
        at = dict(zip(part.dims, registers.unpack(image)))
        return frame.address([at.get(dim, 0) for dim in range(frame.leading, len(box))])

    slot = next(frame.slots(box))
    steps = [*frame.element, *map(address, registers.images(REGISTER, LANE))]
    corners = (frame.start(box) - slot ^ address(warp) for warp in all_sums(registers.images(WARP)))
    return [_spanned(corner, steps) << base + slot for corner in corners]
