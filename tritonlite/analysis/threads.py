"""Which ops give another result when the same data is spread over other threads."""

from __future__ import annotations

import re

from xdsl.ir import Operation

from tritonlite.dialects import tt
from tritonlite.dialects.types import bits_of
from tritonlite.syntax.rules import int_of, is_set

_PLACE_IN_CTA = re.compile(r"%n?(tid|warpid)|\bbar(rier)?\.")
_PLACE_IN_WARP = re.compile(r"%|shfl|vote|redux|match|elect")
_ON_EACH_HALF = re.compile(r"(\s*(?!cvt)[\w.]+\.b?f16x2\s[^;]*;)+\s*")


def knows_its_cta(op: Operation) -> bool:
    """It depends on which warp runs it, or on how many there are."""
    if isinstance(op, tt.ExternElementwiseOp):  # Each thread that holds a copy makes the call.
        return not is_set(op.pure) or op.symbol.data.startswith("llvm.nvvm.")
    return op.name == "gpu.thread_id" or _has_assembly(op, _PLACE_IN_CTA)


def knows_its_thread(op: Operation) -> bool:
    """That, or it depends on its lane or its neighbours. Any special register is taken to."""
    return knows_its_cta(op) or _has_assembly(op, _PLACE_IN_WARP)


def sees_its_layout(op: Operation) -> bool:
    """That, or it is given several elements at once and may mix them."""
    if knows_its_thread(op):
        return True
    if not isinstance(op, tt.ElementwiseInlineAsmOp) or (pack := int_of(op.packed_element)) == 1:
        return False
    is_pairs = pack == 2 and all(bits_of(value.type) == 16 for value in (*op.operands, *op.results))
    return not (is_pairs and _ON_EACH_HALF.fullmatch(op.asm_string.data))


def _has_assembly(op: Operation, pattern: re.Pattern[str]) -> bool:
    return isinstance(op, tt.ElementwiseInlineAsmOp) and pattern.search(op.asm_string.data) is not None
