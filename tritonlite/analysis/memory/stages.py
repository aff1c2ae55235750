"""How many stages of a pipelined loop fit in some amount of shared memory."""

from __future__ import annotations

from dataclasses import replace

from tritonlite.analysis.memory.shared_memory import SharedBuffer, SharedUse
from tritonlite.analysis.memory.shared_scratch import likely_bytes, scratch_buffers
from tritonlite.dialects import ttg, ttng
from tritonlite.dialects.types import shape_of


def slots_of(buffer: SharedBuffer) -> int:
    """Of a ring of tiles, and 0 for any other buffer. Those of vectors and barriers hardly matter."""
    if not isinstance(buffer.op, ttg.LocalAllocOp) or buffer.op.src is not None:
        return 0
    shape = shape_of(buffer.op.result.type)
    return shape[0] if len(shape) > 2 else 0


def stages_within(use: SharedUse, limit: int) -> int | None:
    """The largest `num_stages` below today's with which the kernel is likely to fit."""
    buffers = list(use.buffers.values())
    most = max(map(slots_of, buffers), default=0)
    # Triton gives a ring a slot for each stage if an asynchronous dot reads it, and otherwise one fewer.
    stages = most + (not any(isinstance(op, ttng.WarpGroupDotOp | ttng.AnyGen5MMA) for op in use.positions))
    scratch = scratch_buffers(use)
    for fewer in range(1, stages if most else 0):
        shrunk = (
            replace(buffer, size=buffer.size // slots * max(slots - fewer, 1))
            if (slots := slots_of(buffer))
            else buffer
            for buffer in buffers
        )
        if likely_bytes(use.side_by_side([*shrunk, *scratch]))[0] <= limit:
            return stages - fewer
    return None
