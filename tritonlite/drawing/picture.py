"""A layout as a grid of labelled, coloured cells, for a terminal or an SVG to draw."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, product
from math import prod
from typing import Protocol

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
_FOUR_BANKS, _ALL_BANKS, _COLUMN_BITS = 16, 128, 32


class Drawable(Protocol):
    """A `LinearLayout`."""

    @cached_property
    def shape(self) -> tuple[int, ...]: ...
    @cached_property
    def in_dims(self) -> tuple[str, ...]: ...
    @property
    def bases(self) -> Mapping[str, Sequence[Sequence[int]]]: ...
    @property
    def copies(self) -> int: ...
    def in_size(self, name: str, /) -> int: ...
    def holders(self, coordinates: Sequence[int], /) -> Iterator[Mapping[str, int]]: ...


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
    layout: Drawable,
    *,
    element_bits: int = 32,
    padded: Callable[[int], int] = int,
    rows: int = 32,
    columns: int = 32,
    origin: Sequence[int] = (),
) -> Picture:
    """Up to `rows` by `columns` elements from `origin` on, each with its lowest holder.

    `padded` gives the true place of an offset into shared memory.
    """
    paint, legend = _painter(layout, element_bits, padded)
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


def _painter(layout: Drawable, element_bits: int, padded: Callable[[int], int]) -> tuple[_Painter, str]:
    names = set(layout.in_dims) - {"block"}
    clustered = layout.in_size("block") > 1
    cta_legend = "C<cta>:" if clustered else ""
    checker = _checker_mask(layout)

    def cta(holder: Mapping[str, int]) -> str:
        return f"C{holder['block']}:" if clustered else ""

    def in_register(holder: Mapping[str, int]) -> Cell:
        lane, warp = holder.get("lane", 0), holder.get("warp", 0)
        label = f"{cta(holder)}T{warp * layout.in_size('lane') + lane}:{holder.get('register', 0)}"
        return Cell(
            label,
            _colour(warp + holder.get("block", 0) * layout.in_size("warp"), (lane & checker).bit_count()),
        )

    def in_shared_memory(holder: Mapping[str, int]) -> Cell:
        offset = padded(holder["offset"])
        address = offset * max(1, element_bits // 8)
        return Cell(f"{cta(holder)}{offset}", _colour(address // _FOUR_BANKS, address // _ALL_BANKS))

    def in_tensor_memory(holder: Mapping[str, int]) -> Cell:
        column = holder["col"] * element_bits // _COLUMN_BITS
        return Cell(f"{cta(holder)}{holder['row']}:{column}", _colour(holder["row"] // 16, column))

    def anywhere(holder: Mapping[str, int]) -> Cell:
        values = list(holder.values())
        return Cell(":".join(map(str, values)), _colour(sum(values[1:]), sum(values[:1])))

    if names and names <= {"register", "lane", "warp"}:
        return in_register, f"{cta_legend}T<thread>:<register>, with one colour per warp."
    if names == {"offset"}:
        return (
            in_shared_memory,
            f"{cta_legend}<offset> of {element_bits}-bit elements, with one colour per 4 banks.",
        )
    if names == {"row", "col"}:
        return (
            in_tensor_memory,
            f"{cta_legend}<row>:<column> of {element_bits}-bit elements, with one colour per 16 rows.",
        )
    return anywhere, ":".join(f"<{name}>" for name in layout.in_dims)


def _checker_mask(layout: Drawable) -> int:
    """The lane bits with the smallest step along each axis. Their parity tells neighbouring threads apart."""
    mask = 0
    for steps in zip(*layout.bases.get("lane", ())):
        if any(steps):
            mask |= 1 << steps.index(min(step for step in steps if step))
    return mask
