"""The register race, looked for in the machine code that real Triton makes of the benchmark's kernels."""

import pytest
import triton

from tritonlite import hook
from tritonlite.passes.hazards import repair
from tritonlite.tools.bench_hopper.build import build
from tritonlite.tools.bench_hopper.problems import Config, Contender, HopperProblem
from tritonlite.tools.differential.build import build as build_subject
from tritonlite.tools.differential.grammar import subject_of
from tritonlite.tools.sass_hazards import disassemble, hazards

RACING_IN_3_6 = [
    ("gemm", "int8", Config(64, 128, 128, 4, 3)),
    ("gemm", "fp8", Config(64, 128, 128, 4, 3, tma=False)),
    ("gemm", "int4", Config(64, 256, 64, 4, 3)),
    ("split_k", "uint4", Config(64, 16, 256, 4, 3)),
    ("zero_points", "uint4", Config(64, 64, 128, 4, 4, tma=False)),
]
OTHERS = [
    ("gemm", "int4", Config(128, 256, 128, 8, 3)),
    ("persistent", "int8", Config(128, 128, 128, 8, 4)),
]


@pytest.fixture(autouse=True)
def hooked(tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    hook.enable(None)
    yield
    hook.disable()


def hazards_of(case, pipeline):
    name, weights, config = case
    kernel = build(HopperProblem(name, weights, 1024, 1024, 1024, ()), Contender(config, pipeline))
    assert kernel.metadata.tritonlite == ("rewritten" if pipeline else "unchanged")
    sass = disassemble(kernel.asm["cubin"])
    assert "HGMMA" in sass
    if pipeline == "optimize":  # ptxas may hide a race by committing and awaiting each wgmma alone
        assert any("HGMMA" in line and "gsb0" not in line for line in sass.splitlines())
    return hazards(sass)


@pytest.mark.skipif(not triton.__version__.startswith("3.6."), reason="later releases wait before they write")
@pytest.mark.parametrize("case", RACING_IN_3_6, ids=str)
def test_stock_triton_has_the_hazard(case):
    assert hazards_of(case, None)


@pytest.mark.parametrize("case", RACING_IN_3_6 + OTHERS, ids=str)
def test_optimize_leaves_no_hazard(case):
    assert hazards_of(case, "optimize") == []


@pytest.mark.parametrize("case", RACING_IN_3_6[:3], ids=str)
def test_fast_convert_alone_leaves_no_hazard(case):
    assert hazards_of(case, "fast-convert") == []


def early_roundings(mode, monkeypatch):
    """Of a seeded kernel that keeps its 8 warps, so that each thread stores four sums, transposed."""
    subject, cast = subject_of(60155), "y.to(tl.bfloat16"
    source = subject.source()
    assert cast in source
    monkeypatch.setattr(
        type(subject), "source", lambda _: source.replace(cast, f"{cast}, fp_downcast_rounding='{mode}'")
    )
    return build_subject(subject, "narrow-loads,swap-operands,optimize").facts["register_races"]


@pytest.mark.parametrize("mode", ["rtne", "rtz"])
def test_an_accumulator_stored_transposed_is_rounded_after_its_wait(mode, monkeypatch):
    assert early_roundings(mode, monkeypatch) == []


@pytest.mark.skipif(not triton.__version__.startswith("3.6."), reason="it is a fault of that ptxas")
def test_without_the_repair_it_is_rounded_before(monkeypatch):
    monkeypatch.setattr(repair, "round_in_pairs", lambda function: None)
    assert early_roundings("rtz", monkeypatch)[0].startswith("F2FP")
