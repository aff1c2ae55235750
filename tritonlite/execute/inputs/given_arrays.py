"""The caller's numbers and arrays, as a kernel sees them."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from tritonlite.execute.errors import ArgumentError
from tritonlite.execute.global_memory import Stores
from tritonlite.execute.inputs.seeded_data import PERIOD, Memory, Placement
from tritonlite.execute.numerics import F64, Array, DType, is_float, round_to


def _checked(name: str, given: Any, dtype: DType) -> Array:
    try:
        array = np.asarray(given)
    except (TypeError, ValueError, RuntimeError) as failure:
        raise ArgumentError(f"{name} takes a number or a NumPy array: {failure}") from None
    if array.dtype.type is np.void:
        # What `np.load` makes of bf16 and fp8, whose types a .npy file has no name for.
        if array.dtype.names or array.itemsize != dtype.itemsize or dtype.kind == "b":
            raise ArgumentError(
                f"{name} holds {dtype}, and cannot take raw elements of {array.itemsize} bytes"
            )
        return array.view(dtype)
    if array.dtype.kind in "OSUMmc" or (is_float(array.dtype) and not is_float(dtype)):
        raise ArgumentError(f"{name} holds {dtype}, and cannot take a value of type {array.dtype}")
    if array.dtype != dtype and array.size and not is_float(dtype):
        bits = 1 if dtype.kind == "b" else 8 * dtype.itemsize
        if not -(1 << (bits - 1)) <= int(array.min()) <= int(array.max()) < 1 << bits:
            raise ArgumentError(f"{name} holds {bits}-bit integers, and its value does not fit")
    return array


def _cast(array: Array, dtype: DType) -> Array:
    if array.dtype == dtype or not is_float(dtype):
        return array.astype(dtype, copy=False)
    return np.asarray(round_to(array.astype(F64), dtype))


def converted(name: str, given: Any, dtype: DType) -> Array:
    """Floats are rounded to the type. Integers must fit it, signed or not."""
    return _cast(_checked(name, given, dtype), dtype)


def given_memory(name: str, given: Any, dtype: DType) -> Memory:
    """All the memory from a view's lowest element to its highest. A number fills an endless array."""
    array = _checked(name, given, dtype)
    if not array.ndim:
        return Memory(np.full(PERIOD, _cast(array, dtype)))
    if array.flags.c_contiguous:  # whose strides may be anything along a side of 1
        strides = tuple(int(np.prod(array.shape[axis + 1 :])) for axis in range(array.ndim))
        return Memory(_cast(array.reshape(-1), dtype), Placement(0, array.shape, strides))
    if any(stride % array.itemsize for stride in array.strides):
        raise ArgumentError(
            f"the strides of {name} are not whole elements, so no pointer can step through it"
        )
    strides = tuple(stride // array.itemsize for stride in array.strides)
    reaches = [stride * (side - 1) for stride, side in zip(strides, array.shape)]
    rising = array[tuple(slice(None, None, -1 if stride < 0 else 1) for stride in strides)]
    span = as_strided(rising.view(f"V{array.itemsize}"), (sum(map(abs, reaches)) + 1,), (array.itemsize,))
    first = -sum(reach for reach in reaches if reach < 0)
    return Memory(_cast(span.view(array.dtype), dtype), Placement(first, array.shape, strides))


def final_contents(contents: Array, place: Placement, stores: Stores | None) -> Array:
    """A copy of the caller's array, with what a run stored in it."""
    memory = contents.copy()
    if stores is not None:
        memory[stores.offsets + place.first] = stores.values
    strides = [stride * memory.itemsize for stride in place.strides]
    return np.ndarray(
        place.shape, memory.dtype, memory.view(np.uint8), place.first * memory.itemsize, strides
    ).copy()
