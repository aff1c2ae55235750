"""Ops that move a tensor's elements and compute nothing."""

from __future__ import annotations

import numpy as np
from xdsl.ir import Operation

from tritonlite.analysis.cluster.conversions import plan_between
from tritonlite.dialects import tlx, tt, ttg
from tritonlite.dialects.types import shape_of
from tritonlite.execute.faults import Fault, FaultKind, Halt
from tritonlite.execute.interpreter import executes
from tritonlite.execute.numerics import Array
from tritonlite.execute.state import Partition, Runtime
from tritonlite.execute.values import Value, combined, derived
from tritonlite.layout.conversion import Scope
from tritonlite.syntax.rules import int_of, ints_of


@executes(tt.MakeRangeOp)
def make_range(op: tt.MakeRangeOp, partition: Partition) -> Value:
    return Value(np.arange(int_of(op.start), int_of(op.end), dtype=np.int32))


@executes(tt.SplatOp, tt.BroadcastOp)
def broadcast(op: tt.SplatOp | tt.BroadcastOp, partition: Partition) -> Value:
    return partition.value(op.src).moved(lambda array: np.broadcast_to(array, shape_of(op.result.type)))


@executes(tt.ReshapeOp, tt.ExpandDimsOp, tt.UnsplatOp)
def reshape(op: tt.ReshapeOp | tt.ExpandDimsOp | tt.UnsplatOp, partition: Partition) -> Value:
    return partition.value(op.src).moved(lambda array: array.reshape(shape_of(op.result.type)))


@executes(tt.TransOp)
def transpose(op: tt.TransOp, partition: Partition) -> Value:
    return partition.value(op.src).moved(lambda array: array.transpose(ints_of(op.order)))


@executes(tt.CatOp)
def concatenate(op: tt.CatOp, partition: Partition) -> Value:
    return combined(np.concatenate, map(partition.value, op.operands))


@executes(tt.JoinOp)
def join(op: tt.JoinOp, partition: Partition) -> Value:
    return combined(lambda pair: np.stack(pair, -1), map(partition.value, op.operands))


@executes(tt.SplitOp)
def split(op: tt.SplitOp, partition: Partition) -> list[Runtime]:
    source = partition.value(op.src)
    return [source.moved(lambda array: array[..., 0]), source.moved(lambda array: array[..., 1])]


@executes(ttg.ConvertLayoutOp)
def convert_layout(op: ttg.ConvertLayoutOp, partition: Partition) -> Value:
    plan = plan_between(op.src.type, op.result.type) if partition.program.ctas > 1 else None
    if plan and plan.scope is Scope.CTA:
        # Triton's lowering puts a cluster barrier between its stores and its loads.
        partition.cluster_sync()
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
