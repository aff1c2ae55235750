"""`sync.lowering`, given the aliases and the scratch memory of a function."""

from __future__ import annotations

from xdsl.ir import Operation

from tritonlite.analysis.memory.registers import known_layout, needs_shared_memory
from tritonlite.analysis.memory.shared_scratch import scratch_bytes
from tritonlite.analysis.memory.views import Views
from tritonlite.dialects import tt, ttg
from tritonlite.ir.flow import functions
from tritonlite.layout.linear import BLOCK, WARP
from tritonlite.release.synchronization import CONVERTS_WITH_CTA_BARRIER
from tritonlite.sync.lowering import Lowering
from tritonlite.syntax.source import release_of


def lowering_of(root: Operation, views: Views | None = None, *, cautious: bool = False) -> Lowering:
    """Of a function, or of all those in a module."""
    return Lowering(functions(root), (views or Views(root)).buffers_of, _exchanges_data, cautious=cautious)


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
