"""Runs some ops of a loop one trip early: once before the loop, and then in each trip for the next."""

from __future__ import annotations

from collections.abc import Iterable, Sequence, Set

from xdsl.dialects.builtin import i1
from xdsl.ir import Operation, SSAValue

from tritonlite.analysis.memory.registers import renames_registers
from tritonlite.analysis.values.trips import Trips
from tritonlite.dialects import arith, scf, tt, ttg, ttng
from tritonlite.dialects.enums import CmpIPredicate
from tritonlite.dialects.traits import is_pure
from tritonlite.dialects.types import as_tensor, shape_of, with_element
from tritonlite.ir.order import ops_from
from tritonlite.ir.slices import used_by
from tritonlite.passes.editing import Builder, copy_of, erase, erase_dead, set_operands, with_results
from tritonlite.passes.loops.motion import makers_after, move_before
from tritonlite.syntax.names import take_name
from tritonlite.syntax.rules import is_set


def support_of(loop: scf.ForOp, moved: Iterable[Operation]) -> tuple[list[Operation], list[SSAValue]] | None:
    """The other ops of the body that `moved` need, in order, and the yields of the trip before.

    None unless those ops are cheap and safe to run a second time, or for a trip that never comes.
    """
    moving = set(moved)
    needed = {used for op in moving for used in used_by(op)}
    support: list[Operation] = []
    for op in reversed(ops_from(loop.body.block.first_op)):
        if op not in moving and not needed.isdisjoint(op.results):
            is_costly = isinstance(
                op, tt.ReduceOp | tt.ScanOp | ttg.ConvertLayoutOp
            ) and not renames_registers(op)
            if is_costly or not is_pure(op):
                return None
            support.append(op)
            needed.update(used_by(op))
    return support[::-1], [
        given for arg, given in zip(loop.iter_args, loop.terminator.values) if arg in needed
    ]


def can_rotate(
    loop: scf.ForOp, moved: Iterable[Operation], anchor: Operation, fixed: Set[Operation] = frozenset()
) -> bool:
    """Without a copy of any op in `fixed`."""
    support = support_of(loop, moved)
    return (
        support is not None and fixed.isdisjoint(support[0]) and makers_after(anchor, support[1]) is not None
    )


class Trip:
    """Copies ops of the body so that they compute what they would on another trip, which may not exist."""

    def __init__(
        self, loop: scf.ForOp, builder: Builder, counter: SSAValue, carried: Sequence[SSAValue]
    ) -> None:
        self._loop, self.builder = loop, builder
        self.values: dict[SSAValue, SSAValue] = dict(zip(loop.body.block.args, (counter, *carried)))
        less = CmpIPredicate.ULT if is_set(loop.unsigned) else CmpIPredicate.SLT
        self.exists = builder.add(
            arith.CmpIOp.make(loop, lhs=counter, rhs=loop.upper_bound, predicate=less)
        ).result
        self.exists.name_hint = "more"

    def copy(self, op: Operation) -> Operation:
        new = op.clone(self.values)
        if isinstance(new, ttng.WaitBarrierOp):
            new = remade(new, pred=self.both(self.exists, new.pred))
        elif isinstance(new, tt.LoadOp):
            new = remade(new, mask=self.both(self.mask_for(new, self.exists), new.mask))
        elif isinstance(op, ttg.MemDescIndexOp | ttg.MemDescSubviewOp):
            for place, (index, size) in enumerate(zip(op.operands[1:], shape_of(op.src.type)), 1):
                counters = Trips(self._loop).counters([index])
                if counters is None or not all(0 <= slot < size for (slot,) in counters.trips):
                    new.operands[place] = self._or_zero(new.operands[place])
        self.values.update(zip(op.results, new.results))
        return self.builder.add(new)

    def mask_for(self, load: tt.LoadOp, condition: SSAValue) -> SSAValue:
        if as_tensor(load.ptr.type) is None:
            return condition
        return self.builder.make(tt.SplatOp, condition, src=condition, result=with_element(load.ptr.type, i1))

    def both(self, first: SSAValue, second: SSAValue | None) -> SSAValue:
        if second is None or arith.constant_value(second) == 1:
            return first
        return self.builder.make(arith.AndIOp, first, lhs=first, rhs=second)

    def _or_zero(self, index: SSAValue) -> SSAValue:
        zero = self.builder.constant(0, index.type)
        fields = {"condition": self.exists, "true_value": index, "false_value": zero, "result": index.type}
        return self.builder.make(arith.SelectOp, index, **fields)


def remade(op: tt.LoadOp | ttng.WaitBarrierOp, **changes: SSAValue) -> Operation:
    """A new op like `op`, with other values for some operands. An `op` that is in no block is dropped."""
    new = copy_of(op, op.operands, op.result_types)
    set_operands(new, **{name: [value] for name, value in changes.items()})
    for result, old in zip(new.results, op.results):
        result.name_hint = old.name_hint
    if op.parent is None:
        op.drop_all_references()
    return new


class Rotation:
    """Copies `moved` before the loop, and for the next trip before `anchor`. `can_rotate` must hold."""

    def __init__(self, loop: scf.ForOp, moved: Sequence[Operation], anchor: Operation) -> None:
        self._loop, self._moved = loop, moved
        support = support_of(loop, moved)
        assert support is not None
        self._support, yields = support
        copied = {*self._support, *moved}
        ordered = [op for op in loop.body.block.ops if op in copied]
        builder = Builder(move_before(anchor, makers_after(anchor, yields) or ()))
        counter = builder.add(arith.AddIOp.make(loop, lhs=loop.induction_variable, rhs=loop.step)).result
        self.first = Trip(loop, Builder(loop), loop.lower_bound, loop.init_args)
        self.next = Trip(loop, builder, counter, loop.terminator.values)
        self.copies = {op: (self.first.copy(op), self.next.copy(op)) for op in ordered}

    def finish(self) -> scf.ForOp:
        """Carries the results round the loop, and returns the loop that replaces it."""
        loop, body = self._loop, self._loop.body.block
        moving = set(self._moved)
        inits: list[SSAValue] = []
        for op in reversed(ops_from(body.first_op)):
            if op in moving:
                for result in (result for result in op.results if result.first_use is not None):
                    inits.append(self.first.values[result])
                    loop.terminator.operands = [*loop.terminator.operands, self.next.values[result]]
                    carried = body.insert_arg(result.type, len(body.args))
                    take_name(carried, result)
                    result.replace_all_uses_with(carried)
                erase(op)
        erase_dead([*self._support, *(copy for op in self._support for copy in self.copies[op])])
        return _with_more_arguments(loop, inits)


def _with_more_arguments(loop: scf.ForOp, inits: Sequence[SSAValue]) -> scf.ForOp:
    return with_results(
        loop, [*loop.operands, *inits], range(len(loop.results)), [init.type for init in inits]
    )
