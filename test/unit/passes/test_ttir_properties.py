"""The TTIR passes on seeded kernels: every bit is kept, and no byte is read that was not read before."""

from dataclasses import replace
from math import prod

import numpy as np
import pytest

import tritonlite
from support.packed_gemms import PackedGemm
from tritonlite.dialects import tt
from tritonlite.dialects.types import shape_of
from tritonlite.execute import run

# The executor adds up every dot in order, so `reorder` only lets the passes fire on more kernels.
PIPELINES = ["narrow-loads", "swap-operands{reorder=true}", "widen-k{stages=3 reorder=true}", "optimize"]


def output(text, gemm):
    result = run(tritonlite.parse(text, "3.6"), gemm.arguments(), gemm.grid)
    assert result.ok, result.summary()
    return result.arrays["out"]


def first_of(kind, text):
    return [op for op in tritonlite.parse(text, "3.6").walk() if isinstance(op, kind)]


@pytest.mark.parametrize("seed", range(24))
def test_each_pass_is_exact(seed):
    gemm = PackedGemm.drawn(seed)
    given = tritonlite.optimize(gemm.text(), "dce", "3.6")
    wanted = output(given, gemm)
    for pipeline in PIPELINES:
        rewritten = tritonlite.optimize(given, pipeline, "3.6")
        assert rewritten != given or (pipeline.startswith("swap") and gemm.columns < 64)
        assert np.array_equal(output(rewritten, gemm), wanted), pipeline


@pytest.mark.parametrize("counts_elements", [False, True])
@pytest.mark.parametrize("k", [0, 5, 32, 96, 128, 131, 160, 250, 256])
def test_every_trip_count(k, counts_elements):
    gemm = PackedGemm(k=k, masks="carried", counts_elements=counts_elements)
    rewritten = tritonlite.optimize(gemm.text(), "optimize", "3.6")
    assert [shape_of(dot.a.type) for dot in first_of(tt.DotOp, rewritten)] == [(64, 128), (64, 32)]
    assert np.array_equal(output(rewritten, gemm), output(gemm.text(), gemm))


@pytest.mark.parametrize("unpacking", ["divide", "shift"])
@pytest.mark.parametrize("packing", ["k", "n"])
@pytest.mark.parametrize(("bits", "word"), [(2, 8), (4, 8), (2, 32), (4, 32), (8, 32)])
def test_each_word_scale_and_zero_point_is_loaded_once(bits, word, packing, unpacking):
    gemm = PackedGemm(
        bits=bits, word=word, packing=packing, unpacking=unpacking, zeros="packed", masks="each"
    )
    loads = first_of(tt.LoadOp, tritonlite.optimize(gemm.text(), "narrow-loads", "3.6"))
    words, zeros, scales, _ = (prod(shape_of(load.result.type)) for load in loads)
    assert (words, zeros, scales) == (32 * 64 * bits // word, 64 * bits // word, 64)


@pytest.mark.parametrize("pipeline", PIPELINES)
@pytest.mark.parametrize(
    "changes", [{}, {"packing": "awq", "unpacking": "interleave", "zeros": "packed", "scales": "row"}]
)
def test_a_second_run_changes_nothing(pipeline, changes):
    once = tritonlite.optimize(replace(PackedGemm(tokens=64), **changes).text(), pipeline, "3.6")
    assert tritonlite.optimize(once, pipeline, "3.6") == once
