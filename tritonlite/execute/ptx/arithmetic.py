"""The PTX instructions that compute on registers, for all threads at once.

A register is an array of 64-bit words, one per thread. An `.approx` instruction gives the exact result,
rounded once, which is within the error that the PTX ISA allows it.
"""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tritonlite.execute import numerics
from tritonlite.execute.libdevice import math_functions
from tritonlite.execute.numerics import Array, DType, Function, Rounding, as_unsigned
from tritonlite.execute.ptx.syntax import Instruction

_FLOATS = {
    "f16": numerics.F16,
    "bf16": numerics.BF16,
    "f32": numerics.F32,
    "f64": numerics.F64,
    "e4m3": numerics.E4M3,
    "e5m2": numerics.E5M2,
    "e2m1": numerics.E2M1,
    "ue8m0": numerics.E8M0,
}
_ROUNDINGS = {"rn": Rounding.NEAREST_EVEN, "rz": Rounding.TOWARD_ZERO, "rm": Rounding.DOWN, "rp": Rounding.UP}
_COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "eq": operator.eq,
    "ne": lambda a, b: (a < b) | (a > b),
    "lt": operator.lt,
    "le": operator.le,
    "gt": operator.gt,
    "ge": operator.ge,
    "lo": operator.lt,
    "ls": operator.le,
    "hi": operator.gt,
    "hs": operator.ge,
}


def low_bits(count: int) -> np.uint64:
    return np.uint64((1 << count) - 1)


@dataclass(frozen=True)
class PtxType:
    """A type such as `s32` or `bf16x2`: `lanes` numbers of `lane_bits` each, the first in the low bits."""

    dtype: DType
    lane_bits: int
    lanes: int = 1

    @property
    def bits(self) -> int:
        return self.lane_bits * self.lanes

    def decode(self, words: Array) -> Array:
        """The numbers in `words`, with the lanes along a new first axis."""
        shifts = np.arange(self.lanes, dtype=np.uint64)[:, None] * np.uint64(self.lane_bits)
        lanes = (words >> shifts) & low_bits(self.lane_bits)
        return lanes.astype(numerics.unsigned_type(self.dtype.itemsize)).view(self.dtype)

    def encode(self, numbers: Array) -> Array:
        shifts = np.arange(self.lanes, dtype=np.uint64)[:, None] * np.uint64(self.lane_bits)
        lanes = as_unsigned(numbers.astype(self.dtype)).astype(np.uint64) & low_bits(self.lane_bits)
        return np.bitwise_or.reduce(lanes << shifts, axis=0)


def ptx_type(name: str) -> PtxType | None:
    scalar, lanes = (name[:-2], 2) if name.endswith("x2") else (name, 1)
    if scalar in _FLOATS:
        dtype = _FLOATS[scalar]
        return PtxType(dtype, 4 if scalar == "e2m1" else 8 * dtype.itemsize, lanes)
    if match := re.fullmatch(r"([bus])(8|16|32|64)", scalar):
        bits = int(match[2])
        return PtxType(np.dtype(f"{'i' if match[1] == 's' else 'u'}{bits // 8}"), bits, lanes)
    return PtxType(np.dtype(np.uint8), 1) if name == "pred" else None


def types_of(instruction: Instruction) -> list[PtxType]:
    types = [found for name in instruction.modifiers if (found := ptx_type(name))]
    if not types:
        raise instruction.refuse()
    return types


def compute(instruction: Instruction, sources: Sequence[Array]) -> Array:
    """The words that `instruction` writes to its destination."""
    types = types_of(instruction)
    flags = {name for name in instruction.modifiers if ptx_type(name) is None}
    if instruction.name == "cvt.rna.tf32.f32" and len(sources) == 1:
        # Triton's own tf32x3 rounds with this.
        result = _round_to_tf32(types[0].decode(sources[0])[0])
    elif instruction.opcode == "cvt" and len(types) == 2:
        result = _convert(types[0], types[1], flags, sources)
    elif len(types) != 1:
        result = None
    elif instruction.opcode == "setp":
        result = _compare(types[0], flags, sources)
    elif instruction.opcode == "shf":
        result = _funnel_shift(flags, sources)
    elif (rule := _BITWISE.get((instruction.opcode, len(sources)))) and not flags:
        result = rule(types[0], *sources) & low_bits(types[0].bits)
    elif numerics.is_float(types[0].dtype):
        result = _float_arithmetic(instruction.opcode, types[0], flags, sources)
    else:
        result = _integer_arithmetic(instruction.opcode, types[0], flags, sources)
    if result is None:
        raise instruction.refuse()
    return result


def _lookup_table(_: PtxType, a: Array, b: Array, c: Array, table: Array) -> Array:
    result = np.zeros_like(a)
    for row in range(8):
        if int(table[0]) >> row & 1:
            result |= (a if row & 4 else ~a) & (b if row & 2 else ~b) & (c if row & 1 else ~c)
    return result


def _permute_bytes(_: PtxType, a: Array, b: Array, selectors: Array) -> Array:
    pool = (a & low_bits(32)) | (b << 32)
    result = np.zeros_like(a)
    for position in range(4):
        selector = selectors >> (4 * position)
        byte = (pool >> ((selector & 7) * 8)) & 255
        result |= np.where(selector & 8, (byte >> 7) * 255, byte) << (8 * position)
    return result


def _shift_right(type_: PtxType, a: Array, count: Array) -> Array:
    # NumPy clamps oversized shifts as PTX does, given a count that is not negative.
    count = np.minimum(count & low_bits(32), type_.bits).astype(type_.dtype)
    return type_.encode(type_.decode(a) >> count)


def _field_mask(length: Array) -> Array:
    return (np.ones_like(length) << (length & 255)) - 1


def _extract_field(type_: PtxType, a: Array, start: Array, length: Array) -> Array:
    mask = _field_mask(length)
    field = _shift_right(type_, a, start & 255) & mask
    if type_.dtype.kind == "u":
        return field
    return np.where(field & (mask ^ (mask >> 1)), field | ~mask, field)


def _insert_field(_: PtxType, field: Array, a: Array, start: Array, length: Array) -> Array:
    mask = _field_mask(length) << (start & 255)
    return (a & ~mask) | ((field << (start & 255)) & mask)


def _funnel_shift(flags: set[str], sources: Sequence[Array]) -> Array | None:
    if len(sources) != 3 or flags not in [{side, mode} for side in "lr" for mode in ("wrap", "clamp")]:
        return None
    low, high, count = (words & low_bits(32) for words in sources)
    count = count & 31 if "wrap" in flags else np.minimum(count, 32)
    return ((high << 32 | low) >> (32 - count if "l" in flags else count)) & low_bits(32)


def _on_words(function: Function) -> Function:
    def rule(_: PtxType, *words: Array) -> Array:
        return function(*words)

    return rule


def _shift_left(a: Array, count: Array) -> Array:
    return a << (count & low_bits(32))


def _select(a: Array, b: Array, condition: Array) -> Array:
    return np.where(condition, a, b)


_BITWISE: dict[tuple[str, int], Function] = {
    ("mov", 1): _on_words(np.asarray),
    ("not", 1): _on_words(np.invert),
    ("and", 2): _on_words(np.bitwise_and),
    ("or", 2): _on_words(np.bitwise_or),
    ("xor", 2): _on_words(np.bitwise_xor),
    ("shl", 2): _on_words(_shift_left),
    ("selp", 3): _on_words(_select),
    ("shr", 2): _shift_right,
    ("lop3", 4): _lookup_table,
    ("prmt", 3): _permute_bytes,
    ("bfe", 3): _extract_field,
    ("bfi", 4): _insert_field,
}


def _compare(type_: PtxType, flags: set[str], sources: Sequence[Array]) -> Array | None:
    if len(flags) != 1 or len(sources) != 2 or type_.lanes != 1:
        return None
    a, b = (type_.decode(words)[0] for words in sources)
    (name,) = flags
    unordered = (a != a) | (b != b)
    if name in ("nan", "num"):
        return (unordered == (name == "nan")).astype(np.uint64)
    comparison = _COMPARISONS.get(name.removesuffix("u"))
    return comparison and (comparison(a, b) | (unordered & name.endswith("u"))).astype(np.uint64)


_INTEGER: dict[tuple[str, int], Function] = {
    ("add", 2): np.add,
    ("sub", 2): np.subtract,
    ("min", 2): np.minimum,
    ("max", 2): np.maximum,
    ("neg", 1): np.negative,
    ("abs", 1): np.abs,
    ("rem", 2): np.fmod,
    ("div", 2): numerics.divide_toward_zero,
}


def _integer_arithmetic(
    opcode: str, type_: PtxType, flags: set[str], sources: Sequence[Array]
) -> Array | None:
    numbers = [type_.decode(words) for words in sources]
    if (function := _INTEGER.get((opcode, len(sources)))) and not flags:
        return type_.encode(function(*numbers))
    if (opcode, len(sources)) not in (("mul", 2), ("mad", 3)) or type_.lanes != 1:
        return None
    product = numbers[0][0].astype(np.uint64) * numbers[1][0].astype(np.uint64)
    addend = sources[2] if opcode == "mad" else np.uint64(0)
    if flags == {"lo"}:
        return (product + addend) & low_bits(type_.bits)
    if flags == {"hi"} and type_.bits < 64:
        return ((product >> type_.bits) + addend) & low_bits(type_.bits)
    if flags == {"wide"} and type_.bits < 64:
        return (product + addend) & low_bits(2 * type_.bits)
    return None


def _rounding(flags: set[str], suffix: str = "") -> Rounding | None:
    """Take the rounding mode out of `flags`."""
    for name, rounding in _ROUNDINGS.items():
        if name + suffix in flags:
            flags.remove(name + suffix)
            return rounding
    return None


_FLOAT_FUNCTIONS = {
    **{(name, 1): name for name in ("sin", "cos", "tanh", "sqrt", "rsqrt")},
    ("ex2", 1): "exp2",
    ("lg2", 1): "log2",
    ("rcp", 1): "frcp_rn",
    ("div", 2): "divide",
}


def _float_arithmetic(opcode: str, type_: PtxType, flags: set[str], sources: Sequence[Array]) -> Array | None:
    flush = numerics.flush_subnormals if "ftz" in flags else np.asarray
    numbers = [flush(type_.decode(words)) for words in sources]
    result = _float_result(opcode, flags - {"ftz", "sat", "relu"}, numbers)
    return None if result is None else type_.encode(flush(_clamped(result, flags)))


def _clamped(numbers: Array, flags: set[str]) -> Array:
    if "sat" in flags:
        return np.where(numbers > 0, np.minimum(numbers, np.ones_like(numbers)), np.zeros_like(numbers))
    return np.where(numbers <= 0, np.zeros_like(numbers), numbers) if "relu" in flags else numbers


def _float_result(opcode: str, flags: set[str], numbers: Sequence[Array]) -> Array | None:
    if name := _FLOAT_FUNCTIONS.get((opcode, len(numbers))):
        known = flags in ({"approx"}, {"full"}, {"rn"})
        return math_functions.apply(name, numbers, numbers[0].dtype) if known else None
    if opcode in ("min", "max") and len(numbers) == 2 and flags <= {"NaN"}:
        keeping_nan = {"min": numerics.minimum, "max": numerics.maximum}
        skipping_nan = {"min": numerics.min_number, "max": numerics.max_number}
        return (keeping_nan if flags else skipping_nan)[opcode](*numbers)
    rounding = _rounding(flags) or Rounding.NEAREST_EVEN
    if flags or (numbers[0].dtype == numerics.F64 and rounding is not Rounding.NEAREST_EVEN):
        return None
    match opcode, numbers:
        case "neg", [a]:
            return -a
        case "abs", [a]:
            return np.abs(a)
        case (("add" | "sub"), [a, b]):
            terms = a, np.ones_like(a), (b if opcode == "add" else -b)
        case "mul", [a, b]:
            terms = a, b, np.full_like(a, 0.0 if rounding is Rounding.DOWN else -0.0)
        case "fma", [a, b, c]:
            terms = a, b, c
        case _:
            return None
    return numerics.fused_multiply_add(*terms, rounding)


def _round_to_tf32(numbers: Array) -> Array:
    """To the nearest, and a tie away from zero."""
    raised = as_unsigned(numbers) + (1 << (numerics.TF32_DROPPED_BITS - 1))
    rounded = np.where(np.isnan(numbers), np.float32(np.nan), numerics.truncate_to_tf32(raised))
    return as_unsigned(rounded).astype(np.uint64)


def _to_e8m0(target: PtxType, numbers: Array, rounding: Rounding | None, saturate: bool) -> Array | None:
    """A power of two from 2^-127 to 2^127. The sign is dropped, and byte 255 is NaN."""
    if rounding not in (Rounding.TOWARD_ZERO, Rounding.UP):
        return None
    size = np.abs(numbers.astype(numerics.F64))
    fraction, exponent = np.frexp(np.clip(size, 2.0**-127, 2.0**128))
    biased = exponent + 126 + ((fraction > 0.5) & (rounding is Rounding.UP))
    bytes_ = np.where(np.isnan(size), 255, np.minimum(biased, 254 if saturate else 255))
    return target.encode(bytes_.astype(np.uint8).view(numerics.E8M0))


def _convert(target: PtxType, source: PtxType, flags: set[str], sources: Sequence[Array]) -> Array | None:
    if len(sources) * source.lanes != target.lanes:
        return None
    # The first of two sources goes to the high lane.
    numbers = np.concatenate([source.decode(words) for words in reversed(sources)])
    to_whole, rounding = _rounding(flags, "i"), _rounding(flags)
    if not numerics.is_float(target.dtype):
        if flags or numerics.is_float(source.dtype) != (to_whole is not None):
            return None
        whole = numerics.to_integer(numbers, target.dtype, to_whole) if to_whole else numbers
        # A destination register wider than the type is extended by the type's sign.
        return whole.astype(target.dtype).astype(np.uint64)[0]
    if flags - {"satfinite", "relu", "sat"}:
        return None
    if target.dtype == numerics.E8M0:
        return _to_e8m0(target, numbers, rounding, "satfinite" in flags)
    if to_whole:
        numbers = to_whole.value(numbers.astype(numerics.F64))
    numbers = _clamped(numbers, flags)
    rounding = rounding or Rounding.NEAREST_EVEN
    return target.encode(numerics.round_to(numbers, target.dtype, rounding, saturate="satfinite" in flags))
