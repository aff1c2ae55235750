"""The shared memory that a kernel needs, against what its target has."""

from __future__ import annotations

from tritonlite.analysis.memory.shared_memory import at_peak, shared_use
from tritonlite.analysis.memory.shared_scratch import likely_excess
from tritonlite.checks.rule import Rule
from tritonlite.dialects import tt
from tritonlite.hardware.shared_memory import shared_memory_limit
from tritonlite.ir.target import compute_capability

BUDGET = Rule("shared-memory-budget", "use fewer stages or smaller tiles")

_BUFFERS_SHOWN = 4


def check(function: tt.FuncOp) -> None:
    """Live buffers are certain. Scratch and the allocator's gaps are only estimated, so they are possible."""
    target = compute_capability(function)
    if target is None or (limit := shared_memory_limit(target)) is None:
        return
    use = shared_use(function)
    live = at_peak(use.side_by_side(use.buffers.values()))
    peak, allowed = sum(buffer.size for buffer in live), f"sm_{target} allows a CTA {limit}"
    if peak > limit:
        largest = sorted(live, key=lambda buffer: -buffer.size)[:_BUFFERS_SHOWN]
        notes = [(buffer.op, f"this buffer takes {buffer.size} bytes") for buffer in largest]
        cause = f"the buffers that are live here take {peak} bytes of shared memory, and {allowed}"
        BUDGET.report(max((buffer.op for buffer in live), key=use.positions.__getitem__), cause, notes=notes)
        return
    likely, culprit = likely_excess(use, limit)
    if culprit is not None:
        cause = f"buffers take {peak} bytes of shared memory; with scratch and gaps it may be {likely}"
        BUDGET.report(culprit, f"{cause}, and {allowed}", certain=False)
