"""What Triton's own passes get wrong."""

from __future__ import annotations

from tritonlite.analysis.miscompiles import (
    early_starts,
    inexact_empty_test,
    offsets_added_twice,
    repeated_partitions,
    unpacked_layout,
)
from tritonlite.checks.rule import Rule
from tritonlite.dialects import arith, scf, tt, ttg

EMPTY_RANGE = Rule("empty-range", "end the range at tl.maximum(start, end), or run --optimize")
FP4_ORDER = Rule("fp4-register-order", "take K in longer steps, or run --optimize")
SPLIT = Rule("split-among-partitions", "take warp_specialize off the loop, or turn the hook on, which does")


def check(function: tt.FuncOp) -> None:
    for op in function.walk():
        if isinstance(op, arith.DivUIOp) and any(early_starts(op)):
            cause = "once unrolled, this loop runs a trip if its range ends a step before it starts"
            EMPTY_RANGE.report(op, cause, certain=False)
        elif isinstance(op, scf.IfOp) and inexact_empty_test(op):
            cause = "once flattened, this loop runs a trip if its count is negative"
            EMPTY_RANGE.report(op, cause, certain=False)
        elif isinstance(op, ttg.Fp4ToFpOp) and unpacked_layout(op):
            FP4_ORDER.report(op, "Triton unpacks these weights into other registers than their layout says")
        elif isinstance(op, ttg.WarpSpecializeOp):
            if repeated_partitions(op):
                cause = "Triton gave two partitions the whole tile, so each result is written twice"
                SPLIT.report(op, cause, certain=False)
            for add in offsets_added_twice(op):
                half = arith.constant_value(add.rhs)
                SPLIT.report(add, f"Triton moved this partition's indices by {half} twice", certain=False)
