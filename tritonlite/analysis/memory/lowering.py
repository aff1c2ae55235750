"""`sync.lowering`, given the aliases and the scratch memory of a function."""

from __future__ import annotations

from functools import partial

from xdsl.ir import Operation, SSAValue

from tritonlite.analysis.memory.parts import slice_origin, slot_of
from tritonlite.analysis.memory.registers import known_layout, needs_shared_memory
from tritonlite.analysis.memory.shared_scratch import scratch_bytes
from tritonlite.analysis.memory.views import Views
from tritonlite.dialects import tt, ttg
from tritonlite.dialects.types import memdesc, shape_of
from tritonlite.ir.flow import functions
from tritonlite.layout.linear import BLOCK, WARP
from tritonlite.release import Release
from tritonlite.release.synchronization import (
    CONVERTS_WITH_CTA_BARRIER,
    TELLS_SLICES_APART,
    TELLS_SLOTS_APART,
)
from tritonlite.sync.lowering import Lowering
from tritonlite.sync.uses import KnownPiece
from tritonlite.syntax.source import release_of


def lowering_of(root: Operation, views: Views | None = None, *, cautious: bool = False) -> Lowering:
    """Of a function, or of all those in a module."""
    pieces_of = partial(_pieces_of, views or Views(root), release_of(root))
    return Lowering(functions(root), pieces_of, _exchanges_data, cautious=cautious)


def _pieces_of(views: Views, release: Release, view: SSAValue) -> list[tuple[SSAValue, KnownPiece]]:
    piece, buffers = KnownPiece(), views.buffers_of(view)
    slot = release.has(TELLS_SLOTS_APART) and slot_of(view)
    if slot and isinstance(slot.number, int) and buffers == (slot.ring,):
        piece = KnownPiece(slot.number)
    tells = TELLS_SLOTS_APART if memdesc(view).in_tmem else TELLS_SLICES_APART
    if origin := release.has(tells) and slice_origin(view):
        box = tuple((start, start + size) for start, size in zip(origin[1], shape_of(view.type)))
        piece = piece._replace(box=box)
    return [(buffer, piece) for buffer in buffers]


def _exchanges_data(op: Operation) -> bool:
    if isinstance(op, tt.HistogramOp | tt.GatherOp):
        return True
    if not isinstance(op, ttg.ConvertLayoutOp):
        return scratch_bytes(op) > 0
    source, target = known_layout(op.src.type), known_layout(op.result.type)
    if source is None or target is None or source.images(BLOCK) != target.images(BLOCK):
        return True
    # Warps that keep their own data, and hold no copies of each other's, use scratch without waiting.
    stays = source.images(WARP) == target.images(WARP) and all(source.images(WARP))
    return needs_shared_memory(source, target) and (
        not stays or release_of(op).has(CONVERTS_WITH_CTA_BARRIER)
    )
