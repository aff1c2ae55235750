"""Which ops of a block compute a dot's operands."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import Operation, SSAValue

from tritonlite.analysis.memory.registers import known_layout
from tritonlite.analysis.wgmma.in_flight import Dot
from tritonlite.dialects import tt, ttg
from tritonlite.dialects.traits import is_pure
from tritonlite.dialects.types import MemDescType
from tritonlite.ir.slices import used_by

AnyDot = Dot | tt.DotOp


def ops_from(first: Operation | None, end: Operation | None = None) -> list[Operation]:
    """Up to but without `end`, or to the end of the block."""
    ops: list[Operation] = []
    while first is not None and first is not end:
        ops.append(first)
        first = first.next_op
    return ops


def staged_source(value: SSAValue) -> SSAValue | None:
    """The tensor that was put in a buffer only to be loaded as `value`: a layout conversion, spelt out."""
    load = value.owner
    alloc = load.src.owner if isinstance(load, ttg.LocalLoadOp) else None
    if not isinstance(alloc, ttg.LocalAllocOp) or alloc.src is None or alloc.parent is not load.parent:
        return None
    is_fixed = isinstance(alloc.result.type, MemDescType) and not alloc.result.type.mutable
    return alloc.src if is_fixed and known_layout(alloc.src.type) is not None else None


def made_for(dots: Sequence[AnyDot], *, with_b: bool = False) -> list[Operation]:
    """In order, the ops of the dots' block that compute their A, back to and with those that read memory."""
    block = dots[-1].parent
    needed = {used.owner for dot in dots for used in dot.operands[: 1 + with_b]}
    needed = {owner for owner in needed if owner.parent is block}
    found: list[Operation] = []
    op = dots[-1].prev_op
    while needed and op is not None:
        if op in needed:
            needed.remove(op)
            found.append(op)
            if is_pure(op) or isinstance(op, ttg.LocalAllocOp) or staged_source(op.results[0]):
                needed.update(used.owner for used in used_by(op) if used.owner.parent is block)
        op = op.prev_op
    return found[::-1]
