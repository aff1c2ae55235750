"""Has Triton's pipeliner copy a loop's tiles ahead, and finds how many of them fit."""

from __future__ import annotations

from math import prod

from xdsl.dialects.builtin import IntegerAttr, i32

from tritonlite.analysis.values.analysis import Values
from tritonlite.dialects import scf, tt
from tritonlite.dialects.types import bits_of, shape_of
from tritonlite.passes.editing import replace
from tritonlite.passes.ttir.operands import k_axes
from tritonlite.passes.ttir.writer import Writer

STAGES = "tt.num_stages"


def stage_bytes(loop: scf.ForOp) -> int:
    """Of the shared memory that one stage takes."""
    loads = (
        op.results[0].type for op in loop.body.block.ops if isinstance(op, tt.LoadOp | tt.DescriptorLoadOp)
    )
    return sum(prod(shape_of(type)) * bits_of(type) // 8 for type in loads)


def set_stages(loop: scf.ForOp, stages: int) -> None:
    loop.attributes[STAGES] = IntegerAttr(stages, i32)
    values = Values()
    for dot in [op for op in loop.body.block.ops if isinstance(op, tt.DotOp)]:
        for load, axis in k_axes(dot).items():
            shape = shape_of(load.ptr.type)
            is_byte_tile = len(shape) == 2 and min(shape) > 1 and bits_of(load.result.type) == 8
            is_unpacked = load.result not in dot.operands and load.parent is dot.parent
            if (
                is_byte_tile
                and is_unpacked
                and axis is not None
                and values.of(load.ptr).contiguity(shape, axis) == 1
            ):
                _keep_asynchronous(load)


def _keep_asynchronous(load: tt.LoadOp) -> None:
    """For bytes that are not contiguous along K.

    Where a matrix is read like an operand, Triton lays its buffer out along K, finds that no `cp.async` can
    fill it, and pipelines it in registers. A third axis keeps it from seeing the likeness.
    """
    writer, (rows, columns) = Writer(load), shape_of(load.ptr.type)
    operands = [writer.reshape(operand, (rows, 1, columns)) for operand in load.operands]
    replace(load, writer.reshape(writer.copy(load, operands, (rows, 1, columns)).results[0], (rows, columns)))
