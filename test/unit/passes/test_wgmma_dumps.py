"""The Hopper passes and their cost model, on what Triton really prints."""

import re

import pytest

import tritonlite
from support.dumps import DATA, dump_id, dumps
from support.wgmma_kernels import Gemm
from tritonlite.analysis.memory.register_budget import register_cap
from tritonlite.analysis.wgmma.chains import dot_chains
from tritonlite.diagnostics import collecting
from tritonlite.execute import FaultKind, compare, run
from tritonlite.ir.flow import functions
from tritonlite.passes.loops.optimize import optimize_hopper
from tritonlite.release import since
from tritonlite.sync.running_dots import InFlight
from tritonlite.syntax.source import set_candidates

MIXED = dumps("*/mixed_*sm90*")
ATTENTION = DATA / "triton-3.6.0" / "attention_fwd_sm90_causal.ttgir"


def rewrite(path, pipeline):
    return tritonlite.optimize(path.read_text(), pipeline, path.parent.name)


def chains_of(module):
    return dot_chains(InFlight(functions(module)[0]).dots)


def assert_same_result(path, text):
    before, after = (tritonlite.parse(each, path.parent.name) for each in (path.read_text(), text))
    outcome = compare(before, after, grid=1)
    assert outcome.equal and outcome.after.ok, outcome.describe()


@pytest.mark.parametrize("path", MIXED, ids=dump_id)
def test_tritons_own_split_races_and_is_redone_from_the_load(path):
    stock = tritonlite.parse(path.read_text())
    assert {fault.kind for fault in run(stock, grid=1).faults} == {FaultKind.REGISTER_IN_FLIGHT}
    (chain,) = chains_of(stock)
    text = rewrite(path, "wgmma-subtile")
    steps = chain.k // 16
    assert text.count("ttng.warp_group_dot ") == text.count("ttg.local_load") == steps
    assert text.count(f"pendings = {steps - 1} ") == steps
    assert "tt.split" not in text
    assert_same_result(path, text)


@pytest.mark.parametrize("path", [*MIXED, ATTENTION], ids=dump_id)
def test_optimize(path):
    text = rewrite(path, "optimize")
    assert text.count("ttng.warp_group_dot ") >= 2 + (path == ATTENTION)
    assert tritonlite.optimize(text, "optimize", path.parent.name) == text
    assert_same_result(path, text)


def test_an_accumulator_is_pinned_unless_one_dot_feeds_another():
    """The ptxas of CUDA 12.8 serializes a GEMM without the pin, and crashes on attention with it."""
    for path, pins in ((MIXED[0], 1), (ATTENTION, 0)):
        assert rewrite(path, "wgmma-subtile").split("scf.for")[0].count("warp_group_dot_wait") == pins


def test_merging_gives_one_fully_waited_dot():
    text = rewrite(MIXED[0], "wgmma-subtile{k=0}")
    assert text.count("ttng.warp_group_dot ") == text.count("ttg.local_load") == 1
    assert set(re.findall(r"pendings = (\d+)", text)) == {"0"}
    assert_same_result(MIXED[0], text)


def test_a_loop_with_both_operands_in_shared_memory_is_left_alone():
    path = DATA / "triton-3.6.0" / "matmul_sm90.ttgir"
    assert rewrite(path, "optimize") == path.read_text()


@pytest.mark.parametrize(
    ("gemm", "k", "loads_ahead", "prefetch"),
    [
        (Gemm(n=128, k=64), 32, 1, False),
        (Gemm(n=16, k=128), 32, 1, False),
        (Gemm(n=128, k=128, tma=False), 32, 1, False),
        (Gemm(n=64, k=128, tma=False), 64, 1, False),
        (Gemm(n=64, k=256, weights="int4", tma=False), 128, 0, True),
        (Gemm(m=128, n=128, k=128, dots=2), 32, 0, False),
    ],
    ids=[
        "two steps",
        "four steps",
        "wide cp.async",
        "narrow cp.async",
        "long cp.async",
        "no spare registers",
    ],
)
def test_choices(gemm, k, loads_ahead, prefetch):
    prologue, body = tritonlite.optimize(gemm.text(), "optimize", "3.6").split("scf.for")
    assert body.count("ttng.warp_group_dot ") == gemm.dots * gemm.k // k
    assert ("ttg.local_load" in prologue) == prefetch
    assert body.split("ttng.warp_group_dot ")[0].count("ttg.local_load") == 1 + loads_ahead - prefetch


@pytest.mark.parametrize(
    ("maxnreg", "k", "running"), [(255, 32, None), (128, 32, 1), (120, 16, 1), (104, 16, 0)]
)
def test_fewer_steps_run_on_where_registers_are_few(maxnreg, k, running):
    gemm = Gemm(n=128, k=128, pendings=1)
    given = gemm.text().replace("ttg.target", f"ttg.maxnreg = {maxnreg} : i32, ttg.target")
    text = tritonlite.optimize(given, "optimize", "3.6")
    body = text[text.index("scf.for") : text.index("scf.yield")]
    assert re.findall(r"pendings = (\d+)", body) == [str(3 if running is None else running)] * (128 // k)
    outcome = compare(tritonlite.parse(given), tritonlite.parse(text), gemm.arguments(416), grid=1)
    assert outcome.equal and outcome.after.ok, outcome.describe()


@pytest.mark.parametrize(("maxnreg", "is_prefetched"), [(255, True), (120, False)])
def test_scales_go_ahead_only_where_there_is_room(maxnreg, is_prefetched):
    given = Gemm(n=128, factors=("row",)).text()
    text = tritonlite.optimize(
        given.replace("ttg.target", f"ttg.maxnreg = {maxnreg} : i32, ttg.target"), "optimize", "3.6"
    )
    assert (
        text[: text.index("scf.for")].count("tt.load") > given[: given.index("scf.for")].count("tt.load")
    ) == is_prefetched


def test_sixteen_warps_have_128_registers_each():
    module = tritonlite.parse(
        'module attributes {"ttg.num-warps" = 16 : i32} {\ntt.func @f() {\ntt.return\n}\n}'
    )
    assert register_cap(functions(module)[0]) == 128


def test_a_transpose_is_advised_only_for_converted_weights():
    def advice(cast):
        tile = "tensor<64x32x{}, #blocked>".format
        b = "!ttg.memdesc<64x32xbf16, #xt, #smem>"
        element = "i8" if cast == "sitofp" else "f32"
        lines = [
            f"%raw = arith.constant dense<{1 if element == 'i8' else 1.0}> : {tile(element)}",
            f"%cast = arith.{cast} %raw : {tile(element)} to {tile('bf16')}",
            f"%b = ttg.local_alloc %cast : ({tile('bf16')}) -> {b}",
            "%a = ttg.local_alloc : () -> !ttg.memdesc<64x64xbf16, #x, #smem, mutable>",
            f"%dot0 = ttng.warp_group_dot %a, %b, %acc0 : !ttg.memdesc<64x64xbf16, #x, #smem, mutable> * {b}"
            " -> tensor<64x32xf32, #mma>",
        ]
        with collecting() as sink:
            tritonlite.optimize(re.sub("%dot0 = .*", "\n".join(lines), Gemm().text()), "optimize", "3.6")
        return any("transpose" in found.message for found in sink.diagnostics)

    assert advice("sitofp") and not advice("truncf")


@pytest.mark.parametrize(("exponential", "dots"), [("exp2", 2), ("exp", 1)])
def test_two_steps_are_taken_only_for_exp2(exponential, dots):
    text = ATTENTION.read_text().replace("math.exp2", f"math.{exponential}")
    chains = chains_of(tritonlite.parse(tritonlite.optimize(text, "optimize{schedule=none}", "3.6")))
    assert {len(chain.dots) for chain in chains} == {dots}


def test_steps_that_the_kernel_chose_are_kept():
    stepped = tritonlite.optimize(Gemm(k=128).text(), "wgmma-subtile{k=16}", "3.6")
    assert tritonlite.optimize(stepped, "optimize", "3.6").count("ttng.warp_group_dot ") == 8


def test_nothing_is_sliced_when_the_releases_spell_slices_differently():
    module = tritonlite.parse(ATTENTION.read_text())
    set_candidates(module, since("3.4"))
    optimize_hopper(module, "all", "none", reorder=False)
    assert len(chains_of(module)[0].dots) == 1
