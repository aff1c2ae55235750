"""What a loop of dots moves through shared memory for its products."""

from __future__ import annotations

from collections import Counter
from math import prod

from xdsl.ir import Block, Operation

from tritonlite.analysis.memory.banks import shared_moves
from tritonlite.dialects import tt, ttng
from tritonlite.dialects.types import shape_in_cta, shape_of
from tritonlite.ir.nesting import loop_of
from tritonlite.ir.target import warps_at


def products_of(dot: tt.DotOp | ttng.WarpGroupDotOp | ttng.AnyGen5MMA) -> int:
    return prod(shape_in_cta(dot.d.type)) * shape_of(dot.a.type)[-1]


def wavefronts_per_product(function: Operation) -> float:
    """Of the threads' loads and stores beside the dots of the loop that makes most. 0 if no loop has one."""
    made = Counter[Block | None]()
    for op in function.walk():
        if isinstance(op, tt.DotOp | ttng.WarpGroupDotOp) and loop_of(op):
            made[op.parent] += products_of(op)
    if not made:
        return 0
    ((block, products),) = made.most_common(1)
    moves = (move for move in shared_moves(function) if move.op.parent is block)
    return sum(move.access.wavefronts * warps_at(move.op) for move in moves) / products
