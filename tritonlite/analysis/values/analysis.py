"""Finds the facts about a value from the ops that make it."""

from __future__ import annotations

from collections.abc import Collection
from functools import cache, reduce

from xdsl.dialects.builtin import IntegerType
from xdsl.ir import Attribute, BlockArgument, Operation, SSAValue

from tritonlite.analysis.values import arithmetic
from tritonlite.analysis.values.aliases import untethered
from tritonlite.analysis.values.facts import ANY_NUMBER, AxisFacts, Range, either, opaque, power_of_two_in
from tritonlite.analysis.values.integers import integer_function, is_scalar, promised_divisor
from tritonlite.analysis.values.shapes import joined_bits, source_bits, split_bits
from tritonlite.analysis.values.trips import Trips
from tritonlite.dialects import arith, scf, tt, ttg
from tritonlite.dialects.traits import Elementwise, class_has, is_pure
from tritonlite.dialects.types import PointerType, bits_of, element_of, shape_of
from tritonlite.hardware.cards import LARGEST_GRID
from tritonlite.ir.flow import handed_from
from tritonlite.ir.nesting import op_of
from tritonlite.layout.gf2 import is_power_of_two
from tritonlite.layout.positions import index_bits
from tritonlite.syntax.rules import int_of, is_set

_CONTROL_FLOW = scf.IfOp | scf.ForOp | scf.WhileOp | ttg.WarpSpecializeOp | ttg.WarpSpecializePartitionsOp
_DEEPEST_CHAIN = 120
_EXACT_IN_F32 = Range(0, 1 << 24)


class Values:
    """A pointer counts in elements. Of a float, only where it is constant is known.

    It believes the launch's specialization and no hint: a false one may do no harm under stock Triton.
    """

    def __init__(self, naturals: Collection[SSAValue] = ()) -> None:
        self._naturals = naturals
        self._found: dict[SSAValue, AxisFacts] = {}
        self._depth = 0
        self._trips = cache(Trips)

    def of(self, value: SSAValue) -> AxisFacts:
        if (found := self._found.get(value)) is not None:
            return found
        shape = shape_of(value.type)
        positions = sum((size - 1).bit_length() for size in shape)
        # This stands while a loop's own values are looked at, and for good where the chain is too long.
        found = self._found[value] = self._fitted(value, AxisFacts.unknown(positions))
        if self._depth < _DEEPEST_CHAIN and all(map(is_power_of_two, shape)):
            self._depth += 1
            derived = self._derived(value)
            self._depth -= 1
            found = self._found[value] = self._fitted(value, derived) if derived else found
        return found

    def signed(self, value: SSAValue) -> Range:
        return self.of(value).range

    def unsigned(self, value: SSAValue) -> Range:
        found = self.signed(value)
        return found if found.least >= 0 else Range(0, (1 << bits_of(value.type)) - 1)

    def _fitted(self, value: SSAValue[Attribute], facts: AxisFacts) -> AxisFacts:
        element = element_of(value.type)
        if not isinstance(element, IntegerType):
            return facts.bounded(ANY_NUMBER) if isinstance(element, PointerType) else opaque(facts)
        facts = facts.in_type(bits_of(value.type))
        is_scalar_argument = isinstance(value, BlockArgument) and not shape_of(value.type)
        promised = power_of_two_in(promised_divisor(value)) if is_scalar_argument else 0
        if not facts.is_known and promised > facts.alignment:
            facts = facts._replace(offset=0, divisor=promised)
        return facts._replace(is_natural=True) if value in self._naturals else facts

    def _derived(self, value: SSAValue) -> AxisFacts | None:
        op, positions = op_of(value), index_bits(shape_of(value.type))
        if (copied := untethered(value)) is not value:
            return self.of(copied)
        if isinstance(value, BlockArgument) and isinstance(op, scf.ForOp):
            return self._counter(op) if value is op.induction_variable else self._carried(op, value)
        if isinstance(op, _CONTROL_FLOW):  # All of a tensor comes by the same way.
            givers = handed_from(value)
            return reduce(either, map(self.of, givers)) if givers else None
        if isinstance(value, BlockArgument):
            return _pointer_argument(value) if isinstance(op, tt.FuncOp) else None
        if (number := arith.constant_value(value)) is not None:
            return (
                AxisFacts((0,) * positions, number)
                if isinstance(number, int)
                else AxisFacts.unknown(positions, 0)
            )
        if (bits := source_bits(op)) is not None:
            return self.of(op.operands[0]).through(bits)
        if function := integer_function(op):
            found = arithmetic.applied(function, [self.of(operand) for operand in op.operands])
            return found._replace(is_natural=True) if self._rounds_natural_down(op) else found
        match op:
            case tt.MakeRangeOp():
                return AxisFacts(tuple(1 << bit for bit in range(positions)), int_of(op.start))
            case tt.GetProgramIdOp() | tt.GetNumProgramsOp():
                return AxisFacts.unknown(0).bounded(Range(0, LARGEST_GRID[int_of(op.axis)]))
            case tt.SplitOp():
                return self.of(op.src).through(split_bits(op), int(value is op.out_rhs))
            case tt.JoinOp():
                left, right = (self.of(operand).through(joined_bits(op)) for operand in op.operands)
                return _chosen(AxisFacts((1, *[0] * (positions - 1))), right, left)
            case arith.SelectOp():
                condition, *choices = map(self.of, op.operands)
                spread = condition if condition.weights else condition.through((0,) * positions)
                return _chosen(spread, *choices)
            case tt.AddPtrOp():
                return arithmetic.add(self.of(op.ptr), self.of(op.offset).below())
            case arith.FPToSIOp() if quotient := self._float_quotient(op):
                return quotient
            case _:
                return opaque(*map(self.of, op.operands)) if _is_function_of_elements(op, value) else None

    def _rounds_natural_down(self, op: Operation) -> bool:
        """As `n - n % 2`, where the loop begins that finishes an unrolled one."""
        rest = op.rhs.owner if isinstance(op, arith.SubIOp) else None
        return isinstance(rest, arith.RemSIOp) and rest.lhs is op.operands[0] and self.of(rest.lhs).is_natural

    def _float_quotient(self, cast: arith.FPToSIOp) -> AxisFacts | None:
        """Python's `/` on constexprs makes `int(k * 0.25)` of `k // 4`."""
        product = cast.src.owner
        if not isinstance(product, arith.MulFOp) or bits_of(product.result.type) < 32:
            return None
        source, factor = product.lhs.owner, arith.constant_value(product.rhs)
        if not isinstance(source, arith.SIToFPOp) or not factor or not 2.0**-24 <= factor <= 1:
            return None
        (above, below), dividend = factor.as_integer_ratio(), self.of(source.src)
        if above != 1 or not dividend.range.within(_EXACT_IN_F32):
            return None
        return arithmetic.floor_divide(dividend, arithmetic.constant(below, dividend))

    def _carried(self, loop: scf.ForOp, value: BlockArgument) -> AxisFacts:
        trips = self._trips(loop)
        first = self.of(trips.first(value))
        if (steps := trips.steps(value)) is None:
            if is_scalar(value) and (counters := trips.counters([value])):
                return reduce(either, (arithmetic.constant(number, first) for (number,) in counters.trips))
            return either(first, self.of(trips.following(value)))
        count = AxisFacts.unknown(len(first.weights), 0).bounded(Range(0, self._most_trips(loop)), True)
        for step in steps:
            moved = arithmetic.multiply(self.of(trips.amount(step)), count)
            first = (arithmetic.subtract if isinstance(step, arith.SubIOp) else arithmetic.add)(first, moved)
        return first

    def _counter(self, loop: scf.ForOp) -> AxisFacts | None:
        first, end, step = map(self.of, loop.operands[:3])
        if is_set(loop.unsigned):
            return None
        moved = arithmetic.add(first, AxisFacts.unknown(0, 0, step.alignment or 1))
        last = max(end.range.greatest - 1, first.range.least + 1)
        return moved.bounded(Range(first.range.least, last), first.is_natural)

    def _most_trips(self, loop: scf.ForOp) -> int:
        first, end, step = map(self.signed, loop.operands[:3])
        span = max(end.greatest - first.least, 1)
        return 1 << 64 if is_set(loop.unsigned) else span // max(step.least, 1) + 1


def _pointer_argument(value: SSAValue) -> AxisFacts | None:
    """Its promised alignment is in bytes."""
    if not isinstance(pointer := value.type, PointerType):
        return None
    size = 1 if shape_of(pointer.pointee) else max(bits_of(pointer.pointee) // 8, 1)
    return AxisFacts.unknown(0, 0, max(power_of_two_in(promised_divisor(value)) // size, 1))


def _chosen(condition: AxisFacts, first: AxisFacts, second: AxisFacts) -> AxisFacts:
    gap = arithmetic.subtract(first, second)
    if condition.is_known and gap.constant is not None:
        return arithmetic.add(second, arithmetic.multiply(condition, gap))
    return either(first, second, condition.varies)


def _is_function_of_elements(op: Operation, result: SSAValue) -> bool:
    """Equal operands give equal results. Assembly may read its thread's number, or a neighbouring element."""
    if not op.operands or any(shape_of(operand.type) != shape_of(result.type) for operand in op.operands):
        return False
    if isinstance(op, tt.LoadOp):
        return not is_set(op.is_volatile)
    return (
        class_has(op.__class__, Elementwise) and is_pure(op) and not isinstance(op, tt.ElementwiseInlineAsmOp)
    )
