"""No load passes a store that the stock kernel kept it behind, by its pipeline or by its layouts."""

import re

import numpy as np
import pytest
import triton
import triton.language as tl
from ml_dtypes import bfloat16

from support.hooking import fresh_hook, kept
from tritonlite import hook, simulate
from tritonlite.hook.recipes import Recipe

pytestmark = pytest.mark.usefixtures(fresh_hook.__name__)


@triton.jit
def recurrence(H, W, S, steps, K, FORMAT: tl.constexpr):
    """Each step reads what the one before stored."""
    m, n, k = tl.arange(0, 16), tl.arange(0, 64), tl.arange(0, 64)
    for step in tl.range(0, steps, flatten=True):
        acc = tl.zeros((64, 16), tl.float32)
        for start in range(0, K, 64):
            h = tl.load(H + step * 16 * K + m[None, :] * K + (start + k)[:, None])
            if FORMAT == "mxfp4":
                w = tl.load(W + n[:, None] * K + (start // 2 + tl.arange(0, 32))[None, :]).to(tl.uint8)
                s = tl.load(S + n[:, None] * 16 + (start // 32 + tl.arange(0, 2))[None, :])
                acc = tl.dot_scaled(w, s, "e2m1", h, None, "bf16", acc)
            else:
                along = (start + k) // 2 if FORMAT == "int4" else start + k
                w = tl.load(W + n[:, None] * K + along[None, :])
                w = (w >> (k % 2 * 4).to(tl.int8)[None, :]) & 15 if FORMAT == "int4" else w
                acc = tl.dot(w.to(tl.bfloat16), h, acc)
        tl.store(H + (step + 1) * 16 * K + m[None, :] * K + n[:, None], (acc / 32).to(tl.bfloat16))
        tl.store(S + 1024 + step, tl.atomic_add(S.to(tl.pointer_type(tl.int32)) + 300, 1).to(tl.uint8))


@pytest.mark.parametrize(
    ("format", "name"), [("int8", "stage-loads"), ("mxfp4", "turn-scaled"), ("int4", "narrow-loads")]
)
def test_no_new_copy_passes_the_store_of_a_flattened_loop(format, name):
    random = np.random.default_rng(0)
    stock, weights = (
        random.standard_normal((4, 16, 64)).astype(bfloat16),
        random.integers(-4, 4, 4096, np.int8),
    )
    ours, scales = stock.copy(), np.full(2048, 127, np.uint8)
    with simulate(target="sm_90"):
        recurrence[(1,)](stock, weights, scales, 3, 64, format, num_stages=1)
        hook.enable()
        recipe = Recipe(0, "all").tag
        kernel = recurrence[(1,)](ours, weights, scales, 3, 64, format, num_stages=1, ir_override=recipe)
    assert name in kept(kernel)["ttir_passes"] and "async_copy" in kernel.asm["ttgir"]
    assert np.array_equal(ours, stock)


@triton.jit
def short_recurrence(H, W, count, steps, first, LOOP: tl.constexpr):
    m, n = tl.arange(0, 16), tl.arange(0, 128)
    for step in range(steps):
        acc = tl.zeros((16, 128), tl.float32)
        start = first if LOOP == "from an argument" else 0
        if LOOP == "while":
            while start < 128:
                acc = int4_step(H + step * 2048, W, start + tl.arange(0, 128), acc)
                start += 128
        else:
            for k in range(start, start + 128, 32):
                acc = int4_step(H + step * 2048, W, k - start + tl.arange(0, 32), acc)
        tl.store(H + (step + 1) * 2048 + m[:, None] * 128 + n[None, :], (acc / 256).to(tl.bfloat16))
        tl.store(count + 1 + step, tl.atomic_add(count, 1))


@triton.jit
def int4_step(H, W, k, acc):
    words = tl.load(W + (k // 8)[:, None] * 128 + tl.arange(0, 128)[None, :])
    h = tl.load(H + tl.arange(0, 16)[:, None] * 128 + k[None, :])
    return tl.dot(h, ((words >> (k % 8 * 4)[:, None]) & 15).to(tl.bfloat16), acc)


@pytest.mark.parametrize(
    ("loop", "name"), [("constant", "widen-k"), ("from an argument", "widen-k"), ("while", "while-to-for")]
)
def test_no_copy_passes_the_store_around_a_loop_that_is_left_with_one_trip(loop, name):
    random = np.random.default_rng(0)
    stock, words = (
        random.standard_normal((4, 16, 128)).astype(bfloat16),
        random.integers(0, 2**31, 2048, np.int32),
    )
    ours, others = stock.copy(), (words, np.zeros(4, np.int32), 3, 32, loop)
    with simulate(target="sm_90"):
        short_recurrence[(1,)](stock, *others)
        hook.enable()
        kernel = short_recurrence[(1,)](ours, *others, ir_override=Recipe(0, "all").tag)
    assert name in kept(kernel)["ttir_passes"] and np.array_equal(ours, stock)


@triton.jit
def requantizing(X, W, count, steps):
    """Triton cannot copy bytes ahead that are loaded twice, so each trip sees the weights of the one before."""
    n, k = tl.arange(0, 64), tl.arange(0, 64)
    x = tl.load(X + k[:, None] * 64 + n[None, :])
    for step in range(steps):
        pairs = tl.load(W + step * 2048 + n[:, None] * 32 + (k // 2)[None, :])
        y = tl.dot(((pairs >> (k % 2 * 4).to(tl.uint8)[None, :]) & 15).to(tl.float16), x)
        tl.store(W + (step + 1) * 2048 + n[:, None] * 32 + k[None, :], y.to(tl.uint8), (k < 32)[None, :])
        tl.store(count + 1 + step, tl.atomic_add(count, 1))


def test_a_narrowed_load_is_not_copied_ahead_of_its_own_loops_store():
    random = np.random.default_rng(0)
    x, stock = (random.random(4096) / 4).astype(np.float16), random.integers(0, 256, (4, 2048), np.uint8)
    ours, count = stock.copy(), np.zeros(4, np.int32)
    with simulate(target="sm_90"):
        requantizing[(1,)](x, stock, count, 3)
        hook.enable()
        kernel = requantizing[(1,)](x, ours, count, 3, ir_override=Recipe(0, "all").tag)
    assert "narrow-loads" in kept(kernel)["ttir_passes"] and np.array_equal(ours, stock)


def test_the_tuners_stages_take_no_copy_past_a_store():
    random = np.random.default_rng(0)
    stock, weights = random.standard_normal((4, 16, 64)).astype(bfloat16), np.ones(4096, np.int8)
    ours, others = stock.copy(), (weights, np.zeros(2048, np.uint8), 3, 64, "int8")
    with simulate(target="sm_90"):
        recurrence[(1,)](stock, *others, num_stages=1)
        hook.enable()
        recipe = Recipe(None, "all", num_stages=3).tag
        kernel = recurrence[(1,)](ours, *others, num_stages=1, ir_override=recipe)
    assert "async_copy" in kernel.asm["ttgir"] and np.array_equal(ours, stock)


@triton.jit
def reading_back(H, W, Y, S, K, steps, HOW: tl.constexpr):
    """No barrier is needed, as each thread of Triton's own kernel loads what it stored itself."""
    m, n = tl.arange(0, 16), tl.arange(0, 128)
    tile = m[:, None] * 128 + n[None, :]
    for step in range(steps if HOW == "a sum" or HOW == "an invariant loop" else 1):
        old = tl.load(Y + tile) if HOW == "a sum" else 0.0
        acc = tl.zeros((16, 128), tl.float32)
        for k in range(0, 128 if HOW == "an invariant loop" else K, 32):
            acc = int4_step(H + step * 2048, W, k + tl.arange(0, 32), acc)
        if HOW == "an invariant loop":
            scale = 1.0
            for _ in range(K // 16):
                scale *= 0.5
            tl.store(H + (step + 1) * 2048 + tile, (acc * scale).to(tl.bfloat16))
            tl.store(Y + 1 + step, tl.atomic_add(Y, 1.0))
        else:
            tl.store(Y + tile, old + acc)
    if HOW == "a second loop":
        row = tl.arange(0, 512)
        for step in tl.range(0, steps, num_stages=3):
            tl.store(S + (step + 1) * 512 + row, tl.load(S + step * 512 + row) + 1)


@pytest.mark.parametrize(
    ("how", "warps", "barriers"),
    [("a sum", 4, True), ("an invariant loop", 4, True), ("a second loop", 16, True), ("nothing", 4, False)],
)
def test_a_thread_still_reads_back_what_was_stored(how, warps, barriers):
    def launched(**options):
        random = np.random.default_rng(0)
        h, words = (
            random.standard_normal(4 * 2048).astype(bfloat16),
            random.integers(0, 2**31, 2048, np.int32),
        )
        arrays = h, words, np.ones(2048, np.float32), np.zeros(2048, np.float16)
        return reading_back[(1,)](*arrays, 128, 3, how, num_warps=warps, **options), arrays

    with simulate(target="sm_90"):
        _, stock = launched()
        hook.enable()
        kernel, ours = launched(ir_override=Recipe(0, "none").tag)
    assert "widen-k" in kept(kernel)["ttir_passes"] and all(map(np.array_equal, ours, stock))
    assert bool(re.search(r"(gpu|ttg)\.barrier", kernel.asm["ttgir"])) == barriers
