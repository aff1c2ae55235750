"""The command line of tritonlite-opt."""

import json
import os
import shutil
import signal
import subprocess
import sys

import pytest

import tritonlite
from support.dumps import INT8_GEMM
from tritonlite.passes import PASS_NAMES
from tritonlite.passes.building import build_passes
from tritonlite.passes.registry import PipelineError
from tritonlite.tools.bench_speed.growth import more_dots

COMMAND = [sys.executable, "-m", "tritonlite.tools.opt"]


@pytest.mark.parametrize(
    "words",
    [
        ["--wgmma-subtile=k=32", "--cse"],
        ["-wgmma-subtile=k=32", "-cse"],
        ["-p", "wgmma-subtile{k=32},cse"],
        ["--pass-pipeline=builtin.module(wgmma-subtile{k=32}, cse)"],
        ["-p", "wgmma-subtile{k=32}", "-cse"],
    ],
)
def test_every_spelling_of_a_pipeline_runs_the_same_passes(opt, words):
    status, out, _ = opt(*words, INT8_GEMM, "--triton-release", "3.6")
    assert status == 0
    assert out == tritonlite.optimize(INT8_GEMM.read_text(), "wgmma-subtile{k=32},cse", "3.6")
    assert out.count("ttng.warp_group_dot %") == 2


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["--wgmma-subtil"], "did you mean '--wgmma-subtile'?"),
        (["-split-input-files"], "did you mean '--split-input-file'?"),
        (["-p", "csee"], "did you mean 'cse'?"),
        (["--wgmma-subtile=early-load"], "did you mean 'early-loads'?"),
        (["--wgmma-subtile=k=true"], "must be an integer"),
        (["--cse=k=1"], "it has none"),
        (["-p", "builtin.module(cse"], "lacks a ')'"),
        (["--triton-release=2.1"], "unknown Triton release"),
        (["--report=out.xml"], ".json, .html"),
        (["-o"], "needs a value"),
        (["--load", "absent.py"], "absent.py: No such file"),
    ],
)
def test_bad_usage_exits_2_and_says_what_to_do(opt, words, said):
    status, out, err = opt(INT8_GEMM, *words)
    assert (status, out) == (2, "") and said in err


def test_a_pass_class_in_place_of_a_pass_is_explained():
    with pytest.raises(PipelineError, match=r"write CsePass\(\)"):
        build_passes([tritonlite.passes.CsePass])


def test_list_passes_names_every_pass_and_its_options(opt):
    listed = opt("--list-passes").out
    assert all(f"--{name} " in listed for name in PASS_NAMES)
    assert "early-loads" in listed


def test_timing_and_dumps_go_to_standard_error(opt):
    status, out, err = opt(INT8_GEMM, "--cse", "--dce", "-mlir-timing", "-mlir-print-ir-after-all")
    assert status == 0 and out.count("tt.func") == 1
    assert err.index("IR Dump After cse") < err.index("IR Dump After dce") < err.index("Total")


def test_timing_counts_a_step_that_finds_an_error(opt, tmp_path):
    too_large = tmp_path / "too_large.ttgir"
    too_large.write_text(more_dots([INT8_GEMM.read_text()], 4))
    status, _, err = opt(too_large, "--check", "-mlir-timing")
    assert status == 1 and "[shared-memory-budget]" in err
    assert [row.split()[-1] for row in err.splitlines()[-2:]] == ["check", "Total"]


def test_check_on_a_terminal_prints_a_verdict_in_place_of_the_ir(opt, monkeypatch):
    clean = INT8_GEMM.with_stem("layernorm_sm90")
    assert opt(clean, "--check").out == clean.read_text()
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert opt(clean, "--check") == (0, f"{clean}: clean\n", "")
    assert opt(INT8_GEMM, "--check").out == f"{INT8_GEMM}: 1 warning\n"
    assert opt(clean, "--check", "-o", "-").out == clean.read_text()


def test_a_remark_on_the_copies_of_one_op_is_shown_once(opt):
    assert (
        opt(INT8_GEMM, "--wgmma-subtile=k=16", "--fast-convert", "--remarks").err.count("remark: converted")
        == 1
    )


def test_optimize_says_when_it_has_nothing_to_work_on(opt):
    assert "nothing to optimize" in opt(INT8_GEMM.with_stem("layernorm_sm90"), "--optimize", "--remarks").err
    assert "nothing to optimize" not in opt(INT8_GEMM, "--optimize", "--remarks").err


def test_a_failure_leaves_the_output_alone_even_when_it_is_the_input(opt, tmp_path):
    path = tmp_path / "k.ttgir"
    path.write_text(text := "module {}\n// -----\ntt.nothing\n")
    assert opt(path, "-split-input-file", "-o", path).status == 1
    assert path.read_text() == text and os.listdir(tmp_path) == ["k.ttgir"]


def test_output_replaces_the_target_of_a_link_and_keeps_its_mode(opt, tmp_path):
    (real := tmp_path / "real").write_text("old")
    real.chmod(0o640)
    (link := tmp_path / "link").symlink_to(real)
    assert opt(INT8_GEMM, "-o", link).status == 0
    assert (
        link.is_symlink()
        and real.read_text() == INT8_GEMM.read_text()
        and real.stat().st_mode & 0o777 == 0o640
    )


def test_an_error_shows_the_line_a_caret_and_the_python_line(opt, tmp_path):
    path = tmp_path / "k.ttgir"
    path.write_text(
        'tt.func @f(%x: f16) {\n  %y = arith.truncf %x : f16 to f32 loc("k.py":9:4)\n  tt.return\n}'
    )
    first, line, caret, python = opt(path).err.splitlines()[:4]
    assert first.startswith(f"{path}:2:3: error: ") and "arith.truncf" in line
    assert (caret, python) == ("  ^", "  from k.py:9:4")


def test_a_closed_pipe_prints_nothing(tmp_path):
    more_than_a_pipe_holds = "x" * (1 << 20)
    (big := tmp_path / "big.ttgir").write_text(
        f'module attributes {{note = "{more_than_a_pipe_holds}"}} {{}}'
    )
    child = subprocess.Popen([*COMMAND, big], stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    child.stdout.read(10)
    child.stdout.close()
    assert (child.stderr.read(), child.wait()) == (b"", 141)


def test_ctrl_c_prints_nothing(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    restore = lambda: signal.signal(signal.SIGINT, signal.default_int_handler)  # noqa: E731
    child = subprocess.Popen([*COMMAND, pipe], stderr=subprocess.PIPE, preexec_fn=restore)
    with pipe.open("w"):  # returns once the command has opened its input
        child.send_signal(signal.SIGINT)
    assert (child.stderr.read(), child.wait()) == (b"", 130)


def test_a_folder_is_checked_and_summed_up(tmp_path):
    for folder, name in ("a", "layernorm_sm90"), ("b", INT8_GEMM.stem):
        (tmp_path / folder).mkdir()
        shutil.copy(INT8_GEMM.with_stem(name), tmp_path / folder)
    (tmp_path / "a" / "kernel.ptx").write_text(".version 8.7")
    (tmp_path / "broken.ttgir").write_text("tt.nothing")
    report = tmp_path / "all.json"
    done = subprocess.run(
        [*COMMAND, tmp_path, "--check", f"--report={report}"], capture_output=True, text=True
    )
    assert done.returncode == 1 and "race" in done.stderr
    assert done.stdout.endswith("3 files: 1 clean, 1 with warnings, 1 with errors\n")
    assert [bool(file["diagnostics"]) for file in json.loads(report.read_text())["files"]] == [
        False,
        True,
        True,
    ]
