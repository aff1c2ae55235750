"""Scalars that differ from thread to thread. Such a value has an element for each thread."""

from __future__ import annotations

from functools import lru_cache
from math import prod

import numpy as np
from xdsl.ir import Attribute, Operation, SSAValue

from tritonlite.analysis.memory.registers import known_layout
from tritonlite.dialects import gpu, ttg, ttng
from tritonlite.dialects.enums import ProgramDim
from tritonlite.dialects.types import shape_of
from tritonlite.execute.addressing import WARP_LANES, element_indices
from tritonlite.execute.errors import Unsupported
from tritonlite.execute.interpreter import executes
from tritonlite.execute.ir_types import dtype_of
from tritonlite.execute.numerics import Array, as_unsigned
from tritonlite.execute.ptx.warps import ballot
from tritonlite.execute.state import Partition
from tritonlite.execute.values import Value
from tritonlite.ir.target import warps_at
from tritonlite.layout.linear import BLOCK, LANE, REGISTER, WARP, LinearLayout
from tritonlite.syntax.nesting import parents
from tritonlite.syntax.rules import ints_of


@lru_cache(maxsize=256)
def first_holders(layout: LinearLayout) -> Array:
    """For each element, the lowest thread of the cluster that holds it. Of all copies, it stores its own."""
    indices = element_indices(layout, BLOCK, WARP, LANE, REGISTER)
    threads = np.zeros(prod(layout.shape), np.int32)
    threads[indices.ravel()[::-1]] = np.arange(indices.size)[::-1] // indices.shape[-1]
    return threads


def _layout(type: Attribute) -> LinearLayout:
    if (layout := known_layout(type)) is None:
        raise Unsupported("an op that tells threads apart in a tensor that has no layout yet")
    return layout


def by_holder(per_thread: Array, type: Attribute) -> Array:
    """A tensor with each element from the thread that stores it. The first thread stores a scalar."""
    if not (shape := shape_of(type)):
        return per_thread[0, ...]
    return per_thread[first_holders(_layout(type)) % len(per_thread)].reshape(shape)


def as_stored(partition: Partition, name: SSAValue) -> Value:
    value = partition.value(name)
    return value.moved(lambda array: array[0, ...]) if value.data.ndim > len(shape_of(name.type)) else value


def _first_warp(op: Operation) -> int:
    """Triton numbers the workers' warps after the default partition's, the largest partition first."""
    for inner in (op, *parents(op)):
        holder = inner.parent_op()
        if holder is not None and isinstance(specialize := holder.parent_op(), ttg.WarpSpecializeOp):
            regions, sizes = list(specialize.partition_regions), ints_of(specialize.partition_num_warps)
            if (region := inner.parent_region()) is not None and region in regions:
                own = regions.index(region)
                earlier = [size for at, size in enumerate(sizes) if (-size, at) < (-sizes[own], own)]
                return warps_at(specialize) + sum(earlier)
    return 0


@executes(gpu.ThreadIdOp)
def thread_id(op: gpu.ThreadIdOp, partition: Partition) -> Value:
    if op.dimension.data is not ProgramDim.X:
        return Value(np.zeros((), dtype_of(op.result.type)))
    threads = np.arange(partition.warps * WARP_LANES) + _first_warp(op) * WARP_LANES
    return Value(threads.astype(dtype_of(op.result.type)))


@executes(ttg.WarpIdOp)
def warp_id(op: ttg.WarpIdOp, partition: Partition) -> Value:
    """It counts from the partition's first warp."""
    return Value(np.arange(partition.warps, dtype=np.int32).repeat(WARP_LANES))


@executes(ttg.Clock64Op)
def clock(op: ttg.Clock64Op, partition: Partition) -> Value:
    """Time passes with each block that is entered."""
    return Value(np.array(partition.program.progress.count, np.int64))


@executes(ttng.VoteBallotSyncOp)
def vote(op: ttng.VoteBallotSyncOp, partition: Partition) -> Value:
    """A thread votes for any of its elements of a tensor, and all of them get the result."""
    holds, members = partition.value(op.pred), as_unsigned(partition.value(op.mask).data).astype(np.uint64)
    threads = np.arange(partition.warps * WARP_LANES).reshape(-1, WARP_LANES, 1)
    if shape := shape_of(op.pred.type):
        threads = element_indices(_layout(op.pred.type), BLOCK, WARP, LANE, REGISTER)

    def of_threads(array: Array) -> Array:
        own = array.ravel()[threads % array.size].max(axis=-1)
        return own.reshape(-1, WARP_LANES, 1)

    def to_elements(of_warps: Array) -> Array:
        per_thread = np.broadcast_to(of_warps, (len(of_warps), WARP_LANES, 1)).ravel()
        return by_holder(per_thread, op.pred.type) if shape else per_thread

    votes = ballot(of_threads(holds.data), members.reshape(-1, WARP_LANES, 1) if members.ndim else members)
    taint = None if holds.taint is None else to_elements(of_threads(holds.taint).max(axis=1, keepdims=True))
    return Value(to_elements(votes).astype(np.int32), taint)
