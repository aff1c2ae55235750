"""Which asynchronous wgmmas may be in flight at each op, on any path: a `WorkQueue` for all runs at once."""

from __future__ import annotations

from itertools import zip_longest
from typing import cast

from xdsl.ir import Operation

from tritonlite.dialects import cf, events, ttg, ttng
from tritonlite.dialects.traits import events_of
from tritonlite.sync.paths import Paths, Point
from tritonlite.syntax.rules import int_of

Dot = ttng.WarpGroupDotOp
Wait = ttng.WarpGroupDotWaitOp

Queue = tuple[frozenset[Dot], ...]
"""Youngest first. Entry n holds each dot that, on some path, is in flight with n others issued after it."""

_LONGEST_QUEUE = 256
_FOLLOWED = (Dot, Wait, cf.BranchOp, cf.CondBranchOp)


def _merged(first: Queue, second: Queue) -> Queue:
    if not first or not second or first is second:
        return first or second
    return tuple(a | b for a, b in zip_longest(first, second, fillvalue=frozenset[Dot]()))


class InFlight:
    """Dots finish in the order of issue, and a wait lets only its youngest `pendings` run on."""

    def __init__(self, function: Operation) -> None:
        self.paths = Paths(function, lambda op: bool(op.regions) or isinstance(op, _FOLLOWED), Point)
        self.dots = [op for op in self.paths.ops if isinstance(op, Dot)]
        self.waits = [op for op in self.paths.ops if isinstance(op, Wait)]
        # No wait tells older entries apart, so they share the last one.
        self._length = min(max([0, *(int_of(wait.pendings) for wait in self.waits)]) + 1, _LONGEST_QUEUE)
        self._before = self.paths.before_ops(Queue(()), self._transfer, _merged) if self.dots else {}

    def before(self, op: Operation) -> Queue:
        return self._before.get(op, ())

    def runs_at(self, dot: Dot, op: Operation) -> bool:
        return any(dot in entry for entry in self.before(op))

    def is_same_stretch(self, first: Operation, second: Operation) -> bool:
        """No dot, wait or region comes between the two."""
        return self.paths.leading_to[first] == self.paths.leading_to[second]

    def after(self, op: Dot | Wait) -> Queue:
        return self._transfer(op, self.before(op))

    def _transfer(self, op: Operation, queue: Queue) -> Queue:
        if not isinstance(op, Dot | Wait):
            return () if isinstance(op, ttg.WarpSpecializePartitionsOp) else queue
        for event in events_of(op):
            if isinstance(event, events.Commit):
                queue = (frozenset({cast(Dot, op)}), *queue)
            elif isinstance(event, events.Wait) and event.left_running < self._length:
                queue = queue[: event.left_running]
        return queue if len(queue) <= self._length else (*queue[:-2], queue[-2] | queue[-1])


def next_wait(dot: Dot, before: Operation | None = None) -> Wait | None:
    """The first wait after `dot` in its block, unless another dot, a region or `before` comes first."""
    op = dot.next_op
    while op is not None and op is not before and not isinstance(op, Dot | Wait) and not _has_dots(op):
        op = op.next_op
    return op if isinstance(op, Wait) else None


def _has_dots(op: Operation) -> bool:
    return bool(op.regions) and any(isinstance(inner, Dot) for inner in op.walk())
