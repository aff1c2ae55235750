"""Which slot of a ring of buffers each trip of a loop uses.

A pipelined loop counts its slots with loop-carried integers that start at constants and wrap round. They
have few states, so running them until a state repeats shows every trip that there can be.
"""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import Block, Operation, SSAValue

from tritonlite.analysis.memory.views import is_view
from tritonlite.analysis.values.integers import Evaluator, evaluator
from tritonlite.dialects import scf, ttg, ttng
from tritonlite.dialects.types import shape_of

COPIES = ttng.AnyTMALoad | ttg.AsyncCopyGlobalToLocalOp

_MOST_STATES = 256
_MOST_OPS = 64
_DEEP_RING = 3
"""Slots from which a copy has a whole trip to land in, even if it is issued last and awaited first."""


def slot_of(view: SSAValue) -> tuple[SSAValue, SSAValue] | None:
    """The ring, and the index of the slot that holds `view`."""
    while isinstance(op := view.owner, Operation) and is_view(op):
        if isinstance(op, ttg.MemDescIndexOp | ttg.MemDescSubviewOp) and not _is_view_of_view(op):
            whole = isinstance(op, ttg.MemDescIndexOp) or _takes_one_slot(op)
            return (op.src, op.operands[1]) if whole else None
        view = op.operands[0]
    return None


def is_in_deep_ring(view: SSAValue) -> bool:
    slot = slot_of(view)
    return slot is not None and shape_of(slot[0].type)[0] >= _DEEP_RING


def _is_view_of_view(op: Operation) -> bool:
    return isinstance(source := op.operands[0].owner, Operation) and is_view(source)


def _takes_one_slot(op: ttg.MemDescSubviewOp) -> bool:
    shape = shape_of(op.result.type)
    return len(shape) < len(op.offsets) or shape[0] == 1


def counter_values(loop: scf.ForOp, values: Sequence[SSAValue]) -> list[tuple[int, ...]] | None:
    """Per trip, up to and with the first that repeats an earlier one. None if they are not such counters."""
    if (counters := _Counters.of(loop, values)) is None:
        return None
    carried = counters.carried
    state = tuple(counters.value(init, {}) for init, _ in carried.values())
    trips: list[tuple[int, ...]] = []
    seen = set[tuple[int, ...]]()
    while len(trips) < _MOST_STATES:
        known = dict(zip(carried, state))
        trips.append(tuple(counters.value(value, known) for value in values))
        if state in seen:
            return trips
        seen.add(state)
        state = tuple(counters.value(given, known) for _, given in carried.values())
    return None


def share_a_slot(loop: scf.ForOp, first: SSAValue, second: SSAValue, trips_apart: int) -> bool | None:
    """Whether `first` on some trip is the slot of `second`, on that trip or the next. None if unknown."""
    ours, theirs = slot_of(first), slot_of(second)
    if ours is None or theirs is None or ours[0] is not theirs[0] or loop.is_ancestor(ours[0].owner):
        return None
    trips = counter_values(loop, [ours[1], theirs[1]])
    return (
        None if trips is None else any(now[0] == later[1] for now, later in zip(trips, trips[trips_apart:]))
    )


class _Counters:
    """The scalar arithmetic that leads from constants, round a loop, to some values."""

    def __init__(self) -> None:
        self.carried: dict[SSAValue, tuple[SSAValue, SSAValue]] = {}
        """Per argument of the loop, what it starts as and what it becomes."""
        self._steps: dict[SSAValue, tuple[Evaluator, Sequence[SSAValue]]] = {}

    @staticmethod
    def of(loop: scf.ForOp, values: Sequence[SSAValue]) -> _Counters | None:
        found, pending = _Counters(), list(values)
        arguments = dict[SSAValue, tuple[SSAValue, SSAValue]](
            zip(loop.iter_args, zip(loop.init_args, loop.terminator.values))
        )
        while pending:
            value = pending.pop()
            if value in found.carried or value in found._steps:
                continue
            if value in arguments:
                found.carried[value] = arguments[value]
                pending += arguments[value]
                continue
            op = value.owner
            if isinstance(op, Block) or len(found._steps) > _MOST_OPS or not (function := evaluator(op)):
                return None
            found._steps[value] = function, tuple(op.operands)
            pending += op.operands
        return found

    def value(self, value: SSAValue, known: dict[SSAValue, int]) -> int:
        if value not in known:
            function, operands = self._steps[value]
            known[value] = function([self.value(operand, known) for operand in operands])
        return known[value]
