"""Cluster launch control. A cluster takes over the next few that have not started, and then finds none.

A reply is opaque to the kernel. Here it is four integers: a program's id, and whether there is one.
"""

from __future__ import annotations

import numpy as np
from xdsl.ir import Operation, SSAValue

from tritonlite.dialects import ttng
from tritonlite.execute.barriers import write_with_barrier
from tritonlite.execute.interpreter import executes
from tritonlite.execute.ir_types import dtype_of
from tritonlite.execute.local_memory import View
from tritonlite.execute.numerics import Array, DType
from tritonlite.execute.ops.cluster import reached_in
from tritonlite.execute.ops.views import as_bytes
from tritonlite.execute.state import Partition, Runtime
from tritonlite.execute.values import Value, derived
from tritonlite.syntax.rules import int_of

_WORD: DType = np.dtype(np.int32)
_REPLY_BYTES, _SUCCEEDED = 16, 3


def _ask(partition: Partition) -> Array:
    taken = partition.program.take_over()
    return np.array((-1, -1, -1, 0) if taken is None else (*taken, 1), _WORD)


def _reply_in(op: Operation, partition: Partition, name: SSAValue) -> View:
    return as_bytes(op, partition.view(name), _REPLY_BYTES, _WORD)


@executes(ttng.CLCTryCancelOp, ttng.AsyncCLCTryCancelOp)
def try_cancel(op: ttng.CLCTryCancelOp | ttng.AsyncCLCTryCancelOp, partition: Partition) -> None:
    """The first CTA asks, and every CTA gets the reply."""
    dst, barrier = (
        (op.dst, op.mbarrier) if isinstance(op, ttng.CLCTryCancelOp) else (op.clc_res_alloc, op.mbar_alloc)
    )
    if partition.program.rank:
        return
    places, reply = [(_reply_in(op, partition, dst), partition.view(barrier))], Value(_ask(partition))
    for rank in partition.program.cluster_ranks[1:] if partition.program.peers else ():
        places.append(
            (reached_in(op, partition, places[0][0], rank), reached_in(op, partition, places[0][1], rank))
        )
    for target, signal in places:
        write_with_barrier(op, partition, target, reply, signal, multicast_bits=partition.program.ctas - 1)


@executes(ttng.CLCTryCancelSyncOp)
def try_cancel_and_wait(op: ttng.CLCTryCancelSyncOp, partition: Partition) -> Value:
    return Value(_ask(partition).view(dtype_of(op.response.type)))


@executes(ttng.CLCLoadResultOp)
def load_reply(op: ttng.CLCLoadResultOp, partition: Partition) -> Value:
    return partition.access(op).read(_reply_in(op, partition, op.src))


def _word(reply: Value, position: int) -> Value:
    return reply.moved(lambda array: array[position, ...])


@executes(ttng.CLCQueryCancelOp)
def query_reply(op: ttng.CLCQueryCancelOp, partition: Partition) -> list[Runtime]:
    reply = partition.access(op).read(_reply_in(op, partition, op.clc_res_alloc))
    return [_word(reply, axis) for axis in range(len(op.results))]


@executes(ttng.CLCIsCanceledOp)
def has_succeeded(op: ttng.CLCIsCanceledOp, partition: Partition) -> Value:
    flag = _word(partition.value(op.clc_result), _SUCCEEDED)
    return derived(flag.data != 0, [flag])


@executes(ttng.CLCGetProgramIdOp)
def taken_id(op: ttng.CLCGetProgramIdOp, partition: Partition) -> Value:
    return _word(partition.value(op.clc_result), int_of(op.dim))
