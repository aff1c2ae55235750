"""Views of a buffer. Each addresses its bytes through its own type, as the generated code does."""

from __future__ import annotations

from dataclasses import replace

from xdsl.ir import Attribute, Operation

from tritonlite.analysis.tmem.slices import slice_of, slice_offset
from tritonlite.dialects import tlx, ttg, ttng
from tritonlite.dialects.types import shape_of
from tritonlite.execute.addressing import ABSENT, COLUMN_BYTES, WORD_BYTES, Tiling, Window, byte_table
from tritonlite.execute.errors import Unsupported
from tritonlite.execute.interpreter import executes
from tritonlite.execute.ir_types import dtype_of, tiling_of
from tritonlite.execute.local_memory import View
from tritonlite.execute.numerics import DType
from tritonlite.execute.state import Partition
from tritonlite.layout.encodings import Shape, SwizzledShared
from tritonlite.release.tmem import SLICES_BY_LAYOUT
from tritonlite.syntax.rules import int_of, ints_of
from tritonlite.syntax.source import supports


def first_byte(view: View, ctas: int, at: Shape | None = None) -> int:
    """The address of an element, by default the view's first, in a CTA that stores it."""
    window = view.window
    copies = byte_table(window.tiling, ctas)[(slice(None), *(at or window.origin))]
    return view.base + int(copies[copies != ABSENT][0])


def as_bytes(op: Operation, view: View, size_bytes: int, dtype: DType) -> View:
    """What a bulk copy sees: a run of memory from the view's first element, whatever its layout."""
    view.require_inside(op)
    tiling = Tiling(SwizzledShared(1, 1, 1, (0,)), (size_bytes // dtype.itemsize,), dtype.itemsize)
    return View(view.buffer, first_byte(view, len(view.buffer.logs)), Window.whole(tiling), dtype)


def _indexed(op: Operation, view: View, index: int, type: Attribute, rank: int) -> View:
    """One slot along the first dimension, as a view of `rank` dimensions."""
    window = view.window
    inner = len(window.shape) > rank
    shape = window.tiling.shape[1:] if inner else shape_of(type)
    tiling = replace(tiling_of(type), shape=shape)
    slot, inside = window.origin[0] + index, 0 <= index < window.shape[0]
    base = view.slot_starts[slot] if view.slot_starts and inside else view.base + slot * tiling.size_bytes
    part = Window(tiling, window.origin[1:], window.shape[1:]) if inner else Window.whole(tiling)
    return View(view.buffer, base, part, view.dtype, view.overrun or (None if inside else op))


@executes(ttg.MemDescIndexOp)
def index(op: ttg.MemDescIndexOp, partition: Partition) -> View:
    type = op.result.type
    return _indexed(op, partition.view(op.src), partition.integer(op.index), type, len(shape_of(type)))


def _sliced(op: Operation, view: View, offsets: Shape, shape: Shape) -> View:
    """The same tiling, and a smaller window."""
    window = view.window
    origin = tuple(start + offset for start, offset in zip(window.origin, offsets))
    inside = all(0 <= offset <= limit - size for offset, size, limit in zip(offsets, shape, window.shape))
    return replace(
        view, window=Window(window.tiling, origin, shape), overrun=view.overrun or (None if inside else op)
    )


def _retiled(op: Operation, view: View, type: Attribute) -> View:
    """The slots stay as they are. Within one, the type's encoding and allocation shape decide."""
    tiling = tiling_of(type)
    rank = len(tiling.slot_shape)
    tiling = replace(tiling, shape=view.window.tiling.shape[:-rank] + tiling.slot_shape)
    return view.reshaped(op, replace(view.window, tiling=tiling))


@executes(ttg.MemDescSubsliceOp)
def subslice(op: ttg.MemDescSubsliceOp, partition: Partition) -> View:
    type = op.result.type
    return _retiled(op, _sliced(op, partition.view(op.src), ints_of(op.offsets), shape_of(type)), type)


@executes(ttg.MemDescSubviewOp)
def subview(op: ttg.MemDescSubviewOp, partition: Partition) -> View:
    """Triton 3.3 drops allocation shapes when it prints, so the source's tiling is kept."""
    view, type = partition.view(op.src), op.result.type
    offsets, shape = [partition.integer(offset) for offset in op.offsets], shape_of(type)
    while len(offsets) > len(shape):
        view = _indexed(op, view, offsets.pop(0), type, len(offsets))
    view = _sliced(op, view, tuple(offsets), shape)
    tiling = replace(view.window.tiling, encoding=tiling_of(type).encoding)
    return view.reshaped(op, replace(view.window, tiling=tiling))


@executes(ttg.MemDescTransOp)
def transpose(op: ttg.MemDescTransOp, partition: Partition) -> View:
    view, order = partition.view(op.src), ints_of(op.order)
    window = view.window
    whole, origin, shape = (
        tuple(sizes[axis] for axis in order) for sizes in (window.tiling.shape, window.origin, window.shape)
    )
    return view.reshaped(op, Window(replace(tiling_of(op.result.type), shape=whole), origin, shape))


@executes(ttg.MemDescReshapeOp, ttg.MemDescReinterpretOp, tlx.LocalAliasOp)
def reinterpret(
    op: ttg.MemDescReshapeOp | ttg.MemDescReinterpretOp | tlx.LocalAliasOp, partition: Partition
) -> View:
    view, type = partition.view(op.src), op.result.type
    moved = any(view.window.origin) and view.overrun is None
    base = first_byte(view, partition.program.ctas) if moved else view.base
    tiling = tiling_of(type)
    if base % tiling.element_bytes:
        raise Unsupported("a view whose address is not a multiple of its element size")
    return View(
        view.buffer,
        base,
        Window(tiling, (0,) * len(tiling.shape), shape_of(type)),
        dtype_of(type),
        view.overrun,
    )


@executes(ttng.TMEMSubSliceOp)
def tmem_subslice(op: ttng.TMEMSubSliceOp, partition: Partition) -> View:
    """A view of tensor memory is one address: its first element's, or what an older release takes for it."""
    view, type = partition.view(op.src), op.result.type
    shape = shape_of(type)
    axis = slice_of(op).dim
    offsets = tuple(int_of(op.offset) if each == axis else 0 for each in range(len(shape)))
    part = _sliced(op, view, offsets, shape)
    if part.overrun is not None:
        base = view.base
    elif supports(op, SLICES_BY_LAYOUT):
        base = first_byte(part, partition.program.ctas)
    else:
        row, column = slice_offset(op)
        base = view.base + column * COLUMN_BYTES + row * WORD_BYTES
    starts = tuple(start + base - view.base for start in view.slot_starts) if axis else ()
    window = Window(tiling_of(type), (0,) * len(shape), shape)
    return View(view.buffer, base, window, view.dtype, part.overrun, starts)
