"""Rounding and the PTX interpreter, against values worked out from the PTX ISA."""

from fractions import Fraction

import numpy as np
import pytest

from tritonlite.execute.errors import Unsupported
from tritonlite.execute.matrix_product import multiply_accumulate
from tritonlite.execute.numerics import (
    BF16,
    E4M3,
    E5M2,
    F16,
    F32,
    Rounding,
    fused_multiply_add,
    round_to,
    to_integer,
    unpack_fp4,
)
from tritonlite.execute.ptx.threads import run_elementwise

INF, NAN = float("inf"), float("nan")
U32 = np.dtype(np.uint32)


@pytest.fixture(autouse=True)
def quiet_overflow():
    with np.errstate(all="ignore"):
        yield


@pytest.mark.parametrize(
    ("value", "dtype", "rounding", "saturate", "expected"),
    [
        (17.0, E4M3, Rounding.NEAREST_EVEN, True, 16.0),
        (19.0, E4M3, Rounding.NEAREST_EVEN, True, 20.0),
        (1e9, E4M3, Rounding.NEAREST_EVEN, True, 448.0),
        (-INF, E5M2, Rounding.NEAREST_EVEN, True, -57344.0),
        (NAN, E4M3, Rounding.NEAREST_EVEN, True, NAN),
        (2.0**-10, E4M3, Rounding.NEAREST_EVEN, True, 0.0),
        (1.5 * 2.0**-10, E4M3, Rounding.NEAREST_EVEN, True, 2.0**-9),
        (1.99, E5M2, Rounding.TOWARD_ZERO, True, 1.75),
        (1e9, F16, Rounding.TOWARD_ZERO, False, 65504.0),
        (INF, F16, Rounding.TOWARD_ZERO, False, INF),
        (1e9, F16, Rounding.NEAREST_EVEN, False, INF),
        (-1e9, F16, Rounding.UP, False, -65504.0),
        # Through f32 this would become a tie and round down.
        (1 + 2.0**-8 + 2.0**-40, BF16, Rounding.NEAREST_EVEN, False, 1 + 2.0**-7),
    ],
)
def test_rounding(value, dtype, rounding, saturate, expected):
    rounded = round_to(np.array([value]), dtype, rounding, saturate=saturate)
    np.testing.assert_array_equal(rounded.astype(np.float64), [expected])


def test_conversion_to_integers_saturates():
    values = np.array([NAN, INF, -INF, -2.9, 3e9], F32)
    assert to_integer(values, np.dtype(np.int32)).tolist() == [0, 2**31 - 1, -(2**31), -2, 2**31 - 1]
    assert to_integer(values, np.dtype(np.uint64)).tolist() == [2**63, 2**64 - 1, 0, 0, 3_000_000_000]


def test_fma_rounds_once():
    # The product is a tie between two f32 values, and the addend is too small for a double to keep.
    a, c = np.array([1 + 2.0**-12], F32), np.array([2.0**-80], F32)
    exact = Fraction(float(a[0])) ** 2
    assert Fraction(float(fused_multiply_add(a, a, c)[0])) > exact > float(fused_multiply_add(a, a, -c)[0])


def test_fp4_unpacks_the_low_nibble_first():
    assert unpack_fp4(np.array([[0x71, 0xF2]], np.uint8), 1).tolist() == [[0.5, 6.0, 1.0, -6.0]]


def test_a_split_along_k_is_bit_identical_only_in_order():
    rng = np.random.default_rng(0)
    a, b = rng.standard_normal((32, 64)).astype(BF16), rng.standard_normal((64, 32)).astype(BF16)

    def in_parts(*parts):
        total = np.zeros((32, 32), F32)
        for part in parts:
            total = multiply_accumulate(a[:, part], b[part], total, 16)
        return total

    assert (in_parts(slice(0, 16), slice(16, 64)) == in_parts(slice(0, 64))).all()
    assert (in_parts(slice(16, 64), slice(0, 16)) != in_parts(slice(0, 64))).any()


def words(text, *inputs):
    operands = [np.array([word], U32) for word in inputs]
    return int(run_elementwise(text, ",".join(["=r"] + ["r"] * len(inputs)), 1, operands, [U32])[0][0])


@pytest.mark.parametrize(
    ("text", "inputs", "expected"),
    [
        ("prmt.b32 $0, $1, $2, 0x7250;", (0x33221100, 0x77665544), 0x77225500),
        ("prmt.b32 $0, $1, 0, 0x9180;", (0x00007F80,), 0x007FFF80),
        ("lop3.b32 $0, $1, 0xff, 0x4300, 0xea;", (0x1234,), 0x4334),
        ("shr.s32 $0, $1, 40;", (0x80000000,), 0xFFFFFFFF),
        ("shr.u32 $0, $1, 4;", (0x80000000,), 0x08000000),
        ("shl.b32 $0, $1, 32;", (1,), 0),
        ("bfe.s32 $0, $1, 4, 4;", (0x90,), 0xFFFFFFF9),
        ("bfe.u32 $0, $1, 4, 4;", (0x90,), 9),
        ("shf.l.wrap.b32 $0, $1, $2, 36;", (0xA0000000, 0x12), 0x12A),
        ("shf.r.clamp.b32 $0, $1, $2, 36;", (0xA0000000, 0x12), 0x12),
        ("bfi.b32 $0, $1, $2, 8, 4;", (0xFA, 0x1111), 0x1A11),
        ("div.s32 $0, $1, 2;", (0xFFFFFFF9,), 0xFFFFFFFD),
        ("mul.hi.s32 $0, $1, 2;", (0x80000000,), 0xFFFFFFFF),
        ("mad.lo.u32 $0, $1, 4, -1;", (3,), 11),
        ("cvt.s32.s8 $0, $1;", (0x180,), 0xFFFFFF80),
        ("cvt.rni.s32.f32 $0, 0f40200000;", (0,), 2),
        ("cvt.rn.bf16x2.f32 $0, 1.0, -2.0;", (0,), 0x3F80C000),
        ("cvt.rn.f16x2.e4m3x2 $0, $1;", (0x38C0,), 0x3C00C000),
        ("cvt.rn.f16x2.e2m1x2 $0, $1;", (0x2C,), 0x3C00C000),
        ("{ .reg .b16 l, h; mov.b32 {l, h}, $1; mov.b32 $0, {h, l}; }", (0x11112222,), 0x22221111),
        ("sub.bf16x2 $0, $1, $2;", (0x40003F80, 0x3F803F80), 0x3F800000),
        ("mul.f16x2 $0, $1, $2;", (0x00003C00, 0xBC00C000), 0x8000C000),
        ("tanh.approx.f32 $0, 0.5;", (0,), 0x3EEC9A9F),
        ("tanh.approx.bf16x2 $0, $1;", (0x7F80FF80,), 0x3F80BF80),
        ("ex2.approx.f32 $0, -127.0;", (0,), 0x00400000),
        ("ex2.approx.ftz.f32 $0, -127.0;", (0,), 0),
        ("rcp.approx.ftz.f32 $0, $1;", (0x80400000,), 0xFF800000),
        ("div.full.f32 $0, 1.0, 4.0;", (0,), 0x3E800000),
        ("max.f32 $0, $1, $2;", (0x80000000, 0), 0),
        ("max.f32 $0, $1, $2;", (0, 0x80000000), 0),
        ("max.f32 $0, $1, 1.0;", (0x7FC00000,), 0x3F800000),
        ("max.NaN.f32 $0, $1, 1.0;", (0x7FC00000,), 0x7FC00000),
        ("{ .reg .pred p; setp.lt.s32 p, $1, 0; mov.b32 $0, 1; @p mov.b32 $0, 2; }", (0xFFFFFFFF,), 2),
        ("{ .reg .pred p; setp.lt.u32 p, $1, 0; selp.b32 $0, 2, 1, p; } // unsigned", (0xFFFFFFFF,), 1),
    ],
)
def test_instruction(text, inputs, expected):
    assert words(text, *inputs) == expected


def test_narrow_elements_share_registers():
    text = """{ .reg .b32 a, l, h; cvt.u32.u16 a, $1; prmt.b32 a, a, 0, 0x4140;
      lop3.b32 l, a, 0x007f007f, 0x43004300, 0xea; lop3.b32 h, a, 0x00800080, 0x43004300, 0xea;
      sub.bf16x2 $0, l, h; }"""
    every_byte = np.arange(-128, 128, dtype=np.int8)
    assert (run_elementwise(text, "=r,h", 2, [every_byte], [BF16])[0] == every_byte).all()


@pytest.mark.parametrize(
    "text",
    [
        "sqrt.rz.f32 $0, $1;",
        "add.sat.s32 $0, $1, $1;",
        "prmt.b32.f4e $0, $1, $1, 1;",
        "ld.global.b32 $0, [$1];",
        "shfl.sync.bfly.b32 $0, $1, 1, 31, -1;",
        "mov.u32 $0, %clock;",
        "again: bra again;",
        "mov.b32 other, $1;",
        "???",
    ],
)
def test_other_ptx_is_refused(text):
    with pytest.raises(Unsupported):
        words(text, 1)
