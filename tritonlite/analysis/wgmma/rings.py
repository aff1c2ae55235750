"""The rings of buffers that a pipelined loop refills."""

from __future__ import annotations

from xdsl.ir import SSAValue

from tritonlite.analysis.memory.parts import slot_of
from tritonlite.dialects import ttg, ttng
from tritonlite.dialects.types import shape_of

COPIES = ttng.AnyTMALoad | ttg.AsyncCopyGlobalToLocalOp

_DEEP_RING = 3
"""Slots from which a copy has a whole trip to land in, even if it is issued last and awaited first."""


def is_in_deep_ring(view: SSAValue) -> bool:
    slot = slot_of(view)
    return slot is not None and shape_of(slot.ring.type)[0] >= _DEEP_RING
