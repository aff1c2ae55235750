"""Which ops give another result when the same data is spread over other threads."""

from __future__ import annotations

import re

from xdsl.ir import Operation

from tritonlite.dialects import tt

_PLACE_IN_CTA = re.compile(r"%n?(tid|warpid)|\bbar(rier)?\.")
_PLACE_IN_WARP = re.compile(r"%|shfl|vote|redux|match|elect")


def knows_its_cta(op: Operation) -> bool:
    """It depends on which warp runs it, or on how many there are."""
    return op.name == "gpu.thread_id" or _has_assembly(op, _PLACE_IN_CTA)


def knows_its_thread(op: Operation) -> bool:
    """That, or it depends on its lane or its neighbours. Any special register is taken to."""
    return knows_its_cta(op) or _has_assembly(op, _PLACE_IN_WARP)


def _has_assembly(op: Operation, pattern: re.Pattern[str]) -> bool:
    return isinstance(op, tt.ElementwiseInlineAsmOp) and pattern.search(op.asm_string.data) is not None
