"""`a @ b + c`, with bits that depend only on the order along K.

One step adds `step` products in order as doubles, then the accumulator, and rounds. So `(b.T @ a.T).T` has
the bits of `a @ b`, and so has any split along M, along N, or along K between steps.
"""

from __future__ import annotations

from math import frexp, gcd, inf, isfinite

import numpy as np

from tritonlite.execute.numerics import F64, Array, is_float

_UNTHREADED_PRODUCTS = 1 << 17
_DOUBLE_BITS = 53


def _by_blas(a: Array, b: Array) -> Array:
    """In bands of rows so small that BLAS starts no threads, which cost up to 25 times on a busy machine."""
    rows, depth = a.shape[-2:]
    band = gcd(rows, max(1, _UNTHREADED_PRODUCTS // (depth * b.shape[-1])))
    bands = np.matmul(a.reshape(*a.shape[:-2], -1, band, depth), b[..., None, :, :])
    return bands.reshape(*a.shape[:-1], -1)


def _in_order(a: Array, b: Array) -> Array:
    total = a[..., :1] * b[..., :1, :]
    for k in range(1, a.shape[-1]):
        total += a[..., k : k + 1] * b[..., k : k + 1, :]
    return total


def _width(values: Array) -> float:
    """How many bits lie between the highest and the lowest that any of these doubles has set."""
    largest = float(np.abs(values).max())
    if not isfinite(largest) or not 2.0**-400 < largest < 2.0**400:
        return 0 if largest == 0 else inf
    scaled = values * 2.0 ** (_DOUBLE_BITS - frexp(largest)[1])
    whole = scaled.astype(np.int64)
    used = int(np.bitwise_or.reduce(whole, axis=None))
    return _DOUBLE_BITS + 1 - (used & -used).bit_length() if (whole == scaled).all() else inf


def multiply_accumulate(
    a: Array, b: Array, accumulator: Array, step: int, *, saturate: bool = False
) -> Array:
    """With `saturate` (`satfinite`), an integer sum stops at the ends of its type, and does not wrap."""
    a, b, dtype = a.astype(F64), b.astype(F64), accumulator.dtype
    # BLAS adds in an order of its own, which cannot show where every partial sum is exact.
    exact = step > 1 and _width(a) + _width(b) + (step - 1).bit_length() <= _DOUBLE_BITS
    for start in range(0, a.shape[-1], step):
        total = (_by_blas if exact else _in_order)(
            a[..., start : start + step], b[..., start : start + step, :]
        )
        if not is_float(dtype):
            total = total.astype(np.int64) + accumulator
            total = np.clip(total, np.iinfo(dtype).min, np.iinfo(dtype).max) if saturate else total
        else:
            if step > 1:
                total += 0.0  # a sum of negative zeros is +0 whichever way it was made
            total += accumulator
        accumulator = total.astype(dtype)
    return accumulator
