"""Contents for the pointers and descriptors that the caller leaves out."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple, cast

import numpy as np
from xdsl.ir import SSAValue

from tritonlite.dialects.types import PointerType, element_of
from tritonlite.execute.descriptors import PixelBox
from tritonlite.execute.inputs.roles import Flow, Role
from tritonlite.execute.ir_types import dtype_of
from tritonlite.execute.numerics import F32, Array, DType, is_float, largest_finite
from tritonlite.layout.encodings import Shape

PERIOD = 65521
"""Seeded contents repeat after this many elements. It is prime, so no two tiles look alike."""
_E8M0_ONE = 127
_TABLE_ENTRIES, _TABLE_SPACING_BYTES = 1024, 1 << 30
_SPECIAL_EVERY = 500


class Style(Enum):
    """What seeded numbers look like. Each shows faults that the others hide."""

    UNIT = "floats in (-1, 1)"
    WIDE = "floats of many sizes"
    POSITIVE = "positive numbers"
    NEGATIVE = "negative floats"
    COARSE = "small numbers with many ties"
    TINY = "tiny floats"
    HUGE = "huge floats"
    SPECIAL = "some NaNs, infinities and zeros"


class Placement(NamedTuple):
    """Where the caller's array lies in its memory, counted in elements."""

    first: int
    shape: Shape
    strides: Shape


@dataclass(frozen=True, eq=False)
class Memory:
    """What a pointer or a descriptor refers to."""

    contents: Array
    given: Placement | None = None
    """Without it, the contents are a pattern that repeats without end."""
    shape: Shape = ()
    strides: Shape = ()
    """These two are a descriptor's, in elements."""
    pixel_box: PixelBox | None = None
    target: Memory | None = None
    """For a table of pointers: what they point into. `contents` then holds their offsets in bytes."""


def _floats(random: np.random.Generator, style: Style) -> Array:
    unit = random.uniform(-1.0, 1.0, PERIOD)
    match style:
        case Style.UNIT:
            return unit
        case Style.WIDE:
            return unit * np.exp2(random.integers(-2, 4, PERIOD))
        case Style.POSITIVE:
            return np.exp2(3 * unit - 1)
        case Style.NEGATIVE:
            return -np.exp2(3 * unit - 1)
        case Style.COARSE:
            return np.rint(6 * unit) / 2
        case Style.TINY:
            return unit * 2.0**-9
        case Style.HUGE:
            return unit * np.exp2(random.integers(0, 20, PERIOD))
        case Style.SPECIAL:
            specials = random.choice([np.nan, np.inf, -np.inf, 0.0, -0.0], PERIOD)
            return np.where(random.integers(0, _SPECIAL_EVERY, PERIOD) == 0, specials, 2 * unit)


def seeded_scalar(dtype: DType, number: int, style: Style, seed: Sequence[int]) -> Array:
    """The kernel's float argument `number`, from 0. No two are alike, and none is a power of two."""
    if style is Style.UNIT:
        return np.array(0.75 * 0.8**number).astype(dtype)
    random = np.random.default_rng(seed)
    size = 2.0 ** random.uniform(*{Style.WIDE: (-3, 1.5), Style.TINY: (-12, -4)}.get(style, (-2.5, -0.1)))
    return np.array(-size if style is Style.COARSE and random.random() < 0.5 else size).astype(dtype)


def seeded(dtype: DType, value: SSAValue, flow: Flow, style: Style, seed: Sequence[int]) -> Array:
    random, role = np.random.default_rng(seed), flow.role_of(value)
    if role is Role.LOCK:
        return np.zeros(PERIOD, dtype)
    if is_float(dtype):
        is_scale = role is Role.SCALE and dtype.itemsize == 1
        numbers = random.uniform(0.25, 2.0, PERIOD) if is_scale else _floats(random, style)
        if style is Style.HUGE:
            numbers = np.fmod(numbers, largest_finite(dtype))
        return (numbers if dtype.itemsize > 2 else numbers.astype(F32)).astype(dtype)
    if role is Role.PITCH:
        # Aligned as a tensor map needs, and longer than the rows that the next case gives.
        return (128 + 16 * np.arange(4)).astype(dtype)
    if role is Role.LOOP_BOUND:
        # Rising, so that they also make sense as the ends of consecutive ranges.
        return (2 + 3 * np.arange(32)).astype(dtype)
    if role is Role.INDEX:
        return np.concatenate([random.permutation(flow.index_limit) for _ in range(61)]).astype(dtype)
    if role is Role.SCALE and dtype.itemsize == 1:
        return random.integers(_E8M0_ONE - 3, _E8M0_ONE + 2, PERIOD).astype(dtype)
    if dtype.kind == "b":
        return random.integers(0, 2, PERIOD).astype(dtype)
    if style is Style.COARSE:
        return random.integers(-4, 5, PERIOD).astype(dtype)
    return np.frombuffer(random.bytes(PERIOD * dtype.itemsize), dtype)


def seeded_memory(pointer: SSAValue, dtype: DType, flow: Flow, style: Style, seed: Sequence[int]) -> Memory:
    inner = flow.pointer_read_from(pointer) if dtype == np.int64 else None
    if inner is None:
        return Memory(seeded(dtype, pointer, flow, style, seed))
    pointee = cast(PointerType, element_of(inner.type)).pointee
    target = Memory(seeded(dtype_of(pointee), inner, flow, style, seed))
    return Memory(np.arange(_TABLE_ENTRIES, dtype=dtype) * _TABLE_SPACING_BYTES, target=target)
