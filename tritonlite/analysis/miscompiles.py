"""Where Triton's own passes leave IR that does not compute what the kernel says."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import combinations

from xdsl.ir import Operation, Region, SSAValue

from tritonlite.dialects import arith, scf, tt, ttg
from tritonlite.dialects.types import encoding_of, shape_of
from tritonlite.layout.encodings import DotOperand, NvidiaMma
from tritonlite.syntax.rules import int_of

THREADS_PER_ROW = 4
"""Of an operand of `mma.sync`."""
_TASK = "async_task_id"
"""Marks what Triton's own warp specialization for Hopper has placed."""


def overlong_run(dot: tt.DotOp) -> int | None:
    """The K that the threads of a row hold, if the dot has less. They hold copies, and each is added."""
    held = encoding_of(dot.a.type)
    if not (isinstance(held, DotOperand) and isinstance(held.parent, NvidiaMma)):
        return None
    run = THREADS_PER_ROW * held.k_width
    return run if run > shape_of(dot.a.type)[-1] else None


def unsigned_trip_count(loop: scf.ForOp) -> arith.DivUIOp | None:
    """For the loop that takes the trips which unrolling leaves over, the division that counts all trips.

    Its dividend is negative for a range that ends a step before it starts. The left-over loop then starts
    before the range, and runs.
    """
    start = loop.lower_bound
    for end in [start, *(start.owner.operands if isinstance(start.owner, arith.AddIOp) else ())]:
        if isinstance(end.owner, arith.MulIOp) and isinstance(whole := end.owner.lhs.owner, arith.SubIOp):
            count, rest = whole.lhs.owner, whole.rhs.owner
            if isinstance(count, arith.DivUIOp) and isinstance(rest, arith.RemSIOp) and rest.lhs is whole.lhs:
                is_clamped = isinstance(count.lhs.owner, arith.MaxSIOp)
                return count if count.location == loop.location and not is_clamped else None
    return None


def repeated_partitions(team: ttg.WarpSpecializeOp) -> bool:
    """Triton could not halve the tile, and gave both consumers all of it."""

    def work(region: Region) -> list[object]:
        return [(op.name, op.properties) for op in region.walk()]

    placed = [
        region for region in team.partition_regions if any(_TASK in op.attributes for op in region.walk())
    ]
    return any(first == second for first, second in combinations(map(work, placed), 2))


def offsets_added_twice(team: ttg.WarpSpecializeOp) -> Iterator[tuple[Operation, int]]:
    """Triton moves the second consumer's rows both in a descriptor's coordinate and in each `tl.arange`.

    A kernel that adds the range to that coordinate gets both moves.
    """
    for op in team.walk():
        if isinstance(op, tt.MakeRangeOp) and _TASK in op.attributes and (half := int_of(op.start)):
            sums = (use.operation for use in op.results[0].uses if isinstance(use.operation, arith.AddIOp))
            yield from ((add, half) for add in sums if any(_is_moved(side, half) for side in add.operands))


def _is_moved(rows: SSAValue, half: int) -> bool:
    first = rows.owner.src.owner if isinstance(rows.owner, tt.SplatOp) else None
    return isinstance(first, arith.AddIOp) and arith.constant_value(first.rhs) == half
