"""Where a slice of a TMEM buffer starts, and whether a release can address it.

A slice is a base address plus the parent's layout. So it starts where the layout stores its first element,
and it is addressable only if every other element lies where the layout, applied from that base, looks for it.
Up to 3.7 Triton uses a formula instead, which knows nothing of row blocks or of CTA pairs.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from tritonlite.hardware.tmem import HALF_ROWS, UPPER_HALF_ROW
from tritonlite.layout.encodings import Shape, TensorMemory, TensorMemoryScales, TmemEncoding
from tritonlite.layout.gf2 import all_sums, powers_below
from tritonlite.layout.linear import BLOCK, COL, ROW, dim_names
from tritonlite.layout.queries import shape_per_cta
from tritonlite.layout.tmem import COLUMN_BITS, tmem_layout, tmem_size
from tritonlite.release import Release
from tritonlite.release import tmem as can


@dataclass(frozen=True)
class Address:
    row: int
    column: int


class _Cell(NamedTuple):
    row: int
    element: int
    cta: int


@dataclass(frozen=True)
class SlicedBuffer:
    """The descriptor being sliced."""

    encoding: TmemEncoding
    shape: Shape
    alloc_shape: Shape
    element_bits: int

    @cached_property
    def _cells(self) -> tuple[list[_Cell], list[_Cell]]:
        """Along rows and along columns, where the element at each index is stored."""
        tile = self.alloc_shape[-2:]
        inverse = tmem_layout(self.encoding, tile, self.element_bits).pseudo_invert()

        def along(name: str, size: int) -> list[_Cell]:
            images = [inverse.pack(inverse(**{name: step})) for step in powers_below(size)]
            found = (dict(zip(inverse.out_dims, inverse.unpack(image))) for image in all_sums(images))
            return [_Cell(cell[ROW], cell[COL], cell.get(BLOCK, 0)) for cell in found]

        rows, columns = dim_names(2)
        return along(rows, tile[0]), along(columns, tile[1])

    def cells(self, dim: int) -> list[_Cell]:
        return self._cells[dim - len(self.shape) + 2]


@dataclass(frozen=True)
class TmemSlice:
    source: SlicedBuffer
    dim: int
    offset: int
    size: int

    @property
    def along_slots(self) -> bool:
        return self.dim < len(self.source.shape) - 2

    def address(self, release: Release) -> Address:
        """The offset that the release adds to the source's address. The slice must have no `refusal`."""
        encoding = self.source.encoding
        if isinstance(encoding, TensorMemory) and not release.has(can.SLICES_BY_LAYOUT):
            row, bits = self._by_formula(encoding, release)
            return Address(row, bits // COLUMN_BITS)
        return self._by_layout()

    def refusal(self, release: Release) -> str | None:
        """Why the release cannot compile this slice, with the nearest offsets that it can."""
        reason = self._unsupported(release)
        if reason:
            return reason
        reason = self._bad_offset(release)
        return reason and f"{reason}; {self._nearest(release)}"

    def misplacement(self, release: Release) -> str | None:
        """For a slice that the release compiles: why it then reaches other elements than the ones named."""
        if self.along_slots:
            return None
        if self.offset + self.size > self.source.shape[self.dim]:
            return self._out_of_bounds()
        reason = self._crosses_ctas() or self._splits_a_word() or self._scattered()
        stored, used = self._by_layout(), self.address(release)
        if not reason and stored != used:
            reason = (
                f"it addresses row {used.row}, column {used.column}, "
                f"but the layout stores that element at row {stored.row}, column {stored.column}"
            )
        return reason

    def _by_layout(self) -> Address:
        source = self.source
        if self.along_slots:
            size = tmem_size(source.encoding, source.alloc_shape[-2:], source.element_bits)
            return Address(0, self.offset * size.slot_columns)
        cells = source.cells(self.dim)
        cell = cells[self.offset % len(cells)]
        return Address(cell.row, cell.element * source.element_bits // COLUMN_BITS)

    def _by_formula(self, encoding: TensorMemory, release: Release) -> tuple[int, int]:
        """The row, and the distance along it in bits."""
        row, element = 0, self.offset
        if encoding.block_m == HALF_ROWS:
            block, inside = divmod(self.offset, encoding.block_n)
            row, element = block % 2 * UPPER_HALF_ROW, block // 2 * encoding.block_n + inside
        if not release.has(can.SLICES_COUNT_PACKING):
            return row, element * COLUMN_BITS
        bits = self.source.element_bits
        return row, element * encoding.stride(bits) * bits

    def _unsupported(self, release: Release) -> str | None:
        """What rules the slice out at any offset."""
        source, encoding = self.source, self.source.encoding
        rank = len(source.shape)
        if not 0 <= self.dim < rank:
            return f"a descriptor of rank {rank} has no dimension {self.dim}"
        data = encoding if isinstance(encoding, TensorMemory) else None
        tall = data is not None and shape_per_cta(data, source.shape[-2:])[0] > data.block_m
        for needed, capability, what in (
            (isinstance(encoding, TensorMemoryScales), can.SLICES_SCALES, "scales"),
            (self.dim != rank - 1, can.SLICES_ANY_DIMENSION, "along rows or slots"),
            (rank > 2, can.SLICES_MULTI_BUFFERS, "a multi-buffer; index a slot first"),
            (data and data.block_m == HALF_ROWS, can.SLICES_64_ROW_BLOCKS, "a layout with blockM = 64"),
            (tall, can.SLICES_SEVERAL_ROW_BLOCKS, "a buffer that is more than one block tall"),
        ):
            if needed and not release.has(capability):
                return f"Triton {release} cannot slice {what}"
        if self.along_slots or not release.has(can.SLICES_VERIFIED):
            return None
        if data and self.dim == rank - 2 and self.size < data.block_m:
            return f"a slice of {self.size} rows is less than one block of blockM = {data.block_m} rows"
        return self._crosses_ctas()

    def _bad_offset(self, release: Release) -> str | None:
        encoding = self.source.encoding
        if self.offset < 0:
            return f"the offset {self.offset} is negative"
        if isinstance(encoding, TensorMemory) and not release.has(can.SLICES_BY_LAYOUT):
            return self._mid_word() if self._by_formula(encoding, release)[1] % COLUMN_BITS else None
        if self.offset + self.size > self.source.shape[self.dim]:
            return self._out_of_bounds()
        if self.along_slots:
            return None
        if release.has(can.SLICES_ALIGNED_TO_SIZE):
            aligned = self.offset % self.size == 0
            return None if aligned else f"Triton {release} wants the offset to be a multiple of {self.size}"
        return self._splits_a_word() or self._scattered()

    def _out_of_bounds(self) -> str:
        extent = self.source.shape[self.dim]
        return f"{self.size} elements from offset {self.offset} run past the source's {extent}"

    def _mid_word(self) -> str:
        return f"offset {self.offset} starts inside a 32-bit column"

    def _splits_a_word(self) -> str | None:
        cell = self.source.cells(self.dim)[self.offset]
        return self._mid_word() if cell.element * self.source.element_bits % COLUMN_BITS else None

    def _crosses_ctas(self) -> str | None:
        extent = self.source.shape[self.dim]
        if any(cell.cta for cell in self.source.cells(self.dim)[self.size : extent]):
            return "this dimension is split across CTAs, so a part of it is not the same columns in each"
        return None

    def _scattered(self) -> str | None:
        cells = self.source.cells(self.dim)
        start = cells[self.offset]
        for step, cell in enumerate(cells[self.offset : self.offset + self.size]):
            expected = start.row + cells[step].row, start.element + cells[step].element
            if (cell.row, cell.element) != expected:
                return (
                    f"the slice from offset {self.offset} crosses a block of the layout at "
                    f"element {self.offset + step}, so no one address describes it"
                )
        return None

    def _nearest(self, release: Release) -> str:
        last = self.source.shape[self.dim] - self.size
        sides = range(min(self.offset - 1, last), -1, -1), range(max(self.offset + 1, 0), last + 1)
        legal = [
            next((offset for offset in side if not replace(self, offset=offset)._bad_offset(release)), None)
            for side in sides
        ]
        found = [str(offset) for offset in legal if offset is not None]
        if len(found) == 2:
            return f"the nearest legal offsets are {found[0]} and {found[1]}"
        return f"the nearest legal offset is {found[0]}" if found else "no offset is legal for this size"
