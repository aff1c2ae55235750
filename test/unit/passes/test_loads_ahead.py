"""`turn-scaled` and `stage-loads` have Triton copy tiles ahead, and leave a loop whose trips are ordered."""

import numpy as np
import pytest
from ml_dtypes import bfloat16

import tritonlite
from tritonlite.diagnostics import collecting
from tritonlite.execute import run

PARTS = {
    "x": "%direct",
    "along_k": "%c1",
    "along_tokens": "%pitch",
    "x_scale": "",
    "x_scale_type": "",
    "packing": "",
    "load": "",
    "inside": "",
    "options": "",
}
GEMM = """
tt.func @f(%x: !tt.ptr<bf16>, %w: !tt.ptr<i8>, %e: !tt.ptr<i8>, %out: !tt.ptr<f32>,
           %pitch: i32 {{tt.divisibility = 16 : i32}}, %n: i32) {{
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %c64 = arith.constant 64 : i32
  %zero = arith.constant dense<0.0> : tensor<64x16xf32>
  %ones = arith.constant dense<127> : tensor<16x2xi8>
  %fixed = arith.constant dense<1.0> : tensor<64x16xbf16>
  {weights}
  {scales}
  {results}
  %rk = tt.make_range {{start = 0 : i32, end = 64 : i32}} : tensor<64xi32>
  %rm = tt.make_range {{start = 0 : i32, end = 16 : i32}} : tensor<16xi32>
  %sk = tt.splat {along_k} : i32 -> tensor<64xi32>
  %sm = tt.splat {along_tokens} : i32 -> tensor<16xi32>
  %ok = arith.muli %rk, %sk : tensor<64xi32>
  %om = arith.muli %rm, %sm : tensor<16xi32>
  %ek = tt.expand_dims %ok {{axis = 1 : i32}} : tensor<64xi32> -> tensor<64x1xi32>
  %em = tt.expand_dims %om {{axis = 0 : i32}} : tensor<16xi32> -> tensor<1x16xi32>
  %bk = tt.broadcast %ek : tensor<64x1xi32> -> tensor<64x16xi32>
  %bm = tt.broadcast %em : tensor<1x16xi32> -> tensor<64x16xi32>
  %offsets = arith.addi %bk, %bm : tensor<64x16xi32>
  %end = scf.for %k = %c0 to %n step %c64 iter_args(%acc = %zero) -> (tensor<64x16xf32>) : i32 {{
    %base = tt.addptr %x, %k : !tt.ptr<bf16>, i32
    %bases = tt.splat %base : !tt.ptr<bf16> -> tensor<64x16x!tt.ptr<bf16>>
    %xs = tt.addptr %bases, %offsets : tensor<64x16x!tt.ptr<bf16>>, tensor<64x16xi32>
    %direct = tt.load %xs {load} : tensor<64x16x!tt.ptr<bf16>>
    %xt = tt.trans %xs {{order = array<i32: 1, 0>}}
      : tensor<64x16x!tt.ptr<bf16>> -> tensor<16x64x!tt.ptr<bf16>>
    %rows = tt.load %xt : tensor<16x64x!tt.ptr<bf16>>
    %transposed = tt.trans %rows {{order = array<i32: 1, 0>}} : tensor<16x64xbf16> -> tensor<64x16xbf16>
    %doubled = arith.addf %direct, %direct : tensor<64x16xbf16>
    %q = tt.load %w_tile : tensor<64x32x!tt.ptr<i8>>
    %s = tt.load %e_tile : tensor<64x2x!tt.ptr<i8>>
    %d = tt.dot_scaled %q scale %s, {x} {x_scale}, %acc lhs = e2m1 rhs = bf16 {{fastMath = false{packing}}}
      : tensor<64x32xi8>, tensor<64x2xi8> * tensor<64x16xbf16>{x_scale_type} -> tensor<64x16xf32>
    {inside}
    scf.yield %d : tensor<64x16xf32>
  }} {options}
  tt.store %out_tile, %end : tensor<64x16x!tt.ptr<f32>>
  tt.return
}}
"""
ORDERED = {
    "a barrier": {"inside": "gpu.barrier"},
    "a store": {"inside": "tt.store %xs, %doubled : tensor<64x16x!tt.ptr<bf16>>"},
    "a volatile load": {"load": "{isVolatile = true}"},
}


def tile(name, element, columns):
    size, pointers = 64 * columns, f"tensor<64x{columns}x!tt.ptr<{element}>>"
    return f"""%{name}_r = tt.make_range {{start = 0 : i32, end = {size} : i32}} : tensor<{size}xi32>
    %{name}_o = tt.reshape %{name}_r : tensor<{size}xi32> -> tensor<64x{columns}xi32>
    %{name}_b = tt.splat %{name} : !tt.ptr<{element}> -> {pointers}
    %{name}_tile = tt.addptr %{name}_b, %{name}_o : {pointers}, tensor<64x{columns}xi32>"""


def gemm(**parts):
    tiles = {"weights": tile("w", "i8", 32), "scales": tile("e", "i8", 2), "results": tile("out", "f32", 16)}
    return GEMM.format(**PARTS | tiles | parts)


def after(pipeline, text):
    with collecting() as sink:
        return tritonlite.optimize(text, pipeline, "3.6"), [found.message for found in sink.diagnostics]


def output(text):
    random = np.random.default_rng(0)
    x, w = random.standard_normal(16 * 192).astype(bfloat16), random.integers(-128, 128, 64 * 32, np.int8)
    arguments = [x, w, random.integers(120, 128, 128, np.int8), np.zeros(64 * 16, np.float32), 192, 192]
    result = run(tritonlite.parse(text, "3.6"), arguments, grid=1)
    assert result.ok, result.summary()
    return result.arrays["out"]


@pytest.mark.parametrize("pipeline", ["turn-scaled", "optimize"])
@pytest.mark.parametrize("x", ["%direct", "%transposed"])
def test_a_turned_dot_has_its_scales_second_and_keeps_every_bit(pipeline, x):
    turned, _ = after(pipeline, gemm(x=x))
    assert "lhs = bf16 rhs = e2m1" in turned and "lhs = e2m1" not in turned
    assert output(turned).any() and np.array_equal(output(turned), output(gemm(x=x)))
    assert after("turn-scaled", turned)[0] == turned


@pytest.mark.parametrize(
    "parts",
    [
        pytest.param({"along_k": "%pitch", "along_tokens": "%c1"}, id="contiguous across K"),
        pytest.param({"x": "%doubled"}, id="computed"),
        pytest.param({"x": "%fixed"}, id="not loaded in the loop"),
        pytest.param({"x_scale": "scale %ones", "x_scale_type": ", tensor<16x2xi8>"}, id="two scales"),
        *(pytest.param(parts, id=name) for name, parts in ORDERED.items()),
    ],
)
def test_a_dot_is_not_turned(parts):
    assert after("turn-scaled", gemm(**parts))[0] == after("", gemm(**parts))[0]


def test_a_dot_that_is_no_wgmma_is_not_turned():
    assert "lhs = e2m1" in after("turn-scaled{num-warps=2}", gemm())[0]


def test_weights_that_are_packed_across_k_are_not_turned():
    text = gemm(packing=", lhs_k_pack = false").replace("%q scale", "%across scale")
    text = text.replace("%d =", "%across = tt.reshape %q : tensor<64x32xi8> -> tensor<32x64xi8>\n%d =")
    ours, said = after("turn-scaled", text.replace(": tensor<64x32xi8>, ", ": tensor<32x64xi8>, "))
    assert "lhs = e2m1" in ours and "not packed along K" in said[0]


def test_a_loop_gets_the_stages_that_its_tiles_suit():
    assert "tt.num_stages = 4" in after("stage-loads", gemm())[0]


@pytest.mark.parametrize(
    "parts", [{"options": "{tt.num_stages = 1 : i32}"}, *ORDERED.values()], ids=["its own count", *ORDERED]
)
def test_a_loop_keeps_its_stages(parts):
    assert after("stage-loads", gemm(**parts))[0] == after("", gemm(**parts))[0]
