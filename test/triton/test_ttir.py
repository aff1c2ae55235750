"""Seeded TTIR kernels go through our TTIR passes, Triton's own TTGIR stage and our TTGIR passes."""

import re

import numpy as np
import pytest
from triton._C.libtriton import ir
from triton.compiler.compiler import make_backend

import tritonlite
from support.hooking import fresh_hook
from support.packed_gemms import PackedGemm
from support.real_triton import HOPPER, RELEASE, compile_text
from tritonlite.execute import run
from tritonlite.hook.arithmetic import other_bits
from tritonlite.tools.differential import in_executor
from tritonlite.tools.differential.build import build
from tritonlite.tools.differential.grammar import subject_of


def ttgir_of(ttir, folder):
    backend, context = make_backend(HOPPER), ir.context()
    ir.load_dialects(context)
    backend.load_dialects(context)
    (path := folder / "kernel.ttir").write_text(ttir)
    module = ir.parse_mlir_module(str(path), context)
    module.context = context
    return str(backend.make_ttgir(module, {}, backend.parse_options({}), HOPPER.arch))


def optimized(text, folder):
    ttir = tritonlite.optimize(text, "optimize", RELEASE)
    return tritonlite.optimize(ttgir_of(ttir, folder), "optimize", RELEASE)


def output(text, gemm):
    result = run(tritonlite.parse(text, RELEASE), list(gemm.arguments().values()), gemm.grid)
    assert result.ok, result.summary()
    return list(result.arrays.values())[-1]


@pytest.mark.parametrize("seed", range(100, 105))
def test_the_result_compiles_and_keeps_every_bit(seed, tmp_path):
    gemm = PackedGemm.drawn(seed)
    ours = optimized(gemm.text(), tmp_path)
    assert np.array_equal(output(ours, gemm), output(gemm.text(), gemm))
    stock = ttgir_of(gemm.text(), tmp_path)
    assert other_bits(ours, compile_text(ours).asm["ptx"], stock, "", restructured=True) is None


@pytest.mark.parametrize(
    "gemm",
    [
        PackedGemm(),
        PackedGemm(tokens=64, word=8, k_major=True, half="bf16", in_f32=True, masks="each"),
        PackedGemm(tokens=64, word=8, half="bf16", scales="row"),
        PackedGemm(packing="awq", unpacking="interleave", scales="row", zeros="packed", masks="each"),
    ],
    ids=["words along K", "bytes along K", "bytes across K", "AWQ"],
)
def test_weights_are_copied_ahead_and_unpacked_where_they_are_used(gemm, tmp_path):
    text = gemm.text().replace("%pitch: i32", "%pitch: i32 {tt.divisibility = 16 : i32}")
    ours = optimized(text, tmp_path)
    loop = re.search(r"scf\.for.*?scf\.yield", ours, re.DOTALL)[0]
    assert re.search(rf"async_copy_global_to_local .*ptr<i{gemm.word}>", loop)
    assert "elementwise_inline_asm" in loop
    assert not re.search(r"arith\.sitofp|ttg\.local_alloc", loop)
    assert (
        "st.shared"
        not in re.search(r"cp\.async\.wait_group.*?\bbra", compile_text(ours).asm["ptx"], re.DOTALL)[0]
    )


@pytest.mark.usefixtures(fresh_hook.__name__)
@pytest.mark.parametrize("seed", [20000136, 20000244], ids=["while", "unrolled"])
def test_the_hook_narrows_the_loads_of_other_loops_and_copies_them_ahead(seed):
    built = build(subject_of(seed), "optimize")
    report, ours = built.facts["tritonlite_report"], built.file(".ttgir").read_text()
    assert "narrow-loads" in report["candidates"][report["chosen"]]["ttir_passes"]
    assert not any("bits for each weight" in remark for remark in report["remarks"])
    assert "scf.while" not in ours and re.search(r"async_copy_global_to_local .*ptr<i32>", ours)


@pytest.mark.usefixtures(fresh_hook.__name__)
@pytest.mark.parametrize(
    ("seed", "passes"),
    [
        (30000588, ["turn-scaled"]),
        (30000457, ["while-to-for", "turn-scaled"]),
        (11000881, ["stage-loads"]),
    ],
    ids=["weights first", "while", "one stage"],
)
def test_the_hook_copies_ahead_the_activations_that_triton_waits_for(seed, passes):
    stock, hooked = (build(subject_of(seed), pipeline) for pipeline in (None, "optimize"))
    report = hooked.facts["tritonlite_report"]
    assert report["candidates"][report["chosen"]]["ttir_passes"] == passes
    copies = re.compile(r"async_copy_global_to_local .*tensor<\d+x\d+x!tt.ptr<b?f16>")
    assert not copies.search(stock.file(".ttgir").read_text())
    assert copies.search(hooked.file(".ttgir").read_text())
    ours, theirs = in_executor.observe(hooked), in_executor.observe(stock)
    assert ours.is_sound and ours.digest == theirs.digest
