"""Has Triton's pipeliner copy a loop's tiles ahead, and finds how many of them fit."""

from __future__ import annotations

from math import prod

from xdsl.dialects.builtin import IntegerAttr, i32
from xdsl.ir import Operation

from tritonlite.analysis.dependence.graph import Crossing, Dependences
from tritonlite.analysis.values.analysis import Values
from tritonlite.analysis.values.trips import most_left_over
from tritonlite.analysis.wgmma.chains import imprecise_period
from tritonlite.dialects import llvm, scf, tt
from tritonlite.dialects.types import bits_of, shape_of
from tritonlite.hardware.mma import HOPPER
from tritonlite.hardware.shared_memory import shared_memory_limit
from tritonlite.ir.nesting import ancestors, loop_of
from tritonlite.passes.editing import replace
from tritonlite.passes.ttir.operands import is_wgmma, k_axes, made_from, matrix_products
from tritonlite.passes.ttir.writer import Writer
from tritonlite.syntax.rules import int_of

STAGES = "tt.num_stages"
FLATTEN = "tt.flatten"
REMAINDER = "tritonlite.remainder"
"""Marks the loop that takes the trips left over, so that it is not widened in turn."""
_SPECIALIZE = "tt.warp_specialize"
_ROOM_BYTES = (shared_memory_limit(HOPPER) or 0) - 8 * 1024
"""The rest is for layout conversions."""
_SMALL_TILES_BYTES = 10 * 1024
"""A trip on so few is short, and so waits for copies that are not far ahead."""


def obstacle_in(loop: scf.ForOp) -> str | None:
    """Why the loop's trips may not run side by side."""
    body = loop.body.block.ops
    if held := next((op for op in body if op.regions or isinstance(op, llvm.AssumeOp)), None):
        return f"the loop has a '{held.name}', which keeps its trips apart"
    if any(isinstance(op, tt.DotOp) and imprecise_period(op) is not None for op in body):
        return "Triton's pipeliner may drop the `max_num_imprecise_acc` of the loop's dot"
    return ordering_in(loop)


def ordering_in(loop: scf.ForOp) -> str | None:
    """Why an op, or one inside it, must wait for the trip before."""
    body = list(loop.body.block.ops)
    trip_before = Crossing(Dependences(loop), body)
    return next((edge.reason for op in body if (edge := trip_before.nearest(op, trips=1))), None)


def is_remainder(loop: scf.ForOp) -> bool:
    """Of `widen-k`, or of unrolling. It has too few trips to widen or to pipeline."""
    return REMAINDER in loop.attributes or most_left_over(loop, Values().of) is not None


def stages_for(loop: scf.ForOp) -> int:
    size = _tile_bytes(loop)
    return 4 if size <= _SMALL_TILES_BYTES else max(1, min(3, _ROOM_BYTES // size))


def _tile_bytes(loop: scf.ForOp) -> int:
    """What a trip loads for its dots."""
    parts = made_from(operand for dot in matrix_products(loop) for operand in (dot.a, dot.b))
    loads = (part.owner for part in parts if isinstance(part.owner, tt.LoadOp | tt.DescriptorLoadOp))
    tiles = [load.results[0].type for load in loads if load.parent is loop.body.block]
    return sum(prod(shape_of(tile)) * bits_of(tile) // 8 for tile in tiles)


def restage(loop: scf.ForOp, stages: int, warps: int) -> bool:
    """Returns whether the count changed."""
    if _SPECIALIZE in loop.attributes:
        return False
    before = loop.attributes.get(STAGES)
    if not obstacle_in(loop):
        loop.attributes[STAGES] = IntegerAttr(stages, i32)
    values = Values()
    for dot in [op for op in loop.body.block.ops if isinstance(op, tt.DotOp)]:
        rows, columns = shape_of(dot.d.type)[-2:]
        for load, axis in k_axes(dot).items():
            shape = shape_of(load.ptr.type)
            is_byte_tile = len(shape) == 2 and min(shape) > 1 and bits_of(load.result.type) == 8
            is_unpacked = load.result not in dot.operands and load.parent is dot.parent
            if not (is_byte_tile and is_unpacked and axis is not None):
                continue
            if is_wgmma(rows, columns, warps) or values.of(load.ptr).contiguity(shape, axis) == 1:
                _keep_asynchronous(load)
    return loop.attributes.get(STAGES) != before


def add_a_stage(module: Operation, launch_stages: int) -> list[scf.ForOp]:
    """To each loop that asks for warp specialization, and would wait for its copies without the producer."""
    changed = list[scf.ForOp]()
    for loop in module.walk():
        if isinstance(loop, scf.ForOp) and _SPECIALIZE in loop.attributes:
            stages = int_of(loop.attributes.get(STAGES), launch_stages)
            waits = stages <= 2 or _tile_bytes(loop) <= _SMALL_TILES_BYTES or loop_of(loop) is not None
            is_pinned = stages <= 1 and STAGES in loop.attributes
            is_fused = any(FLATTEN in outer.attributes for outer in ancestors(loop))
            if waits and not (is_pinned or is_fused or obstacle_in(loop)):
                loop.attributes[STAGES] = IntegerAttr(stages + 1, i32)
                changed.append(loop)
    return changed


def _keep_asynchronous(load: tt.LoadOp) -> None:
    """A third axis keeps Triton from seeing that a matrix of bytes is read like an operand.

    It would lay the buffer out along K, which no `cp.async` can fill from bytes that are not contiguous along
    K, and for a wgmma in pieces of 8 bytes, which takes twice the copies.
    """
    writer, (rows, columns) = Writer(load), shape_of(load.ptr.type)
    operands = [writer.reshape(operand, (rows, 1, columns)) for operand in load.operands]
    replace(
        load, writer.reshape(writer.in_shape(load, operands, (rows, 1, columns)).results[0], (rows, columns))
    )
