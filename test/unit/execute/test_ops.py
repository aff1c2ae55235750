"""Single ops, on the values where NumPy's habits differ from the card's."""

import math

import numpy as np
import pytest

import tritonlite
from tritonlite.execute import FaultKind, Status, run

NAN, INF = math.nan, math.inf


def evaluated(body, result_type, **arguments):
    """Each argument is a type and a value. The body defines `%r`."""
    signature = ", ".join(f"%{name}: {type}" for name, (type, _) in arguments.items())
    text = f"tt.func public @f({signature}) -> {result_type} {{\n{body}\ntt.return %r : {result_type}\n}}"
    return run(tritonlite.parse(text), [value for _, value in arguments.values()])


def values(result):
    assert result.ok, result.describe()
    return result.stores["result0"].values.tolist()


@pytest.mark.parametrize(
    ("op", "type", "a", "b", "expected"),
    [
        ("arith.divsi", "i32", -7, 2, -3),
        ("arith.remsi", "i32", -7, 2, -1),
        ("arith.ceildivsi", "i32", -7, 2, -3),
        ("arith.floordivsi", "i32", -7, 2, -4),
        ("arith.divui", "i8", -2, 2, 127),
        ("arith.muli", "i32", 2**30, 6, -(2**31)),
        ("arith.shrsi", "i8", -128, 3, -16),
        ("arith.shrui", "i8", -128, 3, 16),
        ("arith.maxui", "i16", -1, 5, -1),
        ("arith.addi", "i1", True, True, False),
        ("tt.mulhiui", "i32", -1, -1, -2),
        ("tt.mulhiui", "i64", -1, 4, 3),
        ("arith.maxnumf", "f32", NAN, 2.0, 2.0),
        ("arith.maximumf", "f32", NAN, 2.0, NAN),
        ("arith.minnumf", "f16", 0.0, -0.0, -0.0),
        ("arith.remf", "f32", -7.0, 2.0, -1.0),
        ("arith.addf", "bf16", 256.0, 1.0, 256.0),
        ("arith.divf", "f32", -1.0, 0.0, -INF),
    ],
)
def test_binary(op, type, a, b, expected):
    (got,) = values(evaluated(f"%r = {op} %a, %b : {type}", type, a=(type, a), b=(type, b)))
    assert repr(got) == repr(expected)


@pytest.mark.parametrize(
    ("op", "type", "a", "b", "expected"),
    [
        ("cmpi ult", "i32", 1, -1, True),
        ("cmpi slt", "i32", 1, -1, False),
        ("cmpf one", "f32", NAN, 1.0, False),
        ("cmpf une", "f32", NAN, 1.0, True),
        ("cmpf uno", "f32", 1.0, 1.0, False),
        ("cmpf ord", "f32", 1.0, 1.0, True),
    ],
)
def test_comparison(op, type, a, b, expected):
    assert values(evaluated(f"%r = arith.{op}, %a, %b : {type}", "i1", a=(type, a), b=(type, b))) == [
        expected
    ]


@pytest.mark.parametrize(
    ("op", "source", "target", "a", "expected"),
    [
        ("extsi", "i1", "i32", True, -1),
        ("extui", "i8", "i32", -1, 255),
        ("trunci", "i32", "i1", 2, False),
        ("uitofp", "i8", "bf16", -1, 255.0),
        ("sitofp", "i32", "bf16", 2**24 + 2**16 + 1, 2.0**24 + 2.0**17),
        ("fptosi", "f32", "i32", -1e20, -(2**31)),
    ],
)
def test_cast(op, source, target, a, expected):
    assert values(evaluated(f"%r = arith.{op} %a : {source} to {target}", target, a=(source, a))) == [
        expected
    ]


def extern(symbol, type, result_type, a):
    call = f'tt.extern_elementwise %a {{libname = "", libpath = "", pure = true, symbol = "{symbol}"}}'
    return evaluated(f"%r = {call} : ({type}) -> {result_type}", result_type, a=(type, a))


@pytest.mark.parametrize(
    ("symbol", "type", "result_type", "a", "expected"),
    [
        ("__nv_erff", "f32", "f32", 0.5, math.erf(0.5)),
        ("__nv_erf", "f64", "f64", 0.5, math.erf(0.5)),
        ("__nv_fast_expf", "f32", "f32", 1.0, math.e),
        ("__nv_roundf", "f32", "f32", -2.5, -3.0),
        ("__nv_rintf", "f32", "f32", -2.5, -2.0),
        ("__nv_isnanf", "f32", "i32", NAN, 1),
        ("__nv_float2int_ru", "f32", "i32", -2.5, -2),
        ("__nv_uint2float_rz", "i32", "f32", -1, 2.0**32 - 256),
        ("__nv_float_as_int", "f32", "i32", 1.0, 0x3F800000),
        ("__nv_clz", "i32", "i32", 1, 31),
        ("__nv_ffs", "i32", "i32", 8, 4),
    ],
)
def test_libdevice(symbol, type, result_type, a, expected):
    assert values(extern(symbol, type, result_type, a)) == [pytest.approx(expected, rel=5e-8)]


@pytest.mark.parametrize("symbol", ["__nv_rcp64h", "my_exp", "exp"])
def test_unknown_extern_is_not_guessed(symbol):
    result = extern(symbol, "f32", "f32", 1.0)
    assert result.status is Status.UNSUPPORTED and symbol in result.unsupported.message


def test_scan_keeps_the_order_of_its_operands():
    body = """%r = "tt.scan"(%a) <{axis = 0 : i32, reverse = true}> ({
      ^bb0(%earlier: i32, %later: i32):
        %zero = arith.constant 0 : i32
        %missing = arith.cmpi eq, %later, %zero : i32
        %kept = scf.if %missing -> i32 { scf.yield %earlier : i32 } else { scf.yield %later : i32 }
        tt.scan.return %kept : i32
      }) : (tensor<8xi32>) -> tensor<8xi32>"""
    result = evaluated(body, "tensor<8xi32>", a=("tensor<8xi32>", [0, 0, 5, 0, 7, 0, 0, 9]))
    assert values(result) == [5, 5, 5, 7, 7, 9, 9, 9]


def test_atomics_on_one_address_take_turns():
    body = """%p = tt.splat %counter : !tt.ptr<i32> -> tensor<4x!tt.ptr<i32>>
      %r = tt.atomic_rmw add, relaxed, gpu, %p, %a : (tensor<4x!tt.ptr<i32>>, tensor<4xi32>) -> tensor<4xi32>"""
    result = evaluated(
        body, "tensor<4xi32>", counter=("!tt.ptr<i32>", [10]), a=("tensor<4xi32>", [1, 2, 3, 4])
    )
    assert values(result) == [10, 11, 13, 16] and result.arrays["counter"].tolist() == [20]


def test_scaled_dot_decodes_its_operands():
    types = "tensor<16x16xi8>, tensor<16x1xi8> * tensor<32x16xbf16> -> tensor<16x16xf32>"
    body = f"""%zero = arith.constant dense<0.0> : tensor<16x16xf32>
      %r = tt.dot_scaled %a scale %s, %b, %zero lhs = e2m1 rhs = bf16 {{fastMath = false}} : {types}"""
    b = np.tile([[1.0], [100.0]], (16, 16))
    arguments = {
        "a": ("tensor<16x16xi8>", 0x71),
        "s": ("tensor<16x1xi8>", 128),
        "b": ("tensor<32x16xbf16>", b),
    }
    assert set(values(evaluated(body, "tensor<16x16xf32>", **arguments))) == {16 * 2 * (0.5 + 600)}


def test_failed_assertion():
    result = evaluated('tt.assert %r, "it is off" : i1', "i1", r=("i1", False))
    assert [(fault.kind, fault.message) for fault in result.faults] == [
        (FaultKind.ASSERTION, "assertion failed: it is off")
    ]


def test_a_loop_that_changes_nothing_is_a_deadlock():
    body = "scf.while : () -> () { scf.condition(%r) } do { scf.yield }"
    assert [fault.kind for fault in evaluated(body, "i1", r=("i1", True)).faults] == [FaultKind.DEADLOCK]


def test_a_loop_that_goes_on_counting_is_given_up():
    body = """%r = scf.while (%n = %two) : (i32) -> i32 {
        %again = arith.cmpi ne, %n, %one : i32
        scf.condition(%again) %n : i32
      } do {
      ^bb0(%n: i32):
        %next = arith.addi %n, %two : i32
        scf.yield %next : i32
      }"""
    assert "has not ended" in evaluated(body, "i32", one=("i32", 1), two=("i32", 2)).unsupported.message


def test_seeded_padding_is_small_and_seeded_sizes_are_large():
    body = "%r = arith.subi %size, %padding : i32"
    assert values(evaluated(body, "i32", size=("i32", None), padding=("i32", None))) == [511]


def test_seeded_table_of_pointers_leads_somewhere():
    body = """%address = tt.load %table : !tt.ptr<i64>
      %p = tt.int_to_ptr %address : i64 -> !tt.ptr<f32>
      %r = tt.load %p : !tt.ptr<f32>"""
    (number,) = values(evaluated(body, "f32", table=("!tt.ptr<i64>", None)))
    assert 0 < abs(number) < 1


def test_seeded_tables_of_sizes_and_strides_make_a_tensor_map():
    body = """%rows = tt.load %sizes : !tt.ptr<i32>
      %pitch = tt.load %strides : !tt.ptr<i64>
      %zero = arith.constant 0 : i32
      %one = arith.constant 1 : i64
      %map = tt.make_tensor_descriptor %x, [%rows, %rows], [%pitch, %one]
        : !tt.ptr<f32>, !tt.tensordesc<8x8xf32>
      %r = tt.descriptor_load %map[%zero, %zero] : !tt.tensordesc<8x8xf32> -> tensor<8x8xf32>"""
    tables = {"sizes": ("!tt.ptr<i32>", None), "strides": ("!tt.ptr<i64>", None), "x": ("!tt.ptr<f32>", None)}
    assert any(values(evaluated(body, "tensor<8x8xf32>", **tables)))


def test_a_seeded_extent_that_ends_a_while_loop_is_no_larger_than_other_sizes():
    text = """tt.func public @f(%x: !tt.tensordesc<64xf32>, %size: i32, %stride: i64) -> i32 {
      %step = arith.constant 64 : i32
      %r = scf.while (%at = %step) : (i32) -> i32 {
        %inside = arith.cmpi slt, %at, %size : i32
        scf.condition(%inside) %at : i32
      } do {
      ^bb0(%at: i32):
        %next = arith.addi %at, %step : i32
        scf.yield %next : i32
      }
      tt.return %r : i32
    }"""
    assert values(run(tritonlite.parse(text))) == [512]


def test_the_marks_of_a_profiler_change_nothing():
    marks = 'proton.record start "k"\n%e = proton.allocate_event "k" : i32\nproton.event start %e : i32'
    assert values(evaluated(f"{marks}\n%r = arith.addi %a, %a : i32", "i32", a=("i32", 2))) == [4]
