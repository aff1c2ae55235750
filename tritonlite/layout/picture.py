"""A layout as a grid of labelled, coloured cells, for a terminal or an SVG to draw."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice, product
from math import prod

from tritonlite.layout.banks import BANK_BYTES, LINE_BYTES, MAX_VECTOR_BYTES
from tritonlite.layout.encodings import SharedEncoding
from tritonlite.layout.linear import BLOCK, COL, LANE, OFFSET, REGISTER, ROW, WARP, LinearLayout
from tritonlite.layout.shared import element_bytes, padded_offset
from tritonlite.layout.tmem import COLUMN_BITS

PALETTE = (
    ("#bcd7f7", "#8fbcf0"),
    ("#fbd5b0", "#f7b777"),
    ("#bfe6c0", "#8fd193"),
    ("#f6c1c8", "#ee97a3"),
    ("#d9c9f2", "#bda3e8"),
    ("#b5e5e3", "#7fd0cd"),
    ("#f3e7a6", "#e6d264"),
    ("#d9dce1", "#b9bec7"),
)
"""Eight hues in two shades, all light enough for dark text on any background."""
INK = "#1b1f24"
_EMPTY = "#ffffff"


@dataclass(frozen=True)
class Cell:
    label: str
    colour: str


@dataclass(frozen=True)
class Picture:
    """The last axis runs across. All others run down."""

    row_names: tuple[str, ...]
    column_names: tuple[str, ...]
    cells: tuple[tuple[Cell, ...], ...]
    caption: tuple[str, ...]

    @property
    def label_width(self) -> int:
        labels = [*self.column_names, *(cell.label for row in self.cells for cell in row)]
        return max(map(len, labels))


_Painter = Callable[[Mapping[str, int]], Cell]


def picture_of(
    layout: LinearLayout,
    *,
    element_bits: int = 32,
    encoding: SharedEncoding | None = None,
    rows: int = 32,
    columns: int = 32,
    origin: Sequence[int] = (),
) -> Picture:
    """Up to `rows` by `columns` elements from `origin` on, each with its lowest holder."""
    paint, legend = _painter(layout, element_bits, encoding)
    start = tuple(origin) or (0,) * len(layout.shape)
    next(layout.holders(start), None)  # Raises if the origin is outside.
    ranges = [range(first, size) for first, size in zip(start, layout.shape)]
    down = list(islice(product(*(along[:rows] for along in ranges[:-1])), rows))
    across = [(x,) for x in ranges[-1][:columns]] if ranges else [()]

    def cell(coordinates: Sequence[int]) -> Cell:
        holder = next(layout.holders(coordinates), None)
        return Cell("", _EMPTY) if holder is None else paint(holder)

    caption = [legend]
    if layout.copies > 1:
        caption.append(f"Each element has {layout.copies} holders. The lowest is shown.")
    if len(down) * len(across) < prod(layout.shape):
        caption.append(f"Showing {len(down)} x {len(across)} of {' x '.join(map(str, layout.shape))}.")
    return Picture(
        tuple(",".join(map(str, row)) for row in down),
        tuple(",".join(map(str, column)) for column in across),
        tuple(tuple(cell((*row, *column)) for column in across) for row in down),
        tuple(caption),
    )


def _colour(hue: int, shade: int) -> str:
    return PALETTE[hue % len(PALETTE)][shade % 2]


def _painter(
    layout: LinearLayout, element_bits: int, encoding: SharedEncoding | None
) -> tuple[_Painter, str]:
    names = set(layout.in_dims) - {BLOCK}
    clustered = layout.in_size(BLOCK) > 1
    cta_legend = "C<cta>:" if clustered else ""
    checker = _checker_mask(layout)

    def cta(holder: Mapping[str, int]) -> str:
        return f"C{holder[BLOCK]}:" if clustered else ""

    def in_register(holder: Mapping[str, int]) -> Cell:
        lane, warp = holder.get(LANE, 0), holder.get(WARP, 0)
        label = f"{cta(holder)}T{warp * layout.in_size(LANE) + lane}:{holder.get(REGISTER, 0)}"
        return Cell(
            label, _colour(warp + holder.get(BLOCK, 0) * layout.in_size(WARP), (lane & checker).bit_count())
        )

    def in_shared_memory(holder: Mapping[str, int]) -> Cell:
        offset = padded_offset(encoding, holder[OFFSET]) if encoding else holder[OFFSET]
        address = offset * element_bytes(element_bits)
        return Cell(f"{cta(holder)}{offset}", _colour(address // MAX_VECTOR_BYTES, address // LINE_BYTES))

    def in_tensor_memory(holder: Mapping[str, int]) -> Cell:
        column = holder[COL] * element_bits // COLUMN_BITS
        return Cell(f"{cta(holder)}{holder[ROW]}:{column}", _colour(holder[ROW] // 16, column))

    def anywhere(holder: Mapping[str, int]) -> Cell:
        values = list(holder.values())
        return Cell(":".join(map(str, values)), _colour(sum(values[1:]), sum(values[:1])))

    if names and names <= {REGISTER, LANE, WARP}:
        return in_register, f"{cta_legend}T<thread>:<register>, with one colour per warp."
    if names == {OFFSET}:
        banks = MAX_VECTOR_BYTES // BANK_BYTES
        return (
            in_shared_memory,
            f"{cta_legend}<offset> of {element_bits}-bit elements, with one colour per {banks} banks.",
        )
    if names == {ROW, COL}:
        return (
            in_tensor_memory,
            f"{cta_legend}<row>:<column> of {element_bits}-bit elements, with one colour per 16 rows.",
        )
    return anywhere, ":".join(f"<{name}>" for name in layout.in_dims)


def _checker_mask(layout: LinearLayout) -> int:
    """The lane bits with the smallest step along each axis. Their parity tells neighbouring threads apart."""
    mask = 0
    for steps in zip(*layout.bases.get(LANE, ())):
        if any(steps):
            mask |= 1 << steps.index(min(step for step in steps if step))
    return mask
