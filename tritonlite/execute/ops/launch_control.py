"""Cluster launch control.

Every program of the grid is launched, so no attempt to cancel one succeeds. A reply of zeros says so.
"""

from __future__ import annotations

import numpy as np
from xdsl.ir import Operation

from tritonlite.dialects import ttng
from tritonlite.execute.interpreter import executes
from tritonlite.execute.ir_types import dtype_of
from tritonlite.execute.ops.barriers import write_with_barrier
from tritonlite.execute.state import Partition, Runtime
from tritonlite.execute.values import Value


@executes(ttng.CLCTryCancelOp, ttng.AsyncCLCTryCancelOp)
def try_cancel(op: ttng.CLCTryCancelOp | ttng.AsyncCLCTryCancelOp, partition: Partition) -> None:
    reply, barrier = (
        (op.dst, op.mbarrier) if isinstance(op, ttng.CLCTryCancelOp) else (op.clc_res_alloc, op.mbar_alloc)
    )
    view = partition.view(reply)
    write_with_barrier(op, partition, view, Value(np.zeros(view.window.shape, view.dtype)), barrier)


def _read_reply(op: Operation, partition: Partition, answer: int) -> Value:
    reply = partition.access(op).read(partition.view(op.operands[0]))
    return Value(np.array(answer, np.int32), None if reply.taint is None else np.asarray(reply.taint.max()))


@executes(ttng.CLCLoadResultOp)
def load_reply(op: ttng.CLCLoadResultOp, partition: Partition) -> Value:
    return _read_reply(op, partition, 0)


@executes(ttng.CLCQueryCancelOp)
def query_reply(op: ttng.CLCQueryCancelOp, partition: Partition) -> list[Runtime]:
    return [_read_reply(op, partition, -1)] * len(op.results)


@executes(ttng.CLCTryCancelSyncOp)
def try_cancel_and_wait(op: ttng.CLCTryCancelSyncOp, partition: Partition) -> Value:
    return Value(np.array(0, np.int32))


@executes(ttng.CLCIsCanceledOp, ttng.CLCGetProgramIdOp)
def decode_reply(op: ttng.CLCIsCanceledOp | ttng.CLCGetProgramIdOp, partition: Partition) -> Value:
    return Value(np.zeros((), dtype_of(op.results[0].type)), partition.value(op.clc_result).taint)
