"""Loops, branches, calls and partitions, and the ops that ask where a program is."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from xdsl.ir import Operation, Region

from tritonlite.dialects import llvm, proton, scf, tlx, tt, ttg, ttng
from tritonlite.dialects.events import Rendezvous
from tritonlite.dialects.traits import is_pure, memory_of
from tritonlite.dialects.tt.memory import AtomicOp
from tritonlite.dialects.types import as_tensor, shape_of
from tritonlite.execute.errors import Unsupported
from tritonlite.execute.faults import Fault, FaultKind, Halt
from tritonlite.execute.interpreter import executes, executes_in_steps, run_region, run_together
from tritonlite.execute.ir_types import dtype_of
from tritonlite.execute.limits import MOST_TRIPS
from tritonlite.execute.numerics import Array, as_unsigned
from tritonlite.execute.ops.reductions import runs_on_whole_arrays
from tritonlite.execute.ops.shapes import spread
from tritonlite.execute.spins import SpinWatch
from tritonlite.execute.state import Partition, Runtime, Steps
from tritonlite.execute.values import Value, selected
from tritonlite.sync.clocks import meet
from tritonlite.syntax.rules import int_of, ints_of, is_set

_MAY_DIVERGE = (tt.LoadOp, tt.StoreOp, AtomicOp, tt.PrintOp, ttg.Clock64Op)


def trips_of(op: scf.ForOp, partition: Partition) -> range:
    bounds = (op.lower_bound, op.upper_bound, op.step)
    lower, upper, step = (partition.integer(bound, "bounds a loop") for bound in bounds)
    if is_set(op.unsigned):
        lower, upper, step = (int(as_unsigned(partition.value(bound).data)) for bound in bounds)
    if step <= 0 and lower < upper:
        raise Halt(Fault(FaultKind.DEADLOCK, op, f"the loop never ends, as its step is {step}"))
    return range(lower, upper, max(step, 1))


@executes_in_steps(scf.ForOp)
def for_loop(op: scf.ForOp, partition: Partition) -> Steps:
    dtype = partition.value(op.lower_bound).data.dtype
    carried: Sequence[Runtime] = partition.passed_on(op.init_args)
    trips = trips_of(op, partition)
    outer, count = partition.repeats, len(trips[: MOST_TRIPS + 1])
    partition.repeats, partition.trips = outer * count, partition.trips + count
    if partition.repeats > MOST_TRIPS or partition.trips > 2 * MOST_TRIPS:
        others = "" if count > MOST_TRIPS else ", with those of the loops around it and before it"
        raise Unsupported(f"a loop of more than {MOST_TRIPS} trips{others}")
    for trip in trips:
        carried = yield from run_region(op.body, [Value(np.array(trip).astype(dtype)), *carried], partition)
    partition.repeats = outer
    return carried


@executes_in_steps(scf.WhileOp)
def while_loop(op: scf.WhileOp, partition: Partition) -> Steps:
    carried: Sequence[Runtime] = partition.passed_on(op.inits)
    watch = SpinWatch(op, partition)
    while True:
        if stalled := watch.wait(carried):
            yield stalled
        condition, *carried = yield from run_region(op.before, carried, partition)
        assert isinstance(condition, Value)
        if condition.data.ndim:
            raise Unsupported("a loop whose trips differ among threads, or inside a reduction's region")
        partition.log.observe(op, condition.taint, "bounds a loop")
        if not condition.data:
            return carried
        carried = yield from run_region(op.after, carried, partition)
        partition.count_trip(op)
        yield None


@executes_in_steps(scf.IfOp)
def branch(op: scf.IfOp, partition: Partition) -> Steps:
    condition = partition.value(op.condition)
    if not condition.data.ndim and (condition.taint is None or not _only_chooses(op)):
        region = op.then_region if partition.holds(op.condition) else op.else_region
        return (yield from run_region(region, (), partition))
    # Each element of a reduction's region, or each thread, takes its own side.
    if _only_chooses(op):
        then_values = yield from run_region(op.then_region, (), partition)
        else_values = yield from run_region(op.else_region, (), partition)
    elif runs_on_whole_arrays(op):
        raise Unsupported("a branch with effects inside a reduction's region")
    elif condition.data.all() or not condition.data.any():
        region = op.then_region if partition.holds(op.condition) else op.else_region
        return (yield from run_region(region, (), partition))
    else:
        partition.log.observe(op, condition.taint, "decides a branch")
        then_values = yield from _run_on_threads(op.then_region, condition.data, partition)
        else_values = yield from _run_on_threads(op.else_region, ~condition.data, partition)
    return [
        selected(spread(condition, op, result.type), if_true, if_false)
        if isinstance(if_true, Value) and isinstance(if_false, Value)
        else None
        for result, if_true, if_false in zip(op.results, then_values, else_values)
    ]


def _run_on_threads(region: Region, threads: Array, partition: Partition) -> Steps:
    for op in region.walk():
        if not op.regions and not is_pure(op) and not isinstance(op, _MAY_DIVERGE):
            raise Unsupported(f"{op.name} in a branch that only some threads take", op)
    outer = partition.active_threads
    partition.active_threads = threads if outer is None else threads & outer
    results = yield from run_region(region, (), partition)
    partition.active_threads = outer
    return results


def _only_chooses(op: scf.IfOp) -> bool:
    return is_pure(op) and all(
        memory_of(result.type) is None or as_tensor(result.type) for result in op.results
    )


@executes_in_steps(tt.CallOp)
def call(op: tt.CallOp, partition: Partition) -> Steps:
    name = op.callee.string_value()
    callee = partition.program.functions.get(name)
    if callee is None or not callee.body.blocks or name in partition.calls:
        raise Unsupported(f"a call of @{name}, which has no body or calls itself")
    partition.calls[name] = op
    results = yield from run_region(callee.body, partition.passed_on(op.arguments), partition)
    del partition.calls[name]
    return results


@executes_in_steps(ttg.WarpSpecializeOp)
def warp_specialize(op: ttg.WarpSpecializeOp, partition: Partition) -> Steps:
    captures = partition.passed_on(op.explicit_captures)
    partition.perform(Rendezvous())
    workers = [Partition(partition.program, warps, partition) for warps in ints_of(op.partition_num_warps)]
    regions: Sequence[Region] = op.partition_regions
    partition.program.partitions += len(workers)
    results = yield from run_together(
        [
            run_region(op.default_region, (), partition),
            *(run_region(region, captures, worker) for region, worker in zip(regions, workers)),
        ]
    )
    partition.program.partitions -= len(workers)
    for actors in zip(partition.actors, *(worker.actors for worker in workers)):
        meet(actors)
    return results


def _int32(number: int) -> Value:
    return Value(np.array(number, np.int32))


@executes(tt.GetProgramIdOp)
def program_id(op: tt.GetProgramIdOp, partition: Partition) -> Value:
    return _int32(partition.program.index[int_of(op.axis)])


@executes(tt.GetNumProgramsOp)
def num_programs(op: tt.GetNumProgramsOp, partition: Partition) -> Value:
    return _int32(partition.program.grid[int_of(op.axis)])


@executes(proton.AllocateEventOp)
def allocate_event(op: proton.AllocateEventOp, partition: Partition) -> Value:
    return Value(np.zeros(shape_of(op.event.type), dtype_of(op.event.type)))


@executes(tt.AssertOp)
def check_assertion(op: tt.AssertOp, partition: Partition) -> None:
    holds = partition.value(op.condition).data
    if not holds.all():
        where = f" at element {np.argwhere(~holds)[0].tolist()}" if holds.ndim else ""
        partition.log.report(Fault(FaultKind.ASSERTION, op, f"assertion failed{where}: {op.message.data}"))


@executes(
    ttng.TMEMWaitOp,
    # Hints, and declarations that other ops read.
    llvm.AssumeOp,
    tt.PrintOp,
    proton.RecordOp,
    proton.EventOp,
    tt.GridDependencyWaitOp,
    tt.GridDependencyLaunchDependentsOp,
    ttng.AsyncTMAPrefetchOp,
    ttng.PrefetchOp,
    ttng.PrefetchTensormapOp,
    ttng.TCGen5GlobalAllocOp,
    tlx.StorageAliasSpecOp,
    tlx.ReuseGroupOp,
    tlx.SetBufferOverlapOp,
    tlx.AssertSameLayoutOp,
    tlx.AssertSameLayoutExpectedOp,
    tlx.DumpLayoutOp,
)
def no_effect(op: Operation, partition: Partition) -> None:
    return None
