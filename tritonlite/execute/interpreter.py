"""Steps through blocks, calling each op's handler, and takes turns between partitions."""

from __future__ import annotations

from collections.abc import Callable, Generator, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from xdsl.ir import Block, Operation, Region

from tritonlite.dialects import cf
from tritonlite.dialects.events import Access, Allocate, Deliver, Free, Opaque, Ordered
from tritonlite.dialects.types import ASYNC_TOKEN
from tritonlite.execute.barriers import perform
from tritonlite.execute.errors import Unsupported
from tritonlite.execute.faults import Halt
from tritonlite.execute.state import Partition, Runtime, Stalled, Steps
from tritonlite.layout.errors import LayoutError
from tritonlite.syntax.verbatim import written_name

Outcome = Runtime | list[Runtime]
_Result = TypeVar("_Result")
_Handler = TypeVar("_Handler", bound=Callable[[Any, Partition], Outcome])
_Waiter = TypeVar("_Waiter", bound=Callable[[Any, Partition], Steps])

_DEFINE_IT = "give it a function with @executes, in a file for --load (docs/new-ops.md)"
_NEEDS_A_HANDLER = Access | Allocate | Free | Deliver | Opaque | Ordered
_HANDLERS: dict[type[Operation], Callable[[Any, Partition], Outcome]] = {}
_WAITERS: dict[type[Operation], Callable[[Any, Partition], Steps]] = {}


def executes(*kinds: type[Operation]) -> Callable[[_Handler], _Handler]:
    """Registers the meaning of ops that finish at once."""

    def register(handler: _Handler) -> _Handler:
        _HANDLERS.update(dict.fromkeys(kinds, handler))
        return handler

    return register


def executes_in_steps(*kinds: type[Operation]) -> Callable[[_Waiter], _Waiter]:
    """Registers the meaning of ops that may wait, or that hold ops that may."""

    def register(waiter: _Waiter) -> _Waiter:
        _WAITERS.update(dict.fromkeys(kinds, waiter))
        return waiter

    return register


def run_events(op: Operation, partition: Partition) -> Steps:
    """An op that only synchronizes needs no handler. Its tokens are for the compiler."""
    events = partition.program.lowering.events.get(op, ())
    computes = op.regions or any(result.type != ASYNC_TOKEN for result in op.results)
    if computes or any(isinstance(event, _NEEDS_A_HANDLER) for event in events):
        raise Unsupported(f"the op '{written_name(op)}'", fix=_DEFINE_IT)
    if partition.holds(getattr(op, "pred", None)):
        yield from perform(op, events, partition)
    return ()


def execute(op: Operation, partition: Partition) -> None:
    """Runs an op that finishes at once, and binds its results."""
    if (handler := _HANDLERS.get(op.__class__)) is None:
        return partition.bind(op.results, run_to_end(run_events(op, partition)))
    outcome = handler(op, partition)
    return partition.bind(op.results, outcome if isinstance(outcome, list) else (outcome,))


def run_region(region: Region, arguments: Sequence[Runtime], partition: Partition) -> Steps:
    """Returns the operands of the terminator that leaves the region."""
    block = region.first_block
    while block is not None:
        partition.program.progress.enter(block)
        partition.bind(block.args, arguments)
        last = yield from run_block(block, partition)
        partition.op = last
        if isinstance(last, cf.BranchOp):
            block, operands = last.dest, last.dest_operands
        elif isinstance(last, cf.CondBranchOp) and partition.holds(last.condition):
            block, operands = last.true_dest, last.true_operands
        elif isinstance(last, cf.CondBranchOp):
            block, operands = last.false_dest, last.false_operands
        else:
            return partition.passed_on(last.operands)
        arguments = partition.passed_on(operands)
        partition.count_trip(last)
        yield None
    return ()


def run_block(block: Block, partition: Partition) -> Generator[Stalled | None, None, Operation]:
    """Returns the terminator, which it does not execute."""
    op = block.first_op
    assert op is not None
    before, after = partition.program.lowering.before, partition.program.lowering.after
    peers = partition.program.peers
    while (following := op.next_op) is not None:
        if peers and op in peers.hoisted:
            op = following
            continue
        partition.op = op
        if op in before:
            yield from perform(op, before[op], partition)
        try:
            if op.__class__ in _HANDLERS:
                execute(op, partition)
            else:
                partition.bind(op.results, (yield from _WAITERS.get(op.__class__, run_events)(op, partition)))
        except Unsupported as refusal:
            refusal.op = refusal.op or op
            raise
        except (LayoutError, MemoryError) as error:
            reason = error if isinstance(error, LayoutError) else "it needs more memory than there is"
            raise Unsupported(f"{op.name}, as {reason}", op) from error
        if op in after:
            yield from perform(op, after[op], partition)
        op = following
    return op


def run_to_end(steps: Generator[Stalled | None, None, _Result]) -> _Result:
    """With nothing else to run, a wait that is not over is a deadlock."""
    try:
        while True:
            blocked = next(steps)
            if blocked is not None and not blocked.ready():
                raise Halt(blocked.deadlock())
    except StopIteration as finished:
        return finished.value


def run_together(partitions: Sequence[Steps]) -> Steps:
    """Runs each until it has to wait. Returns the results of the first."""
    waiting: dict[Steps, Stalled | None] = dict.fromkeys(partitions)
    results: Sequence[Runtime] = ()
    while waiting:
        runnable = [steps for steps, blocked in waiting.items() if blocked is None or blocked.ready()]
        if not runnable:
            yield _any_of([blocked for blocked in waiting.values() if blocked])
        for steps in runnable:
            try:
                waiting[steps] = next(steps)
            except StopIteration as finished:
                del waiting[steps]
                results = finished.value if steps is partitions[0] else results
    return results


def _any_of(waits: Sequence[Stalled]) -> Stalled:
    """Where one polls global memory, the others most likely wait for it. A cluster barrier waits for all."""
    cause = min(waits, key=lambda each: (not each.on_global_memory, each.on_whole_cluster))
    return replace(cause, ready=lambda: any(each.ready() for each in waits))
