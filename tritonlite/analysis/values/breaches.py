"""Looks for an early program or trip in which a scalar breaks a rule."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

from xdsl.ir import Block, SSAValue

from tritonlite.analysis.values.formulas import Formula
from tritonlite.dialects import arith, scf, tt
from tritonlite.syntax.rules import int_of

_STEPS_TRIED = 3
_ROUND_SIZES = (720720 << 8, 2042040 << 9)
"""Stand for arguments. Almost anything divides them, so that they are to blame for nothing."""


class Breach(NamedTuple):
    number: int
    when: str
    """Such as "program 1". Empty if every program has that number."""


def first_breach(value: SSAValue, breaks: Callable[[int], bool]) -> Breach | None:
    """Only a number that does not depend on arguments or on memory."""
    formula = Formula([value])
    counters = {each: list(_first_numbers(each)) for each in formula.inputs}
    starts = {each: numbers[0][0] for each, numbers in counters.items() if numbers}
    tried: list[tuple[dict[SSAValue, int], str]] = [
        ({}, next((numbers[0][1] for numbers in counters.values() if numbers), ""))
    ]
    tried += (({each: number}, when) for each, numbers in counters.items() for number, when in numbers[1:])
    for moved, when in tried:
        inputs = (dict.fromkeys(formula.inputs, size) | starts | moved for size in _ROUND_SIZES)
        first, second = (formula.run(given)[value] for given in inputs)
        if first == second and breaks(first):
            return Breach(first, when or ("a launch" if formula.inputs else ""))
    return None


def _first_numbers(value: SSAValue) -> Iterator[tuple[int, str]]:
    """Of a program id, or of a loop's counter."""
    if isinstance(op := value.owner, tt.GetProgramIdOp):
        axis = f" along axis {int_of(op.axis)}" if int_of(op.axis) else ""
        yield from ((number, f"program {number}{axis}") for number in range(_STEPS_TRIED))
    elif (
        isinstance(op, Block)
        and isinstance(loop := op.parent_op(), scf.ForOp)
        and value is loop.induction_variable
    ):
        first, end, step = map(arith.constant_value, loop.operands[:3])
        for trip in range(_STEPS_TRIED):
            if first is not None and step and (end is None or first + trip * step < end):
                yield int(first + trip * step), f"trip {trip} of the loop"
