"""Sums over a padded row whose masked-off lanes no longer hold zero."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from tritonlite.analysis.values.analysis import Values
from tritonlite.checks.rule import Rule
from tritonlite.dialects import arith, scf, tt, ttg
from tritonlite.dialects.types import shape_of
from tritonlite.layout.gf2 import is_power_of_two
from tritonlite.layout.linear import axis_bits
from tritonlite.syntax.rules import int_of

PADDING = Rule("padding-in-sum", "mask it again before the sum: tl.where(mask, value, 0.0)")

_FUNCTIONS: dict[str, Callable[..., float]] = {
    "arith.addf": operator.add,
    "arith.subf": operator.sub,
    "arith.mulf": operator.mul,
    "arith.divf": float.__truediv__,
    "arith.negf": float.__neg__,
    "arith.extf": float,
    "arith.truncf": float,
    "tt.fp_to_fp": float,
    "math.absf": math.fabs,
    "math.exp": math.exp,
    "math.exp2": math.exp2,
}
_DEEPEST_CHAIN = 60
_ANY_NUMBER = 0.7310585
"""Stands for a row's mean, maximum or scale. Nothing cancels it."""


class _Lanes(NamedTuple):
    """What a tensor holds in the lanes that a load masked off."""

    number: float
    load: Operation | None = None
    """None if every lane of a row holds the same."""
    changed_by: Operation | None = None
    """The first op after which they depend on the other lanes, or on an argument."""


def check(function: tt.FuncOp) -> None:
    padding = _Padding()
    for op in function.walk():
        if isinstance(op, tt.ReduceOp) and isinstance(op.regions[0].block.first_op, arith.AddFOp):
            found = padding.of(op.operands[0], int_of(op.axis))
            if (
                found
                and found.load
                and found.changed_by
                and found.number != 0
                and not math.isnan(found.number)
            ):
                step = "subtraction" if isinstance(found.changed_by, arith.SubFOp) else "addition"
                cause = (
                    f"lanes that a load masked off are no longer zero after the {step}, and enter this sum"
                )
                notes = [(found.load, "they are masked off here"), (found.changed_by, f"this is the {step}")]
                PADDING.report(op, cause, certain=False, notes=notes)


class _Padding:
    """Follows only arithmetic on the load itself. A `tl.where`, or other data, may have mended the lanes."""

    def __init__(self) -> None:
        self._values = Values()
        self._found: dict[tuple[SSAValue, int], _Lanes | None] = {}
        self._depth = 0

    def of(self, value: SSAValue, axis: int) -> _Lanes | None:
        if (value, axis) not in self._found and self._depth < _DEEPEST_CHAIN:
            self._depth += 1
            self._found[value, axis] = self._derived(value, axis)
            self._depth -= 1
        return self._found.get((value, axis))

    def _derived(self, value: SSAValue, axis: int) -> _Lanes | None:
        op, shape = value.owner, shape_of(value.type)
        if (number := arith.constant_value(value)) is not None:
            return _Lanes(number)
        if not shape or shape[axis] == 1:
            return _Lanes(_ANY_NUMBER)
        if isinstance(op, tt.LoadOp):
            return self._loaded(op, axis) if all(map(is_power_of_two, shape)) else None
        if isinstance(op, tt.ExpandDimsOp):
            return self.of(op.src, axis - (int_of(op.axis) < axis))
        is_same = isinstance(op, tt.ReshapeOp) and shape_of(op.src.type) == shape
        if isinstance(op, Operation) and (
            is_same or isinstance(op, tt.SplatOp | tt.BroadcastOp | ttg.ConvertLayoutOp)
        ):
            return self.of(op.operands[0], axis)
        if isinstance(op, scf.ForOp):  # an accumulator that is summed after its loop
            index = op.results.index(value)
            step = op.terminator.operands[index].owner
            terms = (
                set(step.operands) - {op.iter_args[index]}
                if isinstance(step, arith.AddFOp)
                else set[SSAValue]()
            )
            return self.of(terms.pop(), axis) if len(terms) == 1 else None
        return self._computed(op, axis) if isinstance(op, Operation) and op.name in _FUNCTIONS else None

    def _loaded(self, load: tt.LoadOp, axis: int) -> _Lanes | None:
        """Its mask must cut off the end of the axis, as `columns < width` does."""
        bits = sum(axis_bits(shape_of(load.result.type))[axis])
        if load.mask is None or not (mask := self._values.of(load.mask)).falls & bits or mask.rises & bits:
            return None
        other = 0 if load.other is None else arith.constant_value(load.other)
        return None if other is None else _Lanes(other, load)

    def _computed(self, op: Operation, axis: int) -> _Lanes | None:
        operands = [found for operand in op.operands if (found := self.of(operand, axis))]
        if len(operands) < len(op.operands):
            return None
        try:
            number = _FUNCTIONS[op.name](*(float(each.number) for each in operands))
        except ArithmeticError:
            return None
        load = next((each.load for each in operands if each.load), None)
        is_shift = isinstance(op, arith.AddFOp | arith.SubFOp) and any(
            not found.load and arith.constant_value(operand) is None
            for found, operand in zip(operands, op.operands)
        )
        earlier = next((each.changed_by for each in operands if each.changed_by), None)
        return _Lanes(number, load, earlier or (op if is_shift and load else None))
