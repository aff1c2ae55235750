"""A product is fused into its f32 sum under the hook exactly where stock Triton fuses it."""

import re

import pytest
import triton
import triton.language as tl
from triton.runtime.jit import MockTensor

from support.hooking import fresh_hook, kept
from tritonlite import hook
from tritonlite.hook.arithmetic import FUSES_OTHERS
from tritonlite.passes.ttir import exactness

pytestmark = pytest.mark.usefixtures(fresh_hook.__name__)


@triton.jit
def gemm(X, W, C, OUT, beta, K, ENDING: tl.constexpr):
    rows, columns = tl.arange(0, 16), tl.arange(0, 64)
    acc = tl.zeros((16, 64), tl.float32)
    for start in range(0, K, 32):
        k = start + tl.arange(0, 32)
        words = tl.load(W + (k // 8)[:, None] * 64 + columns[None, :])
        weights = ((words >> (k % 8 * 4)[:, None]) & 15) - 8
        acc = tl.dot(tl.load(X + rows[:, None] * K + k[None, :]), weights.to(tl.float16), acc)
    tile, turned = rows[:, None] * 64 + columns[None, :], columns[:, None] * 16 + rows[None, :]
    if ENDING == "gated":
        gate, up = tl.split(tl.reshape(acc * beta, (16, 32, 2)))
        tl.store(OUT + rows[:, None] * 32 + tl.arange(0, 32)[None, :], gate * (up + 1))
    elif ENDING == "turned product":
        tl.store(OUT + turned, tl.trans(acc * beta) + tl.load(C + turned))
    elif ENDING == "turned addend":
        tl.store(OUT + turned, tl.trans(acc) + beta * tl.load(C + turned))
    elif ENDING == "two tiles":
        tl.store(OUT + tile, acc + tl.load(C + tile) * tl.load(C + rows[:, None] + columns[None, :] * 16))
    elif ENDING == "turned quotient":
        tl.store(OUT + turned, tl.trans(acc / beta) + tl.load(C + turned))
    elif ENDING == "chosen by column":
        tl.store(OUT + tile, tl.where(columns[None, :] < 32, acc * beta, acc) + tl.load(C + tile))
    elif ENDING == "adapter":
        up = tl.load(X + rows[:, None] * 64 + columns[None, :])
        tl.store(OUT + tile, acc + beta * tl.dot(tl.load(X + rows[:, None] * 16 + rows[None, :]), up))
    elif ENDING == "three sums":
        tl.store(OUT + turned, tl.trans(acc * beta) + tl.load(C + turned))
        tl.store(C + rows, tl.load(C + rows) * beta + 1)
        tl.store(C + columns, tl.load(C + columns) + beta)
    elif ENDING == "sigmoid":
        gate, up = tl.split(tl.reshape(acc * beta, (16, 32, 2)))
        tl.store(OUT + rows[:, None] * 32 + tl.arange(0, 32)[None, :], gate * tl.sigmoid(gate) * up)
    else:
        tl.store(OUT + tile, acc + beta * tl.load(C + tile))


def build(ending):
    tensors = map(MockTensor, (tl.float16, tl.int32, tl.float32, tl.float32))
    return gemm.warmup(*tensors, 0.7, 4096, ending, grid=(1,), enable_fp_fusion=True)


def sums(kernel):
    return set(re.findall(r"\b(fma|add)(?:\.rn)?\.f32\b", kernel.asm["ptx"]))


@pytest.mark.parametrize(
    "ending",
    [
        "gated",
        "turned product",
        "turned addend",
        "two tiles",
        "turned quotient",
        "chosen by column",
        "adapter",
    ],
)
def test_a_sum_that_follows_the_layouts_keeps_the_dot_as_it_lies(ending):
    stock = build(ending)
    hook.enable()
    ours = build(ending)
    assert "swap-operands" not in kept(ours)["ttir_passes"] and sums(ours) == sums(stock)
    assert FUSES_OTHERS not in ours.metadata.tritonlite_report["reason"]


def test_a_plain_sum_does_not():
    stock = build("plain")
    hook.enable()
    ours = build("plain")
    assert "swap-operands" in kept(ours)["ttir_passes"] and sums(ours) == sums(stock)


def test_nor_does_the_negation_in_a_sigmoid():
    hook.enable()
    assert "swap-operands" in kept(build("sigmoid"))["ttir_passes"]


@pytest.mark.parametrize("reorder", [False, True])
def test_the_hook_sees_what_the_passes_did_not_foresee(reorder, monkeypatch):
    monkeypatch.setattr(exactness, "_may_convert", lambda _: False)
    gemm.device_caches.clear()
    stock = build("turned product")
    hook.enable(reorder=reorder)
    ours = build("turned product")
    assert (FUSES_OTHERS in ours.metadata.tritonlite_report["reason"]) != reorder
    assert (sums(ours) == sums(stock)) != reorder


def test_with_no_line_numbers_one_sum_does_not_stand_in_for_another(monkeypatch):
    monkeypatch.setenv("TRITON_DISABLE_LINE_INFO", "1")
    monkeypatch.setattr(exactness, "_may_convert", lambda _: False)
    hook.enable()
    assert FUSES_OTHERS in build("three sums").metadata.tritonlite_report["reason"]
