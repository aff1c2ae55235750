"""libdevice's rarer functions of doubles: Bessel's, inverse error functions, norms and the like."""

from __future__ import annotations

import importlib
import math
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from tritonlite.execute.errors import Unsupported
from tritonlite.execute.numerics import F64, Array, Function

_PRECISION_BITS = 80


def _by_mpmath(function: Callable[..., Any], at_infinities: tuple[float, float]) -> Function:
    """`function` takes the library first, and x last. What is not real there is NaN."""

    def of_arrays(*operands: Array) -> Array:
        try:
            library: Any = importlib.import_module("mpmath")
        except ImportError:
            raise Unsupported("this function without mpmath, which `pip install mpmath` brings") from None

        def of_numbers(*numbers: float) -> float:
            if not math.isfinite(x := numbers[-1]):
                return x if math.isnan(x) else at_infinities[x > 0]
            try:
                return float(function(library, *map(library.mpf, numbers)))
            except (TypeError, ValueError):
                return math.nan

        with library.workprec(_PRECISION_BITS):
            return np.vectorize(of_numbers, otypes=[F64])(*operands)

    return of_arrays


def _inverse_erfc(library: Any, x: Any) -> Any:
    with library.extraprec(max(0, -math.frexp(x)[1])):  # so that 1 - x keeps all of x
        return library.erfinv(1 - x)


def _inverse_erf(library: Any, x: Any) -> Any:
    return library.erfinv(x)


def _normal_quantile(library: Any, x: Any) -> Any:
    return -library.sqrt(2) * _inverse_erfc(library, 2 * x)


def _scaled_erfc(library: Any, x: Any) -> Any:
    return library.exp(library.fmul(x, x, exact=True)) * library.erfc(x)


def _bessel(kind: str, order: int | None, at_infinities: tuple[float, float]) -> Function:
    def function(library: Any, *operands: Any) -> Any:
        n = operands[0] if order is None else order
        return math.nan if n < 0 else getattr(library, f"bessel{kind}")(n, operands[-1])

    return _by_mpmath(function, at_infinities)


def _norm(*sides: Array) -> Array:
    return reduce(np.hypot, sides)


def _reciprocal(function: Function) -> Function:
    def reciprocal(*operands: Array) -> Array:
        return 1 / function(*operands)

    return reciprocal


def _sine_of_pi_times(x: Array) -> Array:
    whole = np.rint(x)
    sine = np.sin(np.pi * (x - whole)) * np.where(whole % 2, -1, 1)
    return np.where(x == whole, x * 0, sine)


def _cosine_of_pi_times(x: Array) -> Array:
    return _sine_of_pi_times(0.5 - np.abs(np.fmod(x, 2))) + 0.0


def _remainder(x: float, y: float) -> float:
    return math.nan if math.isinf(x) or y == 0 else math.remainder(x, y)


def _exponent(x: Array) -> Array:
    return np.where(np.isfinite(x) & (x != 0), np.frexp(x)[1] - 1, np.log2(np.abs(x)))


def _integer_exponent(x: Array) -> Array:
    limits = np.iinfo(np.int32)
    return np.nan_to_num(_exponent(x), nan=limits.min, neginf=limits.min, posinf=limits.max)


def _positive_difference(x: Array, y: Array) -> Array:
    return np.where(x <= y, 0.0, x - y)


_NOT_REAL = (math.nan, math.nan)
SPECIAL_FUNCTIONS: dict[str, Function] = {
    **{f"j{name}": _bessel("j", order, (0, 0)) for name, order in zip("01n", (0, 1, None))},
    **{f"y{name}": _bessel("y", order, (math.nan, 0)) for name, order in zip("01n", (0, 1, None))},
    "cyl_bessel_i0": _bessel("i", 0, (math.inf, math.inf)),
    "cyl_bessel_i1": _bessel("i", 1, (-math.inf, math.inf)),
    "erfinv": _by_mpmath(_inverse_erf, _NOT_REAL),
    "erfcinv": _by_mpmath(_inverse_erfc, _NOT_REAL),
    "normcdfinv": _by_mpmath(_normal_quantile, _NOT_REAL),
    "erfcx": _by_mpmath(_scaled_erfc, (math.inf, 0)),
    **dict.fromkeys(("norm3d", "norm4d"), _norm),
    **dict.fromkeys(("rhypot", "rnorm3d", "rnorm4d"), _reciprocal(_norm)),
    "rcbrt": _reciprocal(np.cbrt),
    "sinpi": _sine_of_pi_times,
    "cospi": _cosine_of_pi_times,
    "remainder": np.vectorize(_remainder, otypes=[F64]),
    "logb": _exponent,
    "ilogb": _integer_exponent,
    "fdim": _positive_difference,
}
