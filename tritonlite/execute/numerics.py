"""Number formats, and rounding as NVIDIA GPUs do it."""

from __future__ import annotations

from collections.abc import Callable
from enum import Enum
from math import gcd
from typing import Any, cast

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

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
_UNTHREADED_PRODUCTS = 1 << 17


class Rounding(Enum):
    NEAREST_EVEN = np.rint
    TOWARD_ZERO = np.trunc
    DOWN = np.floor
    UP = np.ceil


def is_float(dtype: DType) -> bool:
    return dtype.kind not in "biu"


def unsigned_type(size_bytes: int) -> DType:
    return np.dtype(f"u{size_bytes}")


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


def round_to(
    values: Array, dtype: DType, rounding: Rounding = Rounding.NEAREST_EVEN, *, saturate: bool = False
) -> Array:
    """Round once. With `saturate` (`satfinite`), overflow and infinity give the largest finite value."""
    single_step = is_float(values.dtype) and (values.dtype.itemsize <= 4 or dtype in (F32, F64))
    if single_step and rounding is Rounding.NEAREST_EVEN and not saturate:
        return values.astype(F32 if values.dtype.itemsize < 4 else values.dtype).astype(dtype)
    info = _formats.finfo(dtype)
    exact, largest = values.astype(F64), float(info.max)
    exponent = np.maximum(np.frexp(exact)[1] - 1, int(info.minexp)) - int(info.nmant)
    rounded = np.ldexp(rounding.value(np.ldexp(exact, -exponent)), exponent)
    # A directed rounding overflows only on the side that it rounds toward.
    high = largest if saturate or rounding in (Rounding.TOWARD_ZERO, Rounding.DOWN) else np.inf
    low = -largest if saturate or rounding in (Rounding.TOWARD_ZERO, Rounding.UP) else -np.inf
    clipped = np.where(np.isinf(exact) & (not saturate), exact, np.clip(rounded, low, high))
    return clipped.astype(dtype)


def to_integer(values: Array, dtype: DType, rounding: Rounding = Rounding.TOWARD_ZERO) -> Array:
    """As PTX's `cvt`: out-of-range values saturate and NaN gives zero."""
    limits = np.iinfo(dtype)
    whole = rounding.value(np.nan_to_num(values.astype(F64), nan=0.0))
    # The largest 64-bit integers are not doubles, so the top is chosen after the cast.
    too_large = whole >= float(limits.max)
    inside = np.where(too_large, 0.0, np.maximum(whole, float(limits.min))).astype(dtype)
    return np.where(too_large, np.array(limits.max, dtype), inside)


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
    tiny = np.abs(wide) < float(_formats.finfo(values.dtype).smallest_normal)
    return np.where(tiny, np.copysign(0.0, wide), wide).astype(values.dtype)


def fused_multiply_add(a: Array, b: Array, c: Array, rounding: Rounding = Rounding.NEAREST_EVEN) -> Array:
    """`a * b + c` with one rounding, for types of up to 32 bits. Doubles round twice."""
    product, addend = a.astype(F64) * b.astype(F64), c.astype(F64)
    total = np.asarray(product + addend)
    if a.dtype == F64:
        return total
    # Round the sum to odd, so that the second rounding sees that it was inexact.
    addend_part = total - product
    error = (product - (total - addend_part)) + (addend - addend_part)
    nudge = np.isfinite(total) & (error != 0) & (as_unsigned(total) & np.uint64(1) == 0)
    odd = np.where(nudge, np.nextafter(total, np.copysign(np.inf, error)), total)
    return round_to(odd, a.dtype, rounding)


def truncate_to_tf32(values: Array) -> Array:
    """Tensor cores ignore the low mantissa bits of an f32 operand."""
    return (as_unsigned(values) >> TF32_DROPPED_BITS << TF32_DROPPED_BITS).view(F32)


def unpack_fp4(packed: Array, axis: int) -> Array:
    """Two e2m1 values from each byte, the low nibble first, as f32."""
    axis %= packed.ndim
    bytes_ = as_unsigned(packed)
    nibbles = np.stack([bytes_ & 15, bytes_ >> 4], axis + 1)
    shape = (*packed.shape[:axis], 2 * packed.shape[axis], *packed.shape[axis + 1 :])
    return nibbles.reshape(shape).view(E2M1).astype(F32)


def _matmul(a: Array, b: Array) -> Array:
    """In bands of rows so small that BLAS starts no threads, which cost up to 25 times on a busy machine."""
    rows, depth = a.shape[-2:]
    band = gcd(rows, max(1, _UNTHREADED_PRODUCTS // (depth * b.shape[-1])))
    bands = np.matmul(a.reshape(*a.shape[:-2], -1, band, depth), b[..., None, :, :])
    return bands.reshape(*a.shape[:-1], -1)


def multiply_accumulate(a: Array, b: Array, accumulator: Array, step: int) -> Array:
    """Add `a @ b` in steps of `step` along K, rounding after each as one MMA instruction does."""
    if not is_float(accumulator.dtype):
        product = _matmul(a.astype(F64), b.astype(F64)).astype(np.int64)
        return (accumulator + product).astype(accumulator.dtype)
    a, b = a.astype(F64), b.astype(F64)
    for start in range(0, a.shape[-1], step):
        total = _matmul(a[..., start : start + step], b[..., start : start + step, :])
        total += accumulator
        accumulator = total.astype(accumulator.dtype)
    return accumulator
