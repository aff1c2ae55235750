"""Which schedule `optimize` gives a kernel's loops. docs/schedules.md has the measurements behind it."""

from __future__ import annotations

from math import prod
from typing import TYPE_CHECKING

from xdsl.ir import Operation

from tritonlite.analysis.memory.registers import registers_per_thread
from tritonlite.analysis.wgmma.chains import dot_chains, dot_loops, has_register_a
from tritonlite.analysis.wgmma.producers import made_for
from tritonlite.dialects import arith, scf, tt, ttg
from tritonlite.dialects.traits import Elementwise, class_has
from tritonlite.dialects.types import bits_of, shape_of
from tritonlite.ir.nesting import loop_of
from tritonlite.ir.slices import forward_slice
from tritonlite.ir.target import warps_at
from tritonlite.sync.running_dots import Dot

if TYPE_CHECKING:
    from tritonlite.passes.optimize import ScheduleKind

_WARPS, _ROWS = 8, 128
_FEWEST_RESULT_REGISTERS = 96
"""With fewer, an SM holds two of Triton's own CTAs, and each hides the other's arithmetic."""
_MOST_RESULT_REGISTERS = 160
"""With more, the scores of a second trip spill."""
_MOST_OPS_ON_SCORES = 14


def paying_schedule(function: tt.FuncOp) -> ScheduleKind:
    dots = [op for op in function.walk() if isinstance(op, Dot)]
    if warps_at(function) != _WARPS or any(shape_of(dot.d.type)[0] != _ROWS for dot in dots):
        return "none"
    kinds = set(map(_for_loop, dot_loops(dots)))
    return kinds.pop() if len(kinds) == 1 else "none"


def _for_loop(loop: scf.ForOp) -> ScheduleKind:
    body = loop.body.block
    first, *rest = dots = [op for op in body.ops if isinstance(op, Dot)]
    if loop_of(loop) is not None or has_register_a(first) or not isinstance(first.c.owner, arith.ConstantOp):
        return "none"
    if any(isinstance(op, ttg.LocalLoadOp) for op in made_for(dots, with_b=True)):
        return "none"
    size = prod(shape_of(first.d.type))
    after = forward_slice([first.d], body, through=lambda op: not isinstance(op, Dot))
    on_tile = [op for op in after if _is_arithmetic(op) and prod(shape_of(op.results[0].type)) == size]
    if not rest:
        products = sum(isinstance(op, arith.MulFOp) for op in on_tile)
        is_scaled = bits_of(first.a.type) == 8 and products and _fits(first, first)
        # A single product goes into its sum, so to overlap it the dot's result would have to be copied.
        return "none" if not is_scaled else "overlap" if products > 1 else "partitions"
    is_attention = [len(chain.dots) for chain in dot_chains(rest)] == [len(rest)]
    is_softmax = any(op.name in ("math.exp", "math.exp2") for op in on_tile)
    return (
        "overlap" if is_attention and is_softmax and _fits(first, rest[0]) and _is_light(on_tile) else "none"
    )


def _is_arithmetic(op: Operation) -> bool:
    return class_has(type(op), Elementwise) or isinstance(op, arith.SelectOp)


def _fits(scores: Dot, last: Dot) -> bool:
    registers = registers_per_thread(scores.d) + registers_per_thread(last.d)
    return _FEWEST_RESULT_REGISTERS <= registers <= _MOST_RESULT_REGISTERS


def _is_light(on_scores: list[Operation]) -> bool:
    """Each consumer has its own copy of the code. With a `tanh` of each score, that ran slower."""
    is_plain = (op.name.startswith(("arith.", "math.exp")) and op.name != "arith.divf" for op in on_scores)
    return all(is_plain) and len(on_scores) <= _MOST_OPS_ON_SCORES
