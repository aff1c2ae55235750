"""How the values of a loop change from trip to trip."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple, TypeGuard

from xdsl.ir import BlockArgument, Operation, SSAValue

from tritonlite.analysis.memory.parts import Offset, Slot
from tritonlite.analysis.values.facts import AxisFacts
from tritonlite.analysis.values.formulas import Formula
from tritonlite.dialects import arith, scf, tt
from tritonlite.dialects.traits import is_pure
from tritonlite.graphs import reached
from tritonlite.syntax.rules import is_set

_MOST_STATES = 256
_MOST_STEPS = 64


class Counters(NamedTuple):
    """Some integers on every trip that there can be: after the last of `trips` comes number `again`."""

    trips: list[tuple[int, ...]]
    again: int

    def on(self, trip: int) -> tuple[int, ...]:
        period = len(self.trips) - self.again
        return self.trips[min(trip, self.again + (trip - self.again) % period)]


def is_carried(value: SSAValue, loop: scf.ForOp) -> TypeGuard[BlockArgument]:
    return isinstance(value, BlockArgument) and value.index > 0 and value.block.parent is loop.body


def known_trips(loop: scf.ForOp) -> int | None:
    first, end, step = map(arith.constant_value, loop.operands[:3])
    if first is None or end is None or not step or is_set(loop.unsigned):
        return None
    return len(range(int(first), int(end), int(step)))


def guarded_end(loop: scf.ForOp) -> SSAValue | None:
    """Where it ends if it runs at all, if its upper bound is a choice between that and its lower bound."""
    match choice := loop.upper_bound.owner:
        case arith.SelectOp() if choice.false_value is loop.lower_bound:
            return choice.true_value
        case _:
            return None


def most_left_over(loop: scf.ForOp, facts_of: Callable[[SSAValue], AxisFacts]) -> int | None:
    """Its trips, if a loop of longer steps ran up to its own end rounded down, as an unrolled one does."""
    start, step = loop.lower_bound, facts_of(loop.step).constant
    loops = (use.operation for use in start.uses if isinstance(use.operation, scf.ForOp))
    longest = max(
        (facts_of(each.step).constant or 0 for each in loops if each.upper_bound is start), default=0
    )
    if not (step and longest > step > 0):
        return None
    sources = reached(
        [start], lambda value: value.owner.operands if isinstance(value.owner, Operation) else ()
    )
    return (longest - 1) // step if (guarded_end(loop) or loop.upper_bound) in sources else None


class Trips:
    def __init__(self, loop: scf.ForOp) -> None:
        self.loop = loop

    @cached_property
    def changing(self) -> set[SSAValue]:
        """The values of the body that may differ between trips."""
        found = set[SSAValue](self.loop.body.block.args)
        for op in self.loop.body.block.ops:
            if op.regions or not is_pure(op) or not found.isdisjoint(op.operands):
                found.update(op.results)
        return found

    def first(self, carried: BlockArgument) -> SSAValue:
        return self.loop.operands[carried.index + 2]

    def following(self, carried: BlockArgument) -> SSAValue:
        return self.loop.terminator.operands[carried.index - 1]

    def steps(self, carried: BlockArgument) -> list[Operation] | None:
        """The ops that add the same amounts to `carried` on every trip, if that is all that happens to it."""
        value, found = self.following(carried), list[Operation]()
        while value is not carried:
            op = value.owner
            if not isinstance(op, arith.AddIOp | arith.SubIOp | tt.AddPtrOp):
                return None
            moving = [index for index, operand in enumerate(op.operands) if operand in self.changing]
            if moving != [0] and not (moving == [1] and isinstance(op, arith.AddIOp)):
                return None
            found.append(op)
            value = op.operands[moving[0]]
        return found

    def amount(self, step: Operation) -> SSAValue:
        return next(operand for operand in step.operands if operand not in self.changing)

    def counters(self, numbers: Sequence[Offset]) -> Counters | None:
        """For integers that depend only on counters that start at constants and wrap round, as a ring's do.

        Those have few states, so running them until a state repeats shows every trip.
        """
        values = [number for number in numbers if not isinstance(number, int)]
        closure = Formula(
            values, renamed=lambda value: self.following(value) if is_carried(value, self.loop) else None
        )
        carried = [value for value in closure.steps if is_carried(value, self.loop)]
        firsts, following = [*map(self.first, carried)], [*map(self.following, carried)]
        if closure.inputs or len(closure.steps) > _MOST_STEPS or (start := Formula(firsts)).inputs:
            return None
        trip, known = Formula([*values, *following]), start.run({})
        state = tuple(known[value] for value in firsts)
        trips: dict[tuple[int, ...], tuple[int, ...]] = {}
        while state not in trips and len(trips) < _MOST_STATES:
            known = trip.run(dict(zip(carried, state)))
            trips[state] = tuple(at if isinstance(at, int) else known[at] for at in numbers)
            state = tuple(known[value] for value in following)
        return Counters(list(trips.values()), list(trips).index(state)) if state in trips else None


def share_a_slot(loop: scf.ForOp, first: Slot | None, second: Slot | None, trips: int) -> bool | None:
    """Whether `first` is ever what `second` is that many trips later. None if unknown."""
    if not (first and second and first.ring is second.ring) or loop.is_ancestor(first.ring.owner):
        return None
    if (counters := Trips(loop).counters([first.number, second.number])) is None:
        return None
    return any(now == counters.on(trip + trips)[1] for trip, (now, _) in enumerate(counters.trips))
