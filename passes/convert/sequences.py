"""Inline PTX that turns narrow numbers into two 16-bit floats at a time, exactly.

Integers need no conversion instruction. A float whose last mantissa bit is worth 1 holds a small
integer in its low bits, so masking the integer into that constant and subtracting the constant converts
it: in bf16, 0x4300 is 128 and 0x4305 is 133.
"""

from __future__ import annotations

import struct
from enum import Enum
from typing import NamedTuple

from tritonlite.passes.inline_asm import InlineAsm


class Half(Enum):
    """A 16-bit float format, as PTX names it."""

    BF16 = "bf16"
    F16 = "f16"

    @property
    def mantissa_bits(self) -> int:
        return 7 if self is Half.BF16 else 10

    def holds(self, value: int) -> bool:
        """True of the run of integers that has no gaps in this format."""
        return abs(value) <= 2 << self.mantissa_bits

    def twice(self, value: float) -> int:
        """The 32 bits of two copies of an exactly representable value."""
        raw = struct.pack(">f", value)[:2] if self is Half.BF16 else struct.pack(">e", value)
        return int.from_bytes(raw * 2)


class Fp8(Enum):
    E4M3 = "e4m3"
    E5M2 = "e5m2"


class BitField(NamedTuple):
    """An integer kept in some bits of a byte. Two's complement is `flipped`, with a bias of minus half."""

    shift: int
    width: int
    flipped: bool
    bias: int

    @staticmethod
    def signed(width: int, shift: int = 0) -> BitField:
        return BitField(shift, width, True, -(1 << width - 1))

    @property
    def mask(self) -> int:
        return (1 << self.width) - 1

    @property
    def flip(self) -> int:
        return self.flipped << self.width - 1

    def read(self, byte: int) -> int:
        return (byte >> self.shift & self.mask ^ self.flip) + self.bias

    def fits(self, half: Half) -> bool:
        offset = (1 << half.mantissa_bits) - self.bias if self.width <= half.mantissa_bits else 0
        return all(map(half.holds, (self.bias, self.bias + self.mask, offset)))


class _Source(NamedTuple):
    constraints: str
    prologue: str
    pairs: tuple[str, ...]
    """For each pair, what puts its two low bytes into `x` as [first, fill, second, fill]."""


# By the operand's element width and the elements per asm. Bytes are best taken as they were loaded,
# two or four to a register: LLVM takes a word apart byte by byte to make a half of it.
_SOURCES = {
    (8, 2): _Source("=r,h", "cvt.u32.u16 w, $1;", ("w, {fill:#x}, 0x4140",)),
    (8, 4): _Source("=r,=r,r", "mov.b32 w, $2;", ("w, {fill:#x}, 0x4140", "w, {fill:#x}, 0x4342")),
    (16, 2): _Source("=r,r", "mov.b32 w, $1;", ("w, {fill:#x}, 0x4240",)),
    (32, 2): _Source("=r,r,r", "mov.b32 w, $1;", ("w, $2, 0x4400",)),
}
SOURCE_BITS = frozenset(bits for bits, _ in _SOURCES)

_NATIVE_BF16_SUB = 90
FIRST_WITH_FP8 = 89


def field_to_half(field: BitField, source_bits: int, pack: int, half: Half, capability: int) -> InlineAsm:
    """One field of each element's low byte: 2 to 4 instructions per pair."""
    source = _SOURCES[source_bits, pack]
    # A byte is one bit too wide for bf16's mantissa, but the subnormals and the first binade share one
    # spacing: as a bf16, byte b is b / 2**133.
    subnormal = field.width > half.mantissa_bits
    base = 0 if subnormal else half.twice(1 << half.mantissa_bits)
    steps = [source.prologue]
    whole_bytes = field.width == 8 and source_bits < 32
    if whole_bytes and field.flipped:
        steps.append("xor.b32 w, w, 0x80808080;")
    for index, operands in enumerate(source.pairs):
        steps.append(f"prmt.b32 x, {operands.format(fill=base >> 24)};")
        if field.shift:
            steps.append(f"shr.u32 x, x, {field.shift};")
        if not whole_bytes:
            steps.append(_mask_into(field.mask * 0x10001, base | field.flip * 0x10001))
        if subnormal:
            steps += [_fma(half, 2.0**127, -0.0, "x"), _fma(half, 2.0**6, field.bias, f"${index}")]
        else:
            steps.append(_remove_offsets(field, field, half, capability, f"${index}"))
    return InlineAsm(_block(steps), source.constraints, pack)


def nibbles_to_halves(first: BitField, second: BitField, half: Half, capability: int) -> InlineAsm:
    """Both nibbles of a zero-extended byte, as two results that share a register: 3 instructions."""
    # Two copies of the byte, so placed that its nibbles start at bits 0 and 16. ptxas fuses a funnel shift
    # and an add on the integer pipe. It would make a multiply of a plain shift, on the busier FMA pipe.
    if first.shift == 0:
        steps = ["shf.l.wrap.b32 x, 0, $2, 12; add.u32 x, x, $2;"]
    else:
        steps = ["shl.b32 a, $2, 16; shr.u32 x, $2, 4; add.u32 x, x, a;"]
    steps += [
        _mask_into(0x000F000F, half.twice(1 << half.mantissa_bits) | first.flip | second.flip << 16),
        _remove_offsets(first, second, half, capability, "x"),
        "mov.b32 {$0, $1}, x;",
    ]
    return InlineAsm(_block(steps), "=h,=h,r", 1)


def shifted_to_half(half: Half) -> InlineAsm:
    """A field anywhere in one byte of each element's word: 3 instructions per pair, or 4 for bf16.

    The operands are the words, the bytes' numbers, the fields' masks, and what to flip. Then, for f16, the
    float that those flips make of a field of 0. A byte is a bit too wide for bf16's mantissa, so it is read
    as a subnormal, and scaled up and offset by the last two operands.
    """
    steps = ["cvt.u32.u16 w, $3; or.b32 w, w, 0x400; prmt.b32 x, $1, $2, w;", "lop3.b32 x, x, $4, $5, 0x6a;"]
    if half is Half.F16:
        return InlineAsm(_block([*steps, "sub.f16x2 $0, x, $6;"]), "=r,r,r,h,r,r,r", 2)
    steps += [_fma(half, 2.0**127, -0.0, "x"), "fma.rn.bf16x2 $0, x, $6, $7;"]
    return InlineAsm(_block(steps), "=r,r,r,h,r,r,r,r", 2)


def neighbours_to_bf16(field: BitField, is_byte: bool, capability: int) -> InlineAsm:
    """For a pair that is both nibbles of one byte: 3 instructions, and one to fetch the byte."""
    fetch = (
        "mov.b32 w, $1;"
        if is_byte
        else "cvt.u32.u16 w, $3; and.b32 w, w, 3; or.b32 w, w, 0x4440; prmt.b32 w, $1, 0, w;"
    )
    steps = [
        f"{fetch} mul.lo.u32 x, w, 0x1001;",
        _mask_into(0x000F000F, Half.BF16.twice(1 << Half.BF16.mantissa_bits) | field.flip * 0x10001),
        _remove_offsets(field, field, Half.BF16, capability, "$0"),
    ]
    return InlineAsm(_block(steps), "=r,r,r" if is_byte else "=r,r,r,h", 2)


def fp8_to_half(source: Fp8, pack: int, half: Half) -> InlineAsm:
    """Through f16 and f32, which keep infinities and NaNs. The last step drops only zero bits."""
    steps = [".reg .b16 p0, p1, l, h;", "mov.b16 p0, $1;" if pack == 2 else "mov.b32 {p0, p1}, $2;"]
    for index in range(pack // 2):
        if half is Half.F16:
            steps.append(f"cvt.rn.f16x2.{source.value}x2 ${index}, p{index};")
        else:
            steps.append(f"cvt.rn.f16x2.{source.value}x2 x, p{index}; mov.b32 {{l, h}}, x;")
            steps.append(f"cvt.f32.f16 a, l; cvt.f32.f16 b, h; prmt.b32 ${index}, a, b, 0x7632;")
    return InlineAsm(_block(steps), _SOURCES[8, pack].constraints, pack)


def _block(steps: list[str]) -> str:
    return f"{{ .reg .b32 w, x, a, b; {' '.join(steps)} }}"


def _mask_into(mask: int, constant: int) -> str:
    """x = (x & mask) ^ constant"""
    return f"lop3.b32 x, x, {mask:#x}, {constant:#x}, 0x6a;"


def _fma(half: Half, factor: float, addend: float, result: str) -> str:
    constants = f"mov.b32 a, {half.twice(factor):#x}; mov.b32 b, {half.twice(addend):#x};"
    return f"{constants} fma.rn.{half.value}x2 {result}, x, a, b;"


def _remove_offsets(low: BitField, high: BitField, half: Half, capability: int, result: str) -> str:
    first, second = (half.twice((1 << half.mantissa_bits) - field.bias) for field in (low, high))
    offsets = first & 0xFFFF | second & 0xFFFF0000
    if half is Half.BF16 and capability < _NATIVE_BF16_SUB:
        constants = f"mov.b32 a, {half.twice(1):#x}; mov.b32 b, {offsets ^ 0x80008000:#x};"
        return f"{constants} fma.rn.bf16x2 {result}, x, a, b;"
    return f"mov.b32 b, {offsets:#x}; sub.{half.value}x2 {result}, x, b;"
