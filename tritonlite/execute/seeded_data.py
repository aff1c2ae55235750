"""Contents for the pointers and descriptors that the caller leaves out."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np
from xdsl.ir import SSAValue

from tritonlite.dialects.types import PointerType, element_of
from tritonlite.execute.ir_types import dtype_of
from tritonlite.execute.numerics import Array, DType, is_float
from tritonlite.execute.roles import Flow, Role
from tritonlite.layout.encodings import Shape

PERIOD = 65521
"""Seeded contents repeat after this many elements. It is prime, so no two tiles look alike."""
_E8M0_ONE = 127
_TABLE_ENTRIES, _TABLE_SPACING_BYTES = 1024, 1 << 30


@dataclass(frozen=True, eq=False)
class Memory:
    """What a pointer or a descriptor refers to."""

    contents: Array
    is_whole: bool
    """The caller's array, and not a pattern that repeats without end."""
    shape: Shape = ()
    strides: Shape = ()
    """These two are a descriptor's, in elements."""
    target: Memory | None = None
    """For a table of pointers: what they point into. `contents` then holds their offsets in bytes."""


def seeded(dtype: DType, value: SSAValue, flow: Flow, seed: Sequence[int]) -> Array:
    random, role = np.random.default_rng(seed), flow.role_of(value)
    if role is Role.LOCK:
        return np.zeros(PERIOD, dtype)
    if is_float(dtype):
        is_scale = role is Role.SCALE and dtype.itemsize == 1
        return random.uniform(*((0.25, 2.0) if is_scale else (-1.0, 1.0)), PERIOD).astype(dtype)
    if role is Role.LOOP_BOUND:
        # Rising, so that they also make sense as the ends of consecutive ranges.
        return (2 + 3 * np.arange(32)).astype(dtype)
    if role is Role.INDEX:
        return np.concatenate([random.permutation(flow.index_limit) for _ in range(61)]).astype(dtype)
    if role is Role.SCALE and dtype.itemsize == 1:
        return random.integers(_E8M0_ONE - 3, _E8M0_ONE + 2, PERIOD).astype(dtype)
    if dtype.kind == "b":
        return random.integers(0, 2, PERIOD).astype(dtype)
    return np.frombuffer(random.bytes(PERIOD * dtype.itemsize), dtype)


def seeded_memory(pointer: SSAValue, dtype: DType, flow: Flow, seed: Sequence[int]) -> Memory:
    inner = flow.pointer_read_from(pointer) if dtype == np.int64 else None
    if inner is None:
        return Memory(seeded(dtype, pointer, flow, seed), False)
    pointee = cast(PointerType, element_of(inner.type)).pointee
    target = Memory(seeded(dtype_of(pointee), inner, flow, seed), False)
    return Memory(np.arange(_TABLE_ENTRIES, dtype=dtype) * _TABLE_SPACING_BYTES, False, target=target)
