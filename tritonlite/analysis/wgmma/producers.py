"""Which ops of a block compute a dot's operands."""

from __future__ import annotations

from collections.abc import Sequence
from typing import cast

from xdsl.ir import Block, Operation

from tritonlite.analysis.values.aliases import staged_source
from tritonlite.dialects import tt, ttg, ttng
from tritonlite.dialects.traits import is_pure
from tritonlite.ir.slices import backward_slice

AnyDot = ttng.WarpGroupDotOp | tt.DotOp


def made_for(dots: Sequence[AnyDot], *, with_b: bool = False) -> list[Operation]:
    """In order, the ops of the dots' block that compute their A, back to and with those that read memory."""
    operands = [used for dot in dots for used in dot.operands[: 1 + with_b]]
    return backward_slice(operands, cast(Block, dots[-1].parent), _needs_its_operands)


def _needs_its_operands(op: Operation) -> bool:
    return is_pure(op) or isinstance(op, ttg.LocalAllocOp) or staged_source(op.results[0]) is not None
