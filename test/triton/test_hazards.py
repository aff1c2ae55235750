"""What real Triton prints comes out ordered, free of hazards and rounded as it was, or is refused."""

import re

import pytest
from triton.compiler.compiler import make_backend

import tritonlite
from support import rounding_kernels
from support.hazard_kernels import (
    chained,
    scaled_dot,
    source,
    specialized_attention,
    staged_scales,
    transposed_weights,
)
from support.real_triton import HOPPER, RELEASE, lower, parse
from tritonlite.analysis.async_order.findings import Hazards, find_hazards
from tritonlite.diagnostics import TritonliteError
from tritonlite.hardware.shared_memory import shared_memory_limit
from tritonlite.ir.flow import functions
from tritonlite.release import Release

BACKEND = make_backend(HOPPER)
only_3_6 = pytest.mark.skipif(RELEASE is not Release.V3_6, reason="later releases print other IR for it")


def ttgir(kernel, **options):
    """Stops before Triton lowers it."""
    parsed, stages = BACKEND.parse_options(options), {}
    BACKEND.add_stages(stages, parsed, kernel.language)
    context = parse('module attributes {ttg.target = "cuda:90"} {}').context
    functions = BACKEND.get_codegen_implementation(parsed), BACKEND.get_module_map()
    module = kernel.make_ir(HOPPER, parsed, *functions, context)
    return str(stages["ttgir"](stages["ttir"](module, {}), {}))


def ptx(text):
    options, metadata = BACKEND.parse_options({"enable_fp_fusion": True}), {}
    return BACKEND.make_ptx(BACKEND.make_llir(parse(text), metadata, options, 90), metadata, options, 90)


def hazards(text):
    return find_hazards(functions(tritonlite.parse(text, RELEASE))[0])


def test_a_scale_stays_behind_its_barrier():
    stock = ttgir(
        source(staged_scales, "*i8", "*bf16", "*fp32", "*fp32", "*fp32", "i32"), num_warps=8, num_stages=1
    )
    text = tritonlite.optimize(stock, "optimize", RELEASE)
    assert text != stock
    events = r"scf\.for|\w\.barrier|tt\.store|tt\.load"
    assert re.findall(events, text) == re.findall(events, stock)


@only_3_6
@pytest.mark.parametrize(
    "kernel",
    [
        source(chained, "*fp32", "*bf16", "*bf16", "*fp32", "*fp32", "i32", "i32"),
        source(
            specialized_attention,
            "tensordesc<fp16[64, 256]>",
            "tensordesc<i8[32, 256]>",
            "*fp32",
            "i32",
            "i32",
            SPECIALIZE=True,
        ),
    ],
    ids=["chained", "specialized"],
)
def test_a_race_that_stock_triton_wins_by_luck_is_repaired(kernel):
    stock = ttgir(kernel, num_stages=2)
    assert hazards(stock).findings
    text = tritonlite.optimize(stock, "optimize", RELEASE)
    assert text != tritonlite.optimize(stock, "optimize{rewrites=none}", RELEASE)
    assert hazards(text) == Hazards()
    lower(text)


@only_3_6
def test_a_kernel_that_just_fits_still_does():
    stock = ttgir(source(transposed_weights, "*i8", "*bf16", "*bf16", "*bf16", "i32", "i32"), num_stages=7)
    limit = shared_memory_limit(90)
    assert limit - 1024 < lower(tritonlite.optimize(stock, "optimize", RELEASE))[0]["shared"] <= limit


@only_3_6
@pytest.mark.parametrize("pipeline", ["optimize", "cta-convert"])
def test_a_dot_that_cannot_work_is_not_made_to_compile(pipeline):
    stock = ttgir(source(scaled_dot, "*fp8e4nv", "*bf16", "*u8", "*fp32", "i32"), num_stages=2, num_ctas=2)
    with pytest.raises(TritonliteError, match=r"\d+:\d+: error: the CTAs divide B along K"):
        tritonlite.optimize(stock, pipeline, RELEASE)


@pytest.mark.parametrize(
    ("form", "weights", "math", "stages", "is_rewritten"),
    [
        ("w-z*s", "int4", "fp16", 3, False),
        ("w*s+f32", "fp8", "fp16", 1, False),
        ("cast", "int8", "fp16", 1, False),
        ("w*s+z", "int4", "fp16", 3, True),
        ("w*s-z*s", "int8", "fp16", 1, True),
        ("w-z*s", "int8", "fp32", 3, True),
        ("w-fixed*fixed", "int8", "fp32", 3, True),
    ],
)
def test_the_same_sums_are_fused(form, weights, math, stages, is_rewritten):
    stock = ttgir(rounding_kernels.source(form, weights, "fp16", math, "fp16"), num_stages=stages)
    text = tritonlite.optimize(stock, "wgmma-subtile{k=32},wgmma-prefetch,fast-convert", RELEASE)
    assert rounding_kernels.sums(ptx(text)) == rounding_kernels.sums(ptx(stock))
    assert is_rewritten == (
        len(re.findall("arith.(?:addf|subf)", text)) > len(re.findall("arith.(?:addf|subf)", stock))
    )
