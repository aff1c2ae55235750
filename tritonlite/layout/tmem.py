"""Layouts and sizes of buffers in tensor memory: (row, col, block) to coordinates.

`col` counts elements, not the 32-bit columns that tensor memory is allocated in.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from math import prod
from typing import NamedTuple

from tritonlite.layout.encodings import Shape, TensorMemory, TensorMemoryScales, TmemEncoding
from tritonlite.layout.errors import LayoutError
from tritonlite.layout.linear import COL, ROW, LinearLayout
from tritonlite.layout.queries import cta_splits, shape_per_cta
from tritonlite.layout.tiling import Tile
from tritonlite.layout.validate import tile_shape

COLUMN_BITS = 32
_ROW_16 = 4
"""The row bit that selects the second half of each warp's 32 rows."""
_M, _N = 0, 1


class TmemSize(NamedTuple):
    """What one CTA allocates."""

    rows: int
    """128, or 64 for a buffer that leaves the second half of each warp's rows to another."""
    slot_columns: int
    slots: int = 1

    @property
    def columns(self) -> int:
        """Of all slots together."""
        return self.slots * self.slot_columns


def tmem_size(
    encoding: TmemEncoding, shape: Sequence[int], element_bits: int, *, whole_tiles: bool = False
) -> TmemSize:
    """The rows and columns of a buffer. Dimensions in front of the last two count slots.

    `whole_tiles` sizes as Triton did up to 3.6: the layout's full width, rounded down to whole columns.
    """
    layout = tmem_layout(encoding, tile_shape(encoding, tuple(shape)), element_bits)
    rows = layout.in_size(ROW) // (1 if layout.images(ROW)[_ROW_16] else 2)
    if whole_tiles:
        columns = layout.in_size(COL) * element_bits // COLUMN_BITS
    else:
        used_bits = max((bit + 1 for bit, image in enumerate(layout.images(COL)) if image), default=0)
        columns = -(-(element_bits << used_bits) // COLUMN_BITS)
    return TmemSize(rows, columns, prod(shape[:-2]))


@lru_cache(maxsize=1024)
def tmem_layout(encoding: TmemEncoding, shape: Shape, element_bits: int) -> LinearLayout:
    per_cta = shape_per_cta(encoding, shape)
    tile = Tile(2, (ROW, COL))
    if isinstance(encoding, TensorMemory):
        _require_fit(encoding, shape, element_bits)
        _data(tile, encoding, per_cta, element_bits)
    else:
        _scales(tile, encoding, per_cta)
    return tile.across(encoding.cga, per_cta, shape)


def _require_fit(encoding: TensorMemory, shape: Shape, element_bits: int) -> None:
    if element_bits * encoding.stride(element_bits) > COLUMN_BITS:
        raise LayoutError(
            f"{element_bits}-bit elements with colStride = {encoding.col_stride} do not fit a 32-bit column"
        )
    splits = cta_splits(encoding)
    if shape[_M] < encoding.block_m * splits[_M] or shape[_N] < splits[_N]:
        raise LayoutError(
            f"each CTA needs at least blockM = {encoding.block_m} rows and one column, "
            f"but {splits[_M]}x{splits[_N]} CTAs share {shape[_M]}x{shape[_N]}"
        )


def _data(tile: Tile, encoding: TensorMemory, per_cta: Shape, element_bits: int) -> None:
    block_n = min(encoding.block_n, per_cta[_N])
    tile.copy(COL, encoding.stride(element_bits) * (2 if encoding.fp4_padded else 1))
    tile.repeat(ROW, _M, encoding.block_m)
    tile.repeat(COL, _N, block_n)
    rows = tile.bases[ROW]
    if encoding.cta_mode == "twocta_lhs":
        tile.copy(ROW, 2)
    elif encoding.block_m == 64 and (encoding.two_ctas or encoding.cta_mode == "twocta_rhs"):
        # The right half of each block lies under the left half.
        if not tile.bases[COL]:
            raise LayoutError("blockM = 64 with twoCTAs needs at least two columns per block")
        rows.append(tile.bases[COL].pop())
    elif encoding.block_m == 64:
        # A block takes 16 of each warp's 32 rows. The next block, if there is one, takes the other 16.
        if per_cta[_M] > 64:
            tile.repeat(ROW, _M, 2)
        elif per_cta[_N] > block_n:
            tile.repeat(ROW, _N, 2)
        else:
            tile.copy(ROW, 2)
        rows.insert(_ROW_16, rows.pop())
    tile.cover(COL, per_cta, (_M, _N))


def _scales(tile: Tile, encoding: TensorMemoryScales, per_cta: Shape) -> None:
    """Each warp has its own copy. A column holds four scales along K, and each 32 rows take a new column."""
    tile.repeat(ROW, _M, 32)
    tile.copy(ROW, 4)
    tile.repeat(COL, _N, 4)
    tile.repeat(COL, _M, 4 if per_cta[_M] > 64 else 2)
    tile.cover(COL, per_cta, (_N, _M) if encoding.k_then_mn else (_M, _N))
