"""Loops that only poll global memory, and so cannot end until someone else changes it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TypeGuard

from xdsl.ir import Operation, SSAValue

from tritonlite.analysis.programs import may_wait_for_another
from tritonlite.dialects import scf, tt
from tritonlite.dialects.events import Rendezvous
from tritonlite.dialects.traits import events_of, is_pure
from tritonlite.dialects.tt.memory import AtomicOp
from tritonlite.execute.faults import Fault, FaultKind
from tritonlite.execute.state import Partition, Runtime, Stalled
from tritonlite.execute.values import Value
from tritonlite.graphs import reached
from tritonlite.ir.flow import Links
from tritonlite.ir.nesting import op_of

_TRIPS_IN_A_TURN = 32


def _is_poll(op: object) -> TypeGuard[Operation]:
    if isinstance(op, tt.ElementwiseInlineAsmOp):
        text = op.asm_string.data
        return ".global" in text and ".shared" not in text
    return isinstance(op, tt.LoadOp | AtomicOp)


def until_memory_changes(partition: Partition, op: Operation, poll: Operation | None) -> Stalled:
    program, seen = partition.program, partition.program.memory.changes

    def deadlock() -> Fault:
        who = f"program {','.join(map(str, program.index))}"
        if poll is None:
            return Fault(FaultKind.DEADLOCK, op, f"the loop never ends in {who}, as its trips change nothing")
        message = f"{who} spins for ever: all programs have ended or wait too, so nothing can change its flag"
        return Fault(FaultKind.DEADLOCK, op, message, None if poll is op else poll, "it reads the flag here")

    return Stalled(lambda: poll is not None and program.memory.changes != seen, deadlock, poll is not None)


def _only_polls(op: Operation) -> bool:
    if isinstance(op, tt.ElementwiseInlineAsmOp):
        return (
            is_pure(op) or _is_poll(op) or ("[" not in op.asm_string.data and "%" not in op.asm_string.data)
        )
    if _is_poll(op) or isinstance(op, tt.StoreOp | scf.IfOp | scf.ForOp | scf.WhileOp):
        return True
    return is_pure(op) or events_of(op) == (Rendezvous(),)


class SpinWatch:
    """Follows one execution of a `while` loop."""

    def __init__(self, loop: scf.WhileOp, partition: Partition) -> None:
        self._loop, self._partition = loop, partition
        self._changes, self._carried = -1, list[Runtime]()
        self._trips = 0

    def wait(self, carried: Sequence[Runtime]) -> Stalled | None:
        """At the start of each trip."""
        self._trips += 1
        return self._idle_wait(carried) or self._end_of_turn()

    def _end_of_turn(self) -> Stalled | None:
        """A spin that also counts its trips never repeats one, and must still let the other programs run."""
        if self._trips % _TRIPS_IN_A_TURN or not may_wait_for_another(self._loop):
            return None
        progress, wait = (
            self._partition.program.progress,
            until_memory_changes(self._partition, self._loop, self._loop),
        )
        stalls = progress.stalls
        return replace(wait, ready=lambda: wait.ready() or progress.stalls != stalls)

    def _idle_wait(self, carried: Sequence[Runtime]) -> Stalled | None:
        """What to wait for, if this trip could only repeat the last."""
        changes, earlier = self._partition.program.memory.changes, self._carried
        is_unchanged, self._changes, self._carried = changes == self._changes, changes, list(carried)
        if not is_unchanged or self._steering is None:
            return None
        names = self._loop.before.block.args
        if any(name in self._steering and not _same(*pair) for name, *pair in zip(names, earlier, carried)):
            return None
        polls = (value.owner for value in self._steering if _is_poll(value.owner))
        return until_memory_changes(self._partition, self._loop, next(polls, None))

    @cached_property
    def _steering(self) -> dict[SSAValue, None] | None:
        """All that decides what a trip does, as a count of trips may not. None if the loop is no spin."""
        loop = self._loop
        if not all(map(_only_polls, loop.walk())):
            return None
        links = Links(loop.walk())

        def sources(value: SSAValue) -> Iterator[SSAValue]:
            if loop.is_ancestor(maker := op_of(value)):
                yield from links.givers(value)
                yield from maker.operands if not maker.regions else _controls(maker)

        def roots(op: Operation) -> Sequence[SSAValue]:
            return _controls(op) if op.regions else () if is_pure(op) else op.operands

        found = reached((value for op in loop.walk() for value in roots(op)), sources)
        return dict.fromkeys(value for value in found if loop.is_ancestor(op_of(value)))


def _controls(op: Operation) -> Sequence[SSAValue]:
    if isinstance(op, scf.WhileOp):
        return [last.condition for last in op.before.ops if isinstance(last, scf.ConditionOp)]
    if isinstance(op, scf.ForOp):
        return op.lower_bound, op.upper_bound, op.step
    return op.operands


def _same(one: Runtime, other: Runtime) -> bool:
    if isinstance(one, Value) and isinstance(other, Value):
        return one.data.tobytes() == other.data.tobytes()
    return one is other
