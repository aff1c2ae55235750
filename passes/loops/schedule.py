"""A loop's schedule as data: in which order the ops of its body run, and for which trip.

One round of the scheduled loop runs the ops of stage 0 for trip t, and those `ahead` for trip t + 1:

    as written   [load t, dot t]   [load t+1, dot t+1]
    scheduled    load 0   [dot t, load t+1]   [dot t+1, load t+2]

A policy moves ops about in a schedule, `obstacle` holds the result against the dependence graph, and
`expander.expand` writes it out. Which warps run what is a `Partitioning`, for `partitions.team` to write out.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate

from xdsl.ir import Operation, SSAValue

from tritonlite.analysis.dependence.graph import Dependences, Edge, EdgeKind
from tritonlite.analysis.memory.registers import renames_registers
from tritonlite.analysis.memory.views import is_view
from tritonlite.analysis.values.contraction import MAY_ROUND_DIFFERENTLY, Sum, terms_of
from tritonlite.dialects import scf, tt, ttg, ttng
from tritonlite.dialects.traits import is_pure
from tritonlite.ir.order import ops_from
from tritonlite.ir.slices import forward_slice, used_by
from tritonlite.sync.running_dots import Dot
from tritonlite.syntax.rules import int_of

_HARMLESS_FOR_NO_TRIP = ttng.WaitBarrierOp | tt.LoadOp | ttg.LocalLoadOp | ttg.AsyncWaitOp


class Unschedulable(Exception):
    """Why a loop is left as it is. The message ends a remark."""

    def __init__(self, op: Operation, reason: str) -> None:
        super().__init__(reason)
        self.op = op


def is_cheap(op: Operation) -> bool:
    """It may run a second time, and for a trip that never comes."""
    shuffles = isinstance(op, tt.ReduceOp | tt.ScanOp | ttg.ConvertLayoutOp) and not renames_registers(op)
    return is_pure(op) and not shuffles


@dataclass(frozen=True)
class Partitioning:
    """The copies of these loops' tiles go to a producer, and all else to the consumers."""

    loops: Sequence[scf.ForOp]
    """Of one block, in order."""
    consumers: int
    """1 for all of the kernel's warps together, or else one for each warpgroup, with its share of rows."""
    slots: int
    """By how many trips the producer may be ahead."""


@dataclass(frozen=True, eq=False)
class LoopSchedule:
    loop: scf.ForOp
    order: tuple[Operation, ...]
    """All of the body, with the terminator last."""
    ahead: frozenset[Operation] = frozenset()
    lacks_waits: bool = False
    """Its dots count as synchronous, and may be moved. The expander gives them waits."""

    @staticmethod
    def of(loop: scf.ForOp) -> LoopSchedule:
        """As it is written."""
        return LoopSchedule(loop, tuple(ops_from(loop.body.block.first_op)))

    @cached_property
    def place(self) -> dict[Operation, int]:
        return {op: index for index, op in enumerate(self.order)}

    def between(self, first: Operation, last: Operation) -> tuple[Operation, ...]:
        """Without those two."""
        return self.order[self.place[first] + 1 : self.place[last]]

    def after(self, op: Operation) -> Operation:
        return self.order[self.place[op] + 1]

    def moved_up(self, ops: Collection[Operation], before: Operation) -> LoopSchedule | None:
        """With the pure ops that they need. None if they need another."""
        start = self.place[before]
        moving = self._makers(start, (), ops)
        return None if moving is None else replace(self, order=self._with(moving, start))

    def lined_up(self, runs: Mapping[Operation, Sequence[Operation]]) -> LoopSchedule:
        """With each run of ops right behind its key."""
        moving = {op for run in runs.values() for op in run}
        order = (each for op in self.order if op not in moving for each in (op, *runs.get(op, ())))
        return replace(self, order=tuple(order))

    def moved_ahead(self, ops: Sequence[Operation], before: Operation) -> LoopSchedule | None:
        """They run there for the next trip. None if what they need of that trip cannot be had by then."""
        ahead, start = replace(self, ahead=self.ahead | {*ops}), self.place[before]
        if not all(map(is_cheap, ahead.recomputed)):
            return None
        needed = {used for op in (*ops, *ahead.recomputed) for used in used_by(op)}
        yields = (new for old, new in zip(self.loop.iter_args, self.loop.terminator.values) if old in needed)
        makers = ahead._makers(start, yields, ())
        return None if makers is None else replace(ahead, order=self._with([*makers, *ops], start))

    def _makers(
        self, start: int, values: Iterable[SSAValue], movable: Collection[Operation]
    ) -> list[Operation] | None:
        wanted, found = {*movable, *(value.owner for value in values)}, list[Operation]()
        for op in reversed(self.order[start:]):
            if op in wanted and op not in self.ahead:
                if not is_pure(op) and op not in movable:
                    return None
                found.append(op)
                wanted.update(used.owner for used in used_by(op))
        return found[::-1]

    def _with(self, ops: Sequence[Operation], start: int) -> tuple[Operation, ...]:
        moving = set(ops)
        before, after = (
            [op for op in part if op not in moving] for part in (self.order[:start], self.order[start:])
        )
        return (*before, *ops, *after)

    @cached_property
    def recomputed(self) -> dict[Operation, int]:
        """The ops of stage 0 that those ahead need for their own trip, and the first place that does."""
        needed = {
            used.owner: self.place[op]
            for op in reversed(self.order)
            if op in self.ahead
            for used in used_by(op)
        }
        found: dict[Operation, int] = {}
        for op in reversed(ops_from(self.loop.body.block.first_op)):
            if op in needed and op not in self.ahead:
                found[op] = needed[op]
                needed |= {
                    used.owner: min(found[op], needed.get(used.owner, found[op])) for used in used_by(op)
                }
        return dict(reversed(found.items()))

    @cached_property
    def is_peeled(self) -> bool:
        """Something ahead must not run for a trip that never comes. So the last trip leaves the loop too."""
        return not all(is_pure(op) or isinstance(op, _HARMLESS_FOR_NO_TRIP) for op in self.ahead)

    @cached_property
    def groups_left(self) -> dict[ttg.AsyncWaitOp, tuple[int, int, int]]:
        """The cp.async groups that each wait may leave unfinished before, inside and after the loop."""
        written = ops_from(self.loop.body.block.first_op)
        commits = {op for op in written if isinstance(op, ttg.AsyncCommitGroupOp)}
        ahead = commits & self.ahead

        def so_far(ops: Sequence[Operation], counted: Collection[Operation]) -> dict[Operation, int]:
            return dict(zip(ops, accumulate(int(op in counted) for op in ops)))

        before, ahead_before = so_far(written, commits), so_far(written, ahead)
        now, others_now = so_far(self.order, commits), so_far(self.order, commits - ahead)
        found: dict[ttg.AsyncWaitOp, tuple[int, int, int]] = {}
        for wait in (op for op in written if isinstance(op, ttg.AsyncWaitOp)):
            fewest = int_of(wait.num) - before[wait]
            inside = fewest + len(ahead) - len(commits) * (wait in self.ahead) + now[wait]
            first, last = fewest + ahead_before[wait], fewest + len(ahead) + others_now[wait]
            found[wait] = max(first, 0), inside, max(last, 0)
        return found

    def obstacle(self, graph: Dependences, excused: Callable[[Edge], bool] = lambda _: False) -> str | None:
        """Why the loop would not do the same in this schedule, or None."""
        for user, maker in self._uses_of_later_values():
            return f"'{user.name}' must stay after the '{maker.name}', whose result it uses"
        places = {op: (-(op in self.ahead), index) for op, index in self.place.items()}
        for edge in graph.broken_edges(self.loop, places):
            if not (edge.kind is EdgeKind.VALUE or self._is_recounted(edge) or excused(edge)):
                return edge.reason
        for op in self.order:
            if isinstance(op, ttg.AsyncWaitOp) and self.groups_left[op][1] < 0:
                return "it would wait for copies that have not been issued"
            if isinstance(op, ttg.LocalAllocOp) and op in self.ahead and self._is_used_late(op):
                return "a buffer would have to hold two trips' tiles"
            if isinstance(op, Sum) and op not in self.ahead and self._takes_product_from_ahead(op):
                return MAY_ROUND_DIFFERENTLY
        return None

    def _uses_of_later_values(self) -> Iterator[tuple[Operation, Operation]]:
        """The graph cannot say, since a recomputed op runs in both stages."""
        handed_on = dict[SSAValue, SSAValue](zip(self.loop.iter_args, self.loop.terminator.values))
        for op, place in self.place.items():
            first_need = place if op in self.ahead else self.recomputed.get(op)
            for used in used_by(op):
                maker = handed_on.get(used, used).owner
                if not isinstance(maker, Operation) or maker not in self.place:
                    continue
                if used in handed_on or maker in self.ahead:
                    is_of_this_round = (used in handed_on) != (maker in self.ahead)
                    is_late = is_of_this_round and first_need is not None and self.place[maker] >= first_need
                else:
                    is_late = not is_cheap(maker) if first_need is not None else False
                    is_late |= op not in self.ahead and self.place[maker] > place
                if is_late:
                    yield op, maker

    def _is_recounted(self, edge: Edge) -> bool:
        is_of_copies = isinstance(edge.first, ttg.AsyncWaitOp) or isinstance(edge.second, ttg.AsyncWaitOp)
        is_of_dots = self.lacks_waits and isinstance(edge.first, Dot)
        return edge.kind is EdgeKind.COUNT and (is_of_copies or is_of_dots)

    def _is_used_late(self, alloc: ttg.LocalAllocOp) -> bool:
        users = forward_slice(alloc.results, self.loop.body.block, through=is_view)
        return any(op not in self.ahead and not is_view(op) for op in users)

    def _takes_product_from_ahead(self, total: Sum) -> bool:
        return any(
            term.product in self.ahead or (term.product.parent is total.parent and used.owner in self.ahead)
            for used in total.operands
            for term in terms_of(used)
        )
