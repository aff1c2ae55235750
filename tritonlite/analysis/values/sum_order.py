"""The order in which a reduction combines its elements, where that shows in the result."""

from __future__ import annotations

from xdsl.ir import Operation

from tritonlite.analysis.memory.registers import known_layout
from tritonlite.dialects import arith, tt
from tritonlite.syntax.rules import int_of


def reduction_order(op: Operation) -> str | None:
    """The registers, lanes and warps along the axis of a reduction or scan that rounds. None for others."""
    if not isinstance(op, tt.ReduceOp | tt.ScanOp) or not any(map(_rounds, op.walk())):
        return None
    layout, axis = known_layout(op.operands[0].type), int_of(op.axis)
    along = layout and [
        (name, base[axis]) for name, bases in layout.bases.items() for base in bases if base[axis]
    ]
    return str(op.operands[0].type if along is None else along)


def _rounds(op: Operation) -> bool:
    is_arithmetic = isinstance(op, arith.AddFOp | arith.SubFOp | arith.MulFOp | arith.DivFOp)
    return is_arithmetic or op.name.startswith("math.")
