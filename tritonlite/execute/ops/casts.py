"""Conversions from one element type to another."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from xdsl.ir import Operation

from tritonlite.dialects import arith, tt, ttg
from tritonlite.dialects.enums import ArithRounding, RoundingMode
from tritonlite.execute import numerics
from tritonlite.execute.errors import Unsupported
from tritonlite.execute.interpreter import executes
from tritonlite.execute.ir_types import dtype_of
from tritonlite.execute.numerics import Array, DType, Rounding, as_signed, as_unsigned
from tritonlite.execute.state import Partition
from tritonlite.execute.values import Value, derived
from tritonlite.ir.target import compute_capability
from tritonlite.release.execution import E5M2_ROUNDS_BY_ADDING
from tritonlite.syntax.rules import int_of
from tritonlite.syntax.source import supports

_ADA = 89
"""The first target with an instruction that converts to fp8."""
_ARITH_ROUNDINGS = {
    ArithRounding.TO_NEAREST_EVEN: Rounding.NEAREST_EVEN,
    ArithRounding.DOWNWARD: Rounding.DOWN,
    ArithRounding.UPWARD: Rounding.UP,
    ArithRounding.TOWARD_ZERO: Rounding.TOWARD_ZERO,
}


def _integer_to_float(values: Array, dtype: DType) -> Array:
    if dtype.itemsize >= 4:
        return values.astype(dtype)
    # A float holds a short integer exactly, so one rounding is left, and the quick way does it.
    short = values.itemsize <= 2 or (values.itemsize == 4 and int(as_unsigned(values).max()) < 1 << 24)
    return numerics.round_to(values.astype(numerics.F32) if short else values, dtype)


def _float_to_integer(values: Array, kind: str, dtype: DType) -> Array:
    """LLVM converts to 16 bits at least, and drops the bits that a narrower type has no room for."""
    return numerics.wrap_to(numerics.to_integer(values, np.dtype(f"{kind}{max(2, dtype.itemsize)}")), dtype)


_CASTS: dict[type[Operation], Callable[[Array, DType], Array]] = {
    arith.ExtSIOp: lambda values, dtype: as_signed(values).astype(dtype),
    arith.ExtUIOp: lambda values, dtype: as_unsigned(values).astype(dtype),
    arith.IndexCastOp: lambda values, dtype: numerics.wrap_to(as_signed(values), dtype),
    arith.IndexCastUIOp: lambda values, dtype: numerics.wrap_to(as_unsigned(values), dtype),
    arith.TruncIOp: numerics.wrap_to,
    arith.ExtFOp: numerics.round_to,
    arith.SIToFPOp: lambda values, dtype: _integer_to_float(as_signed(values), dtype),
    arith.UIToFPOp: lambda values, dtype: _integer_to_float(as_unsigned(values), dtype),
    arith.FPToSIOp: lambda values, dtype: _float_to_integer(values, "i", dtype),
    arith.FPToUIOp: lambda values, dtype: _float_to_integer(values, "u", dtype),
    arith.BitcastOp: lambda values, dtype: values.view(dtype),
    tt.BitcastOp: lambda values, dtype: values.view(dtype),
}


@executes(*_CASTS)
def cast_elements(op: Operation, partition: Partition) -> Value:
    source = partition.value(op.operands[0])
    return derived(_CASTS[op.__class__](source.data, dtype_of(op.results[0].type)), (source,))


def _round_stochastically(values: Array, dtype: DType, random: Array) -> Array:
    """Away from zero with the odds of what is cut off. PTX does not say which of the random bits decide."""
    sizes = np.abs(values)
    low, high = (
        numerics.round_to(sizes, dtype, side, saturate=True) for side in (Rounding.DOWN, Rounding.UP)
    )
    floor, ceiling = low.astype(numerics.F64), high.astype(numerics.F64)
    rounded = np.where(sizes + (ceiling - floor) * (as_unsigned(random) / 2.0**32) >= ceiling, high, low)
    return np.where(np.signbit(values), -rounded, rounded)


@executes(tt.IntToPtrOp, tt.PtrToIntOp)
def cast_address(op: tt.IntToPtrOp | tt.PtrToIntOp, partition: Partition) -> Value:
    source, memory = partition.value(op.operands[0]), partition.program.memory
    convert = memory.as_pointers if isinstance(op, tt.IntToPtrOp) else memory.as_integers
    return derived(convert(source.data.astype(np.int64)).astype(dtype_of(op.results[0].type)), (source,))


@executes(arith.TruncFOp, tt.FpToFpOp)
def round_float(op: arith.TruncFOp | tt.FpToFpOp, partition: Partition) -> Value:
    source, dtype = partition.value(op.src), dtype_of(op.result.type)
    if isinstance(op, arith.TruncFOp):
        rounding = _ARITH_ROUNDINGS.get(ArithRounding(int_of(op.rounding)))
    elif op.rbits is None:
        toward_zero = int_of(op.rounding, RoundingMode.RTNE) == RoundingMode.RTZ
        rounding = Rounding.TOWARD_ZERO if toward_zero else Rounding.NEAREST_EVEN
    else:
        random = partition.value(op.rbits)
        return derived(_round_stochastically(source.data, dtype, random.data), (source, random))
    if rounding is None:
        raise Unsupported("this rounding mode")
    before_ada = dtype == numerics.E5M2 and (compute_capability(op) or _ADA) < _ADA
    if before_ada and rounding is Rounding.NEAREST_EVEN and supports(op, E5M2_ROUNDS_BY_ADDING):
        return derived(numerics.round_to_e5m2_by_adding(source.data), (source,))
    return derived(numerics.round_to(source.data, dtype, rounding, saturate=dtype.itemsize == 1), (source,))


@executes(ttg.Fp4ToFpOp)
def fp4_to_float(op: ttg.Fp4ToFpOp, partition: Partition) -> Value:
    source, axis = partition.value(op.src), int_of(op.axis)
    data = numerics.unpack_fp4(source.data, axis).astype(dtype_of(op.result.type))
    return Value(data, None if source.taint is None else source.taint.repeat(2, axis))
