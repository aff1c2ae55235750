"""Number formats, and rounding as NVIDIA GPUs do it."""

from __future__ import annotations

from collections.abc import Callable
from enum import Enum
from fractions import Fraction
from math import copysign, inf, isfinite
from typing import Any, cast

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from tritonlite.execute.errors import Unsupported

Array = NDArray[Any]
DType = np.dtype[Any]
Function = Callable[..., Array]

_formats = cast(Any, ml_dtypes)
F64: DType = np.dtype(np.float64)
F32: DType = np.dtype(np.float32)
F16: DType = np.dtype(np.float16)
BF16: DType = np.dtype(_formats.bfloat16)
E4M3: DType = np.dtype(_formats.float8_e4m3fn)
E5M2: DType = np.dtype(_formats.float8_e5m2)
E2M1: DType = np.dtype(_formats.float4_e2m1fn)
E8M0: DType = np.dtype(_formats.float8_e8m0fnu)

TF32_DROPPED_BITS = 13


class Rounding(Enum):
    NEAREST_EVEN = np.rint
    TOWARD_ZERO = np.trunc
    DOWN = np.floor
    UP = np.ceil


def is_float(dtype: DType) -> bool:
    return dtype.kind not in "biu"


def unsigned_type(size_bytes: int) -> DType:
    if size_bytes > 8:
        raise Unsupported(f"values of {8 * size_bytes} bits")
    return np.dtype(f"u{size_bytes}")


def largest_finite(dtype: DType) -> float:
    return float(_formats.finfo(dtype).max)


def smallest_normal(dtype: DType) -> float:
    return float(_formats.finfo(dtype).smallest_normal)


def epsilon(dtype: DType) -> float:
    return float(_formats.finfo(dtype).eps)


def as_unsigned(values: Array) -> Array:
    """The same bits, as unsigned integers."""
    return values.view(unsigned_type(values.dtype.itemsize))


def as_numbers(values: Array) -> Array:
    """In a type that Python can read and print: floats become doubles."""
    return values.astype(F64) if is_float(values.dtype) else values


def as_signed(values: Array) -> Array:
    """The same bits, as signed integers. A true `i1` is -1."""
    if values.dtype.kind == "b":
        return -values.astype(np.int8)
    return values.view(f"i{values.dtype.itemsize}")


def wrap_to(values: Array, dtype: DType) -> Array:
    """Keeps the low bits of integers."""
    return np.asarray(values & 1 if dtype.kind == "b" else values).astype(dtype)


def _two_sum(a: Array, b: Array) -> tuple[Array, Array]:
    """The nearest double to `a + b`, and what it lacks."""
    total = np.asarray(a + b)
    part = total - a
    return total, (a - (total - part)) + (b - part)


def _to_odd(total: Array, error: Array) -> Array:
    """Rounded to odd, so that a second rounding sees that the first was inexact."""
    nudge = np.isfinite(total) & (error != 0) & (as_unsigned(total) & np.uint64(1) == 0)
    return np.where(nudge, np.nextafter(total, np.copysign(np.inf, error)), total)


def _split_integers(values: Array) -> tuple[Array, Array]:
    low = values.astype(np.uint32)
    return _two_sum((values - low.astype(values.dtype)).astype(F64), low.astype(F64))


def _odd_double(integers: Array) -> Array:
    return integers.astype(F64) if integers.itemsize < 8 else _to_odd(*_split_integers(integers))


def _integer_to_double(integers: Array, rounding: Rounding) -> Array:
    nearest, error = _split_integers(integers)
    if rounding is Rounding.NEAREST_EVEN:
        return nearest
    side = {Rounding.DOWN: -1.0, Rounding.UP: 1.0}.get(rounding, -np.sign(nearest))
    return np.where(error * side > 0, np.nextafter(nearest, np.copysign(np.inf, error)), nearest)


def round_to(
    values: Array, dtype: DType, rounding: Rounding = Rounding.NEAREST_EVEN, *, saturate: bool = False
) -> Array:
    """Round once. With `saturate` (`satfinite`), overflow and infinity give the largest finite value."""
    single_step = is_float(values.dtype) and (values.dtype.itemsize <= 4 or dtype in (F16, F32, F64))
    if single_step and rounding is Rounding.NEAREST_EVEN and not saturate:
        return values.astype(F32 if values.dtype.itemsize < 4 else values.dtype).astype(dtype)
    if dtype == F64 and not is_float(values.dtype) and values.itemsize == 8:
        return _integer_to_double(values, rounding)
    info = _formats.finfo(dtype)
    exact, largest = values.astype(F64) if is_float(values.dtype) else _odd_double(values), float(info.max)
    exponent = np.maximum(np.frexp(exact)[1] - 1, int(info.minexp)) - int(info.nmant)
    rounded = np.ldexp(rounding.value(np.ldexp(exact, -exponent)), exponent)
    # A directed rounding overflows only on the side that it rounds toward.
    high = largest if saturate or rounding in (Rounding.TOWARD_ZERO, Rounding.DOWN) else np.inf
    low = -largest if saturate or rounding in (Rounding.TOWARD_ZERO, Rounding.UP) else -np.inf
    clipped = np.where(np.isinf(exact) & (not saturate), exact, np.clip(rounded, low, high))
    # With no NaN of its own, e2m1 takes one as its largest value.
    return (np.where(np.isnan(exact), largest, clipped) if dtype == E2M1 else clipped).astype(dtype)


def round_to_e5m2_by_adding(values: Array) -> Array:
    """Triton's own sequence before sm_89. A tie goes away from zero, and only bf16 saturates."""
    if values.dtype == BF16:
        bits = as_unsigned(values).astype(np.int32)
        magnitude = (np.clip(bits & 0x7FFF, 0x3800, 0x57E0) + 0x10 - 0x3800) << 3
        return np.asarray((magnitude | bits & 0x8000) >> 8).astype(np.uint8).view(E5M2)
    halves = values if values.dtype == F16 else round_to(values, F16, Rounding.TOWARD_ZERO)
    return np.asarray((as_unsigned(halves).astype(np.int32) + 0x80) >> 8).astype(np.uint8).view(E5M2)


def to_integer(values: Array, dtype: DType, rounding: Rounding = Rounding.TOWARD_ZERO) -> Array:
    """As PTX's `cvt`: out-of-range values saturate. NaN gives zero, or the top bit if a side has 64."""
    limits = np.iinfo(dtype)
    whole = rounding.value(np.nan_to_num(values.astype(F64), nan=0.0))
    # The largest 64-bit integers are not doubles, so the top is chosen after the cast.
    too_large = whole >= float(limits.max)
    inside = np.where(too_large, 0.0, np.maximum(whole, float(limits.min))).astype(dtype)
    result = np.where(too_large, np.array(limits.max, dtype), inside)
    if 8 not in (values.itemsize, dtype.itemsize):
        return result
    top_bit = np.array(1 << (limits.bits - 1), unsigned_type(dtype.itemsize)).view(dtype)
    return np.where(np.isnan(values), top_bit, result)


def divide_toward_zero(a: Array, b: Array) -> Array:
    return (a - np.fmod(a, b)) // b


def _extreme(choose: Function, zeros: Function) -> Function:
    """As on the card, -0 is less than +0."""

    def function(a: Array, b: Array) -> Array:
        return np.where(a == b, np.asarray(zeros(as_unsigned(a), as_unsigned(b))).view(a.dtype), choose(a, b))

    return function


maximum, minimum = _extreme(np.maximum, np.bitwise_and), _extreme(np.minimum, np.bitwise_or)
max_number, min_number = _extreme(np.fmax, np.bitwise_and), _extreme(np.fmin, np.bitwise_or)
"""These two pass over a NaN."""


def flush_subnormals(values: Array) -> Array:
    wide = values.astype(F64)
    tiny = np.abs(wide) < smallest_normal(values.dtype)
    return np.where(tiny, np.copysign(0.0, wide), wide).astype(values.dtype)


def _fused_doubles(a: float, b: float, c: float) -> float:
    if not (isfinite(a) and isfinite(b) and isfinite(c)):
        return c if isfinite(a) and isfinite(b) else a * b + c
    exact = Fraction(a) * Fraction(b) + Fraction(c)
    try:
        return float(exact) if exact else a * b + c
    except OverflowError:
        return copysign(inf, (exact > 0) - 0.5)


def fused_multiply_add(
    a: Array, b: Array, c: Array, rounding: Rounding = Rounding.NEAREST_EVEN, dtype: DType | None = None
) -> Array:
    """`a * b + c` with one rounding, by default to the type of `a`. Doubles round to the nearest only."""
    if a.dtype == F64:
        return np.asarray(np.frompyfunc(_fused_doubles, 3, 1)(a, b, c), F64)
    product, addend = a.astype(F64) * b.astype(F64), c.astype(F64)
    dtype = a.dtype if dtype is None else dtype
    if rounding is Rounding.DOWN:
        # Terms that cancel give -0 in this mode alone, which negating twice brings about.
        return round_to(-_to_odd(*_two_sum(-product, -addend)), dtype, rounding)
    return round_to(_to_odd(*_two_sum(product, addend)), dtype, rounding)


def truncate_to_tf32(values: Array) -> Array:
    """Tensor cores ignore the low mantissa bits of an f32 operand."""
    return np.asarray(as_unsigned(values) & ~np.uint32((1 << TF32_DROPPED_BITS) - 1)).view(F32)


def round_to_tf32(values: Array) -> Array:
    """To the nearest, and a tie to the even one, as TMA does."""
    bits = as_unsigned(values)
    below_half = np.uint32((1 << (TF32_DROPPED_BITS - 1)) - 1)
    nudged = np.asarray(bits + below_half + ((bits >> np.uint32(TF32_DROPPED_BITS)) & np.uint32(1)))
    return np.where(np.isfinite(values), truncate_to_tf32(nudged), values)


def unpack_fp4(packed: Array, axis: int) -> Array:
    """Two e2m1 values from each byte, the low nibble first, as f32."""
    axis %= packed.ndim
    bytes_ = as_unsigned(packed)
    nibbles = np.stack([bytes_ & 15, bytes_ >> 4], axis + 1)
    shape = (*packed.shape[:axis], 2 * packed.shape[axis], *packed.shape[axis + 1 :])
    return nibbles.reshape(shape).view(E2M1).astype(F32)
