"""Decides a whole mask with scalars.

`start + arange(128) < length` holds everywhere if `start + 127 < length`, and that sum does not wrap.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from xdsl.dialects.builtin import i32
from xdsl.ir import Operation, SSAValue

from tritonlite.analysis.values.aliases import untethered
from tritonlite.analysis.values.analysis import Values
from tritonlite.analysis.values.facts import Range
from tritonlite.dialects import arith, scf, tt, ttg
from tritonlite.dialects.enums import CmpIPredicate
from tritonlite.dialects.types import as_tensor, element_of
from tritonlite.hardware.alignment import ceil_div
from tritonlite.passes.editing import Builder
from tritonlite.passes.loops.counting import compare
from tritonlite.syntax.rules import int_of

_REARRANGES = tt.BroadcastOp | tt.ExpandDimsOp | tt.TransOp | tt.ReshapeOp | ttg.ConvertLayoutOp
_I32 = Range.signed(32)
_ORDERS = {
    CmpIPredicate.SLT: (False, True),
    CmpIPredicate.SLE: (False, False),
    CmpIPredicate.SGT: (True, True),
    CmpIPredicate.SGE: (True, False),
}
"""Whether the right operand is to be the lower one, and whether strictly."""


class Positions(NamedTuple):
    """Each element is the sum of these scalars, each times its count, and of a number in `offsets`."""

    scalars: Counter[SSAValue]
    offsets: Range

    def combined(self, other: Positions, subtracts: bool) -> Positions:
        scalars = self.scalars.copy()
        (scalars.subtract if subtracts else scalars.update)(other.scalars)
        offsets = (self.offsets.minus if subtracts else self.offsets.plus)(other.offsets)
        return Positions(Counter({value: count for value, count in scalars.items() if count}), offsets)


class AllBelow(NamedTuple):
    lower: Positions
    upper: Positions
    is_strict: bool


def positions_of(value: SSAValue, values: Values) -> Positions | None:
    op, facts = untethered(value).owner, values.of(value)
    if facts.is_known:
        return Positions(Counter(), facts.known_range)
    if isinstance(op, _REARRANGES | tt.SplatOp):
        return positions_of(op.operands[0], values)
    if isinstance(op, arith.AddIOp | arith.SubIOp):
        left, right = positions_of(op.lhs, values), positions_of(op.rhs, values)
        return left and right and left.combined(right, isinstance(op, arith.SubIOp))
    return None if as_tensor(value.type) else Positions(Counter([value]), Range(0, 0))


def fixed_trips(loop: scf.ForOp, values: Values) -> int | None:
    lower, upper = (positions_of(bound, values) for bound in (loop.lower_bound, loop.upper_bound))
    span, step = lower and upper and upper.combined(lower, subtracts=True), values.of(loop.step).constant
    return max(ceil_div(span.offsets.least, step), 0) if span and step and not span.scalars else None


class MaskBounds:
    def __init__(self, values: Values, builder: Builder) -> None:
        self._values, self._builder = values, builder

    def tests_for(self, mask: SSAValue, truth: bool) -> list[AllBelow] | None:
        """If they pass, every element of `mask` is `truth`. None if there are none to be made."""
        return self._tests(mask, truth) or None

    def _tests(self, mask: SSAValue, truth: bool) -> list[AllBelow] | None:
        op = mask.owner
        if self._values.of(mask).constant is not None:
            return [] if bool(self._values.of(mask).constant) == truth else None
        if isinstance(op, _REARRANGES):
            return self._tests(op.operands[0], truth)
        if isinstance(op, arith.AndIOp if truth else arith.OrIOp):
            left, right = (self._tests(each, truth) for each in op.operands)
            return None if left is None or right is None else left + right
        return self._comparison(op, truth) if isinstance(op, Operation) else None

    def _comparison(self, op: Operation, truth: bool) -> list[AllBelow] | None:
        if not isinstance(op, arith.CmpIOp) or element_of(op.lhs.type) != i32:
            return None
        sides = [side for each in op.operands if (side := positions_of(each, self._values))]
        order = _ORDERS.get(CmpIPredicate(int_of(op.predicate)))
        if len(sides) < 2 or order is None or not any(side.scalars for side in sides):
            return None
        if not all(side.offsets.within(Range.signed(31)) for side in sides):
            return None
        is_turned, is_strict = order
        lower, upper = sides[::-1] if is_turned == truth else sides
        return [AllBelow(lower, upper, is_strict == truth)]

    def emit(self, test: AllBelow) -> Iterator[SSAValue]:
        """Conditions, which must all hold."""
        ends = list[SSAValue]()
        for side, end in (test.lower, test.lower.offsets.greatest), (test.upper, test.upper.offsets.least):
            total = self._sum(side.scalars)
            ends.append(self._builder.binary(arith.AddIOp, total, end))
            if side.scalars and side.offsets.greatest > 0:
                yield compare(self._builder, CmpIPredicate.SLE, total, _I32.greatest - side.offsets.greatest)
            if side.scalars and side.offsets.least < 0:
                yield compare(self._builder, CmpIPredicate.SGE, total, _I32.least - side.offsets.least)
        yield compare(self._builder, CmpIPredicate.SLT if test.is_strict else CmpIPredicate.SLE, *ends)

    def _sum(self, scalars: Counter[SSAValue]) -> SSAValue:
        terms = [self._builder.binary(arith.MulIOp, value, count) for value, count in scalars.items()]
        total = terms[0] if terms else self._builder.constant(0)
        for term in terms[1:]:
            total = self._builder.binary(arith.AddIOp, total, term)
        return total
