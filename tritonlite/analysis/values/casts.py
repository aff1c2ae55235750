"""The casts that make wide numbers from narrow ones."""

from __future__ import annotations

from xdsl.ir import Operation

from tritonlite.dialects import arith, tt, ttg
from tritonlite.dialects.types import bits_of

TO_FLOAT = arith.SIToFPOp | arith.UIToFPOp | arith.ExtFOp | tt.FpToFpOp | ttg.Fp4ToFpOp
"""The ops that can end the unpacking of a weight."""


def widens(op: Operation) -> bool:
    is_cast = isinstance(op, TO_FLOAT | arith.ExtSIOp | arith.ExtUIOp)
    return is_cast and bits_of(op.operands[0].type) < bits_of(op.results[0].type)
