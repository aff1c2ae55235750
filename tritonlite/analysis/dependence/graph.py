"""Which ops must stay in order, and why.

    graph = Dependences(function)
    if edge := graph.why_not_before(load, crossed):
        remark(load, f"not moved: {edge.reason}")

Moving or copying ops leaves a graph true, unless they are wgmmas or their waits. It covers memory and
synchronization; the registers that a running wgmma uses are `repair-hazards`' to protect.
"""

from __future__ import annotations

from bisect import insort
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cache, cached_property
from heapq import merge
from itertools import takewhile
from operator import itemgetter
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from tritonlite.analysis.dependence.contacts import Contact, Contacts
from tritonlite.analysis.dependence.rules import RULES, Act, EdgeKind, OrderRule
from tritonlite.analysis.values.contraction import fragile_ops
from tritonlite.analysis.values.trips import Trips, is_carried, share_a_slot
from tritonlite.dialects import scf
from tritonlite.ir.slices import used_by

__all__ = ["Crossing", "Dependences", "Edge", "EdgeKind"]

Rank = tuple[float, ...]
_RULES_INTO = {
    act: [(first, rule) for rule in RULES if act in rule.seconds for first in sorted(rule.firsts)]
    for act in Act
}


class Edge(NamedTuple):
    """`first` must stay before the `second` that runs `trips` trips of their loop later."""

    first: Operation
    second: Operation
    trips: int
    kind: EdgeKind
    reason: str


class Dependences(Contacts):
    """Of the ops of one function. An op with regions counts for all that it holds."""

    def __init__(self, function: Operation) -> None:
        super().__init__(function)
        self.share_a_slot = cache(share_a_slot)

    @cached_property
    def fragile(self) -> set[Operation]:
        """The ops that must stay as they are, or a sum may be rounded differently."""
        return fragile_ops(self.function.walk())

    def edge(self, first: Operation, second: Operation, trips: int = 0) -> Edge | None:
        """What keeps two ops in order, other than a value."""
        return self.why_not_before(second, [first], trips)

    def why_not_before(self, op: Operation, crossed: Iterable[Operation], trips: int = 0) -> Edge | None:
        """From the last of `crossed` that `op` may not pass. Its operands are the caller's to bring."""
        return Crossing(self, crossed).nearest(op, trips)

    def why_not_after(self, op: Operation, crossed: Iterable[Operation], trips: int = 0) -> Edge | None:
        """To the first of `crossed` that `op` may not pass. Its users are the caller's to bring."""
        moving = Crossing(self, [op])
        return next((edge for other in crossed if (edge := moving.nearest(other, trips))), None)

    def edges_into(self, op: Operation, most_trips: int = 1) -> list[Edge]:
        """From the ops of its block, each at its least distance. Only an `scf.for` has earlier trips."""
        assert op.parent is not None
        body = list(op.parent.ops)
        found = [_use(maker, op, trips) for maker, trips in _makers(op)]
        found += Crossing(self, body[: body.index(op)]).edges(op)
        if isinstance(op.parent_op(), scf.ForOp):
            whole = Crossing(self, body)
            found += (edge for trips in range(1, most_trips + 1) for edge in whole.edges(op, trips))
        nearest: dict[tuple[Operation, EdgeKind], Edge] = {}
        for edge in sorted(found, key=lambda edge: edge.trips):
            nearest.setdefault((edge.first, edge.kind), edge)
        return [edge for edge in nearest.values() if edge.trips <= most_trips]

    def broken_edges(self, loop: scf.ForOp, places: Mapping[Operation, tuple[int, float]]) -> Iterator[Edge]:
        """Those that a schedule turns round. An op at `(stage, order)` does trip t in round t + stage.

        An op that has no place is in stage 0, with its index in the body as its order.
        """
        body = list(loop.body.block.ops)[:-1]
        ranks = {op: (*places.get(op, (0, index)), index) for index, op in enumerate(body)}
        before = Crossing(self)
        for op, rank in ranks.items():
            for maker, trips in dict.fromkeys(_makers(op)):
                if ranks[maker] > (rank[0] + trips, *rank[1:]):
                    yield _use(maker, op, trips)
            yield from before.edges(op, above=rank)
            before.add(op, rank)
        last_stage = max((rank[0] for rank in ranks.values()), default=0)
        for op, (stage, *order) in ranks.items():
            for trips in range(1, int(last_stage - stage) + 1):
                yield from before.edges(op, trips, above=(stage + trips, *order))


def _makers(op: Operation) -> Iterator[tuple[Operation, int]]:
    """The ops of its block whose results it uses, each with the number of trips since."""
    loop = op.parent_op()
    for value in used_by(op):
        carriers: list[SSAValue] = []
        while isinstance(loop, scf.ForOp) and is_carried(value, loop) and value not in carriers:
            carriers.append(value)
            value = Trips(loop).following(value)
        if isinstance(maker := value.owner, Operation) and maker.parent is op.parent:
            yield maker, len(carriers)


def _use(maker: Operation, user: Operation, trips: int) -> Edge:
    return Edge(maker, user, trips, EdgeKind.VALUE, _reason(maker, user, trips, "whose result it uses"))


def _reason(first: Operation, second: Operation, trips: int, why: str) -> str:
    when = ("", " of the trip before", f" of {trips} trips before")[min(trips, 2)]
    return f"'{second.name}' must stay after the '{first.name}'{when}, {why}"


_Entry = tuple[Rank, Operation, Contact]


class Crossing:
    """Ops that later ones may want to pass, filed by what they touch, so that asking takes no walk."""

    def __init__(self, graph: Dependences, ops: Iterable[Operation] = ()) -> None:
        self._graph = graph
        self._files = defaultdict[Act, dict[tuple[object, SSAValue | None], list[_Entry]]](dict)
        for index, op in enumerate(ops):
            self.add(op, (index,))

    def add(self, op: Operation, rank: Rank) -> None:
        for contact in self._graph.of(op):
            for buffer in contact.buffers or (None,):
                file = self._files[contact.act].setdefault((contact.space, buffer), [])
                insort(file, (rank, op, contact), key=itemgetter(0))

    def nearest(self, op: Operation, trips: int = 0) -> Edge | None:
        return next(self.edges(op, trips), None)

    def edges(self, op: Operation, trips: int = 0, above: Rank = ()) -> Iterator[Edge]:
        """Into `op` from those of a rank above `above`, from the highest down."""
        found = (
            self._edges(op, contact, rule, takewhile(lambda entry: entry[0] > above, reversed(file)), trips)
            for contact in self._graph.of(op)
            for act, rule in _RULES_INTO[contact.act]
            if act in self._files
            for file in self._files_for(contact, act, rule)
        )
        return (edge for _, edge in merge(*found, key=itemgetter(0), reverse=True))

    def _files_for(self, contact: Contact, act: Act, rule: OrderRule) -> Iterable[list[_Entry]]:
        files = self._files[act]
        if rule.needs_overlap and contact.buffers:
            return (
                files[key] for buffer in (*contact.buffers, None) if (key := (contact.space, buffer)) in files
            )
        return (
            file for (space, _), file in files.items() if not rule.needs_overlap or space is contact.space
        )

    def _edges(
        self, op: Operation, own: Contact, rule: OrderRule, entries: Iterable[_Entry], trips: int
    ) -> Iterator[tuple[Rank, Edge]]:
        loop = op.parent_op()
        by_slot = rule.needs_overlap and own.slot and isinstance(loop, scf.ForOp)
        for rank, other, theirs in entries:
            if by_slot and self._graph.share_a_slot(loop, theirs.slot, own.slot, trips) is False:
                continue
            # Nobody can count what a branch or an inner loop commits.
            is_nested = rule.kind is EdgeKind.COUNT and theirs.op.parent is not own.op.parent
            reason = _reason(theirs.op, own.op, trips, rule.why)
            yield rank, Edge(other, op, trips, EdgeKind.ORDER if is_nested else rule.kind, reason)
