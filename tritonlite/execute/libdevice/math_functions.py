"""The functions of the `math` dialect and of libdevice.

Each is computed in double precision and rounded once. A card's own are within a few units in the last place.
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Sequence

import numpy as np

from tritonlite.execute import numerics
from tritonlite.execute.libdevice.intrinsics import INTRINSICS
from tritonlite.execute.libdevice.special import SPECIAL_FUNCTIONS
from tritonlite.execute.numerics import F64, Array, DType, Function, Rounding, as_unsigned


def _each(
    function: Callable[[float], float], at_pole: Callable[[float], float] = lambda _: math.nan
) -> Function:
    def guarded(x: float) -> float:
        try:
            return function(x)
        except OverflowError:
            return math.copysign(math.inf, x)
        except ValueError:
            return at_pole(x)

    return np.vectorize(guarded, otypes=[F64])


def _reciprocal_root(x: Array) -> Array:
    return 1 / np.sqrt(x)


def _round_half_away(x: Array) -> Array:
    whole = np.trunc(x)
    return np.where(np.abs(x - whole) >= 0.5, whole + np.sign(x), whole)


def _power_of_ten(x: Array) -> Array:
    return 10.0**x


def _saturate(x: Array) -> Array:
    return np.fmin(np.fmax(x, 0.0), 1.0)


def _scale_by_power_of_two(x: Array, exponent: Array) -> Array:
    return np.ldexp(x, exponent.astype(np.int32))


_SAME_IN_NUMPY = (
    "sin cos tan sinh cosh tanh exp exp2 expm1 log log2 log10 log1p sqrt cbrt floor ceil trunc rint "
    "fabs fmod fmin fmax copysign hypot isnan isinf isfinite signbit"
)
_FLOAT_FUNCTIONS: dict[str, Function] = {
    **{name: getattr(np, name) for name in _SAME_IN_NUMPY.split()},
    **{
        f"a{name}": getattr(np, f"arc{name}")
        for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")
    },
    **dict.fromkeys(("pow", "powf", "powi", "fpowi"), np.power),
    **dict.fromkeys(("nearbyint", "roundeven"), np.rint),
    **dict.fromkeys(("divide", "div_rn"), np.divide),
    **dict.fromkeys(("rsqrt", "frsqrt_rn"), _reciprocal_root),
    **dict.fromkeys(("ldexp", "scalbn"), _scale_by_power_of_two),
    **SPECIAL_FUNCTIONS,
    "absf": np.abs,
    "finite": np.isfinite,
    "round": _round_half_away,
    "exp10": _power_of_ten,
    "saturate": _saturate,
    "erf": _each(math.erf),
    "erfc": _each(math.erfc),
    "normcdf": _each(lambda x: math.erfc(-x / math.sqrt(2)) / 2),
    "lgamma": _each(math.lgamma, lambda _: math.inf),
    "tgamma": _each(math.gamma, lambda x: math.nan if x else math.copysign(math.inf, x)),
}


def _nearest_integer(x: Array) -> Array:
    return numerics.to_integer(x, np.dtype(np.int64), Rounding.NEAREST_EVEN)


def _integer_half_away(x: Array) -> Array:
    return numerics.to_integer(_round_half_away(x), np.dtype(np.int64))


_EXACT_FUNCTIONS: dict[str, Function] = {
    **INTRINSICS,
    "fma": numerics.fused_multiply_add,
    "llround": _integer_half_away,
    "llrint": _nearest_integer,
    "nextafter": np.nextafter,
}


_CONVERSION = re.compile(r"(float|double|u?int|u?ll)2(float|double|u?int|u?ll)_(r[nzdu])")
_REINTERPRETATION = re.compile(r"(float|double|u?int|longlong)_as_(float|double|u?int|longlong)")
_ROUNDINGS = {"rn": Rounding.NEAREST_EVEN, "rz": Rounding.TOWARD_ZERO, "rd": Rounding.DOWN, "ru": Rounding.UP}


def _convert(values: Array, source: str, target: str, mode: str, dtype: DType) -> Array:
    if numerics.is_float(dtype):
        return numerics.round_to(as_unsigned(values) if source[0] == "u" else values, dtype, _ROUNDINGS[mode])
    integer = numerics.unsigned_type(dtype.itemsize) if target[0] == "u" else dtype
    return numerics.to_integer(values, integer, _ROUNDINGS[mode]).view(dtype)


def knows(name: str) -> bool:
    listed = name in _FLOAT_FUNCTIONS or name in _EXACT_FUNCTIONS
    return listed or bool(_CONVERSION.fullmatch(name) or _REINTERPRETATION.fullmatch(name))


def libdevice_name(symbol: str) -> str | None:
    """`__nv_fast_expf` is `exp`. None for a symbol that is not known."""
    name = symbol.removeprefix("__nv_").removeprefix("fast_").replace("fdivide", "divide")
    spellings = (name, name.removesuffix("f"), name.removesuffix("d"))
    return next(filter(knows, spellings), None) if symbol.startswith("__nv_") else None


def apply(name: str, operands: Sequence[Array], dtype: DType) -> Array:
    if match := _CONVERSION.fullmatch(name):
        return _convert(operands[0], match[1], match[2], match[3], dtype)
    if _REINTERPRETATION.fullmatch(name):
        return operands[0].view(dtype)
    if name in _EXACT_FUNCTIONS:
        return np.asarray(_EXACT_FUNCTIONS[name](*operands)).astype(dtype)
    return np.asarray(_FLOAT_FUNCTIONS[name](*(operand.astype(F64) for operand in operands))).astype(dtype)
