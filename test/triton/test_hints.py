"""A hint that is false at a ragged edge makes no wider load under the hook than under stock Triton."""

import re

import pytest
import triton
import triton.language as tl
from triton.runtime.jit import MockTensor

from support.hooking import fresh_hook, kept
from tritonlite import hook
from tritonlite.hook.recipes import Recipe

pytestmark = pytest.mark.usefixtures(fresh_hook.__name__)


@triton.jit
def scaled_rows(X, W, S, C, M, K, EDGE: tl.constexpr, BM: tl.constexpr):
    rows, columns = tl.program_id(0) * BM + tl.arange(0, BM), tl.arange(0, 64)
    if EDGE == "wrapped":
        inside = rows % M
    elif EDGE == "clamped":
        inside = tl.minimum(rows, M - 1)
    elif EDGE == "zeroed":
        inside = tl.where(rows < M, rows, 0)
    elif EDGE == "wrapped and widened":
        inside = (rows % M).to(tl.int64)
    else:
        inside = rows + M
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
        ("zeroed", 48, True),
        ("wrapped", 48, True),
        ("moved", 3, True),
    ],
)
def test_swapped_operands_rely_on_no_hint_about_a_ragged_edge(edge, m, is_paired):
    assert not loads_pairs_of_scales(compiled(edge, m))
    hook.enable()
    kernel = compiled(edge, m)
    assert "swap-operands" in kept(kernel)["ttir_passes"] and loads_pairs_of_scales(kernel) == is_paired


def test_nor_do_the_tuners_warps():
    assert loads_pairs_of_scales(compiled("wrapped", 3, 128, num_warps=2))
    assert not loads_pairs_of_scales(compiled("wrapped", 3, 128, num_warps=8))
    hook.enable()
    kernel = compiled("wrapped", 3, 128, num_warps=8, ir_override=Recipe(None, "none", num_warps=2).tag)
    assert kernel.metadata.num_warps == 2 and not loads_pairs_of_scales(kernel)
