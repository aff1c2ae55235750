"""Keeps Triton from copying a changed dot's tiles ahead of the stores and atomics of a loop around it.

Triton pipelines innermost loops, and moves past anything each load that it can copy, as it may a new one.
An outer loop becomes innermost if it is flattened, or if the one inside has a single trip.
"""

from __future__ import annotations

from xdsl.dialects.builtin import IntegerAttr, i32
from xdsl.ir import Operation, SSAValue

from tritonlite.analysis.values.trips import known_trips
from tritonlite.diagnostics import remark
from tritonlite.dialects import arith, scf
from tritonlite.graphs import reached
from tritonlite.ir.nesting import ancestors
from tritonlite.passes.ttir.stages import FLATTEN, STAGES, ordering_in


class Nest:
    """The loops around a dot, as a pass finds them."""

    def __init__(self, dot: Operation) -> None:
        loops = (op for op in ancestors(dot) if isinstance(op, scf.ForOp))
        self._was_outer = {loop: _has_lasting_loop(loop) for loop in loops}

    def keep_order(self) -> None:
        """Once the pass has changed the dot, its loads or its loop."""
        for loop, was_outer in self._was_outer.items():
            is_outer = was_outer and _has_lasting_loop(loop)
            if (is_outer and FLATTEN not in loop.attributes) or not (reason := ordering_in(loop)):
                continue
            held = {key: value for key, value in loop.attributes.items() if key != FLATTEN}
            held |= {} if is_outer else {STAGES: IntegerAttr(1, i32)}
            if held != loop.attributes:
                remark(loop, f"copies no tile ahead of its own trip: {reason}")
                loop.attributes = held


def _has_lasting_loop(outer: scf.ForOp) -> bool:
    inner = outer.body.block.ops
    return any(isinstance(op, scf.WhileOp) or (isinstance(op, scf.ForOp) and _lasts(op)) for op in inner)


def _lasts(loop: scf.ForOp) -> bool:
    """Triton also counts the trips from `start` to `start + 128`."""
    if (known := known_trips(loop)) is not None:
        return known > 1
    return _unknowns_in(loop.upper_bound) != _unknowns_in(loop.lower_bound)


def _unknowns_in(bound: SSAValue) -> set[SSAValue]:
    def operands(value: SSAValue) -> list[SSAValue]:
        op = value.owner
        return list(op.operands) if isinstance(op, Operation) and op.dialect_name() == "arith" else []

    parts = reached([bound], operands)
    return {part for part in parts if not operands(part) and arith.constant_value(part) is None}
