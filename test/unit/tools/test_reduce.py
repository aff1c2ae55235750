"""`tritonlite-reduce`."""

import os
import signal
import subprocess
import sys
import time
from functools import partial

import pytest

import tritonlite
from support.dumps import DATA
from tritonlite.diagnostics import SourceFile
from tritonlite.tools.reduce import main
from tritonlite.tools.reduce.search import Reduction

KERNEL = """
tt.func private @twice(%x: i32, %unused: f32) -> i32 {
  %y = arith.addi %x, %x : i32
  tt.return %y : i32
}
tt.func public @k(%p: !tt.ptr<i32> {tt.divisibility = 16 : i32}, %n: i32, %f: f32, %c: i1) {
  %one = arith.constant 1 : i32
  %r:2 = scf.for %i = %one to %n step %one iter_args(%a = %n, %b = %n) -> (i32, i32) : i32 {
    %s = scf.if %c -> (i32) {
      %d = tt.call @twice(%a, %f) : (i32, f32) -> i32
      scf.yield %d : i32
    } else {
      %m = arith.remsi %b, %i : i32
      scf.yield %m : i32
    }
    scf.yield %s, %a : i32, i32
  }
  cf.cond_br %c, ^store, ^end
^store:
  tt.store %p, %r#0, %c : !tt.ptr<i32>
  cf.br ^end
^end:
  tt.return
}
"""


def reduced(text, *needed):
    def passes(candidate):
        tritonlite.parse(candidate)  # every candidate is valid
        return all(word in candidate for word in needed)

    reduction = Reduction(SourceFile("k.ttir", text), None, False)
    list(reduction.steps(passes))
    return reduction.text


def ops_of(text):
    return [op.name for op in tritonlite.parse(text).walk()][1:]


@pytest.mark.parametrize(
    ("needed", "left"),
    [
        ("arith.remsi", "tt.func arith.remsi tt.return"),
        ("tt.store", "tt.func tt.store tt.return"),
        ("scf.for", "tt.func scf.for scf.yield tt.return"),
        ("tt.call", "tt.func tt.return tt.func tt.call tt.return"),
    ],
)
def test_only_what_the_test_needs_is_left(needed, left):
    text = reduced(KERNEL, needed)
    assert ops_of(text) == left.split()
    assert "iter_args" not in text and "f32" not in text and "divisibility" not in text


def test_a_real_dump_loses_its_locations_and_layouts():
    text = reduced((DATA / "triton-3.6.0" / "matmul_sm90.ttgir").read_text(), "ttng.warp_group_dot %")
    assert ops_of(text) == ["tt.func", "ttng.warp_group_dot", "tt.return"]
    assert "loc" not in text.replace("local", "") and "#blocked" not in text


def test_a_dot_keeps_its_optional_result():
    text = reduced(
        (DATA / "triton-3.6.0" / "gluon_specialized_matmul_sm100.ttgir").read_text(), "= ttng.tc_gen5_mma "
    )
    assert ops_of(text) == ["tt.func", "ttng.tc_gen5_mma", "tt.return"]


def test_a_reproducer_keeps_its_pipeline():
    trailer = '{-#\n  external_resources: { mlir_reproducer: { pipeline: "builtin.module(cse)" } }\n#-}\n'
    assert reduced(KERNEL + trailer, "arith.remsi").endswith("}\n\n" + trailer)


@pytest.fixture
def kernel(tmp_path):
    (path := tmp_path / "a kernel.ttir").write_text(KERNEL)
    return path


def test_the_command_shows_progress_and_leaves_its_input_alone(kernel, tmp_path, capsys):
    out = tmp_path / "small.ttir"
    test = """sh -c 'grep -q remsi "$0" && test "${0##*.}" = ttir && : > "$0"'"""
    assert main([str(kernel), "--test", test, "-o", str(out)]) == 0
    assert ops_of(out.read_text()) == ["tt.func", "arith.remsi", "tt.return"] and kernel.read_text() == KERNEL
    assert "reduced to 3 of 16 ops" in capsys.readouterr().err


def test_it_refuses_to_write_over_its_input_or_to_start_from_a_failing_test(kernel, tmp_path, capsys):
    (link := tmp_path / "link").symlink_to(kernel)
    assert main([str(kernel), "--test", "true", "-o", str(link)]) == 2
    assert main([str(kernel), "--test", "echo no such thing; false", "-o", str(tmp_path / "out")]) == 1
    assert "exits 1 after printing:\nno such thing" in capsys.readouterr().err
    assert kernel.read_text() == KERNEL and not (tmp_path / "out").exists()


def test_a_test_that_hangs_is_a_no(kernel, tmp_path):
    out, test = tmp_path / "out", """sh -c 'grep -q "tt.func public" "$0" || sleep 100'"""
    assert main([str(kernel), "--test", test, "-o", str(out), "--timeout", "0.7"]) == 0
    assert ops_of(out.read_text()) == ["tt.func", "tt.return"]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_stopping_keeps_the_best_so_far_and_ends_the_test(kernel, tmp_path, stop):
    out, mark = tmp_path / "out", tmp_path / "pid"
    hang = f"echo $$ > {mark}.new; mv {mark}.new {mark}; exec sleep 100"
    test = f"""sh -c 'grep -q remsi "$0" || exit 1; grep -q scf.for "$0" || {{ {hang}; }}'"""
    command = [sys.executable, "-m", "tritonlite.tools.reduce", kernel, "--test", test, "-o", out]
    heed_ctrl_c = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a shell's background job ignores it
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, preexec_fn=heed_ctrl_c) as running:
        while not mark.exists() and running.poll() is None:
            time.sleep(0.02)
        running.send_signal(stop)
        assert "stopped at" in running.stderr.read() and running.wait() == 130
    assert {"scf.for", "arith.remsi"} <= set(ops_of(out.read_text())) and "twice" not in out.read_text()
    status = f"/proc/{int(mark.read_text())}/cmdline"
    assert not os.path.exists(status) or b"sleep" not in open(status, "rb").read()  # noqa: SIM115
