"""Which schedule `optimize` gives a kernel's loops. docs/schedules.md has the measurements behind it."""

from __future__ import annotations

from typing import TYPE_CHECKING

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

_ROWS_OF_A_WARP = 16
_FEWEST_RESULT_REGISTERS = 96
"""With fewer, an SM holds two of Triton's own CTAs of 8 warps, and each hides the other's arithmetic."""
_MOST_RESULT_REGISTERS = 160
"""With more, the scores of a second trip spill."""
_WIDE = 64
"""Registers of a result with 128 columns."""
_MOST_OPS_ON_SCORES = 14


def paying_schedule(function: tt.FuncOp) -> ScheduleKind:
    """Of two loops, the one that gains by overlap is taken to be the longer: the other has the mask."""
    dots, warps = [op for op in function.walk() if isinstance(op, Dot)], warps_at(function)
    if warps not in (4, 8) or any(shape_of(dot.d.type)[0] != _ROWS_OF_A_WARP * warps for dot in dots):
        return "none"
    kinds = set(map(_for_loop, dot_loops(dots)))
    return "none" if not kinds or "none" in kinds else "overlap" if "overlap" in kinds else "partitions"


def _for_loop(loop: scf.ForOp) -> ScheduleKind:
    body = loop.body.block
    first, *rest = dots = [op for op in body.ops if isinstance(op, Dot)]
    if loop_of(loop) is not None or has_register_a(first) or not isinstance(first.c.owner, arith.ConstantOp):
        return "none"
    if any(isinstance(op, ttg.LocalLoadOp) for op in made_for(dots, with_b=True)):
        return "none"
    after = forward_slice([first.d], body, through=lambda op: not isinstance(op, Dot))
    arithmetic = (op for op in after if class_has(type(op), Elementwise) or isinstance(op, arith.SelectOp))
    on_tile = [op.name for op in arithmetic if shape_of(op.results[0].type) == shape_of(first.d.type)]
    if not rest:
        return _for_scaling(first, on_tile)
    is_one_chain = [len(chain.dots) for chain in dot_chains(rest)] == [len(rest)]
    return _for_softmax(first, rest[0], on_tile) if is_one_chain else "none"


def _for_scaling(dot: Dot, on_product: list[str]) -> ScheduleKind:
    """A single scale goes into the sum, so to overlap it the dot's result would have to be copied."""
    scales = on_product.count("arith.mulf")
    if warps_at(dot) != 8 or bits_of(dot.a.type) != 8 or registers_per_thread(dot.d) != _WIDE or not scales:
        return "none"
    return "overlap" if scales > 1 else "partitions"


def _for_softmax(first: Dot, last: Dot, on_scores: list[str]) -> ScheduleKind:
    """Each consumer has its own copy of the code. With a `tanh` of each score, that ran slower."""
    scores, accumulator = registers_per_thread(first.d), registers_per_thread(last.d)
    is_plain = all(name.startswith(("arith.", "math.exp")) and name != "arith.divf" for name in on_scores)
    if not is_plain or len(on_scores) > _MOST_OPS_ON_SCORES or not {"math.exp", "math.exp2"} & {*on_scores}:
        return "none"
    if warps_at(first) == 4:
        return "overlap" if (scores, accumulator) == (_WIDE // 2, _WIDE) else "none"
    if not _FEWEST_RESULT_REGISTERS <= scores + accumulator <= _MOST_RESULT_REGISTERS:
        return "none"
    # Where the softmax takes longer than the dots, only its own steps give them something to run under.
    is_long = "math.exp" in on_scores or ("arith.select" in on_scores and accumulator < _WIDE)
    return "partitions" if scores >= _WIDE and is_long else "overlap"
