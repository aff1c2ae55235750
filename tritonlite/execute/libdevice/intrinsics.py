"""libdevice's functions that are exact: those of integers, and arithmetic with a directed rounding."""

from __future__ import annotations

import operator
from collections.abc import Callable
from fractions import Fraction
from functools import partial
from math import isfinite, prod
from typing import Any

import numpy as np

from tritonlite.execute.numerics import F64, Array, Function, as_unsigned, fused_multiply_add


def _bits(x: Array) -> Array:
    """The lowest first, along a new last axis."""
    words = as_unsigned(x)[..., None]
    return (words >> np.arange(8 * x.itemsize, dtype=words.dtype)) & 1


def _ones(x: Array) -> Array:
    return _bits(x).sum(axis=-1)


def _trailing_zeros(x: Array) -> Array:
    return (_bits(x).cumsum(axis=-1) == 0).sum(axis=-1)


def _leading_zeros(x: Array) -> Array:
    return (_bits(x)[..., ::-1].cumsum(axis=-1) == 0).sum(axis=-1)


def _first_set(x: Array) -> Array:
    return np.where(x == 0, 0, _trailing_zeros(x) + 1)


def _reversed_bits(x: Array) -> Array:
    bits = _bits(x)[..., ::-1]
    return np.bitwise_or.reduce(bits << np.arange(8 * x.itemsize, dtype=bits.dtype), axis=-1)


def _whole(function: Callable[..., int], *, unsigned: bool = False) -> Function:
    """Of Python's integers, which do not overflow."""

    def of_arrays(*operands: Array) -> Array:
        def low_bits(*numbers: int) -> int:
            return function(*numbers) % 2**64

        read = map(as_unsigned, operands) if unsigned else operands
        return np.asarray(np.frompyfunc(low_bits, len(operands), 1)(*read), np.uint64)

    return of_arrays


def _product_of_24_bits(least: int, *factors: int) -> int:
    return prod((factor - least) % 2**24 + least for factor in factors)


def _permuted_bytes(x: int, y: int, selector: int) -> int:
    return sum(((y << 32 | x) >> 8 * (selector >> 4 * at & 7) & 255) << 8 * at for at in range(4))


def _halves_joined(high: Array, low: Array) -> Array:
    return np.asarray(high.astype(np.int64) << 32 | as_unsigned(low)).view(F64)


def _half(shift: int, x: Array) -> Array:
    return x.view(np.int64) >> shift


def _high_product(bits: int, a: int, b: int) -> int:
    return a * b >> bits


def _mean(bias: int, a: int, b: int) -> int:
    return a + b + bias >> 1


def _distance_plus(a: int, b: int, c: int) -> int:
    return abs(a - b) + c


_EITHER_SIGN: dict[str, Callable[..., int]] = {
    "mulhi": partial(_high_product, 32),
    "mul64hi": partial(_high_product, 64),
    "hadd": partial(_mean, 0),
    "rhadd": partial(_mean, 1),
    "sad": _distance_plus,
}


def _directed(nearest: Function, excess: Callable[..., Any], mode: str, *operands: Array) -> Array:
    """The nearest result, moved one place if it is on the wrong side. `excess` has the sign of its error."""

    def side(result: float, *numbers: float) -> int:
        divides_by_zero = nearest in (np.divide, np.reciprocal) and numbers[-1] == 0
        if divides_by_zero or not all(map(isfinite, numbers)):
            return 0  # nothing was rounded
        error = excess(Fraction(result), *map(Fraction, numbers)) if isfinite(result) else result
        return (error > 0) - (error < 0)

    result = np.asarray(nearest(*operands))
    if mode == "rd" and nearest in (np.add, np.subtract, fused_multiply_add):
        # Terms that cancel give -0 in this mode alone, which negating twice brings about.
        first, *middle, last = operands
        result = np.asarray(-nearest(-first, *middle, -last))
    sides = np.asarray(np.frompyfunc(side, len(operands) + 1, 1)(result, *operands), int)
    wrong = {"rd": sides > 0, "ru": sides < 0, "rz": sides * result > 0}[mode]
    return np.where(wrong, np.nextafter(result, (-sides * np.inf).astype(result.dtype)), result)


def _excess_over(exact: Callable[..., Any]) -> Callable[..., Any]:
    def excess(result: Fraction, *numbers: Fraction) -> Fraction:
        return result - exact(*numbers)

    return excess


def _excess_of_root(root: Fraction, x: Fraction) -> Fraction:
    return root * root - x


def _multiply_add(a: Fraction, b: Fraction, c: Fraction) -> Fraction:
    return a * b + c


_ARITHMETIC: dict[str, tuple[Function, Callable[..., Any]]] = {
    "add": (np.add, _excess_over(operator.add)),
    "sub": (np.subtract, _excess_over(operator.sub)),
    "mul": (np.multiply, _excess_over(operator.mul)),
    "div": (np.divide, _excess_over(Fraction)),
    "rcp": (np.reciprocal, _excess_over(partial(Fraction, 1))),
    "sqrt": (np.sqrt, _excess_of_root),
}
_FUSED = (fused_multiply_add, _excess_over(_multiply_add))
_ROUNDED = {
    **{width + name: pair for name, pair in _ARITHMETIC.items() for width in "fd"},
    **dict.fromkeys(("fma", "fmaf"), _FUSED),
}

INTRINSICS: dict[str, Function] = {
    **{f"{name}_rn": nearest for name, (nearest, _) in _ROUNDED.items()},
    **{
        f"{name}_{mode}": partial(_directed, *pair, mode)
        for name, pair in _ROUNDED.items()
        for mode in ("rd", "ru", "rz")
    },
    **{name: _whole(function) for name, function in _EITHER_SIGN.items()},
    **{f"u{name}": _whole(function, unsigned=True) for name, function in _EITHER_SIGN.items()},
    "mul24": _whole(partial(_product_of_24_bits, -(2**23))),
    "umul24": _whole(partial(_product_of_24_bits, 0)),
    "byte_perm": _whole(_permuted_bytes, unsigned=True),
    **dict.fromkeys(("abs", "absi", "llabs"), np.abs),
    **dict.fromkeys(("ctpop", "popc", "popcll"), _ones),
    **dict.fromkeys(("ctlz", "clz", "clzll"), _leading_zeros),
    **dict.fromkeys(("ffs", "ffsll"), _first_set),
    **dict.fromkeys(("brev", "brevll"), _reversed_bits),
    "cttz": _trailing_zeros,
    "hiloint2double": _halves_joined,
    "double2hiint": partial(_half, 32),
    "double2loint": partial(_half, 0),
}
