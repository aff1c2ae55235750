"""Which asynchronous wgmmas may be in flight at each op, and the registers that are touched too early."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from enum import Enum
from functools import lru_cache
from itertools import zip_longest
from typing import NamedTuple

from xdsl.ir import Block, Operation, Region, SSAValue

from tritonlite.analysis.flow import functions, handovers
from tritonlite.analysis.registers import known_layout
from tritonlite.dialects import arith, scf, tt, ttg, ttng
from tritonlite.dialects.types import as_tensor
from tritonlite.layout.gf2 import Span
from tritonlite.layout.linear import BLOCK, LANE, REGISTER, WARP, LinearLayout
from tritonlite.syntax.rules import int_of, is_set

Dot = ttng.WarpGroupDotOp
Wait = ttng.WarpGroupDotWaitOp

Queue = tuple[frozenset[Dot], ...]
"""Youngest first. Entry n holds each dot that, on some path, is in flight with n others issued after it."""

_LONGEST_QUEUE = 256
_RENAMES = (tt.ReshapeOp, tt.TransOp, tt.SplitOp, tt.JoinOp, tt.BroadcastOp, tt.ExpandDimsOp, tt.BitcastOp)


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


def holds(queue: Queue, dot: Dot) -> bool:
    return any(dot in entry for entry in queue)


class RaceKind(Enum):
    OPERAND = "operand"
    """The op computes the next A into registers that the dot may still be reading."""
    ACCUMULATOR = "accumulator"
    """The op reads a result that the dot may still be writing."""


class Race(NamedTuple):
    kind: RaceKind
    dot: Dot
    op: Operation
    value: SSAValue
    """What `op` writes or reads."""


def races(root: Operation) -> tuple[Race, ...]:
    """In the order of the dots. A loop computes each value into the same registers on every trip."""
    found: list[Race] = []
    for function in functions(root):
        registers = _Registers(flight := InFlight(function))
        for dot in flight.dots:
            if is_set(dot.is_async):
                found += (*registers.overwritten(dot), *registers.read_early(dot))
    return tuple(found)


class _Registers:
    """Follows values that share registers: through renaming ops, waits and control flow."""

    def __init__(self, flight: InFlight) -> None:
        self._flight = flight
        self._givers = defaultdict[SSAValue, list[SSAValue]](list)
        self._receivers = defaultdict[SSAValue, list[SSAValue]](list)
        for op in (op for events in flight.events.values() for op in events):
            for givers, receivers in handovers(op):
                for giver, receiver in zip(givers, receivers):
                    self._givers[receiver].append(giver)
                    self._receivers[giver].append(receiver)

    def overwritten(self, dot: Dot) -> Iterator[Race]:
        pending: list[SSAValue] = [dot.a] if as_tensor(dot.a.type) is not None else []
        seen = set(pending)
        while pending:
            value = pending.pop()
            writer, sources = self._writer(value)
            if writer is not None and holds(self._flight.before(writer), dot):
                yield Race(RaceKind.OPERAND, dot, writer, value)
            fresh = [source for source in dict.fromkeys(sources) if source not in seen]
            seen.update(fresh)
            pending += fresh

    def _writer(self, value: SSAValue) -> tuple[Operation | None, list[SSAValue]]:
        """The op that writes the value's registers, if any does, and the values that may share them."""
        owner, givers = value.owner, self._givers.get(value, [])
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
        pending: list[SSAValue] = [dot.d]
        seen = set(pending)
        while pending:
            value = pending.pop()
            aliases = [alias for alias in self._receivers.get(value, ()) if self._still_running(alias, dot)]
            for use in value.uses:
                user = use.operation
                # Triton merges a select on a scalar into the `scf.if` that has the same condition.
                if renames_registers(user) or _selects_whole(user):
                    aliases += user.results
                elif _reads(user, use.index) and holds(self._flight.before(user), dot):
                    yield Race(RaceKind.ACCUMULATOR, dot, user, value)
            fresh = [alias for alias in dict.fromkeys(aliases) if alias not in seen]
            seen.update(fresh)
            pending += fresh

    def _still_running(self, alias: SSAValue, dot: Dot) -> bool:
        owner = alias.owner
        if isinstance(owner, Wait):
            return holds(self._flight.after(owner), dot)
        return isinstance(owner, Operation)


def _selects_whole(op: Operation) -> bool:
    return isinstance(op, arith.SelectOp) and as_tensor(op.condition.type) is None


def _reads(user: Operation, index: int) -> bool:
    if isinstance(user, Dot):
        return index == 0
    return not isinstance(user, Wait | scf.YieldOp | scf.ConditionOp | scf.ForOp | scf.WhileOp)


@lru_cache(maxsize=1024)
def same_threads(first: LinearLayout, second: LinearLayout) -> bool:
    """Whether converting between the two only renames registers."""
    if any(first.images(name) != second.images(name) for name in (LANE, WARP, BLOCK)):
        return False
    ours, theirs = first.images(REGISTER), second.images(REGISTER)
    return Span(ours).rank == Span(theirs).rank == Span(ours + theirs).rank


def renames_registers(op: Operation) -> bool:
    """The op emits no instruction."""
    if isinstance(op, ttg.ConvertLayoutOp):
        source, result = known_layout(op.src.type), known_layout(op.result.type)
        return source is not None and result is not None and same_threads(source, result)
    return isinstance(op, _RENAMES)
