"""Values that are another under a new name, and pointers that may be into the same tensor."""

from __future__ import annotations

from xdsl.ir import SSAValue

from tritonlite.analysis.memory.registers import known_layout
from tritonlite.dialects import tt, ttg
from tritonlite.dialects.types import MemDescType

TETHER_ASM = {
    8: "mov.b16 $0, $1; // tether",
    16: "mov.b32 $0, $1; // tether",
    32: "mov.b32 $0, $1; // tether",
}
"""By element width. A tether is a copy that LLVM cannot see through, and that ptxas then drops."""


def untethered(value: SSAValue) -> SSAValue:
    op = value.owner
    if isinstance(op, tt.ElementwiseInlineAsmOp) and op.asm_string.data in TETHER_ASM.values():
        return op.operands[0]
    return value


def staged_source(value: SSAValue) -> SSAValue | None:
    """The tensor that was put in a buffer only to be loaded as `value`: a layout conversion, spelt out."""
    load = value.owner
    alloc = load.src.owner if isinstance(load, ttg.LocalLoadOp) else None
    if not isinstance(alloc, ttg.LocalAllocOp) or alloc.src is None or alloc.parent is not load.parent:
        return None
    is_fixed = isinstance(alloc.result.type, MemDescType) and not alloc.result.type.mutable
    return alloc.src if is_fixed and known_layout(alloc.src.type) is not None else None
