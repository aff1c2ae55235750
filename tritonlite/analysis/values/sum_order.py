"""The order in which a reduction combines its elements, where that shows in the result."""

from __future__ import annotations

from xdsl.ir import Operation

from tritonlite.analysis.memory.registers import known_layout
from tritonlite.dialects import arith, tt
from tritonlite.syntax.rules import int_of

_IGNORES_ORDER = (
    arith.AddIOp | arith.MulIOp | arith.AndIOp | arith.OrIOp | arith.XOrIOp
    | arith.MaxSIOp | arith.MaxUIOp | arith.MinSIOp | arith.MinUIOp
    | arith.MaximumFOp | arith.MinimumFOp | arith.MaxNumFOp | arith.MinNumFOp
)  # fmt: skip


def follows_order(op: tt.ReduceOp | tt.ScanOp) -> bool:
    """Floats round, and a comparison settles ties and NaNs by place. Only what is known not to is exempt."""
    *combining, _ = op.regions[0].walk()
    return not all(isinstance(each, _IGNORES_ORDER) for each in combining)


def reduction_order(op: Operation) -> str | None:
    """The registers, lanes and warps along the axis of a reduction or scan that follows them, or None."""
    if not isinstance(op, tt.ReduceOp | tt.ScanOp) or not follows_order(op):
        return None
    layout, axis = known_layout(op.operands[0].type), int_of(op.axis)
    along = layout and [
        (name, base[axis]) for name, bases in layout.bases.items() for base in bases if base[axis]
    ]
    return str(op.operands[0].type if along is None else along)
