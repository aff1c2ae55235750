"""Matrix products whose accumulator is in registers."""

from __future__ import annotations

import numpy as np
from xdsl.ir import Attribute

from tritonlite.dialects import tt, ttng
from tritonlite.dialects.enums import InputPrecision, ScaleDotElemType
from tritonlite.dialects.events import Engine
from tritonlite.dialects.types import as_tensor, encoding_of
from tritonlite.execute import numerics
from tritonlite.execute.barriers import conclude
from tritonlite.execute.errors import Unsupported
from tritonlite.execute.interpreter import executes
from tritonlite.execute.matrix_product import multiply_accumulate
from tritonlite.execute.numerics import F32, F64, Array
from tritonlite.execute.state import Partition, Runtime
from tritonlite.execute.values import Value, derived
from tritonlite.layout.encodings import NvidiaMma
from tritonlite.syntax.rules import int_of

INSTRUCTION_K_BYTES = 32
"""Along K, one mma, wgmma or tcgen05.mma instruction reads this much of each row."""
_FORMATS = {
    ScaleDotElemType.E4M3: numerics.E4M3,
    ScaleDotElemType.E5M2: numerics.E5M2,
    ScaleDotElemType.BF16: numerics.BF16,
    ScaleDotElemType.FP16: numerics.F16,
}


def product(a: Value, b: Value, accumulator: Value, step: int, *, saturate: bool = False) -> Value:
    (rows, depth), (other_depth, columns) = a.data.shape[-2:], b.data.shape[-2:]
    if depth != other_depth or accumulator.data.shape[-2:] != (rows, columns):
        raise Unsupported(f"a product of {rows}x{depth} and {other_depth}x{columns} into this accumulator")
    data = multiply_accumulate(a.data, b.data, accumulator.data, step, saturate=saturate)
    # A suspect element spoils its whole row, or its whole column.
    lines = [
        Value(data, operand.taint.max(axis=axis, keepdims=True))
        for operand, axis in ((a, -1), (b, -2))
        if operand.taint is not None
    ]
    return derived(data, (accumulator, *lines))


def tensor_core_product(a: Value, b: Value, accumulator: Value, *, saturate: bool = False) -> Value:
    if a.data.dtype == F32:
        a, b = (Value(numerics.truncate_to_tf32(operand.data), operand.taint) for operand in (a, b))
    return product(a, b, accumulator, INSTRUCTION_K_BYTES // a.data.itemsize, saturate=saturate)


def zeros_like(value: Value) -> Value:
    return Value(np.zeros(value.data.shape, value.data.dtype))


def decoded(operand: Value, format: Attribute, packed_axis: int) -> Value:
    """The numbers that an operand of a scaled product holds."""
    kind = ScaleDotElemType(int_of(format))
    if kind is ScaleDotElemType.E2M1:
        taint = None if operand.taint is None else operand.taint.repeat(2, packed_axis)
        return Value(numerics.unpack_fp4(operand.data, packed_axis), taint)
    if kind not in _FORMATS:
        raise Unsupported(f"operands in the format {kind.name.lower()}")
    return Value(operand.data.view(_FORMATS[kind]), operand.taint)


def _scaled(rows: Value, scales: Value | None) -> Value:
    """K is the last axis of both."""
    if scales is None:
        return rows
    factors: Array = scales.data if numerics.is_float(scales.data.dtype) else scales.data.view(numerics.E8M0)
    group, left_over = divmod(rows.data.shape[-1], factors.shape[-1])
    if left_over or factors.shape[:-1] != rows.data.shape[:-1]:
        raise Unsupported("scales whose shape does not fit their operand")
    spread = Value(factors.astype(F64), scales.taint).moved(lambda array: array.repeat(group, -1))
    return derived(rows.data.astype(F64) * spread.data, (rows, spread))


def _transposed(value: Value) -> Value:
    return value.moved(lambda array: array.swapaxes(-1, -2))


def scaled_product(
    a: Value, a_scales: Value | None, b: Value, b_scales: Value | None, accumulator: Value
) -> Value:
    """The operands are `decoded`, which makes fp4 f32. Scales are MxG for A and NxG for B."""
    widest = max(0.5 if operand.data.dtype == F32 else operand.data.itemsize for operand in (a, b))
    b = _transposed(_scaled(_transposed(b), b_scales))
    return product(_scaled(a, a_scales), b, accumulator, int(INSTRUCTION_K_BYTES / widest))


@executes(tt.DotOp)
def dot(op: tt.DotOp, partition: Partition) -> Value:
    a, b, accumulator = map(partition.value, (op.a, op.b, op.c))
    encoding = encoding_of(op.d.type)
    # TTIR has no layout yet. Triton will give the dot to the tensor cores unless it asks for whole f32s.
    whole_f32 = a.data.dtype == F32 and int_of(op.input_precision, InputPrecision.IEEE) != InputPrecision.TF32
    if isinstance(encoding, NvidiaMma) or (encoding is None and not whole_f32):
        return tensor_core_product(a, b, accumulator, saturate=True)
    return product(a, b, accumulator, 1)


@executes(tt.DotScaledOp)
def dot_scaled(op: tt.DotScaledOp, partition: Partition) -> Value:
    a = decoded(partition.value(op.a), op.a_elem_type, -1 if int_of(op.lhs_k_pack, 1) else -2)
    b = decoded(partition.value(op.b), op.b_elem_type, -2 if int_of(op.rhs_k_pack, 1) else -1)
    a_scales, b_scales = (
        None if name is None else partition.value(name) for name in (op.a_scale, op.b_scale)
    )
    return scaled_product(a, a_scales, b, b_scales, partition.value(op.c))


@executes(ttng.WarpGroupDotOp)
def warp_group_dot(op: ttng.WarpGroupDotOp, partition: Partition) -> Value:
    access = partition.issue(op, Engine.WGMMA)
    a = partition.value(op.a) if as_tensor(op.a.type) else access.read(partition.view(op.a))
    b = access.read(partition.view(op.b))
    # Dots on one accumulator follow each other without a wait.
    (accumulator,) = partition.passed_on([op.c])
    assert isinstance(accumulator, Value)
    result = tensor_core_product(a, b, accumulator if partition.holds(op.use_c) else zeros_like(accumulator))
    partition.dots.add(op, result, partition.last_issued(Engine.WGMMA))
    conclude(op, partition)
    partition.dots.update()
    return result


@executes(ttng.WarpGroupDotWaitOp)
def warp_group_dot_wait(op: ttng.WarpGroupDotWaitOp, partition: Partition) -> list[Runtime]:
    conclude(op, partition)
    partition.dots.update()
    return partition.passed_on(op.inputs)
