"""What real Triton prints is rewritten to the same result, and real Triton assembles it without a hazard."""

import re

import pytest
import triton

import tritonlite
from support.dequantizing_kernels import attention_source, by_pointers, persistent, source
from support.real_triton import HOPPER, RELEASE, compile_text
from support.wgmma_kernels import Gemm
from tritonlite.execute import compare, run
from tritonlite.tools.sass_hazards import disassemble, hazards

EVERYTHING = "wgmma-subtile{k=32 loads-ahead=1},wgmma-prefetch,group-barriers"
SHORT_AND_RAGGED = [{"M": 128, "N": 128, "K": k} for k in (16, 208)]


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))


def assemble(text):
    sass = disassemble(compile_text(text).asm["cubin"])
    assert not hazards(sass)
    return sass


def rewritten(kernel, options, pipeline, launches):
    """It gives stock Triton's results for each launch's arguments, and its machine code has no hazard."""
    stock = triton.compile(kernel, HOPPER, options).asm["ttgir"]
    text = tritonlite.optimize(stock, pipeline, RELEASE)
    before, after = (tritonlite.parse(each, RELEASE) for each in (stock, text))
    for arguments in launches:
        outcome = compare(before, after, arguments, grid=1)
        assert outcome.equal and outcome.after.ok, outcome.describe()
    assemble(text)
    return text


@pytest.mark.parametrize(
    ("kernel", "how", "rows", "dots"),
    [
        (by_pointers, "transposed", 64, 2),
        (by_pointers, "shift per element", 64, 2),
        (by_pointers, "broadcast nibbles", 64, 2),
        (by_pointers, "groups", 64, 2),
        (by_pointers, "columns", 64, 2),
        (by_pointers, "two dots", 64, 4),
        (persistent, "flat", 64, 2),
        (persistent, "nested", 64, 2),
        (persistent, "specialized", 128, 4),
    ],
)
def test_kernels_written_in_other_ways(kernel, how, rows, dots):
    text = rewritten(source(kernel, how, rows, 64, 64), {"num_stages": 3}, EVERYTHING, SHORT_AND_RAGGED)
    assert text.count("ttng.warp_group_dot ") == dots


@pytest.mark.parametrize(("how", "tethers"), [("f32 scale", 1), ("scaled halves", 0)])
def test_arithmetic_that_llvm_would_move_above_its_wait(how, tethers):
    """With a load ahead and no tether, both have the hazard in 3.6.0, and gave wrong results on an H100."""
    text = rewritten(source(by_pointers, how, 64, 32, 128), {"num_stages": 3}, "optimize", SHORT_AND_RAGGED)
    assert text.count("mov.b32 $0, $1; // tether") == tethers
    assert "pendings = 0" not in text[text.index("scf.for") : text.index("scf.yield")]
    assert tritonlite.optimize(text, "optimize", RELEASE) == text


@pytest.mark.parametrize("stages", [2, 3])
def test_a_tile_that_a_dot_and_a_load_both_read_is_not_refilled_under_the_dot(stages):
    """Stock 3.6.0 gives this ring a slot too few, and its results then change from launch to launch."""
    kernel = source(by_pointers, "also summed", 64, 64, 64)
    stock = triton.compile(kernel, HOPPER, {"num_stages": stages}).asm["ttgir"]
    texts = (stock, tritonlite.optimize(stock, "optimize", RELEASE))
    before, after = (run(tritonlite.parse(text, RELEASE), SHORT_AND_RAGGED[1], 1) for text in texts)
    assert after.ok, after.describe()
    assert not before.ok or not triton.__version__.startswith("3.6.")


@pytest.mark.parametrize(
    "gemm",
    [
        Gemm(weights="int4", factors=("group", "ramp"), pendings=1, release=str(RELEASE)),
        Gemm(weights="fp4", factors=("column",), blocked=True, tma=False, release=str(RELEASE)),
    ],
    ids=["int4", "fp4"],
)
def test_the_smallest_steps(gemm):
    text = tritonlite.optimize(gemm.text(), "wgmma-subtile,wgmma-prefetch", RELEASE)
    assert assemble(text).count("HGMMA") == gemm.k // 16


@pytest.mark.parametrize(
    ("stages", "rescale", "order"),
    [(3, False, "wait wait dot dot dot copy copy"), (2, True, "wait dot copy copy wait dot dot")],
    ids=["waits first", "refills early"],
)
def test_attention(stages, rescale, order):
    """With a pinned accumulator, the ptxas of 3.6.0 would crash on either."""
    options = {"num_warps": 8, "num_stages": stages}
    text = rewritten(attention_source(128, 64, 64, rescale), options, "optimize", [{"L": 64}, {"L": 320}])
    body = text[text.index("scf.for") : text.index("scf.yield")]
    assert " ".join(re.findall(r"(?<=ttng\.)wait|dot(?= %)|copy(?=_global)", body)) == order


def test_ptxas_does_not_serialize_the_steps():
    """It then waits after each instruction, and not after each step of two."""
    gemm = Gemm(n=128, k=128, factors=("row",), pendings=1, release=str(RELEASE))
    sass = assemble(tritonlite.optimize(gemm.text(), "wgmma-subtile{k=32}", RELEASE))
    assert sass.count("HGMMA") == 8
    assert sass.count("gsb0, 0x3") == 4
