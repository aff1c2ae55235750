"""Integer arithmetic on a loop's trips."""

from __future__ import annotations

from xdsl.dialects.builtin import IndexType, i32
from xdsl.ir import SSAValue

from tritonlite.analysis.values.trips import known_trips
from tritonlite.dialects import arith, scf
from tritonlite.dialects.enums import CmpIPredicate
from tritonlite.dialects.types import bits_of
from tritonlite.passes.editing import Builder
from tritonlite.syntax.rules import is_set


def compare(builder: Builder, how: CmpIPredicate, left: SSAValue, right: SSAValue | int) -> SSAValue:
    other = builder.constant(right, left.type) if isinstance(right, int) else right
    return builder.make(arith.CmpIOp, lhs=left, rhs=other, predicate=how)


def trip_exists(builder: Builder, loop: scf.ForOp, counter: SSAValue) -> SSAValue:
    less = CmpIPredicate.ULT if is_set(loop.unsigned) else CmpIPredicate.SLT
    return builder.make(arith.CmpIOp, "more", lhs=counter, rhs=loop.upper_bound, predicate=less)


def last_counter(builder: Builder, loop: scf.ForOp) -> SSAValue:
    """The induction variable of the last trip, if there is one."""
    distance = builder.binary(arith.MulIOp, _last_trip(builder, loop), loop.step)
    return builder.binary(arith.AddIOp, distance, loop.lower_bound, "last")


def count_of_trips(builder: Builder, loop: scf.ForOp) -> SSAValue:
    """In the type of its counter."""
    if (known := known_trips(loop)) is not None:
        return builder.constant(known, loop.step.type)
    if arith.constant_value(loop.step) == 1:
        count = builder.binary(arith.SubIOp, loop.upper_bound, loop.lower_bound)
    else:
        count = builder.binary(arith.AddIOp, _last_trip(builder, loop), 1)
    exists, none = trip_exists(builder, loop, loop.lower_bound), builder.constant(0, count.type)
    return builder.make(arith.SelectOp, "trips", condition=exists, true_value=count, false_value=none)


def trip_count(builder: Builder, loop: scf.ForOp) -> SSAValue:
    """As an `i32`."""
    return _as_i32(builder, count_of_trips(builder, loop))


def trip_number(builder: Builder, loop: scf.ForOp) -> SSAValue:
    """From 0, as an `i32`."""
    distance = builder.binary(arith.SubIOp, loop.induction_variable, loop.lower_bound)
    return _as_i32(builder, builder.binary(arith.DivUIOp, distance, loop.step, "trip"))


def _last_trip(builder: Builder, loop: scf.ForOp) -> SSAValue:
    """Unsigned, so that no bounds make it overflow."""
    span = builder.binary(arith.SubIOp, loop.upper_bound, loop.lower_bound)
    return builder.binary(arith.DivUIOp, builder.binary(arith.SubIOp, span, 1), loop.step)


def _as_i32(builder: Builder, number: SSAValue) -> SSAValue:
    if number.type == i32:
        return number
    resize = arith.TruncIOp if bits_of(number.type) > 32 else arith.ExtUIOp
    kind = arith.IndexCastUIOp if isinstance(number.type, IndexType) else resize
    return builder.make(kind, number, src=number, result=i32)
