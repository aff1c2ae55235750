"""The hints by which Triton's own analysis of addresses picks the width of a load."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.dialects.builtin import DenseIntOrFPElementsAttr, IntegerAttr, TensorType, i32
from xdsl.ir import Attribute, Operation, SSAValue

from tritonlite.analysis.values.facts import AxisFacts, power_of_two_in
from tritonlite.analysis.values.integers import CONSTANCY, CONTIGUITY, DIVISIBILITY, HINTS, hint_numbers
from tritonlite.dialects.types import shape_of
from tritonlite.layout.encodings import Shape
from tritonlite.layout.linear import axis_bits
from tritonlite.layout.positions import BitMap
from tritonlite.passes.ttir.writer import per_axis
from tritonlite.syntax.constants import SplatAttr


def carry_hints(old: Operation, new: Operation, bits: BitMap, selected: Shape, facts: AxisFacts) -> None:
    """Keeps the author's promises for each axis that `new` reads whole, by `bits`."""
    before, shape = shape_of(old.results[0].type), shape_of(new.results[0].type)
    if not before:
        if given := hint_numbers(old.attributes.get(DIVISIBILITY), 1):
            new.attributes[DIVISIBILITY] = _hint(given * (len(shape) or 1))
        return
    sources: list[int | None] = []
    for axis, (size, read) in enumerate(zip(shape, per_axis(bits, selected))):
        lowest = tuple(read[: sum(map(bool, read))]) if size > 1 else ()
        sources.append(axis_bits(before).index(lowest) if lowest and lowest in axis_bits(before) else None)
        if sources[-1] is None and facts.contiguity(shape, axis) > 1:
            return  # a hint covers all axes, and would hide this one from Triton
    for name in HINTS if shape else ():
        if given := hint_numbers(old.attributes.get(name), len(before)):
            new.attributes[name] = _hint([1 if source is None else given[source] for source in sources])


def tell_of_runs(op: Operation, facts: AxisFacts) -> None:
    """Triton finds the runs of a comparison, quotient or remainder only if it starts from one whole range."""
    shape = shape_of(op.results[0].type)
    if not shape:
        return
    runs = [facts.contiguity(shape, axis) for axis in range(len(shape))]
    op.attributes[CONSTANCY] = _hint([facts.constancy(shape, axis) for axis in range(len(shape))])
    if max(runs) > 1 and CONTIGUITY not in op.attributes:
        op.attributes[CONTIGUITY] = _hint(runs)
        starts = (
            facts.run_alignment(axis[: run.bit_length() - 1]) for run, axis in zip(runs, axis_bits(shape))
        )
        op.attributes[DIVISIBILITY] = _hint([power_of_two_in(start, 1 << 30) for start in starts])


def promise_equal_runs(op: Operation, axis: int, run: int) -> None:
    op.attributes[CONSTANCY] = _along(op, axis, run)


def promise_aligned_runs(op: Operation, axis: int, run: int, alignment: int) -> None:
    op.attributes |= {CONTIGUITY: _along(op, axis, run), DIVISIBILITY: _along(op, axis, alignment)}


def drop_hints(op: Operation) -> None:
    op.attributes = {key: held for key, held in op.attributes.items() if key not in HINTS}


def deny_runs(op: Operation) -> None:
    """Triton then moves one element at a time."""
    promise_aligned_runs(op, 0, 1, 1)


def promises_alignment(value: SSAValue) -> bool:
    return isinstance(value.owner, Operation) and DIVISIBILITY in value.owner.attributes


def _along(op: Operation, axis: int, number: int) -> Attribute:
    return _hint([number if each == axis else 1 for each in range(len(shape_of(op.results[0].type)))])


def _hint(numbers: Sequence[int]) -> Attribute:
    type = TensorType(i32, [len(numbers)])
    if len(set(numbers)) == 1:
        return SplatAttr(IntegerAttr(numbers[0], i32), type)
    return DenseIntOrFPElementsAttr.from_list(type, list(numbers))
