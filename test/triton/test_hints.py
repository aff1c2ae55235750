"""A false hint that does no harm under stock Triton does none under the hook."""

import re

import numpy as np
import pytest
import triton
import triton.language as tl
from triton.runtime.jit import MockTensor

from support.hooking import fresh_hook, kept
from tritonlite import hook, simulate
from tritonlite.hook.recipes import Recipe

pytestmark = pytest.mark.usefixtures(fresh_hook.__name__)


@triton.jit
def scaled_rows(X, W, S, C, M, K, EDGE: tl.constexpr, BM: tl.constexpr):
    rows, columns = tl.program_id(0) * BM + tl.arange(0, BM), tl.arange(0, 64)
    if EDGE == "wrapped":
        inside = rows % M
    elif EDGE == "wrapped twice":
        inside = (rows + (M - 1) // K * BM) % M % M  # of an unknown sign, as in a grouped order of tiles
    elif EDGE == "clamped":
        inside = tl.minimum(rows, M - 1)
    elif EDGE == "zeroed":
        inside = tl.where(rows < M, rows, 0)
    elif EDGE == "wrapped and widened":
        inside = (rows % M).to(tl.int64)
    elif EDGE == "spelt out":
        inside = rows - rows // M * M
    elif EDGE == "loaded":
        inside = tl.load(W + rows)
    elif EDGE == "moved by a scalar":
        inside = rows + tl.multiple_of(M * tl.program_id(1), BM)
    elif EDGE == "moved":
        inside = rows + M
    else:
        inside = rows
    if EDGE != "moved by a scalar":
        inside = tl.max_contiguous(tl.multiple_of(inside, BM), BM)
    acc = tl.zeros((BM, 64), tl.float32)
    for start in range(0, K, 32):
        k = start + tl.arange(0, 32)
        words = tl.load(W + (k // 8)[:, None] * 64 + columns[None, :])
        weights = ((words >> (k % 8 * 4)[:, None]) & 15) - 8
        acc = tl.dot(tl.load(X + inside[:, None] * K + k[None, :]), weights.to(tl.float16), acc)
    tl.store(C + rows[:, None] * 64 + columns[None, :], acc * tl.load(S + inside)[:, None].to(tl.float32))


def compiled(edge, m, tokens=16, **options):
    types = (tl.float16, tl.int32, tl.float64, tl.float32)
    return scaled_rows.warmup(*map(MockTensor, types), m, 256, edge, tokens, grid=(1,), **options)


def loads_pairs_of_scales(kernel):
    """Nothing else has 64 bits."""
    return bool(re.search(r"ld\.global\.v2\.b64", kernel.asm["ptx"]))


@pytest.mark.parametrize(
    ("edge", "m", "is_paired"),
    [
        ("wrapped", 3, False),
        ("clamped", 3, False),
        ("wrapped and widened", 3, False),
        ("zeroed", 3, False),
        ("spelt out", 3, False),
        ("loaded", 3, False),
        ("moved by a scalar", 3, False),
        ("moved", 3, False),
        ("wrapped", 48, True),
        ("none", 3, True),
    ],
)
def test_swapped_operands_widen_no_load_on_an_unproven_hint(edge, m, is_paired):
    assert not loads_pairs_of_scales(compiled(edge, m))
    hook.enable()
    kernel = compiled(edge, m)
    assert "swap-operands" in kept(kernel)["ttir_passes"] and loads_pairs_of_scales(kernel) == is_paired


@pytest.mark.parametrize(("m", "runs"), [(3, []), (48, ["16"])])
def test_a_hint_on_two_remainders_keeps_the_runs_of_the_divisor_for_tiles_alone(m, runs):
    hook.enable()
    kernel = compiled("wrapped twice", m, 32)
    assert "swap-operands" in kept(kernel)["ttir_passes"] and not loads_pairs_of_scales(kernel)
    assert sorted({*re.findall(r"arith\.remsi .*tt\.contiguity = dense<(\d+)>", kernel.asm["ttgir"])}) == runs


@pytest.mark.parametrize(("m", "stays"), [(3, False), (48, True)])
def test_a_hint_on_a_choice_between_whole_vectors_stays(m, stays):
    hook.enable()
    kernel = compiled("zeroed", m)
    assert "swap-operands" in kept(kernel)["ttir_passes"]
    assert bool(re.search(r"arith\.select .*tt\.contiguity", kernel.asm["ttgir"])) == stays


def test_the_tuners_warps_widen_no_load_on_a_false_hint():
    assert loads_pairs_of_scales(compiled("wrapped", 3, 128, num_warps=2))
    assert not loads_pairs_of_scales(compiled("wrapped", 3, 128, num_warps=8))
    hook.enable()
    kernel = compiled("wrapped", 3, 128, num_warps=8, ir_override=Recipe(None, "none", num_warps=2).tag)
    assert kernel.metadata.num_warps == 2 and not loads_pairs_of_scales(kernel)


@triton.jit
def shares_of_k(X, W, S, C, share):
    rows, columns = tl.arange(0, 16), tl.arange(0, 64)
    first = tl.multiple_of(tl.program_id(0) * share, 32)
    acc = tl.zeros((16, 64), tl.float32)
    for start in range(0, share, 32):
        inside = start + tl.arange(0, 32)
        k = first + inside
        words = tl.load(W + (k // 8)[:, None] * 64 + columns[None, :])
        scales = tl.load(S + (k // 32)[:, None] * 64 + columns[None, :])
        x = tl.load(X + rows[:, None] * 128 + k[None, :], (inside < share)[None, :], 0.0)
        acc = tl.dot(x, ((words >> (k % 8 * 4)[:, None]) & 15).to(tl.float16) * scales, acc)
    tl.store(C + (tl.program_id(0) * 16 + rows)[:, None] * 64 + columns[None, :], acc)


def test_a_false_multiple_changes_no_result():
    random = np.random.default_rng(0)
    x, scales = (random.random(size).astype(np.float16) for size in (16 * 128, 4 * 64))
    words = random.integers(0, 2**31, 16 * 64, np.int32)
    stock, ours = np.zeros((2, 32 * 64), np.float32)
    with simulate(target="sm_90", allow=["false-hint"]):
        shares_of_k[(2,)](x, words, scales, stock, 48)
        hook.enable()
        kernel = shares_of_k[(2,)](x, words, scales, ours, 48)
    assert "narrow-loads" in kept(kernel)["ttir_passes"] and stock.any() and np.array_equal(stock, ours)
