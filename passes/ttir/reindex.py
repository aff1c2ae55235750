"""Computes chosen elements of a tensor of addresses, masks or indices afresh, from the ranges and scalars up.

Cutting or transposing the finished tensor would hide from Triton what is contiguous and aligned.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple, cast

from xdsl.dialects.builtin import AnyFloat, i1, i64
from xdsl.ir import BlockArgument, Operation, SSAValue

from tritonlite.analysis.threads import knows_its_thread
from tritonlite.analysis.values.analysis import Values
from tritonlite.analysis.values.facts import AxisFacts
from tritonlite.analysis.values.shapes import source_bits
from tritonlite.analysis.values.trips import Trips
from tritonlite.dialects import arith, tt
from tritonlite.dialects.enums import CmpIPredicate
from tritonlite.dialects.traits import Elementwise, class_has, is_pure
from tritonlite.dialects.types import element_of, shape_of
from tritonlite.graphs import reached
from tritonlite.layout.encodings import Shape
from tritonlite.layout.positions import BitMap, followed, index_bits, same_bits
from tritonlite.passes.ttir.hints import carry_hints, tell_of_runs
from tritonlite.passes.ttir.writer import Writer, adds_only_unit_axes, common_shape, per_axis
from tritonlite.syntax.rules import int_of

_DIVISIONS = arith.DivSIOp | arith.DivUIOp | arith.RemSIOp | arith.RemUIOp | arith.ShRSIOp | arith.ShRUIOp
DEEPEST_CHAIN = 150


class Skipped(Exception):
    """Why a rewrite is not made, in the kernel's terms."""


class Selection(NamedTuple):
    """A tensor of `shape` that reads another by `bits`. Source bits that it does not name are 0."""

    shape: Shape
    bits: BitMap
    later: tuple[int, ...]
    """Per position bit, how many trips later that element is read."""
    lag: int = 0
    """All elements are read this many trips earlier."""

    @staticmethod
    def of(shape: Shape, bits: BitMap | None = None) -> Selection:
        return Selection(shape, same_bits(shape) if bits is None else bits, (0,) * index_bits(shape))

    @property
    def used(self) -> Selection:
        """With size 1 for each axis that only repeats."""
        bits, later = per_axis(self.bits, self.shape), per_axis(self.later, self.shape)
        kept = [axis for axis in reversed(range(len(self.shape))) if any(bits[axis]) or any(later[axis])]
        return Selection(
            tuple(size if axis in kept else 1 for axis, size in enumerate(self.shape)),
            tuple(bit for axis in kept for bit in bits[axis]),
            tuple(bit for axis in kept for bit in later[axis]),
            self.lag,
        )

    def in_first_trip(self) -> Selection:
        return Selection.of(self.shape, self.bits)

    def first_element(self) -> Selection:
        return self._replace(bits=(0,) * len(self.bits))


class Reindexer:
    """A result is a scalar, or has the rank of the selection and size 1 along the axes that it does not use.

    With `trip`, the values of the loop are those of that trip. Without, they are those of the running one.
    """

    def __init__(
        self, writer: Writer, values: Values, trips: Trips | None = None, trip: SSAValue | None = None
    ) -> None:
        self.writer, self._values, self._trips, self._trip = writer, values, trips, trip
        self._done: dict[tuple[SSAValue, Selection], SSAValue] = {}
        self._depth = 0
        # Ops of the loop's body that come after the place of insertion have no results there yet.
        body = trips.loop.body.block if trips else None
        inside = body.find_ancestor_op_in_block(cast(Operation, writer.place)) if body else None
        later = reached([inside], lambda op: [op.next_op] if op.next_op else []) if inside else None
        self._unready = set(later or (body.ops if body else ()))

    def whole(self, value: SSAValue, selection: Selection) -> SSAValue:
        return self.writer.spread(self.select(value, selection), selection.shape)

    def load(self, op: tt.LoadOp, selection: Selection) -> SSAValue:
        operands = [self.whole(operand, selection) for operand in op.operands]
        return self.writer.in_shape(op, operands, selection.shape).results[0]

    def select(self, value: SSAValue, selection: Selection) -> SSAValue:
        is_fixed = self._trips is None or value not in self._trips.changing
        selection = (selection.in_first_trip() if is_fixed else selection).used
        if (value, selection) not in self._done:
            if self._depth > DEEPEST_CHAIN:
                raise Skipped("an address takes too many steps to compute")
            self._depth += 1
            try:
                self._done[value, selection] = self._selected(value, selection, is_fixed)
            finally:
                self._depth -= 1
        return self._done[value, selection]

    def _selected(self, value: SSAValue, selection: Selection, is_fixed: bool) -> SSAValue:
        op, writer, shape = value.owner, self.writer, shape_of(value.type)
        is_current = is_fixed or (self._trip is None and selection == selection.in_first_trip())
        is_at_hand = is_current and op not in self._unready
        if is_at_hand and not shape:
            return value
        if is_at_hand and selection.bits == same_bits(shape) and adds_only_unit_axes(shape, selection.shape):
            return writer.reshape(value, selection.shape)
        if (number := arith.constant_value(value)) is not None and number == number:
            return writer.constant(number, element_of(value.type))
        if isinstance(op, Operation) and (bits := source_bits(op)) is not None:
            return self.select(op.operands[0], selection._replace(bits=followed(selection.bits, bits)))
        is_whole = is_at_hand and sum(selection.bits) == (1 << index_bits(shape)) - 1
        is_data = is_whole and isinstance(element_of(value.type), AnyFloat)
        if not is_data and (found := self._computed(value, selection, is_whole)) is not None:
            return found
        if not is_whole:
            maker = f"'{op.name}'" if isinstance(op, Operation) else "a value that a loop or branch hands on"
            raise Skipped(f"an address or mask comes from {maker}, which cannot be computed in parts")
        return writer.rearrange(value, selection.bits, selection.shape)

    def _computed(self, value: SSAValue, selection: Selection, is_whole: bool) -> SSAValue | None:
        op, facts, element = value.owner, self._values.of(value), element_of(value.type)
        if facts.is_known and element != i1:
            return self.writer.counted(facts.through(selection.bits), selection.shape, element)
        if isinstance(op, _DIVISIONS) and any(selection.bits) and not facts.rest_bits & sum(selection.bits):
            # `(base + 8 * r) // 8` becomes `base // 8 + r`, which Triton knows to be contiguous.
            with suppress(Skipped):
                first = self.select(value, selection.first_element())
                steps = facts.through(selection.bits)._replace(offset=0)
                return self.writer.apply(
                    arith.AddIOp, first, self.writer.counted(steps, selection.shape, element)
                )
        if isinstance(value, BlockArgument):
            return self._carried(value, selection)
        assert isinstance(op, Operation)
        if isinstance(op, tt.LoadOp):
            # Only a caller that names a trip has made sure that the loop stores nothing.
            is_safe = self._trips is not None and self._trip is not None and value in self._trips.changing
            return self.load(op, selection) if is_safe and not is_whole else None
        if not op.operands and not shape_of(value.type) and is_pure(op):
            return self.writer.in_shape(op, (), ()).results[0]
        if not is_lane_free(op):
            return None
        operands = [self.select(operand, selection) for operand in op.operands]
        shape = common_shape(operands)
        new = self.writer.in_shape(op, [self.writer.spread(operand, shape) for operand in operands], shape)
        facts = self._values.of(new.results[0])
        carry_hints(op, new, selection.bits, selection.shape, facts)
        if isinstance(op, arith.CmpIOp) or (isinstance(op, _DIVISIONS) and any(selection.later)):
            tell_of_runs(new, facts)
        return new.results[op.results.index(value)]

    def _carried(self, value: BlockArgument, selection: Selection) -> SSAValue | None:
        trips, writer = self._trips, self.writer
        if trips is None or value.block is not trips.loop.body.block:
            return None
        if value is trips.loop.induction_variable:
            return self._advanced(trips.loop.lower_bound, arith.AddIOp, trips.loop.step, selection)
        found = self.select(trips.first(value), selection)
        if (steps := trips.steps(value)) is not None:
            for step in steps:
                found = self._advanced(
                    found, step.__class__, self.select(trips.amount(step), selection), selection
                )
            return found
        made = reached([trips.following(value)], lambda part: _operands_in(trips, part))
        reads = any(part in trips.changing and isinstance(part.owner, tt.LoadOp) for part in made)
        if reads or any(other in made and trips.steps(other) is None for other in trips.loop.iter_args):
            return None
        # It was computed at the end of the trip before, as a mask for the next one often is.
        earlier = self.select(trips.following(value), selection._replace(lag=selection.lag + 1))
        number = self._advanced(
            writer.constant(0, self.trip().type), arith.AddIOp, writer.constant(1), selection
        )
        zero = writer.constant(0, number.type)
        is_first = writer.make(arith.CmpIOp, lhs=number, rhs=zero, predicate=CmpIPredicate.EQ)
        shape = common_shape([is_first, found, earlier])
        condition, first, later = (writer.spread(part, shape) for part in (is_first, found, earlier))
        return writer.make(arith.SelectOp, condition=condition, true_value=first, false_value=later)

    def _advanced(self, start: SSAValue, kind: type, amount: SSAValue, selection: Selection) -> SSAValue:
        """The part that is the same on every trip comes first, so that it can leave the loop."""
        writer = self.writer
        element = i64 if kind is tt.AddPtrOp else element_of(start.type)
        within = writer.counted(AxisFacts(selection.later, -selection.lag), selection.shape, element)
        if isinstance(amount.owner, tt.SplatOp):
            amount = amount.owner.src
        for count in (within, writer.resized(self.trip(), element)):
            if arith.constant_value(count) != 0:
                start = writer.apply(
                    kind, start, writer.apply(arith.MulIOp, writer.resized(amount, element), count)
                )
        return start

    def trip(self) -> SSAValue:
        if self._trip is not None:
            return self._trip
        assert self._trips is not None
        loop = self._trips.loop
        passed = self.writer.apply(arith.SubIOp, loop.induction_variable, loop.lower_bound)
        return self.writer.apply(arith.DivUIOp, passed, loop.step)


def is_lane_free(op: Operation) -> bool:
    """Each element of its results depends on the same element of its operands, and on nothing else."""
    if isinstance(op, tt.ElementwiseInlineAsmOp) and (int_of(op.packed_element) > 1 or knows_its_thread(op)):
        return False
    return class_has(op.__class__, Elementwise) and is_pure(op)


def _operands_in(trips: Trips, value: SSAValue) -> Sequence[SSAValue]:
    return value.owner.operands if value in trips.changing and isinstance(value.owner, Operation) else ()
