"""Imposes a placement with one allocation for the whole function, of which each buffer is a view.

3.6 and 3.7   arena 128 x P, sliced at a column; the reinterpret after it may grow the slice
3.9           arena K x 128 x 4, sliced to as many 4-column slots as the buffer needs
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import cast

from xdsl.ir import Operation, SSAValue

from tritonlite.analysis.tmem.problem import UPPER, Item, Spot
from tritonlite.analysis.tmem.usage import Usage
from tritonlite.dialects import ttng
from tritonlite.dialects.types import MemDescType, memdesc
from tritonlite.hardware.tmem import COLUMN_ALIGNMENT, HALF_ROWS, ROWS, aligned_columns, allocated_columns
from tritonlite.passes.editing import Builder
from tritonlite.passes.raw import lowest_bit, reinterpret, words
from tritonlite.passes.tmem.allocations import (
    allocations,
    erase_deallocations,
    make_mutable,
    replace_allocation,
    visible_at,
)

_WIDEST_BLOCK = 256
_SLOT = COLUMN_ALIGNMENT


def build_arena(
    usage: Usage, items: Sequence[Item], spots: Sequence[Spot], columns: int, by_slots: bool
) -> None:
    function, allocs = usage.function, allocations(usage.buffers)
    erase_deallocations(usage.buffers)
    make_mutable(function)
    if by_slots:
        type = words(function, aligned_columns(columns) // _SLOT, ROWS, _SLOT)
    else:
        width = allocated_columns(columns, wide_step=False)
        type = words(function, ROWS, width, block_n=min(width, _WIDEST_BLOCK))
    top = cast(Operation, function.body.blocks[0].first_op)
    arena = Builder(top, allocs[0]).make(ttng.TMEMAllocOp, "arena", result=type)
    carve = _slots_of if by_slots else _columns_of
    for alloc, item, spot in zip(allocs, items, spots):
        view = carve(alloc, visible_at(arena, alloc), aligned_columns(item.columns), spot)
        replace_allocation(alloc, reinterpret(alloc, view, memdesc(alloc.result)))


def _slots_of(alloc: Operation, arena: SSAValue, columns: int, spot: Spot) -> SSAValue:
    count = columns // _SLOT
    view = _slice(alloc, arena, spot.column // _SLOT, words(alloc, count, ROWS, _SLOT), dim=0)
    return _upper_half(alloc, view, (count,), _SLOT, dim=2) if spot.halves == UPPER else view


def _columns_of(alloc: Operation, arena: SSAValue, columns: int, spot: Spot) -> SSAValue:
    # Only the address matters, and fbtriton wants it to be a multiple of the slice's width.
    width = lowest_bit(spot.column, at_most=min(columns, _WIDEST_BLOCK))
    view = _slice(alloc, arena, spot.column, words(alloc, ROWS, width))
    return _upper_half(alloc, view, (), width) if spot.halves == UPPER else view


def _upper_half(
    alloc: Operation, view: SSAValue, slots: tuple[int, ...], width: int, dim: int | None = None
) -> SSAValue:
    """Two 64-row blocks share their columns, and the second starts at row 16."""
    pair = reinterpret(alloc, view, words(alloc, *slots, HALF_ROWS, 2 * width, block_n=width))
    return _slice(alloc, pair, width, words(alloc, *slots, HALF_ROWS, width), dim)


def _slice(
    alloc: Operation, source: SSAValue, offset: int, type: MemDescType, dim: int | None = None
) -> SSAValue:
    type = type.changed(alloc_shape=memdesc(source).shape)
    return Builder(alloc).make(ttng.TMEMSubSliceOp, src=source, offset=offset, dim=dim, result=type)
