"""The ops by which a CTA names another, or stores to it."""

from __future__ import annotations

from dataclasses import replace
from math import prod

import numpy as np
from xdsl.ir import Operation

from tritonlite.dialects import nvg, ttg, ttng
from tritonlite.dialects.events import Engine
from tritonlite.execute.barriers import barriers_of, write_with_barrier
from tritonlite.execute.errors import Unsupported
from tritonlite.execute.interpreter import executes
from tritonlite.execute.local_memory import View
from tritonlite.execute.ops.views import as_bytes
from tritonlite.execute.state import Partition
from tritonlite.execute.values import Value


def _require_own_program(op: Operation, partition: Partition) -> None:
    if partition.program.ctas > 1:
        raise Unsupported(f"{op.name} in a program that spans several CTAs")


@executes(ttng.ClusterSize1DOp)
def cluster_size(op: ttng.ClusterSize1DOp, partition: Partition) -> Value:
    return Value(np.array(len(partition.program.cluster_ranks), np.int32))


@executes(nvg.ClusterIdOp)
def cluster_rank(op: nvg.ClusterIdOp, partition: Partition) -> Value:
    _require_own_program(op, partition)
    return Value(np.array(partition.program.rank, np.int32))


def mapped_to(op: Operation, partition: Partition, view: View, rank: int) -> View:
    """A rank outside the cluster is a fault only if the view is used."""
    _require_own_program(op, partition)
    if rank not in partition.program.cluster_ranks:
        return replace(view, overrun=view.overrun or op)
    return peers.view_in(view, rank) if (peers := partition.program.peers) else view


def reached_in(op: Operation, partition: Partition, view: View, rank: int) -> View:
    """The same place in the CTA of that rank, for an op that uses it now."""
    mapped = mapped_to(op, partition, view, rank)
    mapped.require_inside(op)
    if peers := partition.program.peers:
        peers.visit(partition, rank)
    return mapped


@executes(ttng.MapToRemoteBufferOp)
def map_to_remote(op: ttng.MapToRemoteBufferOp, partition: Partition) -> View:
    return mapped_to(op, partition, partition.view(op.src), partition.integer(op.cta_rank))


@executes(ttg.RemoteShmemStoreOp)
def remote_store(op: ttg.RemoteShmemStoreOp, partition: Partition) -> None:
    target = reached_in(op, partition, partition.view(op.dst), partition.integer(op.cta_rank))
    partition.access(op).write(target, partition.value(op.src))


@executes(ttng.AsyncSharedStoreOp)
def async_shared_store(op: ttng.AsyncSharedStoreOp, partition: Partition) -> None:
    view, value = partition.view(op.dst), partition.value(op.src)
    write_with_barrier(op, partition, view, value, op.mbarrier, registers=partition.registers(op.src))


@executes(ttg.AsyncRemoteShmemStoreOp, ttg.AsyncRemoteShmemCopyOp)
def remote_copy(op: ttg.AsyncRemoteShmemStoreOp | ttg.AsyncRemoteShmemCopyOp, partition: Partition) -> None:
    """Both the buffer and the barrier are the other CTA's."""
    rank = partition.integer(op.cta_rank)
    target, barrier = (reached_in(op, partition, partition.view(name), rank) for name in (op.dst, op.barrier))
    if isinstance(op, ttg.AsyncRemoteShmemStoreOp):
        return write_with_barrier(op, partition, target, partition.value(op.src), barrier)
    source = partition.view(op.src)
    size = prod(source.window.shape) * source.dtype.itemsize
    end = barriers_of(op, barrier, partition)[0].phase_end()
    contents = partition.access(op, Engine.TMA_LOAD, lambda leg: end).read(
        as_bytes(op, source, size, source.dtype)
    )
    return write_with_barrier(op, partition, as_bytes(op, target, size, source.dtype), contents, barrier)
