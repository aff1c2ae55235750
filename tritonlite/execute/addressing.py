"""Tables from the elements of a tile to bytes, read off linear layouts.

Tensor memory is numbered column by column: (lane, column) starts at byte 4 * (128 * column + lane).
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from math import prod

import numpy as np

from tritonlite.execute.errors import Unsupported
from tritonlite.execute.numerics import Array
from tritonlite.hardware.tmem import ROWS
from tritonlite.layout.build import linear_layout
from tritonlite.layout.encodings import (
    Encoding,
    NvmmaShared,
    PaddedShared,
    Shape,
    SharedEncoding,
    SwizzledShared,
    TensorMemoryScales,
    TmemEncoding,
)
from tritonlite.layout.linear import BLOCK, COL, LANE, OFFSET, REGISTER, ROW, WARP, LinearLayout
from tritonlite.layout.queries import rank_of
from tritonlite.layout.shared import padded_offset, slot_bytes, swizzled_address
from tritonlite.layout.tma import swizzle_misfit
from tritonlite.layout.tmem import COLUMN_BITS, tmem_size

WORD_BYTES = COLUMN_BITS // 8
COLUMN_BYTES = ROWS * WORD_BYTES
WARP_LANES = 32
ABSENT = -1


def element_indices(layout: LinearLayout, *inputs: str) -> Array:
    """The row-major index of the element at each input. The last input varies fastest."""
    row_major = layout.transpose_outs(layout.out_dims[::-1])
    indices = np.zeros(1, np.int64)
    for image in row_major.images(*reversed(inputs)):
        indices = np.concatenate([indices, indices ^ image])
    return indices.reshape([layout.in_size(name) for name in inputs])


@lru_cache(maxsize=256)
def holders(layout: LinearLayout, ctas: int) -> Array:
    """For each CTA and each element of a tensor in registers, whether the CTA has it."""
    indices = element_indices(layout, BLOCK, WARP, LANE, REGISTER)
    held = np.zeros((ctas, prod(layout.shape)), np.bool_)
    for cta in range(ctas):
        held[cta, indices[cta % len(indices)]] = True
    return held


@lru_cache(maxsize=64)
def elements_by_warp(layout: LinearLayout, cta: int) -> Array:
    """For each warp of a CTA and each element of a tensor in registers, whether the warp has it."""
    indices = element_indices(layout, BLOCK, WARP, LANE, REGISTER)
    own = indices[cta % len(indices)].reshape(layout.in_size(WARP), -1)
    held = np.zeros((len(own), prod(layout.shape)), np.bool_)
    np.put_along_axis(held, own, True, axis=1)
    return held


@dataclass(frozen=True)
class Tiling:
    """How a buffer stores its elements. Dimensions in front of the encoding's own count slots."""

    encoding: Encoding
    shape: Shape
    element_bytes: int

    @property
    def slot_shape(self) -> Shape:
        return self.shape[-rank_of(self.encoding) :]

    @property
    def size_bytes(self) -> int:
        """What it takes in each CTA."""
        encoding, bits = self.encoding, 8 * self.element_bytes
        if isinstance(encoding, TmemEncoding):
            return tmem_size(encoding, self.shape, bits).columns * COLUMN_BYTES
        if not isinstance(encoding, SharedEncoding):
            raise Unsupported("a buffer whose encoding is for registers")
        return prod(self.shape) // prod(self.slot_shape) * slot_bytes(encoding, self._rounded_slot, bits)

    @property
    def _rounded_slot(self) -> Shape:
        return tuple(1 << (size - 1).bit_length() for size in self.slot_shape)

    @property
    def layout(self) -> LinearLayout:
        """Of one slot, whose sides are rounded up to powers of two."""
        encoding, shape = self.encoding, self._rounded_slot
        if isinstance(encoding, NvmmaShared) and (
            len(shape) != rank_of(encoding) or swizzle_misfit(encoding, shape)
        ):
            # Triton has no layout for this, but the kernel still has a meaning for a pass to keep.
            encoding = SwizzledShared(1, 1, 1, tuple(reversed(range(len(shape)))), cga=encoding.cga)
        return linear_layout(encoding, shape, 8 * self.element_bytes)


@lru_cache(maxsize=128)
def byte_table(tiling: Tiling, ctas: int) -> Array:
    """For each CTA and each element, its first byte, or `ABSENT` if the CTA does not store it."""
    layout, encoding = tiling.layout, tiling.encoding
    if isinstance(encoding, TmemEncoding):
        indices = element_indices(layout, BLOCK, COL, ROW)
        column, byte = np.divmod(np.arange(layout.in_size(COL)) * tiling.element_bytes, WORD_BYTES)
        addresses = (column * COLUMN_BYTES + byte)[:, None] + np.arange(layout.in_size(ROW)) * WORD_BYTES
    else:
        indices = element_indices(layout, BLOCK, OFFSET)
        offsets = np.arange(layout.in_size(OFFSET))
        if isinstance(encoding, PaddedShared):
            offsets = np.array([padded_offset(encoding, offset) for offset in range(len(offsets))])
        addresses = offsets * tiling.element_bytes
    table = np.full((ctas, prod(layout.shape)), ABSENT, np.int64)
    for cta in range(ctas):
        # Of several copies, the lowest is assigned last.
        table[cta, indices[cta % len(indices)].ravel()[::-1]] = addresses.ravel()[::-1]
    slot = tiling.slot_shape
    table = table.reshape(ctas, 1, *layout.shape)[(..., *map(slice, slot))]
    slots = prod(tiling.shape) // prod(slot)
    starts = (np.arange(slots) * (tiling.size_bytes // slots)).reshape(slots, *[1] * len(slot))
    return np.where(table == ABSENT, ABSENT, table + starts).reshape(ctas, *tiling.shape)


@dataclass(frozen=True)
class Window:
    """A box of the elements of a tiling."""

    tiling: Tiling
    origin: Shape
    shape: Shape
    tma: tuple[int, int] | None = None
    """For a TMA copy: its tensor map's swizzle width, and the window's address within a swizzle period."""

    @staticmethod
    def whole(tiling: Tiling) -> Window:
        return Window(tiling, (0,) * len(tiling.shape), tiling.shape)

    @property
    def fits(self) -> bool:
        sides = zip(self.origin, self.shape, self.tiling.shape)
        return all(start >= 0 and start + size <= limit for start, size, limit in sides)

    def table(self, ctas: int) -> Array:
        """As `byte_table`, with the elements flattened."""
        box = [slice(start, start + size) for start, size in zip(self.origin, self.shape)]
        table = byte_table(self.tiling, ctas)[(slice(None), *box)].reshape(ctas, -1)
        if self.tma is None or not isinstance(self.tiling.encoding, NvmmaShared):
            return table
        swizzle_bytes, phase = self.tma
        plain = swizzled_address(table, self.tiling.encoding.swizzle_bytes)
        return np.where(table == ABSENT, ABSENT, swizzled_address(plain + phase, swizzle_bytes) - phase)


def footprint(starts: Array, element_bytes: int) -> int:
    """One bit for each byte of the elements that begin at `starts`."""
    touched = np.zeros(int(starts.max(initial=0)) // element_bytes + 1, np.bool_)
    touched[starts // element_bytes] = True
    return int.from_bytes(np.packbits(touched.repeat(element_bytes), bitorder="little").tobytes(), "little")


@dataclass(frozen=True, eq=False)
class Leg:
    """The part of an access that one CTA makes to one CTA's memory."""

    actor: int
    owner: int
    elements: Array | slice
    positions: Array
    """Where they are stored, counted in elements."""
    footprint: int
    warps: Array | None = None
    """Which one touches each position, where the op's layout does not say."""

    @staticmethod
    def at(actor: int, owner: int, elements: Array | slice, starts: Array, element_bytes: int) -> Leg:
        return Leg(actor, owner, elements, starts // element_bytes, footprint(starts, element_bytes))


@lru_cache(maxsize=512)
def legs(window: Window, ctas: int, registers: LinearLayout | None, write: bool) -> Sequence[Leg]:
    """A CTA uses its own memory where it can. Without `registers`, each CTA accesses just what it stores."""
    table, size = window.table(ctas), window.tiling.element_bytes
    stored = table != ABSENT
    held = stored if registers is None else holders(registers, ctas)
    needs, has = (stored, held) if write else (held, stored)
    found: list[Leg] = []
    for cta in range(ctas):
        partners = np.where(has[cta], cta, has.argmax(axis=0))
        for partner in np.unique(partners[needs[cta]]).tolist():
            chosen = needs[cta] & (partners == partner)
            elements = slice(None) if chosen.all() else np.flatnonzero(chosen)
            actor, owner = (partner, cta) if write else (cta, partner)
            # Each warp has its own copy of the scales in tensor memory.
            copied = write and isinstance(window.tiling.encoding, TensorMemoryScales)
            for lane in range(0, ROWS if copied else 1, WARP_LANES):
                found.append(Leg.at(actor, owner, elements, table[owner, elements] + lane * WORD_BYTES, size))
    return found
