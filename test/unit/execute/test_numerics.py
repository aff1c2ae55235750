"""Corners of arithmetic, against the PTX manual and exact fractions."""

import math
from fractions import Fraction

import numpy as np
import pytest

import tritonlite
from tritonlite.execute import run
from tritonlite.execute.matrix_product import multiply_accumulate
from tritonlite.execute.numerics import BF16, F16, F32, F64, Rounding, round_to

NAN, INF = math.nan, math.inf


def result_of(body, result, *arguments, target=90, release="3.6"):
    """The arguments, each a type and a value, are %a, %b and %c. The body defines %r."""
    signature = ", ".join(f"%{name}: {type}" for name, (type, _) in zip("abc", arguments))
    module = f'module attributes {{ttg.target = "cuda:{target}", "ttg.num-warps" = 4 : i32}}'
    text = (
        f"{module} {{\ntt.func public @f({signature}) -> {result} {{\n{body}\ntt.return %r : {result}\n}}\n}}"
    )
    done = run(tritonlite.parse(text, release), [value for _, value in arguments])
    assert done.ok, done.describe()
    values = done.stores["result0"].values
    return values if result.startswith("tensor") else values.astype(int if result[0] == "i" else F64).item()


def asm(text, constraints):
    return f'tt.elementwise_inline_asm "{text}" {{constraints = "{constraints}", packed_element = 1 : i32, pure = true}} %a : FROM -> TO'


def libdevice(name):
    return f'tt.extern_elementwise %a {{libname = "", libpath = "", pure = true, symbol = "__nv_{name}"}} : (FROM) -> TO'


@pytest.mark.parametrize(
    ("op", "source", "target", "value", "expected"),
    [
        ("arith.fptosi %a : FROM to TO", "f32", "i8", 300.0, 44),
        ("arith.fptosi %a : FROM to TO", "f32", "i8", 1e9, -1),
        ("arith.fptoui %a : FROM to TO", "f32", "i8", 256.0, 0),
        ("arith.fptosi %a : FROM to TO", "f32", "i32", NAN, 0),
        ("arith.fptosi %a : FROM to TO", "f32", "i64", NAN, -(2**63)),
        ("arith.fptosi %a : FROM to TO", "f64", "i32", NAN, -(2**31)),
        ("arith.sitofp %a : FROM to TO", "i64", "bf16", 2**60 + 2**52 + 1, 2.0**60 + 2.0**53),
        ("arith.sitofp %a : FROM to TO", "i32", "bf16", 2**30 + 2**22 + 1, 2.0**30 + 2.0**23),
        (libdevice("ll2float_rz"), "i64", "f32", 2**63 - 1, float(2**63 - 2**39)),
        (libdevice("ll2double_rz"), "i64", "f64", 2**63 - 1, float(2**63 - 2**10)),
        (libdevice("lgammaf"), "f32", "f32", 0.0, INF),
        (libdevice("lgammaf"), "f32", "f32", -3.0, INF),
        (libdevice("tgammaf"), "f32", "f32", -0.0, -INF),
        (asm("sub.rm.f32 $0, $1, $1;", "=f,f"), "f32", "f32", 1.0, -0.0),
        (asm("sub.rp.f32 $0, $1, $1;", "=f,f"), "f32", "f32", 1.0, 0.0),
        (asm("mul.rm.f32 $0, $1, $1;", "=f,f"), "f32", "f32", 0.0, 0.0),
        (asm("add.sat.f32 $0, $1, $1;", "=f,f"), "f32", "f32", 0.75, 1.0),
        (asm("add.sat.f32 $0, $1, $1;", "=f,f"), "f32", "f32", NAN, 0.0),
        (asm("cvt.rn.satfinite.e2m1x2.f32 $0, $1, $1;", "=h,f"), "f32", "i16", NAN, 0x77),
        (asm("cvt.rp.satfinite.ue8m0x2.f32 $0, $1, $1;", "=h,f"), "f32", "i16", 0.3, 0x7E7E),
        (asm("cvt.rz.satfinite.ue8m0x2.f32 $0, $1, $1;", "=h,f"), "f32", "i16", 0.3, 0x7D7D),
    ],
)
def test_unary(op, source, target, value, expected):
    body = "%r = " + op.replace("FROM", source).replace("TO", target)
    assert repr(result_of(body, target, (source, value))) == repr(expected)


@pytest.mark.parametrize(
    ("target", "release", "expected"),
    [(80, "3.6", [1.25, INF]), (80, "3.9", [1.0, 57344.0]), (90, "3.6", [1.0, 57344.0])],
)
def test_e5m2_follows_the_target_and_the_release(target, release, expected):
    body = "%r = tt.fp_to_fp %a, rounding = rtne : f16 -> f8E5M2"
    found = [result_of(body, "f8E5M2", ("f16", x), target=target, release=release) for x in (1.125, 65504.0)]
    assert found == expected


@pytest.mark.parametrize(("target", "low", "expected"), [(90, -6.0, 6.0), (80, -6.0, -6.0), (90, -5.0, -5.0)])
def test_a_clamp_of_nan(target, low, expected):
    body = f"%l = arith.constant {low} : f32\n%h = arith.constant 6.0 : f32\n%r = tt.clampf %a, %l, %h, propagateNan = none : f32"
    assert result_of(body, "f32", ("f32", NAN), target=target) == expected


def test_a_fused_double_rounds_once():
    x = 1 + 2.0**-30
    assert (
        result_of("%r = math.fma %a, %a, %b : f64", "f64", ("f64", x), ("f64", -(1 + 2.0**-29))) == 2.0**-60
    )


@pytest.mark.parametrize(("type", "tiny", "expected"), [("f32", 1e-40, 0.0), ("f16", 2.0**-24, 2.0**-23)])
def test_an_atomic_add_flushes_f32_alone(type, tiny, expected):
    pointer = f"!tt.ptr<{type}>"
    body = f"%o = tt.atomic_rmw fadd, relaxed, gpu, %a, %b : ({pointer}, {type}) -> {type}\n%r = tt.load %a : {pointer}"
    assert result_of(body, type, (pointer, tiny), (type, tiny)) == expected


@pytest.mark.parametrize("dtype", [F32, F64])
def test_long_integers_round_once_in_each_direction(dtype):
    numbers = np.random.default_rng(0).integers(-(2**63), 2**63, 200) | 1 | 2**55
    numbers &= ~(2**56)
    down, up, inward = (
        round_to(numbers, dtype, mode) for mode in (Rounding.DOWN, Rounding.UP, Rounding.TOWARD_ZERO)
    )
    assert all(
        Fraction(float(low)) < n < Fraction(float(high)) for low, n, high in zip(down, numbers.tolist(), up)
    )
    assert (np.nextafter(down, up) == up).all() and (inward == np.where(numbers > 0, down, up)).all()


def test_an_integer_dot_saturates():
    tile, sums = "tensor<32x32xi8>", "tensor<32x32xi32>"
    found = result_of(
        f"%r = tt.dot %a, %a, %b : {tile} * {tile} -> {sums}", sums, (tile, 127), (sums, 2**31 - 10)
    )
    assert (found == 2**31 - 1).all()


@pytest.mark.parametrize("dtype", [F16, BF16])
@pytest.mark.parametrize("spread", [0, 12])
def test_a_dot_has_the_same_bits_transposed_merged_or_split(dtype, spread):
    random = np.random.default_rng(spread)
    a, b = (
        random.uniform(-1, 1, s) * 2.0 ** random.integers(-spread, spread + 1, s)
        for s in ((16, 64), (64, 32))
    )
    a, b, zeros = a.astype(dtype), b.astype(dtype), np.zeros((16, 32), F32)
    whole = multiply_accumulate(a, b, zeros, 16)
    halves = multiply_accumulate(a[:, 32:], b[32:], multiply_accumulate(a[:, :32], b[:32], zeros, 16), 16)
    assert whole.tobytes() == halves.tobytes() == multiply_accumulate(b.T, a.T, zeros.T, 16).T.tobytes()
    assert whole[:1, :8].tobytes() == multiply_accumulate(a[:1], b[:, :8], zeros[:1, :8], 16).tobytes()


def test_a_step_adds_in_order_where_the_order_shows():
    a = np.array([[2.0**60, 1.0, -(2.0**60), 1.0] * 4], BF16).repeat(8, 0)
    assert (multiply_accumulate(a, np.ones((16, 8), BF16), np.zeros((8, 8), F32), 16) == 1).all()


BINARY = "addi subi muli divsi divui remsi remui ceildivsi ceildivui floordivsi andi ori xori shli shrsi shrui maxsi minui"


@pytest.mark.parametrize("type", ["i8", "i32", "i64"])
def test_a_scalar_computes_as_a_tensor_does(type):
    """Before NumPy 2, an array of rank 0 is promoted by other rules."""
    ops = [f"arith.{name}" for name in BINARY.split()] + ["tt.mulhiui"] * (type != "i8")
    for op in ops:
        scalar, tensor = (
            result_of(f"%r = {op} %a, %b : {each}", each, (each, -101), (each, 5))
            for each in (type, f"tensor<1x{type}>")
        )
        assert scalar == tensor.item(), op
