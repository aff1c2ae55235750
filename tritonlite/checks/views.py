"""Views that leave their buffer. Triton adds the offset without looking at it."""

from __future__ import annotations

from xdsl.ir import Operation

from tritonlite.checks.rule import Rule
from tritonlite.dialects import arith, tt, ttg
from tritonlite.dialects.traits import is_pure
from tritonlite.dialects.types import shape_of

SLOT_RANGE = Rule("slot-out-of-range", "count slots from 0, or allocate more of them")


def check(function: tt.FuncOp) -> None:
    for op in function.walk():
        if isinstance(op, ttg.MemDescIndexOp) and (slot := arith.constant_value(op.index)) is not None:
            slots = shape_of(op.src.type)[0]
            if not 0 <= slot < slots and op.result.first_use is not None:
                # Under a branch, or as the operand of a predicated op, it may never be touched.
                users = (use.operation for use in op.result.uses)
                certain = any(
                    user.parent is function.body.first_block and _always_runs(user) for user in users
                )
                SLOT_RANGE.report(op, f"this is slot {slot} of a buffer that has {slots}", certain=certain)


def _always_runs(op: Operation) -> bool:
    predicate = getattr(op, "pred", None)
    return not is_pure(op) and (predicate is None or arith.constant_value(predicate) == 1)
