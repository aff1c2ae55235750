"""Which asynchronous wgmmas may be in flight at each op."""

from __future__ import annotations

from itertools import zip_longest

from xdsl.ir import Block, Operation, Region

from tritonlite.dialects import scf, ttg, ttng
from tritonlite.syntax.rules import int_of, is_set

Dot = ttng.WarpGroupDotOp
Wait = ttng.WarpGroupDotWaitOp

Queue = tuple[frozenset[Dot], ...]
"""Youngest first. Entry n holds each dot that, on some path, is in flight with n others issued after it."""

_LONGEST_QUEUE = 256


def _merged(first: Queue, second: Queue) -> Queue:
    if not first or not second or first is second:
        return first or second
    return tuple(a | b for a, b in zip_longest(first, second, fillvalue=frozenset[Dot]()))


class InFlight:
    """Dots finish in the order of issue, and a wait lets only its youngest `pendings` run on."""

    def __init__(self, function: Operation) -> None:
        self.dots: list[Dot] = []
        self.waits: list[Wait] = []
        self.events: dict[Block, list[Operation]] = {}
        """The dots, waits, ops with regions and terminator: only they change what is in flight."""
        self._next_event: dict[Operation, Operation] = {}
        self._index(function)
        # No wait tells older entries apart, so they share the last one.
        self._length = min(max([0, *(int_of(wait.pendings) for wait in self.waits)]) + 1, _LONGEST_QUEUE)
        self._before: dict[Operation | None, Queue] = {}
        self._entries: dict[Block, Queue] = {}
        self._exits: dict[Region, Queue] = {}
        self._region(function.regions[0], ())

    def _index(self, parent: Operation) -> None:
        if isinstance(parent, Dot):
            self.dots.append(parent)
        elif isinstance(parent, Wait):
            self.waits.append(parent)
        for block in (block for region in parent.regions for block in region.blocks):
            events = self.events[block] = []
            run: list[Operation] = []
            op = block.first_op
            while op is not None:
                run.append(op)
                following = op.next_op
                if op.regions or following is None or isinstance(op, (Dot, Wait)):
                    events.append(op)
                    self._next_event.update(dict.fromkeys(run, op))
                    run.clear()
                    self._index(op)
                op = following

    def before(self, op: Operation) -> Queue:
        return self._before.get(self._next_event.get(op), ())

    def runs_at(self, dot: Dot, op: Operation) -> bool:
        return any(dot in entry for entry in self.before(op))

    def is_same_stretch(self, first: Operation, second: Operation) -> bool:
        """No dot, wait or region comes between the two."""
        return self._next_event[first] is self._next_event[second]

    def after(self, op: Dot | Wait) -> Queue:
        queue = self.before(op)
        if isinstance(op, Wait):
            pendings = max(0, int_of(op.pendings))
            return queue[:pendings] if pendings < self._length else queue
        if not is_set(op.is_async):
            return ()
        queue = (frozenset({op}), *queue)
        return queue if len(queue) <= self._length else (*queue[:-2], queue[-2] | queue[-1])

    def _region(self, region: Region, queue: Queue) -> Queue:
        pending = [(region.first_block, queue)] if region.first_block else []
        while pending:
            block, queue = pending.pop()
            known = self._entries.get(block)
            queue = _merged(known or (), queue)
            if queue == known:
                continue
            self._entries[block] = queue
            for op in self.events[block]:
                self._before[op] = queue
                if isinstance(op, Dot | Wait):
                    queue = self.after(op)
                elif op.regions:
                    queue = self._nested(op, queue)
            if block.last_op is not None and block.last_op.successors:
                pending += ((successor, queue) for successor in block.last_op.successors)
            else:
                self._exits[region] = _merged(self._exits.get(region, ()), queue)
        return self._exits.get(region, queue)

    def _nested(self, op: Operation, queue: Queue) -> Queue:
        if isinstance(op, scf.ForOp | scf.WhileOp):
            while True:
                reached = queue
                for region in op.regions:
                    reached = _merged(reached, self._region(region, reached))
                if reached == queue:
                    return queue
                queue = reached
        if isinstance(op, ttg.WarpSpecializeOp):
            for region in op.partition_regions:
                self._region(region, ())
            return self._region(op.default_region, queue)
        reached: Queue = ()
        for region in op.regions:
            reached = _merged(reached, self._region(region, queue))
        return reached


def next_wait(dot: Dot, before: Operation | None = None) -> Wait | None:
    """The first wait after `dot` in its block, unless another dot, a region or `before` comes first."""
    op = dot.next_op
    while op is not None and op is not before and not isinstance(op, Dot | Wait) and not _has_dots(op):
        op = op.next_op
    return op if isinstance(op, Wait) else None


def _has_dots(op: Operation) -> bool:
    return bool(op.regions) and any(isinstance(inner, Dot) for inner in op.walk())
