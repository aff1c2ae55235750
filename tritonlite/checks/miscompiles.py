"""What Triton's unrolling and its warp specialization for Hopper get wrong."""

from __future__ import annotations

from tritonlite.analysis.miscompiles import offsets_added_twice, repeated_partitions, unsigned_trip_count
from tritonlite.checks.rule import Rule
from tritonlite.dialects import scf, tt, ttg

EMPTY_RANGE = Rule("unrolled-empty-range", "end the range at tl.maximum(start, end), or run --optimize")
SPLIT = Rule("split-among-partitions", "take warp_specialize off the loop, or turn the hook on, which does")


def check(function: tt.FuncOp) -> None:
    for op in function.walk():
        if isinstance(op, scf.ForOp) and unsigned_trip_count(op):
            cause = "once unrolled, this loop runs a trip if its range ends a step before it starts"
            EMPTY_RANGE.report(op, cause, certain=False)
        elif isinstance(op, ttg.WarpSpecializeOp):
            if repeated_partitions(op):
                cause = "Triton gave two partitions the whole tile, so each result is written twice"
                SPLIT.report(op, cause, certain=False)
            for add, half in offsets_added_twice(op):
                SPLIT.report(add, f"Triton moved this partition's indices by {half} twice", certain=False)
