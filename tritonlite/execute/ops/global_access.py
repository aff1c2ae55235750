"""Loads, stores and atomics through pointers."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from xdsl.ir import Operation, SSAValue

from tritonlite.dialects import tt, ttg
from tritonlite.dialects.enums import RMWKind
from tritonlite.dialects.events import Engine
from tritonlite.dialects.types import shape_of
from tritonlite.execute.global_memory import Region
from tritonlite.execute.global_races.detector import WitnessedAccess
from tritonlite.execute.global_races.shadow import Use
from tritonlite.execute.interpreter import executes, executes_in_steps
from tritonlite.execute.ir_types import dtype_of
from tritonlite.execute.numerics import F32, Array, DType, Function, as_unsigned, flush_subnormals, is_float
from tritonlite.execute.ops.threads import as_stored, by_holder
from tritonlite.execute.ops.witnesses import by_pointers
from tritonlite.execute.spins import until_memory_changes
from tritonlite.execute.state import Partition, Stalled, Steps
from tritonlite.execute.values import Value, derived, selected
from tritonlite.syntax.rules import int_of

Update = Function
"""From the old elements and an atomic's operands to the new elements."""


def _unsigned(function: Update) -> Update:
    def update(old: Array, new: Array) -> Array:
        return function(as_unsigned(old), as_unsigned(new)).view(old.dtype)

    return update


def _exchange(old: Array, new: Array) -> Array:
    return new


def _compare_and_swap(old: Array, expected: Array, new: Array) -> Array:
    return np.where(as_unsigned(old) == as_unsigned(expected), new, old)


def _add(old: Array, new: Array) -> Array:
    """`atom.add.f32` flushes subnormals, going in and coming out. The other types keep them."""
    if old.dtype != F32:
        return old + new
    return flush_subnormals(flush_subnormals(old) + flush_subnormals(new))


def _increment(old: Array, limit: Array) -> Array:
    return np.where(old >= limit, 0, old + 1).astype(old.dtype)


def _decrement(old: Array, limit: Array) -> Array:
    return np.where((old == 0) | (old > limit), limit, old - 1)


UPDATES: dict[str, Update] = {
    "AND": np.bitwise_and,
    "OR": np.bitwise_or,
    "XOR": np.bitwise_xor,
    "ADD": _add,
    "FADD": _add,
    "MAX": np.fmax,
    "MIN": np.fmin,
    "UMAX": _unsigned(np.maximum),
    "UMIN": _unsigned(np.minimum),
    "EXCH": _exchange,
    "INC": _unsigned(_increment),
    "DEC": _unsigned(_decrement),
}


def _addresses(
    op: Operation, partition: Partition, pointer: SSAValue, mask: SSAValue | None
) -> tuple[Array, Array | None]:
    """Every thread loads a scalar, and only the first stores one."""
    is_load = isinstance(op, tt.LoadOp)
    addresses, active = partition.value(pointer) if is_load else as_stored(partition, pointer), None
    if mask is not None:
        condition = partition.value(mask) if is_load else as_stored(partition, mask)
        partition.log.observe(op, condition.taint, "is used as a mask")
        active = condition.data
    if (threads := partition.active_threads) is not None:
        threads = threads if is_load and not shape_of(pointer.type) else by_holder(threads, pointer.type)
        active = threads if active is None else active & threads
    if active is not None and active.shape != addresses.data.shape:
        shape = np.broadcast_shapes(active.shape, addresses.data.shape)
        addresses, active = (
            addresses.moved(lambda array: np.broadcast_to(array, shape)),
            np.broadcast_to(active, shape),
        )
    if addresses.taint is not None:
        used = addresses.taint if active is None else addresses.taint[active]
        partition.log.observe(op, used, "is used as an address")
    return addresses.data, active


def masked_load(
    op: Operation,
    partition: Partition,
    pointer: SSAValue,
    mask: SSAValue | None,
    other: SSAValue | None,
    dtype: DType,
    engine: Engine = Engine.THREADS,
) -> Value:
    addresses, active = _addresses(op, partition, pointer, mask)
    by = by_pointers(op, partition, Use.LOAD, pointer, addresses, engine)
    loaded = partition.program.memory.load(op, addresses, dtype, active, vouched=False, by=by)
    return (
        loaded if other is None or active is None else selected(Value(active), loaded, partition.value(other))
    )


@executes(tt.LoadOp, tt.AtomicLoadOp)
def load(op: tt.LoadOp | tt.AtomicLoadOp, partition: Partition) -> Value:
    other = op.other if isinstance(op, tt.LoadOp) else None
    return masked_load(op, partition, op.ptr, op.mask, other, dtype_of(op.result.type))


@executes(tt.StoreOp, tt.AtomicStoreOp)
def store(op: tt.StoreOp | tt.AtomicStoreOp, partition: Partition) -> None:
    addresses, active = _addresses(op, partition, op.ptr, op.mask)
    by = by_pointers(
        op, partition, Use.STORE if isinstance(op, tt.StoreOp) else Use.UPDATE, op.ptr, addresses
    )
    partition.program.memory.store(op, addresses, as_stored(partition, op.value), active, by=by)


@executes_in_steps(tt.AtomicPollOp)
def poll(op: tt.AtomicPollOp, partition: Partition) -> Steps:
    """A timeout expires only once nothing else can run."""
    expected, progress = partition.value(op.expected), partition.program.progress
    stalls, found = progress.stalls, np.zeros(expected.data.shape, np.bool_)

    def has_timed_out() -> bool:
        return op.timeout is not None and progress.stalls != stalls

    def or_timeout(wait: Stalled) -> Stalled:
        return replace(wait, ready=lambda: wait.ready() or has_timed_out())

    while True:
        seen = masked_load(op, partition, op.ptr, None, None, expected.data.dtype)
        found = found | (seen.data == expected.data)
        if found.all() or has_timed_out():
            return [derived(found, (seen, expected))]
        yield or_timeout(until_memory_changes(partition, op, op))


def turns(addresses: Array, waiting: Array) -> Iterator[Array]:
    """The elements that are `waiting`, in groups within which no address comes twice."""
    while waiting.size:
        firsts = np.unique(addresses[waiting], return_index=True)[1]
        yield waiting[firsts]
        waiting = np.delete(waiting, firsts)


def update_atomically(
    op: Operation,
    partition: Partition,
    addresses: Array,
    active: Array | None,
    update: Update,
    *operands: Value,
    by: WitnessedAccess | None,
) -> Value:
    """Returns what each element found. Those with the same address take turns, in row-major order.

    Floats that are added go in the order of their bits, so that a transposed tile gives the same sum.
    """
    memory, dtype, flat = partition.program.memory, operands[0].data.dtype, addresses.reshape(-1)
    operands = tuple(operand.moved(np.ravel) for operand in operands)
    found, taint = np.zeros(flat.shape, dtype), np.zeros(flat.shape, np.uint8)
    waiting = np.arange(flat.size) if active is None else np.flatnonzero(active)
    if update is _add and is_float(dtype):
        waiting = waiting[np.argsort(as_unsigned(operands[0].data)[waiting], kind="stable")]
    for turn in turns(flat, waiting):
        witness = by and by.narrowed(turn)
        old = memory.load(op, flat[turn], dtype, by=witness)
        inputs = [old, *(operand.moved(lambda array, turn=turn: array[turn]) for operand in operands)]
        memory.store(op, flat[turn], derived(update(*(value.data for value in inputs)), inputs), by=witness)
        found[turn], taint[turn] = old.data, old.marks()
    return Value(found, taint if taint.any() else None).moved(lambda array: array.reshape(addresses.shape))


@executes(tt.AtomicRMWOp)
def read_modify_write(op: tt.AtomicRMWOp, partition: Partition) -> Value:
    update = UPDATES[RMWKind(int_of(op.atomic_rmw_op)).name]
    addresses, active = _addresses(op, partition, op.ptr, op.mask)
    by = by_pointers(op, partition, Use.UPDATE, op.ptr, addresses)
    return update_atomically(op, partition, addresses, active, update, as_stored(partition, op.val), by=by)


@executes(tt.AtomicCASOp)
def compare_and_swap(op: tt.AtomicCASOp, partition: Partition) -> Value:
    addresses, active = _addresses(op, partition, op.ptr, None)
    operands = as_stored(partition, op.cmp), as_stored(partition, op.val)
    by = by_pointers(op, partition, Use.UPDATE, op.ptr, addresses)
    return update_atomically(op, partition, addresses, active, _compare_and_swap, *operands, by=by)


@executes(ttg.GlobalScratchAllocOp)
def scratch(op: ttg.GlobalScratchAllocOp, partition: Partition) -> Value:
    """It gets the same bytes on every trip of a loop, but others for each call of its function."""
    known, place = partition.program.scratch_addresses, (*partition.calls.values(), op)
    if place not in known:
        contents = np.zeros(max(1, int_of(op.nbytes)), np.uint8)
        region = Region("the scratch allocation", contents, bounded=True, defined=False)
        known[place] = partition.program.memory.add(region, private=True)
    return Value(np.array(known[place], np.int64))
