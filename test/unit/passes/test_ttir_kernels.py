"""The TTIR passes on loops and epilogues that the seeded kernels do not have."""

import numpy as np
import pytest

import tritonlite
from support.packed_gemms import PackedGemm
from support.ttir import Kernel
from tritonlite.execute import run
from tritonlite.hook.rewriting import ttir_variants
from tritonlite.release import Release

SIDE, K = 64, 256


class Gemm:
    """int4 weights along K. `step` makes one trip on the pointers in `held`."""

    def __init__(self):
        self.f = f = Kernel()
        x, self.w, self.out = f.pointer("x", "f16"), f.pointer("w", "i32"), f.pointer("out", "f32")
        self.k, self.ks, self.ns = f.scalar("k"), f.arange(32), f.arange(SIDE)
        self.held = {
            "x": x + (self.ns[:, None] * self.k + self.ks[None, :]),
            "w": self.w + ((self.ks // 8)[:, None] * SIDE + self.ns[None, :]),
            "sum": f.constant(0, "f32", (SIDE, SIDE)),
        }

    def step(self, held, zero=8):
        weights = (self.f.load(held["w"]) >> (self.ks % 8 * 4)[:, None] & 15) - zero
        held["sum"] = self.f.dot(self.f.load(held["x"]), weights.to("f16"), held["sum"])
        held["x"], held["w"] = held["x"] + 32, held["w"] + 4 * SIDE

    def loop(self, end=None):
        with self.f.loop(0, end or self.k, 32, self.held):
            self.step(self.held)
        return self.held["sum"]

    def text(self, result):
        self.f.store(self.out + (self.ns[:, None] * SIDE + self.ns[None, :]), result)
        return self.f.text()


def optimized(text):
    rng, after = np.random.default_rng(0), tritonlite.optimize(text, "optimize", "3.6")
    words = rng.integers(-(2**31), 2**31, K // 8 * SIDE, dtype=np.int32)
    given = {
        "x": rng.normal(size=SIDE * K).astype(np.float16),
        "w": words,
        "out": np.zeros(SIDE**2, np.float32),
        "k": K,
    }
    old, new = (run(tritonlite.parse(each, "3.6"), given, 1) for each in (text, after))
    assert old.ok and new.ok
    assert np.array_equal(old.arrays["out"], new.arrays["out"])
    return after


def is_fully_rewritten(text):
    return (
        "tensor<16x64x!tt.ptr<i32>>" in text
        and "tensor<64x128xf16> * tensor<128x64xf16>" in text
        and "tt.trans" in text
    )


@pytest.mark.parametrize(
    "epilogue",
    [
        lambda gemm, total: total + total.permute(1, 0),
        lambda gemm, total: gemm.f.where(gemm.ns[:, None] >= gemm.ns[None, :], total, total.permute(1, 0)),
        lambda gemm, total: (
            (whole := total.to("i32") + gemm.ns[None, :])
            + whole.reshape(32, 128).permute(1, 0).reshape(SIDE, SIDE)
        ).to("f32"),
    ],
    ids=["symmetric", "mirrored", "shuffled integers"],
)
def test_an_epilogue_may_rearrange_the_accumulator(epilogue):
    gemm = Gemm()
    assert is_fully_rewritten(optimized(gemm.text(epilogue(gemm, gemm.loop()))))


def test_pointers_may_move_through_nested_loops():
    gemm = Gemm()
    with gemm.f.loop(0, gemm.k, 128, gemm.held):
        inner = dict(gemm.held)
        with gemm.f.loop(0, 4, 1, inner):
            gemm.step(inner)
        gemm.held.update(inner)
    assert is_fully_rewritten(optimized(gemm.text(gemm.held["sum"])))


def test_the_last_step_may_follow_the_loop():
    gemm = Gemm()
    gemm.loop(gemm.k - 32)
    gemm.step(gemm.held)
    assert is_fully_rewritten(optimized(gemm.text(gemm.held["sum"])))


def test_a_zero_point_that_cannot_be_narrowed_is_left_as_it_is():
    gemm = Gemm()
    gemm.held["zero"] = gemm.ns[None, :].spread((32, SIDE)) % 3
    with gemm.f.loop(0, gemm.k, 32, gemm.held):
        gemm.step(gemm.held, gemm.held["zero"] + 1)
        gemm.held["zero"] = gemm.held["zero"] * 3 & 7
    assert "tensor<4x64x!tt.ptr<i32>>" in optimized(gemm.text(gemm.held["sum"]))


def test_the_authors_promises_are_kept():
    gemm = Gemm()
    text = gemm.text(gemm.loop())
    pointers = next(line for line in text.splitlines() if "tt.addptr" in line)
    hinted = pointers.replace(" : ", " {tt.divisibility = dense<[32, 16]> : tensor<2xi32>} : ", 1)
    assert "{tt.divisibility = dense<[32, 16]> : tensor<2xi32>} : tensor<64x128x!tt.ptr<f16>>" in optimized(
        text.replace(pointers, hinted)
    )


SUM = """tt.func private @total(%v: tensor<1024xf32>) -> f32 attributes {noinline = true} {
  %r = "tt.reduce"(%v) <{axis = 0 : i32}> ({
  ^bb0(%a: f32, %b: f32):
    %c = arith.addf %a, %b : f32
    tt.reduce.return %c : f32
  }) : (tensor<1024xf32>) -> f32
  tt.return %r : f32
}
"""


@pytest.mark.parametrize(("callee", "reorder", "warps"), [("", False, 4), (SUM, False, 2), (SUM, True, 4)])
def test_warps_are_added_only_where_no_sum_follows_them(callee, reorder, warps):
    gemm = Gemm()
    text = gemm.text(gemm.loop()).replace("module {\n", f"module {{\n{callee}")
    options = {"capability": 90, "num_warps": 2, "num_stages": 3, "reorder": reorder}
    assert next(ttir_variants(text, Release.named("3.6"), **options)).num_warps == warps


@pytest.mark.parametrize(
    ("tokens", "columns", "callee", "warps"),
    [(32, 32, "", 2), (32, 16, "", 2), (16, 32, "", 4), (64, 32, "", 4), (32, 32, SUM, 4)],
    ids=["two pairs", "never one", "none shared", "wgmma", "a sum follows the warps"],
)
def test_warps_that_would_convert_the_same_weights_are_dropped(tokens, columns, callee, warps):
    text = PackedGemm(tokens=tokens, columns=columns).text().replace("module {\n", f"module {{\n{callee}")
    options = {"capability": 90, "num_warps": 4, "num_stages": 3, "reorder": False}
    assert next(ttir_variants(text, Release.named("3.6"), **options)).num_warps == warps


def test_three_dots_get_a_power_of_two_of_warps():
    f = Kernel()
    x, w, out = f.pointer("x", "f16"), f.pointer("w", "i8"), f.pointer("out", "f32")
    k, side, ks = f.scalar("k"), f.arange(128), f.arange(32)
    sums = {name: f.constant(0, "f32", (128, 128)) for name in "qkv"}
    with f.loop(0, k, 32, sums) as at:
        tokens = f.load(x + (side[:, None] * k + (at + ks)[None, :]))
        for index, name in enumerate("qkv"):
            weights = f.load(w + ((at + ks)[:, None] * 384 + (side + 128 * index)[None, :]))
            sums[name] = f.dot(tokens, weights.to("f16"), sums[name])
    for index, name in enumerate("qkv"):
        f.store(out + (side[:, None] * 384 + (side + 128 * index)[None, :]), sums[name])
    options = {"capability": 90, "num_warps": 16, "num_stages": 3, "reorder": False}
    assert next(ttir_variants(f.text(), Release.named("3.6"), **options)).num_warps == 16


@pytest.mark.parametrize("name", ["narrow-loads", "swap-operands", "widen-k", "optimize"])
def test_a_warp_specialized_kernel_is_left_alone(name):
    gemm = Gemm()
    text = gemm.text(gemm.loop()).replace("\n}\n", "\n} {tt.warp_specialize}\n", 1)
    given = tritonlite.optimize(text, "dce", "3.6")
    assert tritonlite.optimize(given, f"{name}{{reorder=true}}", "3.6") == given
