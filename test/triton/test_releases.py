"""Real Triton judges round trips and `--to-release`, through the conformance driver."""

import re
import sys

import pytest

from support.dumps import DATA, dumps
from support.real_triton import RELEASE, compile_text
from tritonlite.diagnostics import SourceFile
from tritonlite.driver.pipeline import Options, run_pipeline
from tritonlite.release import Release
from tritonlite.tools import conformance
from tritonlite.tools.conformance import Outcome, judge

OWN = [path for path in dumps() if Release.named(path.parent.name) is RELEASE]
FOREIGN = [path for path in dumps() if path not in OWN]
SMALL = DATA / "triton-3.6.0/layernorm_sm90.ttgir"


def unsuccessful(verdicts, *allowed):
    return [verdict for verdict in verdicts if verdict.outcome not in (Outcome.PASSED, *allowed)]


@pytest.mark.parametrize("generic", [False, True])
def test_own_dumps_round_trip(generic):
    assert (
        unsuccessful(judge(OWN, sys.executable, Options(RELEASE if generic else None, generic=generic))) == []
    )


def test_whatever_we_print_for_this_release_parses():
    verdicts = judge(FOREIGN, sys.executable, Options(to_release=RELEASE))
    assert unsuccessful(verdicts, Outcome.REFUSED) == []
    assert len(unsuccessful(verdicts)) < len(FOREIGN) / 2


@pytest.mark.skipif(RELEASE.value < "3.5", reason="these kernels slice blocks of 64 rows")
def test_respelt_dumps_compile():
    names = ("3.3.1/matmul_device_desc_sm90", "3.3.1/matmul_sm100", "3.8.0/gluon_sliced_epilogue_sm100_m64")
    paths = [DATA / f"triton-{name}.ttgir" for name in (*names, "3.6.0/layernorm_sm90")]
    assert unsuccessful(judge(paths, sys.executable, Options(to_release=RELEASE), compiles=True)) == []


@pytest.mark.parametrize(
    ("old", "new", "outcome"),
    [
        ("arith.addf", "arith.subf", Outcome.DIFFERS),
        ('.py":', '.pyx":', Outcome.DIFFERS),
        ("arith.addf", "arith.addi", Outcome.FAILED),
    ],
)
def test_the_driver_notices_a_wrong_output(monkeypatch, old, new, outcome):
    path = next(path for path in OWN or [SMALL] if "arith.addf" in path.read_text())
    monkeypatch.setattr(conformance, "_our_output", lambda *_: path.read_text().replace(old, new, 1))
    assert judge([path], sys.executable, Options())[0].outcome is outcome


def test_the_command_counts_and_sets_its_status(tmp_path, capsys):
    (tmp_path / "good.ttgir").write_text("tt.func @f() {\n  tt.return\n}\n")
    assert conformance.main([str(tmp_path)]) == 0
    (tmp_path / "bad.ttgir").write_text("tt.func @f() {\n}\n")
    assert conformance.main([str(tmp_path)]) == 1
    assert "1 of 2 passed; 1 refused by tritonlite" in capsys.readouterr().out
    assert conformance.main([str(tmp_path), "--to-release", "2.0"]) == 2


def test_a_wait_for_global_memory_stays_one():
    text = (DATA / "triton-3.9.0/tma_copy_3d_sm90_f16_4x16x256.ttgir").read_text()
    respelt = run_pipeline(SourceFile("copy", text), [], Options(Release.V3_9, to_release=RELEASE)).output
    assert re.search(r"cp.async.bulk.wait_group\s+0;", compile_text(respelt).asm["ptx"])
