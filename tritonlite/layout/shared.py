"""Layouts of buffers in shared memory: (offset, block) to coordinates. Offsets count elements."""

from __future__ import annotations

from collections.abc import Iterator
from math import prod
from typing import Any

from tritonlite.layout.encodings import (
    NvmmaShared,
    PaddedShared,
    Shape,
    SharedEncoding,
    SharedLinear,
    SwizzledShared,
)
from tritonlite.layout.errors import LayoutError
from tritonlite.layout.gf2 import powers_below
from tritonlite.layout.linear import BLOCK, OFFSET, LinearLayout
from tritonlite.layout.queries import explicit_layout, rank_of, shape_per_cta
from tritonlite.layout.tiling import Tile

MAX_BOX_SIDE = 256
"""`boxDim` in the CUDA driver's `cuTensorMapEncodeTiled`."""
SWIZZLE_ROWS = 8
"""A hardware swizzle repeats after this many rows."""


def shared_layout(encoding: SharedEncoding, shape: Shape) -> LinearLayout:
    match encoding:
        case SwizzledShared():
            return _swizzled(encoding, shape)
        case NvmmaShared():
            return _nvmma(encoding, shape)
        case PaddedShared() if encoding.shape:
            tile = Tile(len(shape), (OFFSET,))
            tile.spread(OFFSET, encoding.shape, encoding.order)
            return _exactly(tile.across((), encoding.shape, encoding.shape), shape)
        case SharedLinear() | PaddedShared():
            return _exactly(explicit_layout(encoding, len(shape)), shape)


def padded_offset(encoding: SharedEncoding, offset: int) -> int:
    """Where an offset of the linear layout really is, once any padding is counted. Both are in elements."""
    if not isinstance(encoding, PaddedShared):
        return offset
    return offset + sum(offset // interval * padding for interval, padding in encoding.paddings)


def element_bytes(element_bits: int) -> int:
    """In memory, an element narrower than a byte takes a whole one."""
    return max(1, element_bits // 8)


def slot_bytes(encoding: SharedEncoding, shape: Shape, element_bits: int) -> int:
    """What `shape` takes in one CTA, and so how far it is to the next slot. The encoding need not fit it."""
    return padded_offset(encoding, _offsets(encoding, shape)) * element_bytes(element_bits)


def allocation_bytes(encoding: SharedEncoding, shape: Shape, element_bits: int) -> int:
    """As `slot_bytes`, but an allocation needs no padding after its last element."""
    return (padded_offset(encoding, _offsets(encoding, shape) - 1) + 1) * element_bytes(element_bits)


def _offsets(encoding: SharedEncoding, shape: Shape) -> int:
    if isinstance(encoding, SharedLinear | PaddedShared) and encoding.offset:
        slot_rank = len(shape) - rank_of(encoding)
        if slot_rank >= 0:
            return prod(shape[:slot_rank]) << len(encoding.offset)
    copies = 2 if isinstance(encoding, NvmmaShared) and encoding.fp4_padded else 1
    return copies * prod(shape_per_cta(encoding, shape))


def swizzled_address(address: Any, swizzle_bytes: int) -> Any:
    """The hardware's swizzle, its own inverse: address bits 7 and up flip bits 4 and up.

    It takes an int or an array of them.
    """
    return address ^ (address >> 7 & max(0, swizzle_bytes // 16 - 1)) << 4


def _exactly(layout: LinearLayout, shape: Shape) -> LinearLayout:
    if layout.shape != shape:
        raise LayoutError(f"the encoding lays out the shape {list(layout.shape)}, not {list(shape)}")
    return layout


def _swizzled(encoding: SwizzledShared, shape: Shape) -> LinearLayout:
    per_cta = shape_per_cta(encoding, shape)
    tile = Tile(len(shape), (OFFSET,))
    tile.spread(OFFSET, per_cta, encoding.order)
    if len(shape) > 1:
        column, row = encoding.order[:2]
        for basis in tile.bases[OFFSET]:
            if basis[row]:
                basis[column] = encoding.vec * (basis[row] // encoding.per_phase % encoding.max_phase)
    return tile.across(encoding.cga, per_cta, shape)


def nvmma_box(encoding: NvmmaShared, per_cta: Shape) -> Shape:
    """The block that an `nvmma_shared` buffer is tiled with, in stored elements.

    It is what one TMA message moves: at most 256 a side, and one swizzle span along the contiguous axis.
    """
    contiguous = 0 if encoding.transposed else len(per_cta) - 1
    padding = 2 if encoding.fp4_padded else 1
    box = [min(size, MAX_BOX_SIDE) for size in per_cta]
    width = min(per_cta[contiguous] * padding, MAX_BOX_SIDE)
    if encoding.swizzle_bytes:
        span = encoding.swizzle_bytes * 8 // encoding.element_bits
        if width < span:
            raise LayoutError(
                f"a {encoding.swizzle_bytes}-byte swizzle needs at least {span // padding} elements per CTA "
                f"along the contiguous dimension {contiguous}, but there are {width // padding}"
            )
        width = span
    box[contiguous] = max(1, width // padding)
    return tuple(box)


def _nvmma(encoding: NvmmaShared, shape: Shape) -> LinearLayout:
    rank = len(shape)
    per_cta = shape_per_cta(encoding, shape)
    box = nvmma_box(encoding, per_cta)
    stored = (*box[1:], box[0]) if encoding.transposed else box
    if encoding.swizzle_bytes:
        layout = _swizzled_box(encoding, box).reshape(stored)
        tile = Tile.of(layout.permute((rank - 1, *range(rank - 1))) if encoding.transposed else layout)
        tile.cover(OFFSET, per_cta, range(rank))
    else:
        tile = Tile(rank, (OFFSET,))
        for axis in reversed(range(rank)):
            # Above rank 2 this is not a true transpose, but it is where Triton puts the elements.
            tile.repeat(OFFSET, (axis - 1) % rank if encoding.transposed else axis, stored[axis])
        tile.cover(OFFSET, per_cta, reversed(range(rank)))
    return tile.across(encoding.cga, per_cta, shape)


def _swizzled_box(encoding: NvmmaShared, box: Shape) -> LinearLayout:
    """A box as a matrix of rows one swizzle span wide. The 16-byte chunk c of row r is at c ^ phase(r)."""
    if len(box) < 2:
        raise LayoutError("a swizzled nvmma_shared layout needs at least two dimensions")
    rows, columns = prod(box[:-1]), box[-1]
    if encoding.transposed:
        rows, columns = columns, rows
    if rows < SWIZZLE_ROWS:
        raise LayoutError(
            f"a swizzled nvmma_shared layout needs at least {SWIZZLE_ROWS} rows per CTA, but there are {rows}"
        )

    def logical(column: int) -> int:
        # Of every 16 bytes of padded fp4, only the first 8 hold data.
        return column // 16 * 8 + column % 8 if encoding.fp4_padded else column

    chunk = 128 // encoding.element_bits
    rows_per_phase, phases = 128 // encoding.swizzle_bytes, encoding.swizzle_bytes // 16
    bases = [(0, logical(column)) for column in powers_below(chunk * phases)]
    bases += [(row, logical(chunk * (row // rows_per_phase % phases))) for row in powers_below(SWIZZLE_ROWS)]
    tile = Tile.of(LinearLayout.from_bases({OFFSET: bases}))
    tile.cover(OFFSET, (rows, columns), (0, 1))
    return tile.layout()


def slice_steps(layout: LinearLayout, whole: Shape, part: Shape) -> Iterator[tuple[int, dict[str, int]]]:
    """Per step from one `part` of `whole` to another: its axis, and the offset and CTA that it moves by."""
    inverse, rank = layout.pseudo_invert(), len(layout.shape)
    for axis, (name, size, kept) in enumerate(zip(layout.out_dims, whole[-rank:], part[-rank:])):
        for bit in range(kept.bit_length() - 1, min(size, layout.out_size(name)).bit_length() - 1):
            yield axis, inverse.apply({name: 1 << bit})


def slices_cleanly(layout: LinearLayout, whole: Shape, part: Shape) -> bool:
    """Triton slices a buffer only where each step is one address bit, and so cuts no swizzle."""
    steps = slice_steps(layout, whole, part)
    return all(step[OFFSET].bit_count() == 1 and not step.get(BLOCK) for _, step in steps)
