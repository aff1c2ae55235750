"""Integer arithmetic on a loop's trips."""

from __future__ import annotations

from xdsl.dialects.builtin import IndexType, i32
from xdsl.ir import SSAValue

from tritonlite.dialects import arith, scf
from tritonlite.dialects.enums import CmpIPredicate
from tritonlite.dialects.types import bits_of
from tritonlite.passes.editing import Builder
from tritonlite.syntax.rules import is_set

_NEUTRAL = {arith.AddIOp: 0, arith.SubIOp: 0, arith.MulIOp: 1, arith.DivUIOp: 1}


class Integers:
    def __init__(self, builder: Builder) -> None:
        self._builder = builder

    def apply(
        self,
        kind: type[arith.IntegerBinaryOp],
        left: SSAValue,
        right: SSAValue | int,
        name: str | None = None,
    ) -> SSAValue:
        number = right if isinstance(right, int) else arith.constant_value(right)
        if kind in _NEUTRAL and number == _NEUTRAL[kind]:
            return left
        return self._builder.make(kind, name, lhs=left, rhs=self._value(right, left))

    def add(self, left: SSAValue, right: SSAValue | int) -> SSAValue:
        return self.apply(arith.AddIOp, left, right)

    def compare(self, how: CmpIPredicate, left: SSAValue, right: SSAValue | int) -> SSAValue:
        return self._builder.make(arith.CmpIOp, lhs=left, rhs=self._value(right, left), predicate=how)

    def _value(self, number: SSAValue | int, like: SSAValue) -> SSAValue:
        return self._builder.constant(number, like.type) if isinstance(number, int) else number


def trip_exists(builder: Builder, loop: scf.ForOp, counter: SSAValue) -> SSAValue:
    less = CmpIPredicate.ULT if is_set(loop.unsigned) else CmpIPredicate.SLT
    return builder.make(arith.CmpIOp, "more", lhs=counter, rhs=loop.upper_bound, predicate=less)


def last_counter(builder: Builder, loop: scf.ForOp) -> SSAValue:
    """The induction variable of the last trip, if there is one."""
    numbers = Integers(builder)
    distance = numbers.apply(arith.MulIOp, _last_trip(numbers, loop), loop.step)
    return numbers.apply(arith.AddIOp, distance, loop.lower_bound, "last")


def trip_count(builder: Builder, loop: scf.ForOp) -> SSAValue:
    """As an `i32`."""
    count = _as_i32(builder, Integers(builder).add(_last_trip(Integers(builder), loop), 1))
    exists = trip_exists(builder, loop, loop.lower_bound)
    return builder.make(
        arith.SelectOp,
        "trips",
        condition=exists,
        true_value=count,
        false_value=builder.constant(0),
        result=i32,
    )


def trip_number(builder: Builder, loop: scf.ForOp) -> SSAValue:
    """From 0, as an `i32`."""
    numbers = Integers(builder)
    distance = numbers.apply(arith.SubIOp, loop.induction_variable, loop.lower_bound)
    return _as_i32(builder, numbers.apply(arith.DivUIOp, distance, loop.step, "trip"))


def _last_trip(numbers: Integers, loop: scf.ForOp) -> SSAValue:
    """Unsigned, so that no bounds make it overflow."""
    span = numbers.apply(arith.SubIOp, loop.upper_bound, loop.lower_bound)
    return numbers.apply(arith.DivUIOp, numbers.apply(arith.SubIOp, span, 1), loop.step)


def _as_i32(builder: Builder, number: SSAValue) -> SSAValue:
    if number.type == i32:
        return number
    resize = arith.TruncIOp if bits_of(number.type) > 32 else arith.ExtUIOp
    kind = arith.IndexCastUIOp if isinstance(number.type, IndexType) else resize
    return builder.make(kind, number, src=number, result=i32)
