"""The shared memory that a kernel needs, against what its target has."""

from __future__ import annotations

import re

from xdsl.ir import Operation

from tritonlite.analysis.memory.shared_memory import SharedBuffer, SharedUse, at_peak, shared_use
from tritonlite.analysis.memory.shared_scratch import likely_excess, scratch_buffers
from tritonlite.analysis.memory.stages import slots_of, stages_within
from tritonlite.checks.rule import Rule
from tritonlite.dialects import tt, ttg
from tritonlite.hardware.shared_memory import LARGEST_KNOWN_LIMIT, shared_memory_limit
from tritonlite.ir.target import compute_capability
from tritonlite.syntax.names import source_name
from tritonlite.wording import counted

BUDGET = Rule("shared-memory-budget", "use smaller tiles")

_BUFFERS_SHOWN = 4
_SCRATCH_OF = {
    ttg.ConvertLayoutOp.name: "a layout conversion",
    tt.ReduceOp.name: "a reduction",
    tt.ScanOp.name: "a scan",
}


def check(function: tt.FuncOp) -> None:
    """Live buffers are certain. Scratch and the allocator's gaps are only estimated, so they are possible."""
    if (target := compute_capability(function)) is None:
        return None
    known = shared_memory_limit(target)
    limit, use = known or LARGEST_KNOWN_LIMIT, shared_use(function)
    allowed = f"sm_{target} allows a CTA {limit}"
    if known is None:
        allowed = f"the limit of sm_{target} is unknown; no known target allows a CTA more than {limit}"
    live = at_peak(use.side_by_side(use.buffers.values()))
    if (peak := sum(buffer.size for buffer in live)) > limit:
        cause = f"the buffers that are live here take {peak} bytes of shared memory, and {allowed}"
        last = max((buffer.op for buffer in live), key=use.positions.__getitem__)
        return _report(last, cause, live, use, limit, certain=known is not None)
    likely, culprit = likely_excess(use, limit)
    if culprit is not None:
        cause = f"buffers take {peak} bytes of shared memory; with scratch and gaps it may be {likely}"
        live = at_peak(use.side_by_side([*use.buffers.values(), *scratch_buffers(use)]))
        _report(culprit, f"{cause}, and {allowed}", live, use, limit, certain=False)
    return None


def _report(
    op: Operation, cause: str, live: list[SharedBuffer], use: SharedUse, limit: int, *, certain: bool
) -> None:
    largest = sorted(live, key=lambda buffer: -buffer.size)[:_BUFFERS_SHOWN]
    notes = [(buffer.op, f"{_name(buffer)} takes {buffer.size} bytes{_slots(buffer)}") for buffer in largest]
    fix = BUDGET.fix
    if (stages := stages_within(use, limit)) is not None:
        fix = f"{counted(stages, 'stage')} should fit: use num_stages={stages}, fewer slots, or smaller tiles"
    elif any(slots_of(buffer) > 1 for buffer in live):
        fix += "; not even one stage of these fits"
    BUDGET.report(op, cause, certain=certain, fix=fix, notes=notes)


def _name(buffer: SharedBuffer) -> str:
    if not isinstance(buffer.op, ttg.LocalAllocOp):
        return f"the scratch of {_SCRATCH_OF.get(buffer.op.name, buffer.op.name)}"
    # Triton names a value after its Python variable, and numbers those that share one.
    name = re.sub(r"_\d+$", "", source_name(buffer.op.result) or "")
    return f"`{name}`" if name and not name.isdigit() else "a buffer"


def _slots(buffer: SharedBuffer) -> str:
    return f", in {slots} slots" if (slots := slots_of(buffer)) > 1 else ""
