"""The registers and ring slots that are touched while an asynchronous wgmma may still use them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from enum import Enum
from typing import NamedTuple

from xdsl.ir import Block, Operation, SSAValue

from tritonlite.analysis.memory.parts import slot_of
from tritonlite.analysis.memory.registers import renames_registers
from tritonlite.analysis.values.contraction import fragile_ops
from tritonlite.analysis.values.trips import share_a_slot
from tritonlite.analysis.wgmma.hoisting import earliest_place
from tritonlite.analysis.wgmma.rings import COPIES
from tritonlite.dialects import arith, scf, ttg
from tritonlite.dialects.types import as_tensor
from tritonlite.graphs import reached
from tritonlite.ir.flow import Links, functions
from tritonlite.ir.order import ops_from
from tritonlite.sync.running_dots import Dot, InFlight, Wait
from tritonlite.syntax.rules import is_set


class RaceKind(Enum):
    OPERAND = "operand"
    """The op computes the next A into registers that the dot may still be reading."""
    ACCUMULATOR = "accumulator"
    """The op reads a result that the dot may still be writing."""
    SLOT = "slot"
    """The op refills shared memory that the dot may still be reading."""


class Race(NamedTuple):
    kind: RaceKind
    dot: Dot
    op: Operation
    value: SSAValue
    """What `op` writes or reads."""
    deadline: Operation | None = None
    """For an operand or a slot, the op before which a wait must retire the dot, if none does."""
    loose_cast: Operation | None = None
    """For an operand, the cast that needs a tether to stay behind that wait."""


def races(root: Operation) -> tuple[Race, ...]:
    """In the order of the dots. A loop computes each value into the same registers on every trip."""
    found: list[Race] = []
    for function in functions(root):
        registers = _Registers(flight := InFlight(function))
        for dot in flight.dots:
            if is_set(dot.is_async):
                found += (*registers.overwritten(dot), *registers.read_early(dot), *_refilled(dot, flight))
    return tuple(found)


def _refilled(dot: Dot, flight: InFlight) -> Iterator[Race]:
    """Triton makes a ring one slot too short for a dot when a `local_load` reads the same tile."""
    loop = dot.parent_op()
    for tile in dot.operands[:2]:
        while isinstance(tile.owner, ttg.MemDescTransOp):
            tile = tile.owner.src
        if not (
            isinstance(loop, scf.ForOp)
            and any(isinstance(use.operation, ttg.LocalLoadOp) for use in tile.uses)
        ):
            continue
        younger = 0
        for op in ops_from(dot.next_op):
            younger += isinstance(op, Dot)
            queue = flight.before(op)
            if not any(dot in entry for entry in queue[: younger + 1]):
                break
            if isinstance(op, COPIES) and share_a_slot(loop, slot_of(tile), slot_of(op.dst), 0):
                yield Race(RaceKind.SLOT, dot, op, op.dst, deadline=op)


class _Registers:
    """Follows values that share registers: through renaming ops, waits and control flow."""

    def __init__(self, flight: InFlight) -> None:
        self._flight = flight
        self._links = Links(flight.paths.ops)

    def overwritten(self, dot: Dot) -> Iterator[Race]:
        operand: list[SSAValue] = [dot.a] if as_tensor(dot.a.type) is not None else []
        for value in reached(operand, lambda value: self._writer(value)[1]):
            writer = self._writer(value)[0]
            if writer is not None and (race := self._race_with(dot, writer, value)):
                yield race

    def _race_with(self, dot: Dot, writer: Operation, value: SSAValue) -> Race | None:
        flight = self._flight
        earliest, cast = (writer, None) if writer.next_op is None else earliest_place(writer)
        is_loose = flight.runs_at(dot, earliest)
        holds = is_loose and cast is not None and not flight.is_same_stretch(earliest, cast)
        if holds and cast is not None and cast not in fragile_ops(ops_from(cast)):
            return Race(
                RaceKind.OPERAND, dot, writer, value, cast if flight.runs_at(dot, cast) else None, cast
            )
        if is_loose or flight.runs_at(dot, writer):
            return Race(RaceKind.OPERAND, dot, writer, value, earliest if is_loose else writer)
        return None

    def _writer(self, value: SSAValue) -> tuple[Operation | None, Sequence[SSAValue]]:
        """The op that writes the value's registers, if any does, and the values that may share them."""
        owner, givers = value.owner, self._links.givers(value)
        if isinstance(owner, Block):
            # The end of a trip copies a new value into a loop's argument.
            return (owner.last_op if givers and value not in givers else None), givers
        if renames_registers(owner):
            return None, list(owner.operands)
        if givers:
            return None, givers
        return (None if isinstance(owner, arith.ConstantOp) else owner), []

    def read_early(self, dot: Dot) -> Iterator[Race]:
        """Within one trip and on the way out of a loop: in a later trip the dot in flight is another."""

        def aliases(value: SSAValue) -> Iterator[SSAValue]:
            yield from (alias for alias in self._links.receivers(value) if self._still_running(alias, dot))
            yield from (
                result for use in value.uses if _passes_on(use.operation) for result in use.operation.results
            )

        for value in reached([dot.d], aliases):
            for user, index in ((use.operation, use.index) for use in value.uses):
                if not _passes_on(user) and _reads(user, index) and self._flight.runs_at(dot, user):
                    yield Race(RaceKind.ACCUMULATOR, dot, user, value)

    def _still_running(self, alias: SSAValue, dot: Dot) -> bool:
        owner = alias.owner
        if isinstance(owner, Wait):
            return any(dot in entry for entry in self._flight.after(owner))
        return isinstance(owner, Operation)


def _passes_on(op: Operation) -> bool:
    """Triton merges a select on a scalar into the `scf.if` that has the same condition."""
    return isinstance(op, arith.SelectOp) and as_tensor(op.condition.type) is None


def _reads(user: Operation, index: int) -> bool:
    if isinstance(user, Dot):
        return index == 0
    return not isinstance(user, Wait | scf.YieldOp | scf.ConditionOp | scf.ForOp | scf.WhileOp)
