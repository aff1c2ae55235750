"""Which ops of a block compute a dot's operands."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import Operation

from tritonlite.analysis.values.aliases import staged_source
from tritonlite.dialects import tt, ttg, ttng
from tritonlite.dialects.traits import is_pure
from tritonlite.ir.slices import used_by

AnyDot = ttng.WarpGroupDotOp | tt.DotOp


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
