"""Constants, arithmetic and comparisons."""

from __future__ import annotations

from typing import Any, cast

import numpy as np
from xdsl.dialects.builtin import DenseIntOrFPElementsAttr
from xdsl.ir import Operation, SSAValue

from tritonlite.dialects import arith, math, tt, ub
from tritonlite.dialects.enums import CmpFPredicate, CmpIPredicate, PropagateNan
from tritonlite.dialects.types import (
    ASYNC_TOKEN,
    DescriptorType,
    MemDescType,
    PointerType,
    element_of,
    shape_of,
)
from tritonlite.execute import numerics
from tritonlite.execute.errors import Unsupported
from tritonlite.execute.interpreter import executes
from tritonlite.execute.ir_types import dtype_of
from tritonlite.execute.libdevice import math_functions
from tritonlite.execute.numerics import Array, DType, Function, as_signed, as_unsigned
from tritonlite.execute.ops.shapes import spread
from tritonlite.execute.state import Partition, Runtime
from tritonlite.execute.values import Value, derived, selected
from tritonlite.ir.target import compute_capability
from tritonlite.syntax.constants import NotANumber
from tritonlite.syntax.rules import int_of

_INT64: DType = np.dtype(np.int64)


def _compute(op: Operation, partition: Partition, function: Function) -> Value:
    operands = [partition.value(operand) for operand in op.operands]
    return derived(function(*(operand.data for operand in operands)), operands)


@executes(arith.ConstantOp)
def constant(op: arith.ConstantOp, partition: Partition) -> Value:
    known = partition.program.constants
    if op not in known:
        dtype, shape = dtype_of(op.result.type), shape_of(op.result.type)
        number = arith.constant_value(op.result)
        if isinstance(number, NotANumber):
            data = np.array(number.bits, numerics.unsigned_type(dtype.itemsize)).view(dtype)
        elif number is None:
            data = np.array(cast(DenseIntOrFPElementsAttr[Any], op.value).get_values()).reshape(shape)
        else:
            data = np.array(number)
        known[op] = Value(np.broadcast_to(data.astype(dtype), shape))
    return known[op]


@executes(ub.PoisonOp)
def poison(op: ub.PoisonOp, partition: Partition) -> Runtime:
    type = op.result.type
    if isinstance(type, MemDescType | DescriptorType) or type == ASYNC_TOKEN:
        return None
    shape = shape_of(type)
    return Value(np.zeros(shape, dtype_of(type)), np.full(shape, partition.log.mark_undefined(op), np.uint8))


def _ceiling_divide(a: Array, b: Array) -> Array:
    return a // b + (a % b != 0)


def _multiply_high(a: Array, b: Array) -> Array:
    wide = np.uint64 if a.itemsize < 8 else object
    product = a.astype(wide) * b.astype(wide)
    return np.asarray(product >> np.array(8 * a.itemsize, wide)).astype(a.dtype)


def _shift_right_signed(a: Array, count: Array) -> Array:
    return a >> np.minimum(as_unsigned(count), 8 * a.itemsize - 1).astype(a.dtype)


_SIGNED: dict[type[Operation], Function] = {
    arith.AddIOp: np.add,
    arith.SubIOp: np.subtract,
    arith.MulIOp: np.multiply,
    arith.DivSIOp: numerics.divide_toward_zero,
    arith.CeilDivSIOp: _ceiling_divide,
    arith.FloorDivSIOp: np.floor_divide,
    arith.RemSIOp: np.fmod,
    arith.XOrIOp: np.bitwise_xor,
    arith.ShRSIOp: _shift_right_signed,
    arith.MaxSIOp: np.maximum,
    arith.MinSIOp: np.minimum,
    math.AbsIOp: np.abs,
}
_UNSIGNED: dict[type[Operation], Function] = {
    arith.DivUIOp: np.floor_divide,
    arith.CeilDivUIOp: _ceiling_divide,
    arith.RemUIOp: np.remainder,
    arith.ShLIOp: np.left_shift,
    arith.ShRUIOp: np.right_shift,
    arith.MaxUIOp: np.maximum,
    arith.MinUIOp: np.minimum,
    tt.MulhiUIOp: _multiply_high,
}


@executes(*_SIGNED, *_UNSIGNED)
def integer_arithmetic(op: Operation, partition: Partition) -> Value:
    kind = op.__class__
    function, read = (_SIGNED[kind], as_signed) if kind in _SIGNED else (_UNSIGNED[kind], as_unsigned)

    def apply(*operands: Array) -> Array:
        return numerics.wrap_to(function(*map(read, operands)), operands[0].dtype)

    return _compute(op, partition, apply)


@executes(arith.AndIOp, arith.OrIOp)
def logic(op: arith.AndIOp | arith.OrIOp, partition: Partition) -> Value:
    is_or = isinstance(op, arith.OrIOp)
    result = _compute(op, partition, np.bitwise_or if is_or else np.bitwise_and)
    if result.taint is not None and result.data.dtype.kind == "b":
        # A sound operand that settles the answer makes the other one irrelevant.
        for operand in map(partition.value, op.operands):
            result.taint = result.marks() * ((operand.data != is_or) | (operand.marks() != 0))
    return result


_FLOAT: dict[type[Operation], Function] = {
    arith.AddFOp: np.add,
    arith.SubFOp: np.subtract,
    arith.MulFOp: np.multiply,
    arith.DivFOp: np.divide,
    arith.RemFOp: np.fmod,
    arith.NegFOp: np.negative,
    arith.MaximumFOp: numerics.maximum,
    arith.MinimumFOp: numerics.minimum,
    arith.MaxNumFOp: numerics.max_number,
    arith.MinNumFOp: numerics.min_number,
    tt.PreciseDivFOp: np.divide,
    tt.ApproxDivFOp: np.divide,
    tt.PreciseSqrtOp: np.sqrt,
}


@executes(*_FLOAT)
def float_arithmetic(op: Operation, partition: Partition) -> Value:
    return _compute(op, partition, _FLOAT[op.__class__])


@executes(tt.ClampFOp)
def clamp(op: tt.ClampFOp, partition: Partition) -> Value:
    keeps_nan = int_of(op.propagate_nan) == PropagateNan.ALL
    raise_to, lower_to = (
        (numerics.maximum, numerics.minimum) if keeps_nan else (numerics.max_number, numerics.min_number)
    )
    # From sm_90 on, limits of -x and x become one `min.xorsign.abs`, which takes a NaN to +x.
    _, low, high = op.operands
    by_magnitude = (compute_capability(op) or 0) >= 90 and _is_negation(low, high)

    def function(x: Array, low: Array, high: Array) -> Array:
        result = lower_to(raise_to(x, low), high)
        return np.where(np.isnan(x), high, result) if by_magnitude and not keeps_nan else result

    return _compute(op, partition, function)


def _is_negation(value: SSAValue, of: SSAValue) -> bool:
    maker, other = value.owner, of.owner
    if isinstance(maker, tt.SplatOp) and isinstance(other, tt.SplatOp):
        return _is_negation(maker.src, other.src)
    if isinstance(maker, arith.SubFOp):
        return maker.rhs is of and arith.constant_value(maker.lhs) == 0
    if isinstance(maker, arith.NegFOp):
        return maker.operands[0] is of
    number = arith.constant_value(of)
    return number is not None and arith.constant_value(value) == -number


def _call(op: Operation, partition: Partition, name: str) -> Value:
    def function(*operands: Array) -> Array:
        return math_functions.apply(name, operands, dtype_of(op.results[0].type))

    return _compute(op, partition, function)


_MATH_OPS = [
    kind
    for kind in vars(math).values()
    if getattr(kind, "name", "").startswith("math.") and kind is not math.AbsIOp
]


@executes(*_MATH_OPS)
def math_function(op: Operation, partition: Partition) -> Value:
    name = op.name.removeprefix("math.")
    if not math_functions.knows(name):
        raise Unsupported(f"the op '{op.name}'")
    return _call(op, partition, name)


@executes(tt.ExternElementwiseOp)
def extern(op: tt.ExternElementwiseOp, partition: Partition) -> Value:
    name = math_functions.libdevice_name(op.symbol.data)
    if name is None:
        raise Unsupported(f"the extern function '{op.symbol.data}'")
    return _call(op, partition, name)


_RELATIONS: dict[str, Function] = {
    "EQ": np.equal,
    "NE": np.not_equal,
    "LT": np.less,
    "LE": np.less_equal,
    "GT": np.greater,
    "GE": np.greater_equal,
}


@executes(arith.CmpIOp)
def compare_integers(op: arith.CmpIOp, partition: Partition) -> Value:
    name = CmpIPredicate(int_of(op.predicate)).name
    read = as_unsigned if name.startswith("U") else as_signed

    def function(a: Array, b: Array) -> Array:
        return _RELATIONS[name[-2:]](read(a), read(b))

    return _compute(op, partition, function)


@executes(arith.CmpFOp)
def compare_floats(op: arith.CmpFOp, partition: Partition) -> Value:
    name = CmpFPredicate(int_of(op.predicate)).name

    def function(a: Array, b: Array) -> Array:
        relation = _RELATIONS.get(name[1:])
        if_ordered = relation(a, b) if relation else name in ("TRUE", "ORD")
        return np.where(np.isnan(a) | np.isnan(b), name[0] in "UT", if_ordered)

    return _compute(op, partition, function)


@executes(arith.SelectOp)
def select(op: arith.SelectOp, partition: Partition) -> Runtime:
    condition = partition.value(op.condition)
    if_true, if_false = partition.passed_on((op.true_value, op.false_value))
    # Choosing a whole value reads neither side: Triton does it to accumulators that are in flight.
    by_element = condition.data.ndim or condition.taint is not None
    if by_element and isinstance(if_true, Value) and isinstance(if_false, Value):
        if not shape_of(op.condition.type):
            condition = spread(condition, op, op.result.type)
        return selected(condition, partition.value(op.true_value), partition.value(op.false_value))
    return if_true if partition.holds(op.condition) else if_false


@executes(tt.AddPtrOp)
def add_pointer(op: tt.AddPtrOp, partition: Partition) -> Value:
    size = dtype_of(cast(PointerType, element_of(op.ptr.type)).pointee).itemsize

    def function(pointer: Array, offset: Array) -> Array:
        return pointer + as_signed(offset).astype(_INT64) * size

    return _compute(op, partition, function)
