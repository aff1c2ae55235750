"""Blackwell's arithmetic on pairs of floats, whose operands may differ in type."""

from __future__ import annotations

import numpy as np

from tritonlite.dialects import ttng
from tritonlite.dialects.enums import PackedArithKind
from tritonlite.execute import numerics
from tritonlite.execute.errors import Unsupported
from tritonlite.execute.interpreter import executes
from tritonlite.execute.ir_types import dtype_of
from tritonlite.execute.state import Partition
from tritonlite.execute.values import Value, derived
from tritonlite.syntax.rules import int_of


@executes(ttng.PackedArithOp)
def packed_arithmetic(op: ttng.PackedArithOp, partition: Partition) -> Value:
    """The exact result, rounded once."""
    operands, dtype = [partition.value(operand) for operand in op.args], dtype_of(op.result.type)
    if dtype.itemsize == 1 or not all(numerics.is_float(operand.data.dtype) for operand in operands):
        raise Unsupported("a ttng.packed_arith that gives fp8 or takes fp4")
    a, b, *addend = (operand.data.astype(numerics.F32) for operand in operands)
    kind = PackedArithKind(int_of(op.op_kind))
    if kind in (PackedArithKind.MIN, PackedArithKind.MAX):
        choose = numerics.min_number if kind is PackedArithKind.MIN else numerics.max_number
        return derived(numerics.round_to(choose(a, b), dtype), operands)
    if kind in (PackedArithKind.ADD, PackedArithKind.SUB):
        b, addend = np.ones_like(a), [b if kind is PackedArithKind.ADD else -b]
    c = addend[0] if addend else np.full_like(a, -0.0)
    return derived(numerics.fused_multiply_add(a, b, c, dtype=dtype), operands)
