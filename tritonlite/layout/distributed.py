"""Layouts of tensors in registers: (register, lane, warp, block) to coordinates."""

from __future__ import annotations

from tritonlite.layout.encodings import (
    Blocked,
    DistributedEncoding,
    DotOperand,
    Linear,
    NvidiaMma,
    Shape,
    Slice,
)
from tritonlite.layout.errors import LayoutError
from tritonlite.layout.linear import BLOCK, LANE, REGISTER, WARP, LinearLayout
from tritonlite.layout.queries import cga_of, explicit_layout, k_axis, shape_per_cta
from tritonlite.layout.tiling import Tile


def distributed_layout(encoding: DistributedEncoding, shape: Shape, keep_copies: bool) -> LinearLayout:
    tile = Tile(len(shape), (REGISTER, LANE, WARP))
    match encoding:
        case Slice():
            return _slice(encoding, shape)
        case Linear():
            return _linear(encoding, shape)
        case Blocked():
            order = _blocked(tile, encoding, encoding.size_per_thread, k=None)
        case NvidiaMma():
            order = _accumulator(tile, encoding)
        case DotOperand(parent=Blocked() as parent):
            # Without tensor cores a thread needs all of K for its own rows or columns.
            k = k_axis(encoding)
            per_thread = (*parent.size_per_thread[:k], shape[k], *parent.size_per_thread[k + 1 :])
            order = _blocked(tile, parent, per_thread, k)
        case DotOperand(parent=NvidiaMma() as parent):
            order = _operand(tile, encoding, parent)
        case _:
            raise LayoutError("the parent of a dot_op must be a blocked or nvidia_mma encoding")
    per_cta = shape_per_cta(encoding, shape)
    tile.cover(REGISTER, per_cta, order)
    layout = tile.across(cga_of(encoding), per_cta, shape)
    if isinstance(encoding, Blocked) and not keep_copies:
        return layout.without_zero_bases(REGISTER)
    return layout


def _blocked(tile: Tile, encoding: Blocked, per_thread: Shape, k: int | None) -> Shape:
    tile.spread(REGISTER, per_thread, encoding.order)
    tile.spread(LANE, encoding.threads_per_warp, encoding.order, copied=k)
    tile.spread(WARP, encoding.warps_per_cta, encoding.order, copied=k)
    return encoding.order


def _fragment(tile: Tile, along: int, across: int, run: int, rows: int, columns: int) -> None:
    """One warp's share of an MMA matrix. Each lane holds `run` neighbours, here 2:

        row 0:  T0 T0 T1 T1 T2 T2 T3 T3
        row 1:  T4 T4 T5 T5 T6 T6 T7 T7     ... to row 7, then again in further registers

    See "Matrix Fragments for mma.m16n8k16" in the PTX ISA.
    """
    if rows < 8 or columns < 4 * run:
        raise LayoutError(f"an MMA fragment is at least 8x{4 * run}, but instrShape gives {rows}x{columns}")
    tile.repeat(REGISTER, along, run)
    tile.repeat(LANE, along, 4)
    tile.repeat(LANE, across, 8)
    tile.repeat(REGISTER, across, rows // 8)
    tile.repeat(REGISTER, along, columns // (4 * run))


def _instruction(mma: NvidiaMma) -> Shape:
    """M and N of one warp's instruction."""
    return mma.instr_shape[:2] if mma.version_major == 3 else mma.instr_shape[-2:]


def _warps(tile: Tile, mma: NvidiaMma, k: int | None) -> Shape:
    """Adds the warps, and returns the row-major order."""
    *batch, m, n = range(len(mma.warps_per_cta))
    # The four warps of a Hopper warp group lie one below another.
    first = (m, n) if mma.version_major == 3 else (n, m)
    tile.spread(WARP, mma.warps_per_cta, (*first, *reversed(batch)), copied=k)
    return (n, m, *reversed(batch))


def _accumulator(tile: Tile, mma: NvidiaMma) -> Shape:
    last = len(mma.warps_per_cta) - 1
    rows, columns = _instruction(mma)
    _fragment(tile, last, last - 1, 2, rows, columns)
    return _warps(tile, mma, k=None)


def _operand(tile: Tile, operand: DotOperand, mma: NvidiaMma) -> Shape:
    k = k_axis(operand)
    other = k - 1 if operand.op_idx == 0 else k + 1
    m, _ = _instruction(mma)
    depth = operand.k_width * (4 if m == 8 else 8)
    _fragment(tile, k, other, operand.k_width, m if operand.op_idx == 0 else 8, depth)
    return (k, other, *_warps(tile, mma, k)[2:])


def _slice(encoding: Slice, shape: Shape) -> LinearLayout:
    unsliced = (*shape[: encoding.dim], 1, *shape[encoding.dim :])
    parent = distributed_layout(encoding.parent, unsliced, keep_copies=False)
    return parent.reshape(shape).without_zero_bases(REGISTER)


def _linear(encoding: Linear, shape: Shape) -> LinearLayout:
    tile = Tile.of(explicit_layout(encoding, len(shape)))
    moved = [axis for vector in encoding.register for axis, value in enumerate(vector) if value]
    tile.cover(REGISTER, shape, dict.fromkeys([*moved, *reversed(range(len(shape)))]))
    # Registers that reach beyond a smaller tensor go; lanes and warps that do hold copies.
    tile.bases[REGISTER] = [v for v in tile.bases[REGISTER] if all(x < size for x, size in zip(v, shape))]
    return tile.layout().resize(shape)


def as_encoding(layout: LinearLayout) -> Linear:
    """The `#ttg.linear` that spells a register layout."""
    bases = layout.bases
    moving = [image for image in layout.images(*layout.in_dims) if image]
    generic = any(image.bit_count() > 1 for image in moving) or len(set(moving)) < len(moving)
    register, lane, warp, block = (bases.get(name, ()) for name in (REGISTER, LANE, WARP, BLOCK))
    return Linear(register, lane, warp, block, generic)
