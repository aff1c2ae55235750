"""Allocating shared and tensor memory, and moving tensors between it and registers."""

from __future__ import annotations

from dataclasses import replace
from math import prod

import numpy as np
from xdsl.ir import Attribute, Operation

from tritonlite.analysis.tmem.pools import plan_pool
from tritonlite.diagnostics import Severity
from tritonlite.dialects import tlx, tt, ttg, ttng
from tritonlite.dialects.attributes import ReduceModifierAttr
from tritonlite.dialects.enums import RMWKind, StorageKind
from tritonlite.dialects.events import Engine
from tritonlite.dialects.types import MemDescType
from tritonlite.execute.addressing import ABSENT, COLUMN_BYTES, Leg, Window
from tritonlite.execute.errors import Unsupported
from tritonlite.execute.interpreter import executes
from tritonlite.execute.ir_types import dtype_of, tiling_of
from tritonlite.execute.local_memory import Buffer, View
from tritonlite.execute.numerics import Array
from tritonlite.execute.ops.global_access import UPDATES, turns
from tritonlite.execute.ops.shapes import gathered, require_indices_below
from tritonlite.execute.state import Partition, Runtime
from tritonlite.execute.values import Value, derived
from tritonlite.sync.accesses import Touch
from tritonlite.sync.clocks import meet
from tritonlite.syntax.rules import int_of, is_set

_INLINE_ASM = (tt.ElementwiseInlineAsmOp, ttg.InlineAsmOp)


def whole_view(buffer: Buffer, type: Attribute, base: int = 0) -> View:
    return View(buffer, base, Window.whole(tiling_of(type)), dtype_of(type))


@executes(ttg.LocalAllocOp, ttng.TMEMAllocOp)
def allocate(op: ttg.LocalAllocOp | ttng.TMEMAllocOp, partition: Partition) -> View:
    in_tmem = isinstance(op, ttng.TMEMAllocOp)
    # fbtriton makes an allocation as large as its largest alias.
    aliases = [use.operation.result for use in op.result.uses if isinstance(use.operation, tlx.LocalAliasOp)]
    size = max(tiling_of(value.type).size_bytes for value in (op.result, *aliases))
    buffer = partition.program.allocate(op, size, tensor_memory=in_tmem)
    view = whole_view(buffer, op.result.type)
    if op.src is not None:
        partition.access(op).write(
            view, partition.value(op.src), None if in_tmem else partition.registers(op.src)
        )
    return view


def filled_buffer(function: Operation, type: MemDescType, contents: Value, partition: Partition) -> View:
    """What a caller would pass for a memdesc argument."""
    tiling = tiling_of(type)
    buffer = Buffer(function, tiling.size_bytes, partition.program.ctas, tensor_memory=type.in_tmem)
    view = View(buffer, 0, Window(tiling, (0,) * len(type.shape), type.shape), dtype_of(type))
    partition.access(function).write(view, contents)
    meet(partition.actors)
    return view


@executes(tlx.StorageAliasLocalAllocOp)
def allocate_alias(op: tlx.StorageAliasLocalAllocOp, partition: Partition) -> View:
    """Where the members of a reuse group lie is the compiler's choice, so it is read from the same plan."""
    spec, program = op.storage_alias.owner, partition.program
    if not isinstance(spec, tlx.StorageAliasSpecOp):
        raise Unsupported("a storage alias whose spec is passed around")
    in_tmem = int_of(spec.storage) == StorageKind.TMEM
    pool, unit = plan_pool(spec), COLUMN_BYTES if in_tmem else 1
    buffer = program.buffers.get(spec) or program.allocate(spec, pool.size * unit, tensor_memory=in_tmem)
    starts = tuple(start * unit for start in pool.members[op].slots)
    return replace(whole_view(buffer, op.result.type, starts[0]), slot_starts=starts)


def _unseen_by_triton(access: Touch) -> bool:
    """Triton orders the accesses that it knows of before it reuses memory."""
    return isinstance(access.op, _INLINE_ASM)


@executes(ttg.LocalDeallocOp)
def deallocate(op: ttg.LocalDeallocOp, partition: Partition) -> None:
    buffer = partition.view(op.src).buffer
    partition.access(op).release(
        buffer, "frees", lambda access: access.engine is not Engine.THREADS or _unseen_by_triton(access)
    )
    buffer.freed_by = op


def release_at_exit(op: Operation, partition: Partition) -> None:
    """A CTA's shared memory is gone when it ends, whoever still reads it."""

    def matters(access: Touch) -> bool:
        return access.engine in (Engine.TMA_LOAD, Engine.TMA_STORE) or _unseen_by_triton(access)

    for buffer in partition.program.buffers.values():
        if buffer.freed_by is None:
            partition.access(op).release(buffer, "gives up", matters, Severity.WARNING)


@executes(ttg.LocalLoadOp)
def local_load(op: ttg.LocalLoadOp, partition: Partition) -> Value:
    return partition.access(op).read(partition.view(op.src), partition.registers(op.result))


@executes(ttg.LocalStoreOp)
def local_store(op: ttg.LocalStoreOp, partition: Partition) -> None:
    partition.access(op).write(partition.view(op.dst), partition.value(op.src), partition.registers(op.src))


@executes(ttg.LocalGatherOp)
def local_gather(op: ttg.LocalGatherOp, partition: Partition) -> Value:
    source = partition.access(op).read(partition.view(op.src))
    return gathered(op, source, partition.value(op.indices), int_of(op.axis))


def _scattered_to(
    op: ttg.LocalScatterOp | ttg.LocalAtomicScatterRMWOp, partition: Partition, active: Array
) -> Array:
    """The element of the buffer that each index names."""
    view, indices, axis = partition.view(op.dst), partition.value(op.indices), int_of(op.axis)
    view.require_inside(op)
    shape = view.window.shape
    partition.log.observe(op, indices.marks()[active], "is used as an address")
    require_indices_below(op, indices.data[active], shape[axis])
    coordinates: Array = np.indices(indices.data.shape)
    coordinates[axis] = np.where(active, indices.data, 0)
    return np.arange(prod(shape)).reshape(shape)[tuple(coordinates)].ravel()


def _legs_to(view: View, targets: Array, ctas: int) -> list[Leg]:
    parts: list[Leg] = []
    for cta, table in enumerate(view.window.table(ctas)):
        stored = np.flatnonzero(table[targets] != ABSENT)
        parts.append(Leg.at(cta, cta, stored, table[targets[stored]], view.dtype.itemsize))
    return parts


@executes(ttg.LocalScatterOp)
def local_scatter(op: ttg.LocalScatterOp, partition: Partition) -> None:
    view, values = partition.view(op.dst), partition.value(op.values)
    targets = _scattered_to(op, partition, np.ones(values.data.shape, np.bool_))
    partition.access(op).write_legs(
        view.buffer, view.base, _legs_to(view, targets, partition.program.ctas), values
    )


@executes(ttg.LocalAtomicScatterRMWOp)
def local_update(op: ttg.LocalAtomicScatterRMWOp, partition: Partition) -> Value:
    view, values, access = partition.view(op.dst), partition.value(op.values), partition.access(op)
    active = np.ones(values.data.shape, np.bool_) if op.mask is None else partition.value(op.mask).data
    targets, update = _scattered_to(op, partition, active), UPDATES[RMWKind(int_of(op.atomic_rmw_op)).name]
    found, taint = np.zeros(targets.shape, view.dtype), np.zeros(targets.shape, np.uint8)
    for turn in turns(targets, np.flatnonzero(active)):
        parts = _legs_to(view, targets[turn], partition.program.ctas)
        old = access.read_legs(view.buffer, view.base, parts, view.dtype, len(turn))
        operand = values.moved(lambda array, turn=turn: array.ravel()[turn])
        access.write_legs(
            view.buffer, view.base, parts, derived(update(old.data, operand.data), (old, operand))
        )
        found[turn], taint[turn] = old.data, old.marks()
    return Value(found, taint if taint.any() else None).moved(lambda array: array.reshape(active.shape))


@executes(ttng.TMEMLoadOp)
def tmem_load(op: ttng.TMEMLoadOp, partition: Partition) -> list[Runtime]:
    loaded = partition.access(op).read(partition.view(op.src))
    results: list[Runtime] = [loaded] if op.token is None else [loaded, None]
    if op.red is not None:
        largest = op.red_op.data == ("max",) if isinstance(op.red_op, ReduceModifierAttr) else None
        if largest is None:
            raise Unsupported("this reduction in a ttng.tmem_load")
        keeping_nan, skipping_nan = (np.maximum, np.fmax) if largest else (np.minimum, np.fmin)
        data = np.abs(loaded.data) if is_set(op.abs) else loaded.data
        taint = None if loaded.taint is None else loaded.taint.max(axis=-1)
        results.append(Value((keeping_nan if is_set(op.nan) else skipping_nan).reduce(data, axis=-1), taint))
    return results


@executes(ttng.TMEMStoreOp)
def tmem_store(op: ttng.TMEMStoreOp, partition: Partition) -> None:
    if partition.holds(op.pred):
        partition.access(op).write(partition.view(op.dst), partition.value(op.src))
