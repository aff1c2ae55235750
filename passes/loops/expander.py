"""Writes out a schedule: the first trip's early ops, the loop, its carried values, and their waits.

Early ops that can be predicated run once too often, for a trip that never comes. With any other, the loop is
one trip shorter, the rest of the last trip follows it, and all of that is skipped if there is no trip:

    if lower < upper:   early(0);   for t in 0 .. n - 2: late(t), early(t + 1);   late(n - 1)
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from itertools import takewhile
from operator import is_not

from xdsl.dialects.builtin import IntegerAttr, i1, i32
from xdsl.ir import Block, Operation, Region, SSAValue

from tritonlite.analysis.dependence.graph import Dependences
from tritonlite.analysis.dependence.handbacks import holds_up
from tritonlite.analysis.values.trips import Trips
from tritonlite.dialects import arith, scf, tt, ttg, ttng
from tritonlite.dialects.types import as_tensor, shape_of, with_element
from tritonlite.ir.order import ops_from
from tritonlite.ir.slices import used_by
from tritonlite.passes.editing import (
    Builder,
    Carried,
    add_carried,
    erase,
    erase_dead,
    is_dead,
    move_before,
    op_after,
    set_operands,
)
from tritonlite.passes.loops.counting import last_counter, trip_exists
from tritonlite.passes.loops.dot_waits import add_waits
from tritonlite.passes.loops.refills import ops_behind_waits, synchronize
from tritonlite.passes.loops.rounding import (
    fusion_of,
    hide_from_masks,
    require_fusion,
    require_no_folding,
    require_no_new_product,
)
from tritonlite.passes.loops.schedule import LoopSchedule
from tritonlite.sync.running_dots import Dot
from tritonlite.syntax.names import take_name


class TripCopy:
    """Copies ops of the body so that they compute what they would on another trip."""

    def __init__(
        self, loop: scf.ForOp, builder: Builder, arguments: Sequence[SSAValue], is_sure: bool
    ) -> None:
        self._loop, self.builder = loop, builder
        self.values: dict[SSAValue, SSAValue] = dict(zip(loop.body.block.args, arguments))
        self.copies: dict[Operation, Operation] = {}
        self._exists = None if is_sure else trip_exists(builder, loop, arguments[0])

    def copy(self, op: Operation) -> None:
        new = op.clone(self.values)
        if self._exists is not None:
            self._predicate(new, op, self._exists)
        self.copies[op] = self.builder.add(new)

    def _predicate(self, new: Operation, old: Operation, exists: SSAValue) -> None:
        if isinstance(new, ttng.WaitBarrierOp):
            set_operands(new, pred=_both(self.builder, exists, new.pred))
        elif isinstance(new, tt.LoadOp):
            mask_with(self.builder, new, exists)
        elif isinstance(old, ttg.MemDescIndexOp | ttg.MemDescSubviewOp):
            for place, (index, size) in enumerate(zip(old.operands[1:], shape_of(old.src.type)), 1):
                counters = Trips(self._loop).counters([index])
                if counters is None or not all(0 <= slot < size for (slot,) in counters.trips):
                    wanted, zero = new.operands[place], self.builder.constant(0, index.type)
                    new.operands[place] = self.builder.make(
                        arith.SelectOp,
                        wanted,
                        condition=exists,
                        true_value=wanted,
                        false_value=zero,
                        result=zero.type,
                    )


def mask_with(builder: Builder, load: tt.LoadOp, condition: SSAValue) -> None:
    if as_tensor(load.ptr.type) is not None:
        condition = builder.make(tt.SplatOp, condition, src=condition, result=with_element(load.ptr.type, i1))
    set_operands(load, mask=_both(builder, condition, load.mask))


def _both(builder: Builder, first: SSAValue, second: SSAValue | None) -> SSAValue:
    if second is None or arith.constant_value(second) == 1:
        return first
    return builder.make(arith.AndIOp, first, lhs=first, rhs=second)


def expand(schedule: LoopSchedule, graph: Dependences) -> dict[SSAValue, Carried]:
    """In place. Returns how the loop now carries the results of the ops ahead.

    The schedule must have no `obstacle`. One that `is_peeled` may still raise `Unschedulable`.
    """
    written = ops_from(schedule.loop.body.block.first_op)
    behind_waits = ops_behind_waits(schedule, graph)
    counts = schedule.groups_left
    conflicts = _conflicts(schedule, graph) if schedule.lacks_waits else None
    if list(schedule.order) != written:
        for op in schedule.order[:-1]:
            move_before(schedule.loop.terminator, op)
    expansion = _Expansion(schedule, written)
    for wait, (first, inside, last) in counts.items():
        copies = expansion.copies_of(wait)
        for copy, count in zip(copies, (first, inside) if wait in schedule.ahead else (inside, last)):
            copy.properties["num"] = IntegerAttr(count, i32)
    if conflicts is not None:
        expansion.wait_for_dots(conflicts, graph)
    synchronize(behind_waits)
    expansion.check_rounding()
    return expansion.carried


def _conflicts(schedule: LoopSchedule, graph: Dependences) -> set[tuple[Operation, Operation]]:
    """The dots, and the later ops of a round that must wait for them."""
    dots = [op for op in schedule.order if isinstance(op, Dot)]
    return {
        (dot, op)
        for dot in dots
        for op in schedule.order[schedule.place[dot] + 1 : -1]
        if holds_up(graph, dot, op, trips=(op in schedule.ahead) - (dot in schedule.ahead))
    }


class _Expansion:
    def __init__(self, schedule: LoopSchedule, written: list[Operation]) -> None:
        self._schedule, self._loop = schedule, schedule.loop
        self.carried: dict[SSAValue, Carried] = {}
        self._trips: list[TripCopy] = []
        self._last: TripCopy | None = None
        self._guard: scf.IfOp | None = None
        if not schedule.ahead:
            return
        loop, is_peeled = self._loop, schedule.is_peeled
        users = [use.operation for result in loop.results for use in result.uses]
        self._fusions = {op: fusion_of(op) for op in (*written, *users)} if is_peeled else {}
        self._inits = [loop.lower_bound, *loop.init_args]
        self._guard = _guarded(loop) if is_peeled else None
        early = [op for op in written if op in schedule.ahead or op in schedule.recomputed]
        first = TripCopy(loop, Builder(loop), self._inits, is_peeled)
        for op in early:
            first.copy(op)
        self._trips = [first, self._copy_for_next_trip(early)]
        self._carry(early)
        if self._guard is not None:
            self._peel(self._guard)

    def _copy_for_next_trip(self, early: list[Operation]) -> TripCopy:
        schedule, loop = self._schedule, self._loop
        ahead = [op for op in schedule.order if op in schedule.ahead]
        builder = Builder(ahead[0], loop)
        counter = builder.op(arith.AddIOp, lhs=loop.induction_variable, rhs=loop.step).result
        trip = TripCopy(loop, builder, [counter, *loop.terminator.values], schedule.is_peeled)
        for op in ahead:
            builder.place, place = op, schedule.place[op]
            # What it recomputes comes in the order of the body, as soon as it can. But a softmax's mask
            # would be packed into registers to last until the scores come.
            for maker in takewhile(partial(is_not, op), early):
                is_wanted = maker in schedule.recomputed and maker not in trip.copies
                is_wanted = is_wanted and not (schedule.is_peeled and schedule.recomputed[maker] > place)
                if is_wanted and all(self._is_ready(used, trip, op) for used in used_by(maker)):
                    trip.copy(maker)
            trip.copy(op)
        return trip

    def _is_ready(self, value: SSAValue, trip: TripCopy, before: Operation) -> bool:
        """Whether the next trip's is there."""
        schedule, maker = self._schedule, trip.values.get(value, value).owner
        if not isinstance(maker, Operation) or maker not in schedule.place:
            return True
        return value in trip.values and (
            maker in schedule.ahead or schedule.place[maker] < schedule.place[before]
        )

    def _carry(self, early: list[Operation]) -> None:
        first, following = self._trips
        for op in reversed(early):
            if op not in self._schedule.ahead and not is_dead(op):
                continue
            for result in (result for result in op.results if result.first_use is not None):
                carried = self.carried[result] = add_carried(self._loop, first.values[result])
                take_name(carried.argument, result)
                result.replace_all_uses_with(carried.argument)
                carried.set_next(following.values[result])
            erase(op)
        erase_dead(trip.copies[op] for op in self._schedule.recomputed for trip in self._trips)

    def _peel(self, guard: scf.IfOp) -> None:
        loop, end = self._loop, op_after(self._loop)
        counter = last_counter(Builder(loop), loop)
        self._last = last = TripCopy(loop, Builder(end, loop), [counter, *loop.results], is_sure=True)
        for op in self._schedule.order[:-1]:
            if op.parent is not None:
                last.copy(op)
        end.operands = [
            last.values.get(value, value) for value in loop.terminator.values[: len(guard.results)]
        ]
        set_operands(loop, upper_bound=counter)

    def copies_of(self, op: Operation) -> list[Operation]:
        """In the order in which they run."""
        early = [trip.copies[op] for trip in self._trips if op in trip.copies]
        late = [op, *([self._last.copies[op]] if self._last and op in self._last.copies else [])]
        return [each for each in (*early, *late) if each.parent is not None]

    def wait_for_dots(self, conflicts: set[tuple[Operation, Operation]], graph: Dependences) -> None:
        loop = self._loop
        origins = {copy: op for trip in self._trips for op, copy in trip.copies.items()}
        add_waits(
            ops_from(loop.body.block.first_op),
            lambda dot, op: (origins.get(dot, dot), origins.get(op, op)) in conflicts,
            graph,
        )
        if self._guard is not None:
            for ops in (
                ops_from(op_after(self._guard.then_region.block), loop.next_op),
                ops_from(loop.next_op),
            ):
                add_waits(ops, partial(holds_up, graph, trips=0), graph)
        # What follows may get the memory of the last tiles.
        synchronize([op_after(self._guard or loop)])

    def check_rounding(self) -> None:
        """A predicated schedule leaves each sum in its loop, and `obstacle` has seen to its products."""
        if self._guard is None or self._last is None:
            return
        first = [copy for copy in self._trips[0].copies.values() if copy.parent is not None]
        for op, fusion in self._fusions.items():
            for copy in self.copies_of(op):
                require_fusion(copy, fusion)
        for copy in first:
            require_no_folding(copy, self._inits)
        hide_from_masks(first, self._inits)
        for result, value in zip(self._guard.results, ops_from(self._loop)[-1].operands):
            require_no_new_product(result, value)


def _guarded(loop: scf.ForOp) -> scf.IfOp:
    """Puts it in a branch that is taken if it has a trip."""
    builder = Builder(loop)
    taken, skipped = scf.YieldOp.make(loop), scf.YieldOp.make(loop, values=loop.init_args)
    guard = builder.op(
        scf.IfOp,
        condition=trip_exists(builder, loop, loop.lower_bound),
        outputs=loop.result_types,
        regions=[Region(Block([taken])), Region(Block([skipped]))],
    )
    for old, new in zip(loop.results, guard.results):
        new.name_hint = old.name_hint
        old.replace_all_uses_with(new)
    move_before(taken, loop)
    return guard
