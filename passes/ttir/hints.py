"""The hints by which Triton's own analysis of addresses picks the width of a load."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.dialects.builtin import DenseIntOrFPElementsAttr, IntegerAttr, TensorType, i32
from xdsl.ir import Attribute, Operation, SSAValue

from tritonlite.analysis.values.facts import AxisFacts, power_of_two_in
from tritonlite.dialects.types import shape_of
from tritonlite.layout.encodings import Shape
from tritonlite.layout.linear import axis_bits
from tritonlite.layout.positions import BitMap
from tritonlite.passes.editing import HINTS
from tritonlite.passes.ttir.writer import per_axis
from tritonlite.syntax.constants import SplatAttr
from tritonlite.syntax.rules import int_of

_CONTIGUITY, _DIVISIBILITY, _CONSTANCY = HINTS


def carry_hints(old: Operation, new: Operation, bits: BitMap, selected: Shape, facts: AxisFacts) -> None:
    """Keeps the author's promises for each axis that `new` reads whole, by `bits`."""
    before, shape = shape_of(old.results[0].type), shape_of(new.results[0].type)
    if not before:
        if _DIVISIBILITY in old.attributes:
            new.attributes[_DIVISIBILITY] = _hint(
                _numbers(old.attributes[_DIVISIBILITY], 1) * (len(shape) or 1)
            )
        return
    sources: list[int | None] = []
    for axis, (size, read) in enumerate(zip(shape, per_axis(bits, selected))):
        lowest = tuple(read[: sum(map(bool, read))]) if size > 1 else ()
        sources.append(axis_bits(before).index(lowest) if lowest and lowest in axis_bits(before) else None)
        if sources[-1] is None and facts.contiguity(shape, axis) > 1:
            return  # a hint covers all axes, and would hide this one from Triton
    for name in HINTS if shape else ():
        if name in old.attributes:
            given = _numbers(old.attributes[name], len(before))
            new.attributes[name] = _hint([1 if source is None else given[source] for source in sources])


def tell_of_runs(op: Operation, facts: AxisFacts) -> None:
    """Triton finds the runs of a comparison, quotient or remainder only if it starts from one whole range."""
    shape = shape_of(op.results[0].type)
    if not shape:
        return
    runs = [facts.contiguity(shape, axis) for axis in range(len(shape))]
    op.attributes[_CONSTANCY] = _hint([facts.constancy(shape, axis) for axis in range(len(shape))])
    if max(runs) > 1 and _CONTIGUITY not in op.attributes:
        op.attributes[_CONTIGUITY] = _hint(runs)
        op.attributes[_DIVISIBILITY] = _hint(
            [_at_starts(facts, axis[: run.bit_length() - 1]) for run, axis in zip(runs, axis_bits(shape))]
        )


def _at_starts(facts: AxisFacts, inside: Sequence[int]) -> int:
    """What divides the first element of each run, where the bits `inside` count within a run."""
    weights = (weight for bit, weight in enumerate(facts.weights) if 1 << bit not in inside)
    return power_of_two_in(facts.offset, facts.divisor, *weights, 1 << 30)


def promise_equal_runs(op: Operation, axis: int, run: int) -> None:
    op.attributes[_CONSTANCY] = _along(op, axis, run)


def promise_aligned_runs(op: Operation, axis: int, run: int, alignment: int) -> None:
    op.attributes |= {_CONTIGUITY: _along(op, axis, run), _DIVISIBILITY: _along(op, axis, alignment)}


def promises_alignment(value: SSAValue) -> bool:
    return isinstance(value.owner, Operation) and _DIVISIBILITY in value.owner.attributes


def _along(op: Operation, axis: int, number: int) -> Attribute:
    return _hint([number if each == axis else 1 for each in range(len(shape_of(op.results[0].type)))])


def _numbers(hint: Attribute, count: int) -> list[int]:
    if isinstance(hint, DenseIntOrFPElementsAttr):
        return [int(number) for number in hint.get_values()]
    return [int(hint.value) if isinstance(hint, SplatAttr) else int_of(hint)] * count


def _hint(numbers: Sequence[int]) -> Attribute:
    type = TensorType(i32, [len(numbers)])
    if len(set(numbers)) == 1:
        return SplatAttr(IntegerAttr(numbers[0], i32), type)
    return DenseIntOrFPElementsAttr.from_list(type, list(numbers))
