"""`sync.lowering`, given the aliases and the scratch memory of a function."""

from __future__ import annotations

from functools import partial

from xdsl.ir import Operation, SSAValue

from tritonlite.analysis.memory.parts import slice_origin, slot_of
from tritonlite.analysis.memory.registers import known_layout, needs_shared_memory
from tritonlite.analysis.memory.shared_memory import shared_use
from tritonlite.analysis.memory.shared_scratch import likely_places, scratch_buffers, scratch_bytes
from tritonlite.analysis.memory.views import Views
from tritonlite.dialects import tt, ttg, ttng
from tritonlite.dialects.events import Access, Rendezvous, RendezvousScope
from tritonlite.dialects.types import memdesc, shape_of
from tritonlite.ir.flow import functions
from tritonlite.ir.nesting import team_of
from tritonlite.layout.linear import BLOCK, WARP
from tritonlite.release import Release
from tritonlite.release.synchronization import (
    CLUSTERS_MEET_BEFORE_REUSE,
    CONVERTS_WITH_CTA_BARRIER,
    TELLS_SLICES_APART,
    TELLS_SLOTS_APART,
)
from tritonlite.sync.lowering import Lowering
from tritonlite.sync.paths import Paths, Point
from tritonlite.sync.uses import KnownPiece
from tritonlite.syntax.rules import is_set
from tritonlite.syntax.source import release_of


def lowering_of(root: Operation, views: Views | None = None, *, cautious: bool = False) -> Lowering:
    """Of a function, or of all those in a module."""
    views, release = views or Views(root), release_of(root)
    lowering = Lowering(
        functions(root), partial(_pieces_of, views, release), _exchanges_data, cautious=cautious
    )
    for function in functions(root) if release.has(CLUSTERS_MEET_BEFORE_REUSE) else ():
        for op in _multicasts_into_used_memory(function, lowering, views):
            lowering.before.setdefault(op, []).append(Rendezvous(RendezvousScope.CLUSTER))
    return lowering


def _multicasts_into_used_memory(function: tt.FuncOp, lowering: Lowering, views: Views) -> set[Operation]:
    loads = (op for op in lowering.events if isinstance(op, ttng.AnyTMALoad) and is_set(op.multicast))
    if not (multicasts := {op for op in loads if team_of(op)[0] is None}):
        return set()
    use, found = shared_use(function), set[Operation]()
    placed = likely_places(use.side_by_side([*use.buffers.values(), *scratch_buffers(use)]))
    spans: dict[SSAValue, range] = {
        buffer.op.results[0]: span for buffer, span in placed if isinstance(buffer.op, ttg.LocalAllocOp)
    }

    def overlap(old: SSAValue, new: SSAValue) -> bool:
        return old is not new and spans[old].start < spans[new].stop and spans[new].start < spans[old].stop

    def unmet_after(op: Operation, unmet: frozenset[SSAValue]) -> frozenset[SSAValue]:
        events = lowering.events.get(op, ())
        used = (event.buffer for event in events if isinstance(event, Access))
        own = frozenset(root for view in used for root in views.buffers_of(view) if root in spans)
        if op in multicasts and any(overlap(old, new) for old in unmet for new in own):
            found.add(op)
        meets = any(isinstance(each, Rendezvous) and each.scope is RendezvousScope.CLUSTER for each in events)
        return own if meets or op in found else unmet | own

    paths = Paths(function, lambda op: bool(op.regions) or op in lowering.events, Point)
    paths.before_ops(frozenset[SSAValue](), unmet_after, frozenset[SSAValue].union)
    return found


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
