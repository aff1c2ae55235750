"""Logs of `MLIR_ENABLE_DUMP`: `--bisect`, and findings that name their pass. Real logs are in test/triton."""

import pytest

import tritonlite
from support.dumps import ROOT
from tritonlite.execute import compare
from tritonlite.execute.comparing import succession
from tritonlite.tools.opt import main

SUM = """module {
  tt.func public @sum(%x: !tt.ptr<f32>, %out: !tt.ptr<f32>, %n: i32) {
    %i = tt.make_range {end = 64 : i32, start = 0 : i32} : tensor<64xi32>
    %ns = tt.splat %n : i32 -> tensor<64xi32>
    %in = arith.cmpi slt, %i, %ns : tensor<64xi32>
    %xs = tt.splat %x : !tt.ptr<f32> -> tensor<64x!tt.ptr<f32>>
    %from = tt.addptr %xs, %i : tensor<64x!tt.ptr<f32>>, tensor<64xi32>
    %v = tt.load %from : tensor<64x!tt.ptr<f32>>
    %c = arith.constant dense<0.3> : tensor<64xf32>
    %a = arith.addf %v, %c : tensor<64xf32>
    %b = arith.addf %a, %c : tensor<64xf32>
    %outs = tt.splat %out : !tt.ptr<f32> -> tensor<64x!tt.ptr<f32>>
    %to = tt.addptr %outs, %i : tensor<64x!tt.ptr<f32>>, tensor<64xi32>
    tt.store %to, %b, %in : tensor<64x!tt.ptr<f32>>
    tt.return
  }
}
"""
RENAMED = SUM.replace("%ns", "%bound")
ONE_SUM = SUM.replace("dense<0.3>", "dense<0.6>").replace("    %b = arith.addf %a, %c : tensor<64xf32>\n", "")
ONE_SUM = ONE_SUM.replace("%b,", "%a,")
OFF_BY_ONE = SUM.replace("cmpi slt", "cmpi sle")
UNEXECUTABLE = SUM.replace(
    "    tt.return",
    "    %t = nvws.create_token {loadType = 2 : i32, numBuffers = 2 : i32} : tensor<2x!nvws.token>\n    tt.return",
)
EARLY_READ = (ROOT / "docs/examples/early_read.ttgir").read_text()


def log_of(first, *later, banner="Before Pass{0} ({0}) ('builtin.module' operation)"):
    """Pass p1 makes the first of `later`."""
    names = ["inline", *(f"p{number}" for number in range(2, len(later) + 2))]
    dumps = (
        f"// -----// IR Dump {banner.format(name)} //----- //\n{text}\n"
        for name, text in zip(names, [first, *later])
    )
    return "".join(dumps)


@pytest.fixture
def opt(tmp_path, capsys):
    def run(log, *flags):
        (file := tmp_path / "log").write_text(log)
        return main([str(file), *(flags or ["--bisect"])]), *capsys.readouterr()

    return run


@pytest.mark.parametrize(
    ("later", "status", "verdict"),
    [
        ([SUM, RENAMED, SUM], 0, "no pass broke it"),
        ([RENAMED, OFF_BY_ONE, OFF_BY_ONE], 1, "'p2' broke it; see --module=3"),
        ([RENAMED, SUM, OFF_BY_ONE, SUM], 1, "'p3' broke it"),
        ([OFF_BY_ONE, OFF_BY_ONE.replace("addf", "mulf")], 1, "'inline' broke it"),
        ([RENAMED, SUM.replace("0.3", "0.30001")], 1, "'p2' broke it"),
        ([RENAMED, ONE_SUM], 0, "another order of sums after p2: results agree to 2^-13"),
        ([RENAMED, ONE_SUM.replace("0.6", "0.601")], 1, "'p2' broke it"),
        ([ONE_SUM, ONE_SUM.replace("0.6", "0.60001")], 1, "'p2' broke it"),
        ([RENAMED, SUM.replace("end = 64", "end = 63")], 1, "'p2' broke it"),
        ([SUM, UNEXECUTABLE, SUM], 0, "not compared after p2: cannot execute"),
        (
            [SUM, UNEXECUTABLE, OFF_BY_ONE],
            1,
            "'p3' broke it, unless it was p2, whose output was not compared",
        ),
        ([RENAMED, UNEXECUTABLE], 3, "its last module was not compared"),
        ([RENAMED, SUM[:300]], 3, "its last module was not compared"),
    ],
)
def test_the_verdict(opt, later, status, verdict):
    got, out, _ = opt(log_of(SUM, *later))
    assert got == status and verdict in out


def test_a_launch_that_is_tried_only_on_the_ends_still_finds_the_pass(opt, monkeypatch):
    monkeypatch.setattr(succession, "_THOROUGH_SECONDS", 0)
    new_style = "Before Pass: {0}{{k=1}} ('builtin.module' operation)"
    status, out, err = opt(
        log_of(SUM, RENAMED, OFF_BY_ONE, OFF_BY_ONE.replace("%ns", "%m"), banner=new_style)
    )
    assert status == 1 and "'p2' broke it" in out and "it was not stored" in err and "n=" in err


@pytest.mark.parametrize(("bound", "verdict"), [("64", "no pass broke it"), ("63", "'p3' broke it")])
def test_a_changed_sum_hides_no_later_fault_from_a_quick_launch(opt, monkeypatch, bound, verdict):
    monkeypatch.setattr(succession, "_THOROUGH_SECONDS", 0)
    clamp = (
        f"%most = arith.constant {bound} : i32\n    %m = arith.minsi %n, %most : i32\n    %ns = tt.splat %m"
    )
    clamped = ONE_SUM.replace("%ns = tt.splat %n", clamp)
    assert verdict in opt(log_of(SUM, RENAMED, ONE_SUM, clamped))[1]


@pytest.mark.parametrize("last", [RENAMED, "module {\n  llvm.func @sum() {\n  }\n}\n"])
@pytest.mark.parametrize("reproducer", ["", SUM + '{-#\n pipeline: "builtin.module(p3)",\n#-}\n'])
def test_a_compile_that_crashed_is_not_called_clean(opt, last, reproducer):
    crash = "k.py:5:0: error: Failures have been detected while processing an MLIR pass pipeline\n"
    status, out, _ = opt(log_of(SUM, RENAMED, last) + reproducer + crash + log_of(SUM, RENAMED))
    crashed, sound = (line for line in out.splitlines() if line.startswith("@sum"))
    assert status == 1 and "crashed in 'p3'" in crashed and "no pass broke it" in sound
    assert "not compared" not in out


@pytest.mark.parametrize(
    ("before", "verdict"),
    [
        ("cse", "'canonicalize' broke it; see"),
        (
            "tritongpu-optimize-dot-operands",
            "'tritongpu-optimize-dot-operands' broke it, or the 'canonicalize' that it runs",
        ),
    ],
)
def test_a_pass_is_not_hidden_by_the_clean_up_that_it_starts_with(opt, before, verdict):
    log = log_of(SUM, SUM, SUM, OFF_BY_ONE).replace("(p2)", f"({before})").replace("(p3)", "(canonicalize)")
    assert verdict in opt(log)[1]


def test_each_compile_of_a_log_stands_alone(opt):
    status, out, _ = opt(
        log_of(SUM, RENAMED) + "the program says hello\n" + log_of(ONE_SUM.replace("0.6", "2.0"), SUM)
    )
    assert status == 1 and out.index("no pass broke it") < out.index("'inline' broke it")


def test_a_race_is_blamed_on_its_pass_or_on_the_kernel(opt):
    safe = EARLY_READ.replace("num = 1", "num = 0")
    status, out, err = opt(log_of(safe, safe, EARLY_READ))
    assert status == 1 and "'p2' broke it" in out and "[read-before-wait]" in err
    status, out, _ = opt(log_of(EARLY_READ, safe))
    assert status == 1 and "it faults before any pass" in out


def test_findings_name_the_pass_and_what_a_pass_prints_midway_is_no_module(opt):
    log = log_of(SUM, SUM, SUM.replace("end = 64", "end = 63"))
    log += f"// -----// SoftwarePipeliner internal IR Dump After: LowerLoops\n{SUM}"
    assert "  in module 3 of the log, after p2\n" in opt(log, "-split-input-file", "--check")[2]
    assert opt(log, "--module=-1")[0] == 1


def test_it_needs_a_log_and_no_passes(opt):
    assert opt(SUM)[0] == 1 and opt(log_of(SUM, SUM), "--bisect", "--cse")[0] == 2


def test_only_ttir_and_ttgir_are_compared_with_a_tolerance():
    layout = "#ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [2], order = [0]}>"
    ttgir = ONE_SUM.replace("module", 'module attributes {"ttg.num-warps" = 2 : i32}')
    for element in ("i32", "f32", "!tt.ptr<f32>"):
        ttgir = ttgir.replace(f"tensor<64x{element}>", f"tensor<64x{element}, {layout}>")
    before = tritonlite.parse(SUM)
    assert "agree to 2^-13" in compare(before, tritonlite.parse(ttgir)).summary()
    assert not compare(before, tritonlite.parse(ONE_SUM)).equal


def test_without_triton_its_passes_say_what_to_install(opt):
    status, _, err = opt(SUM, "--tritongpu-coalesce")
    assert status == 2 and "pip install 'triton>=3.6'" in err
