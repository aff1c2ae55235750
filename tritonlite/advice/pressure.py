"""The registers that a kernel's tiles hold at once: a lower bound on what ptxas needs."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from xdsl.dialects.builtin import IntegerType
from xdsl.ir import Block, Operation, SSAValue

from tritonlite.analysis.memory.register_budget import register_cap
from tritonlite.analysis.memory.registers import known_layout, registers_per_thread, renames_registers
from tritonlite.analysis.values.casts import widens
from tritonlite.dialects import scf, tt, ttg, ttng
from tritonlite.dialects.traits import memory_of
from tritonlite.dialects.types import bits_of, element_of
from tritonlite.graphs import reached
from tritonlite.ir.flow import Links
from tritonlite.ir.nesting import LOOP

_SOURCES = tt.LoadOp | ttg.LocalLoadOp | ttng.TMEMLoadOp | tt.DotOp | ttng.WarpGroupDotOp
_WHOLE_TILES = tt.ReduceOp | tt.ScanOp | ttng.WarpGroupDotOp | tt.DotOp
"""Elsewhere the compiler may work through a tile a few elements at a time."""


class Pressure(NamedTuple):
    op: Operation
    tiles: tuple[SSAValue, ...]
    """The largest first."""
    registers: int
    cap: int


def highest_pressure(function: tt.FuncOp, ops: Sequence[Operation], links: Links) -> Pressure:
    """Where the fewest registers are left. Indices and pointers do not count: they can be computed again."""

    def made_from(value: SSAValue) -> Iterable[SSAValue]:
        users = (use.operation for use in value.uses)
        return (*links.receivers(value), *(r for op in users if not isinstance(op, LOOP) for r in op.results))

    starts = [op.results[0] for op in ops if isinstance(op, _SOURCES) and known_layout(op.results[0].type)]
    data = {value for value in reached(starts, made_from) if _holds_numbers(value)}
    found = [Pressure(function, (), 0, register_cap(function))]
    for op, live in (point for block in function.body.blocks for point in _live_tiles(block, set(), data)):
        tiles = sorted(
            live, key=lambda tile: (-registers_per_thread(tile), str(tile.type), tile.name_hint or "")
        )
        found.append(Pressure(op, tuple(tiles), sum(map(registers_per_thread, tiles)), register_cap(op)))
    return max(found, key=lambda each: (bool(each.tiles), each.registers - each.cap))


def _holds_numbers(value: SSAValue) -> bool:
    is_mask = isinstance(element_of(value.type), IntegerType) and bits_of(value.type) == 1
    return known_layout(value.type) is not None and not memory_of(value.type) and not is_mask


def _stored_as(value: SSAValue) -> SSAValue:
    """The smallest tile from which it follows at almost no cost."""
    while isinstance(op := value.owner, Operation) and len(op.operands) == len(op.results) == 1:
        if not widens(op) and not renames_registers(op):
            break
        value = op.operands[0]
    return value


def _live_tiles(
    block: Block, after: set[SSAValue], data: set[SSAValue]
) -> Iterator[tuple[Operation, set[SSAValue]]]:
    """At each op that needs whole tiles, and at the end of each trip. `after` outlives the block."""

    def tiles(values: Iterable[SSAValue]) -> set[SSAValue]:
        return {tile for value in values if value in data and (tile := _stored_as(value)) in data}

    live = set(after)
    for op in reversed(block.ops):
        if isinstance(op, _WHOLE_TILES):
            yield op, live | tiles([op.a] if isinstance(op, ttng.WarpGroupDotOp) else [])
        live.difference_update(op.results)
        inside = [inner for region in op.regions for inner in region.walk()]
        used = tiles(value for inner in inside for value in inner.operands)
        captured = {tile for tile in used if not op.is_ancestor(tile.owner)}
        around = set[SSAValue]() if isinstance(op, ttg.WarpSpecializePartitionsOp) else live
        for inner in (inner for region in op.regions for inner in region.blocks):
            yield from _live_tiles(inner, around | captured if isinstance(op, LOOP) else around, data)
        live |= captured | tiles(op.operands)
        if isinstance(op, scf.YieldOp) and isinstance(loop := op.parent_op(), LOOP):
            yield loop, set(live)
