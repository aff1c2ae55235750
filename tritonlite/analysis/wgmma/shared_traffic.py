"""What a loop of dots moves through shared memory for its products."""

from __future__ import annotations

from collections import Counter
from math import prod

from xdsl.ir import Block, Operation

from tritonlite.analysis.memory.banks import shared_moves
from tritonlite.analysis.memory.registers import known_layout, registers_per_thread, renames_registers
from tritonlite.analysis.memory.shared_scratch import scratch_bytes
from tritonlite.dialects import tt, ttg, ttng
from tritonlite.dialects.types import shape_in_cta, shape_of
from tritonlite.ir.nesting import loop_of
from tritonlite.ir.target import warps_at


def products_of(dot: tt.DotOp | ttng.WarpGroupDotOp | ttng.AnyGen5MMA) -> int:
    return prod(shape_in_cta(dot.d.type)) * shape_of(dot.a.type)[-1]


def conversion_wavefronts(op: ttg.ConvertLayoutOp) -> float:
    """Of all its warps. It stores and loads without conflicts, or shuffles once for each register."""
    if renames_registers(op) or not (known_layout(op.src.type) and known_layout(op.result.type)):
        return 0
    written, read = map(registers_per_thread, (op.src, op.result))
    return (read + written * bool(scratch_bytes(op))) * warps_at(op)


def wavefronts_per_product(function: Operation) -> float:
    """Of what the threads move beside the dots of the loop that makes most. 0 if no loop has one."""
    made = Counter[Block]()
    for op in function.walk():
        if isinstance(op, tt.DotOp | ttng.WarpGroupDotOp) and op.parent and loop_of(op):
            made[op.parent] += products_of(op)
    if not made:
        return 0
    ((block, products),) = made.most_common(1)
    moves = (move for move in shared_moves(function) if move.op.parent is block)
    moved = sum(move.access.wavefronts * warps_at(move.op) for move in moves)
    converted = sum(conversion_wavefronts(op) for op in block.ops if isinstance(op, ttg.ConvertLayoutOp))
    return (moved + converted) / products
