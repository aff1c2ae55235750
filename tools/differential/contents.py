"""What a kernel's arguments hold. The card and the executor get the same numbers."""

from __future__ import annotations

from functools import cache
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from tritonlite.tools.differential.grammar.subject import NUMBER_TYPES, Contents, Matrix

_PERIOD = 262_147
"""A prime, so that no stride meets the same numbers again."""


def dtype_of(type: str) -> np.dtype[Any]:
    name = NUMBER_TYPES[type].in_arrays
    return np.dtype(getattr(ml_dtypes, name, name))


@cache
def period(type: str, contents: Contents) -> NDArray[Any]:
    """Repeated, it fills a matrix. `whole` and `power` keep sums exact, for atomics that add in any order."""
    random, dtype = np.random.default_rng(0), dtype_of(type)
    match contents:
        case "bits":
            return random.integers(0, 256, _PERIOD * dtype.itemsize, np.uint8).view(dtype)
        case "poison":
            return np.full(_PERIOD * dtype.itemsize, 255, np.uint8).view(dtype)  # a NaN in every float type
        case "normal":
            return random.normal(0, 0.25, _PERIOD).astype(dtype)
        case "whole":
            return random.integers(-2, 3, _PERIOD).astype(np.float64).astype(dtype)
        case "scale":
            return random.uniform(0.01, 0.05, _PERIOD).astype(dtype)
        case "power":
            return np.exp2(random.integers(-4, -1, _PERIOD)).astype(dtype)
        case "exponent":
            return random.integers(124, 128, _PERIOD).astype(dtype)
        case _:
            return np.zeros(_PERIOD, dtype)


def flat_array(matrix: Matrix) -> NDArray[Any]:
    if matrix.contents == "order":
        return np.random.default_rng(0).permutation(matrix.size).astype(dtype_of(matrix.type))
    return np.resize(period(matrix.type, matrix.contents), matrix.size)


def without_padding(flat: Any, matrix: Matrix) -> Any:
    return flat[: matrix.rows * matrix.stride].reshape(matrix.rows, matrix.stride)[:, : matrix.columns]


def relative_error(actual: Any, expected: Any) -> float:
    """In the 2-norm, of float64 arrays or tensors. Infinite if `actual` holds a NaN."""
    error, size = float(((actual - expected) ** 2).sum()), float((expected**2).sum())
    return (error / (size or 1)) ** 0.5 if error == error else float("inf")
