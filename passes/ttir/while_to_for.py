"""`while-to-for`: a `while` loop that only counts becomes a `for` loop, which Triton can pipeline."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, cast

from xdsl.ir import Block, BlockArgument, Operation, Region, SSAValue

from tritonlite.diagnostics import remark
from tritonlite.dialects import arith, scf, tt
from tritonlite.dialects.enums import CmpIPredicate
from tritonlite.dialects.traits import is_pure
from tritonlite.dialects.types import bits_of
from tritonlite.passes.editing import Builder, erase, replace
from tritonlite.passes.ttir.base import DotPass
from tritonlite.passes.ttir.operands import TtirDot
from tritonlite.passes.ttir.reindex import Skipped
from tritonlite.passes.ttir.stages import obstacle_in
from tritonlite.syntax.rules import int_of

_DIRECTIONS: dict[int, int] = {
    CmpIPredicate.SLT: 1,
    CmpIPredicate.SLE: 1,
    CmpIPredicate.SGT: -1,
    CmpIPredicate.SGE: -1,
}
"""In which the left side must move for the test to fail at last."""
_INCLUSIVE = (CmpIPredicate.SLE, CmpIPredicate.SGE)


class _Count(NamedTuple):
    counter: BlockArgument
    """Of the region that holds the test."""
    bound: SSAValue
    step: int
    is_inclusive: bool


@dataclass(frozen=True)
class WhileToForPass(DotPass[TtirDot]):
    """Turns a `while` loop round a dot into a `for` loop, if it counts by a constant up or down to a bound.

    Triton's pipeliner moves loads past stores and barriers, so a loop that has any stays as it is.
    """

    name = "while-to-for"
    kinds = (tt.DotOp, tt.DotScaledOp)

    def concerns(self, dot: TtirDot) -> bool:
        return isinstance(dot.parent_op(), scf.WhileOp)

    def rewrite(self, dot: TtirDot) -> bool:
        loop = cast(scf.WhileOp, dot.parent_op())
        if loop.parent is None:  # it has another dot, for which it was replaced
            return False
        if any(op.attributes for op in (loop, *_exits(loop))):
            raise Skipped("its loop has options of its own")
        counted, results = _for_loop(loop, _count_of(loop))
        if obstacle := obstacle_in(counted):
            erase(counted)
            raise Skipped(obstacle)
        remark(loop, "counts its trips, so that its loads can be pipelined")
        replace(loop, results)
        return True


def _exits(loop: scf.WhileOp) -> tuple[scf.ConditionOp, Operation]:
    return cast(scf.ConditionOp, loop.before.block.last_op), cast(Operation, loop.after.block.last_op)


def _count_of(loop: scf.WhileOp) -> _Count:
    (condition, _), carried = _exits(loop), loop.before.block.args
    test = condition.condition.owner
    if not isinstance(test, arith.CmpIOp) or int_of(test.predicate) not in _DIRECTIONS:
        raise Skipped("its loop does not end at a signed bound")
    if not all(_is_invariant(op, [test.result, *carried]) for op in _before_test(loop, test)):
        raise Skipped("its loop's bound may change")
    predicate = int_of(test.predicate)
    for counter, bound, side in ((test.lhs, test.rhs, 1), (test.rhs, test.lhs, -1)):
        if isinstance(counter, BlockArgument) and counter in carried and bound not in carried:
            step = _step_of(loop, counter)
            if step * side * _DIRECTIONS[predicate] > 0 and bits_of(counter.type) >= 32:
                return _Count(counter, bound, step, predicate in _INCLUSIVE)
    raise Skipped("its loop has no counter of 32 bits or more that takes constant steps to a fixed bound")


def _before_test(loop: scf.WhileOp, test: object) -> list[Operation]:
    return [op for op in list(loop.before.block.ops)[:-1] if op is not test]


def _is_invariant(op: Operation, changing: Sequence[SSAValue]) -> bool:
    return is_pure(op) and not op.regions and not any(used in changing for used in op.operands)


def _step_of(loop: scf.WhileOp, counter: BlockArgument) -> int:
    """0 unless each trip adds the same constant."""
    condition, end = _exits(loop)
    names = [name for name, given in zip(loop.after.block.args, condition.args) if given is counter]
    op = end.operands[counter.index].owner
    if isinstance(op, arith.AddIOp | arith.SubIOp) and op.lhs in names:
        return int(arith.constant_value(op.rhs) or 0) * (1 if isinstance(op, arith.AddIOp) else -1)
    return 0


def _for_loop(loop: scf.WhileOp, count: _Count) -> tuple[scf.ForOp, list[SSAValue]]:
    """It stands before `loop`. The values are those that take the place of that one's results."""
    (condition, _), ahead, values = _exits(loop), Builder(loop), dict[SSAValue, SSAValue]()
    if condition.condition in condition.args:
        raise Skipped("its loop hands its test on")
    for op in _before_test(loop, condition.condition.owner):  # they run even if no trip does
        ahead.clone(op, values)
    first, bound = loop.inits[count.counter.index], values.get(count.bound, count.bound)
    if count.is_inclusive:
        bound = ahead.binary(arith.AddIOp, bound, 1 if count.step > 0 else -1)
    lower, upper = (first, bound) if count.step > 0 else (bound, first)
    body = Block(arg_types=[first.type, *loop.operand_types])

    def handed_on(carried: Sequence[SSAValue]) -> list[SSAValue]:
        names = values | dict(zip(loop.before.block.args, carried))
        return [names.get(given, given) for given in condition.args]

    inside = values | dict(zip(loop.after.block.args, handed_on(body.args[1:])))
    body.add_ops([op.clone(inside) for op in loop.after.block.ops])
    counted = ahead.op(
        scf.ForOp,
        lower_bound=lower,
        upper_bound=upper,
        step=ahead.constant(abs(count.step), first.type),
        init_args=list(loop.inits),
        regions=[Region(body)],
    )
    if count.step > 0:  # more is known of a loop's own counter than of one that it carries
        advance = counted.terminator.operands[count.counter.index].owner
        counted.iter_args[count.counter.index].replace_uses_with_if(
            counted.induction_variable, lambda use: use.operation is not advance
        )
    return counted, handed_on(counted.results)
