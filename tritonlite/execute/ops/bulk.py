"""Asynchronous copies between shared memory and pointers, with no tensor map."""

from __future__ import annotations

import numpy as np
from xdsl.ir import Operation, SSAValue

from tritonlite.dialects import ttg, ttng
from tritonlite.dialects.events import Engine
from tritonlite.execute.barriers import barriers_of, conclude, write_with_barrier
from tritonlite.execute.faults import Fault, FaultKind, Halt
from tritonlite.execute.global_races.shadow import Use
from tritonlite.execute.interpreter import executes
from tritonlite.execute.local_memory import View
from tritonlite.execute.numerics import Array
from tritonlite.execute.ops.global_access import masked_load
from tritonlite.execute.ops.views import as_bytes
from tritonlite.execute.ops.witnesses import by_copy_engine
from tritonlite.execute.state import Partition

_GRANULE_BYTES = 16


def _run_of_bytes(
    op: Operation, partition: Partition, buffer: SSAValue, pointer: SSAValue, size: SSAValue
) -> tuple[View, Array]:
    """Both ends of a `cp.async.bulk`. Of a tensor of pointers it takes the first."""
    view, pointers, count = partition.view(buffer), partition.value(pointer), partition.integer(size)
    partition.log.observe(op, pointers.taint, "is used as an address")
    start, dtype = int(pointers.data.flat[0]), view.dtype
    if not 0 < count <= view.buffer.size_bytes:
        message = f"{op.name} copies {count} bytes, and its buffer has {view.buffer.size_bytes}"
        raise Halt(Fault(FaultKind.OUT_OF_BOUNDS, op, message, view.buffer.op, "the buffer"))
    run = as_bytes(op, view, count, dtype)
    if (start | run.base | count) % _GRANULE_BYTES:
        message = f"the addresses and the size of {op.name} must be multiples of {_GRANULE_BYTES} bytes"
        raise Halt(Fault(FaultKind.MISALIGNED, op, message))
    return run, start + np.arange(0, count, dtype.itemsize)


@executes(ttg.AsyncCopyGlobalToLocalOp)
def async_copy(op: ttg.AsyncCopyGlobalToLocalOp, partition: Partition) -> None:
    if op.barrier is None or op.bulk_size is None:
        view, access = partition.view(op.dst), partition.issue(op, Engine.CP_ASYNC)
        loaded = masked_load(op, partition, op.src, op.mask, op.other, view.dtype, Engine.CP_ASYNC)
        return access.write(view, loaded, partition.registers(op.src))
    view, addresses = _run_of_bytes(op, partition, op.dst, op.src, op.bulk_size)
    ends = [barrier.phase_end() for barrier in barriers_of(op, op.barrier, partition)]
    by = by_copy_engine(op, partition, Use.LOAD, view, ends)
    loaded = partition.program.memory.load(op, addresses, view.dtype, by=by)
    return write_with_barrier(op, partition, view, loaded, op.barrier)


@executes(ttng.AsyncStoreOp)
def async_store(op: ttng.AsyncStoreOp, partition: Partition) -> None:
    view, addresses = _run_of_bytes(op, partition, op.src, op.dst, op.size)
    contents = partition.issue(op, Engine.TMA_STORE).read(view)
    conclude(op, partition)
    partition.program.memory.store(op, addresses, contents, by=by_copy_engine(op, partition, Use.STORE, view))
