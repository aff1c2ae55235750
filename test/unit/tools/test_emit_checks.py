"""`--emit-checks` writes tests that lit passes, and that fail once the output changes."""

import shutil
import subprocess
import sys

import pytest

from support.dumps import DATA, ROOT
from tritonlite.tools.opt import main

EXAMPLES = ROOT / "docs" / "examples"
AWKWARD = """
#linear = #ttg.linear<{register = [[1]], lane = [[2], [4], [8], [16], [32]], warp = [], block = []}>
module attributes {"ttg.num-warps" = 1 : i32, "ttg.threads-per-warp" = 32 : i32} {
  tt.func @f(%a.b: i16 loc("a(.py":1:2), %a_b: i16, %t: tensor<64xi16, #linear>) -> i16 {
    %0 = arith.addi %a.b, %a_b : i16 loc("x.py":3:4)
    %1 = arith.addi %a.b, %a_b : i16
    tt.print "50%d {{of}} [[it]]" {hex = false, isSigned = array<i32: 1>} : %1 : i16
    tt.return %0 : i16
  }
}

// -----

tt.func @g(%a: i16) -> i16 {
  tt.return %a : i16
}
"""


def emit(source, test, *flags):
    assert main([str(source), *flags, "--emit-checks", "-o", str(test)]) == 0
    return test.read_text()


def test_lit_passes_what_is_emitted_and_fails_every_change(tmp_path):
    shutil.copy(EXAMPLES / "own_pass" / "lit.cfg.py", tmp_path)
    with open(tmp_path / "lit.cfg.py", "a") as config:
        config.write('config.environment["PYTHONPATH"] = os.environ.get("PYTHONPATH", "")\n')
    (source := tmp_path / "awkward.mlir").write_text(AWKWARD)
    awkward = emit(source, tmp_path / "good_awkward.ttgir", "-p", "cse,dce", "-split-input-file")
    emit(
        DATA / "triton-3.6.0" / "matmul_sm90.ttgir",
        tmp_path / "good_dump.ttgir",
        "--optimize",
        "--triton-release",
        "3.6",
    )
    own = EXAMPLES / "own_pass" / "strength_reduce"
    emit(own.with_suffix(".ttgir"), tmp_path / "good_own.ttgir", f"--load={own}.py", "--strength-reduce")
    emit(EXAMPLES / "mistakes.ttgir", tmp_path / "good_errors.ttgir", "--check", "-verify-diagnostics")
    changes = {
        "renamed": ("%0 ", "%sum "),
        "bad_pass": ("cse,dce", "dce"),
        "bad_operands": ("addi %a.b, %a_b", "addi %a_b, %a.b"),
        "bad_last_op": (
            "  tt.return %a :",
            '  tt.print "" {hex = false, isSigned = array<i32>}\n  tt.return %a :',
        ),
    }
    for name, change in changes.items():
        assert (text := awkward.replace(*change)) != awkward
        (tmp_path / f"{name}.ttgir").write_text(text)
    done = subprocess.run(
        [sys.executable, "-c", "from lit.main import main; main()", "-j1", "-v", tmp_path],
        capture_output=True,
        text=True,
    )
    results = {
        line.split()[3]: line.split(":")[0]
        for line in done.stdout.splitlines()
        if line.startswith(("PASS: ", "FAIL: "))
    }
    assert results == {
        path.name: "FAIL" if "bad" in path.name else "PASS" for path in tmp_path.glob("*.ttgir")
    }, done.stdout


@pytest.mark.parametrize("flags", [["--cse"], ["--check", "-verify-diagnostics"]])
def test_emitting_a_test_again_brings_it_up_to_date(tmp_path, flags):
    test = tmp_path / "test.ttgir"
    first = emit(EXAMPLES / ("mistakes.ttgir" if "--check" in flags else "cleanup.ttgir"), test, *flags)
    assert emit(test, test, *flags) == first and ("expected-error" in first) == ("--check" in flags)


def test_a_failed_run_makes_no_test(tmp_path, capsys):
    assert main([str(EXAMPLES / "mistakes.ttgir"), "--check", "--emit-checks"]) == 1
    assert capsys.readouterr().out == ""
