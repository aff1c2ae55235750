"""What Triton would know of a kernel's integers if more were promised. Two answers show a cause."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from xdsl.ir import Attribute, Operation, SSAValue

from tritonlite.analysis.values import arithmetic
from tritonlite.analysis.values.analysis import Values
from tritonlite.analysis.values.facts import AxisFacts, power_of_two_in
from tritonlite.analysis.values.integers import CONTIGUITY, DIVISIBILITY, hint_numbers
from tritonlite.dialects import arith, tt
from tritonlite.dialects.types import PointerType, bits_of, element_of, shape_of
from tritonlite.hardware.alignment import align_up
from tritonlite.layout.encodings import Shape
from tritonlite.layout.gf2 import is_power_of_two
from tritonlite.layout.linear import axis_bits
from tritonlite.layout.shared import element_bytes

SPECIALIZED = 16
"""Triton compiles a kernel of its own for each argument that is a multiple of this."""


class Assuming(Values):
    """Like Triton, it takes indices to be natural, and believes `tl.multiple_of` and `tl.max_contiguous`."""

    def __init__(
        self, aligned: Collection[SSAValue] = (), fixed: Mapping[SSAValue, int] | None = None
    ) -> None:
        super().__init__()
        self._aligned, self._fixed = aligned, fixed or {}

    def of(self, value: SSAValue) -> AxisFacts:
        facts = _hinted(value, super().of(value))
        if value in self._fixed:
            return arithmetic.constant(self._fixed[value], facts)
        if value in self._aligned and facts.constant is not None:
            return arithmetic.constant(align_up(facts.offset, SPECIALIZED), facts)
        if value in self._aligned and facts.alignment < SPECIALIZED:
            facts = AxisFacts.unknown(len(facts.weights), facts.varies, SPECIALIZED)
        return facts._replace(is_natural=True)

    def _derived(self, value: SSAValue) -> AxisFacts | None:
        """No offset overflows, so widening one keeps its strides."""
        match value.owner:
            case tt.AddPtrOp() as op:
                return arithmetic.add(self.of(op.ptr), self.of(op.offset))
            case arith.ExtSIOp() as op:
                return self.of(op.src)
            case _:
                return super()._derived(value)


def pointee_bytes(type: Attribute) -> int:
    """1 for what holds no pointers."""
    element = element_of(type)
    return element_bytes(bits_of(element.pointee)) if isinstance(element, PointerType) else 1


def _hint(op: Operation, key: str, shape: Shape) -> Shape:
    """One number for each axis, or none."""
    return tuple(power_of_two_in(number) or 1 for number in hint_numbers(op.attributes.get(key), len(shape)))


def _hinted(value: SSAValue, facts: AxisFacts) -> AxisFacts:
    op = value.owner
    if not isinstance(op, Operation) or not op.attributes:
        return facts
    shape = shape_of(value.type) or (1,)
    runs, divisors = _hint(op, CONTIGUITY, shape), _hint(op, DIVISIBILITY, shape)
    if not (runs or divisors) or not all(map(is_power_of_two, shape)):
        return facts
    _, length, axis = max(
        ((runs or divisors)[axis], runs[axis] if runs else facts.contiguity(shape, axis), axis)
        for axis in range(len(shape))
    )
    run = axis_bits(shape)[axis][: length.bit_length() - 1]
    unit = pointee_bytes(value.type)
    promised, known = divisors[axis] // unit if divisors else 1, facts.run_alignment(run)
    if facts.contiguity(shape, axis) >= length and not 0 < known < promised:
        return facts
    weights = tuple(1 << run.index(1 << bit) if 1 << bit in run else 0 for bit in range(len(facts.weights)))
    return AxisFacts(weights, 0, max(promised, known, 1), facts.varies & ~sum(run), facts.range)
