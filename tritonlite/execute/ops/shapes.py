"""Ops that move a tensor's elements and compute nothing.

The region of a reduction runs on whole arrays at once, so there a value has more dimensions in front.
"""

from __future__ import annotations

import numpy as np
from xdsl.ir import Attribute, Operation

from tritonlite.analysis.cluster.conversions import plan_between
from tritonlite.dialects import tlx, tt, ttg
from tritonlite.dialects.types import shape_of
from tritonlite.execute.faults import Fault, FaultKind, Halt
from tritonlite.execute.interpreter import executes
from tritonlite.execute.numerics import Array
from tritonlite.execute.ops.reductions import runs_on_whole_arrays
from tritonlite.execute.ops.threads import by_holder
from tritonlite.execute.state import Partition, Runtime
from tritonlite.execute.values import Value, combined, derived
from tritonlite.layout.conversion import Scope
from tritonlite.layout.encodings import Shape
from tritonlite.sync.clocks import meet
from tritonlite.syntax.rules import int_of, ints_of


@executes(tt.MakeRangeOp)
def make_range(op: tt.MakeRangeOp, partition: Partition) -> Value:
    return Value(np.arange(int_of(op.start), int_of(op.end), dtype=np.int32))


def _in_front(op: Operation, array: Array) -> Shape:
    return array.shape[: array.ndim - len(shape_of(op.operands[0].type))]


def spread(scalar: Value, op: Operation, type: Attribute) -> Value:
    """Over a tensor of that type, if it is one."""
    shape = shape_of(type)
    if not scalar.data.ndim:
        return scalar.moved(lambda array: np.broadcast_to(array, shape))
    if shape and not runs_on_whole_arrays(op):
        return scalar.moved(lambda array: by_holder(array, type))
    ones = (1,) * len(shape)
    return scalar.moved(lambda array: np.broadcast_to(array.reshape(array.shape + ones), array.shape + shape))


@executes(tt.SplatOp)
def splat(op: tt.SplatOp, partition: Partition) -> Value:
    return spread(partition.value(op.src), op, op.result.type)


@executes(tt.BroadcastOp)
def broadcast(op: tt.BroadcastOp, partition: Partition) -> Value:
    shape = shape_of(op.result.type)
    return partition.value(op.src).moved(lambda array: np.broadcast_to(array, _in_front(op, array) + shape))


@executes(tt.ReshapeOp, tt.ExpandDimsOp, tt.UnsplatOp)
def reshape(op: tt.ReshapeOp | tt.ExpandDimsOp | tt.UnsplatOp, partition: Partition) -> Value:
    shape = shape_of(op.result.type)
    return partition.value(op.src).moved(lambda array: array.reshape(_in_front(op, array) + shape))


@executes(tt.TransOp)
def transpose(op: tt.TransOp, partition: Partition) -> Value:
    source, order = partition.value(op.src), ints_of(op.order)
    front = source.data.ndim - len(order)
    return source.moved(lambda array: array.transpose(*range(front), *(front + axis for axis in order)))


@executes(tt.CatOp)
def concatenate(op: tt.CatOp, partition: Partition) -> Value:
    return combined(np.concatenate, map(partition.value, op.operands))


@executes(tt.JoinOp)
def join(op: tt.JoinOp, partition: Partition) -> Value:
    return combined(lambda pair: np.stack(np.broadcast_arrays(*pair), -1), map(partition.value, op.operands))


@executes(tt.SplitOp)
def split(op: tt.SplitOp, partition: Partition) -> list[Runtime]:
    source = partition.value(op.src)
    return [source.moved(lambda array: array[..., 0]), source.moved(lambda array: array[..., 1])]


@executes(ttg.ConvertLayoutOp)
def convert_layout(op: ttg.ConvertLayoutOp, partition: Partition) -> Value:
    plan = plan_between(op.src.type, op.result.type) if partition.program.ctas > 1 else None
    if plan and plan.scope is Scope.CTA:
        # Triton's lowering puts a cluster barrier between its stores and its loads.
        meet(partition.actors)
    return partition.value(op.src).moved(np.asarray)


@executes(tlx.RequireLayoutOp, tlx.ReleaseLayoutOp)
def relabel(op: tlx.RequireLayoutOp | tlx.ReleaseLayoutOp, partition: Partition) -> list[Runtime]:
    return partition.passed_on(op.operands)


def require_indices_below(op: Operation, indices: Array, size: int) -> None:
    outside = indices[(indices < 0) | (indices >= size)]
    if outside.size:
        message = f"{op.name} uses index {outside[0]} along a dimension of size {size}"
        raise Halt(Fault(FaultKind.OUT_OF_BOUNDS, op, message))


def gathered(op: Operation, source: Value, indices: Value, axis: int) -> Value:
    require_indices_below(op, indices.data, source.data.shape[axis])
    taken = source.moved(lambda array: np.take_along_axis(array, indices.data, axis))
    return derived(taken.data, (taken, indices))


@executes(tt.GatherOp)
def gather(op: tt.GatherOp, partition: Partition) -> Value:
    return gathered(op, partition.value(op.src), partition.value(op.indices), int_of(op.axis))
