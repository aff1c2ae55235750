"""Follows a state along every path of a function, for the questions that no single run can answer."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator
from typing import TypeVar

from xdsl.ir import Block, Operation, Region

from tritonlite.dialects import scf, ttg

_State = TypeVar("_State")


class Paths:
    """Its stops are the ops that `matter`, the ops with regions, and the terminators."""

    def __init__(self, function: Operation, matters: Callable[[Operation], bool]) -> None:
        self._function, self._matters = function, matters
        self.stops: dict[Block, list[Operation]] = {}
        self.next_stop: dict[Operation, Operation] = {}
        """For each op, the first stop of its block that is not before it."""
        self.mattering: list[Operation] = []
        """In program order."""
        self._index(function)

    def _index(self, parent: Operation) -> None:
        for block in (block for region in parent.regions for block in region.blocks):
            stops = self.stops[block] = []
            run: list[Operation] = []
            op = block.first_op
            while op is not None:
                run.append(op)
                following = op.next_op
                if matters := self._matters(op):
                    self.mattering.append(op)
                if matters or op.regions or following is None:
                    stops.append(op)
                    self.next_stop.update(dict.fromkeys(run, op))
                    run.clear()
                    self._index(op)
                op = following

    def solve(
        self,
        entry: _State,
        transfer: Callable[[Operation, _State], _State],
        join: Callable[[_State, _State], _State],
    ) -> dict[Operation, _State]:
        """The state before each stop that is reached. It goes breadth first, as Triton's own analyses do."""
        before: dict[Operation, _State] = {}
        waiting = deque[Operation]()

        def reach(stop: Operation, state: _State) -> None:
            joined = join(before[stop], state) if stop in before else state
            if stop not in before or joined != before[stop]:
                before[stop] = joined
                waiting.append(stop)

        for first in self._entries(self._function.regions[0]):
            reach(first, entry)
        while waiting:
            state = transfer(stop := waiting.popleft(), before[stop])
            while not stop.regions and (following := stop.next_op) is not None:
                before[stop := self.next_stop[following]] = state
                state = transfer(stop, state)
            for successor in self._into(stop) if stop.regions else self._out_of(stop):
                reach(successor, state)
        return before

    def _entries(self, *regions: Region) -> list[Operation]:
        return [
            stop for region in regions if region.first_block for stop in self.stops[region.first_block][:1]
        ]

    def _after(self, op: Operation) -> list[Operation]:
        return [] if op.next_op is None else [self.next_stop[op.next_op]]

    def _into(self, op: Operation) -> Iterator[Operation]:
        entries = self._entries(*(op.regions[:1] if isinstance(op, scf.WhileOp) else op.regions))
        yield from entries
        if len(entries) < 2 and not isinstance(op, scf.WhileOp):
            yield from self._after(op)

    def _out_of(self, terminator: Operation) -> Iterator[Operation]:
        parent = terminator.parent_op()
        if terminator.successors:
            yield from (self.stops[block][0] for block in terminator.successors)
        elif isinstance(parent, scf.WhileOp) and terminator.parent_region() is parent.after:
            yield from self._entries(parent.before)
        elif parent and parent is not self._function and not isinstance(terminator, ttg.WarpReturnOp):
            if isinstance(parent, scf.ForOp | scf.WhileOp):
                yield from self._entries(parent.regions[-1])
            yield from self._after(parent)
