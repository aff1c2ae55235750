"""The command loses no output, skips no file in silence, and surveys a cache."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from support.dumps import DATA, INT8_GEMM

KERNEL = "tt.func @f() {\n  tt.return\n}\n"
BANNER = "// -----// IR Dump Before a (b) ('builtin.module' operation) //----- //\n"
AS_USER = "setpriv --bounding-set=-dac_override,-dac_read_search " * (os.getuid() == 0)
needs_a_user = pytest.mark.skipif(
    bool(AS_USER) and not shutil.which("setpriv"), reason="root may do anything"
)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "cache").mkdir()
    for path in "k.ttgir", "cache/k.ttgir":
        (tmp_path / path).write_text(KERNEL)
    return tmp_path


def shell(line):
    line = line.replace("OPT", f"{sys.executable} -m tritonlite.tools.opt")
    return subprocess.run(["bash", "-c", line], capture_output=True, text=True)


@pytest.mark.parametrize("output", ["/dev/stdout", "/dev/fd/3 3>&1", "log"])
def test_an_open_stream_keeps_what_others_write_to_it(folder, output):
    shell(f"echo earlier > log; {{ echo before; OPT k.ttgir -o {output}; echo after; }} >> log")
    lines = (folder / "log").read_text().split()
    assert (lines[:2], lines[-1]) == (["earlier", "before"], "after") and "tt.return" in lines


@pytest.mark.parametrize(("line", "name"), [("OPT k.ttgir >&-", "output"), ("OPT <&-", "input")])
def test_a_closed_stream_is_one_line_of_error(line, name):
    done = shell(line)
    assert (done.returncode, done.stderr) == (2, f"tritonlite-opt: error: standard {name} is closed\n")


def test_messages_stay_out_of_the_output_when_standard_error_is_closed():
    assert "remark" not in shell("OPT k.ttgir --optimize --remarks 2>&-").stdout


@needs_a_user
def test_permissions_are_respected_and_named(folder):
    done = shell(f"echo precious > ro; chmod 444 ro; {AS_USER}OPT k.ttgir -o ro")
    assert done.returncode == 2 and "ro: Permission denied" in done.stderr
    assert (folder / "ro").read_text() == "precious\n"
    done = shell(
        f"mkdir -m 0 cache/locked; {AS_USER}OPT --check cache; status=$?; rmdir cache/locked; exit $status"
    )
    assert done.returncode == 1 and "cache/locked: Permission denied" in done.stderr


@pytest.mark.parametrize(
    "line",
    [
        "k.ttgir -o r.json --report=./r.json",
        "log.txt --module=1 --report=log.txt",
        "log.txt --module=1 -o log.txt",
        "k.ttgir -verify-diagnostics -o k.ttgir",
    ],
)
def test_one_file_in_two_roles_is_refused(opt, folder, line):
    (folder / "log.txt").write_text(log := 2 * f"{BANNER}module {{\n}}\n")
    assert opt(*line.split()).status == 2
    assert (folder / "log.txt").read_text() == log and not (folder / "r.json").exists()


def test_a_folder_check_accounts_for_every_file(opt, folder):
    (folder / "other").mkdir()
    (folder / "other/bad.ttgir").write_text("junk")
    (folder / "cache/linked").symlink_to("../other")
    (folder / "cache/loop").symlink_to(".")
    (folder / "cache/dangling.ttgir").symlink_to("nowhere")
    (folder / "cache/EMPTY.TTGIR").touch()
    os.mkfifo(folder / "cache/pipe.ttgir")
    status, out, err = opt("--check", "cache")
    assert status == 1 and out.endswith("5 files: 1 clean, 0 with warnings, 4 with errors\n")
    assert all(name in err for name in ("linked/bad.ttgir", "dangling.ttgir", "EMPTY.TTGIR", "pipe.ttgir"))


def test_a_folder_without_dumps_is_named_among_others(opt, folder):
    (folder / "none").mkdir()
    assert "no .ttgir file under none" in opt("--check", "cache", "none").err


def test_a_survey_names_each_kernel_and_writes_nothing(opt, folder):
    for name, dump in ("A/gemm", INT8_GEMM), ("B/norm", DATA / "triton-3.6.0/layernorm_sm90.ttgir"):
        path = folder / "triton" / name
        path.parent.mkdir(parents=True)
        shutil.copy(dump, path.with_suffix(".ttgir"))
        path.with_suffix(".json").write_text('{"triton_version": "3.6.0"}')
    (folder / "triton/B/norm.ttir").write_text(KERNEL)
    contents = lambda: {path: path.is_file() and path.read_bytes() for path in (folder / "triton").rglob("*")}  # noqa: E731
    before = contents()

    status, out, err = opt("triton", "--optimize", "--remarks", "--report=all.json")

    assert (status, err, contents()) == (0, "", before)  # no warning of a guess: the cache names the release
    titles = [line for line in out.splitlines() if not line.startswith(" ")]
    assert titles[0].startswith("layernorm (kernels/general.py:") and titles[0].endswith("): unchanged")
    assert titles[1].startswith("mixed_rowscale (kernels/mixed_input.py:")
    assert "would be rewritten" in titles[1] and "repaired" in titles[1] and "nothing to optimize" in out
    assert titles[2].startswith("2 kernels: 1 would be rewritten, 1 unchanged, 0 failed")
    (gemm,) = json.loads((folder / "all.json").read_text())["files"][0]["kernels"]
    assert gemm["kernel"] == "mixed_rowscale" and gemm["races_repaired"] > 0
