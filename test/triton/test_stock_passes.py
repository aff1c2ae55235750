"""Triton's own passes in our pipelines, its crashes, and its logs."""

import re

import pytest

import tritonlite
from support.hooked_kernels import Stamp
from support.hooking import run_script
from support.real_triton import RELEASE
from tritonlite.passes.building import build_pass
from tritonlite.tools.opt import main

TTIR = """
module {
  tt.func public @copy(%from: !tt.ptr<f32>, %to: !tt.ptr<f32>) {
    %index = tt.make_range {end = 512 : i32, start = 0 : i32} : tensor<512xi32>
    %unused = arith.addi %index, %index : tensor<512xi32>
    %froms = tt.splat %from : !tt.ptr<f32> -> tensor<512x!tt.ptr<f32>>
    %sources = tt.addptr %froms, %index : tensor<512x!tt.ptr<f32>>, tensor<512xi32>
    %tos = tt.splat %to : !tt.ptr<f32> -> tensor<512x!tt.ptr<f32>>
    %targets = tt.addptr %tos, %index : tensor<512x!tt.ptr<f32>>, tensor<512xi32>
    %data = tt.load %sources : tensor<512x!tt.ptr<f32>>
    tt.store %targets, %data : tensor<512x!tt.ptr<f32>>
    tt.return
  }
}
"""
TO_TTGIR = "--convert-triton-to-tritongpu=target=cuda:90 num-warps=2"


@pytest.fixture
def opt(tmp_path, capsys):
    def run(text, *flags):
        (file := tmp_path / "k.mlir").write_text(text)
        return main([str(file), *flags]), *capsys.readouterr()

    return run


def test_they_mix_with_ours_take_options_and_are_validated(opt):
    status, out, err = opt(TTIR, TO_TTGIR, "--dce", "--tritongpu-coalesce", "--validate", "--remarks")
    assert status == 0 and "warpsPerCTA = [2]" in out and "arith.addi" not in out and "loc(" not in out
    assert "'convert-triton-to-tritongpu' is validated; equal" in err


def test_python_has_them_by_name_and_as_objects():
    assert "arith.addi" not in tritonlite.optimize(TTIR, [Stamp(), "stock-cse"])
    build_pass("stock-canonicalize").apply(None, module := tritonlite.parse(TTIR))
    assert "tt.store" in (text := tritonlite.to_text(module)) and "arith.addi" not in text


def test_the_output_may_be_past_ttgir_but_none_of_our_passes_can_follow(opt):
    lowering = [TO_TTGIR, "--allocate-shared-memory-nv", "--tritongpu-global-scratch-memory-allocation"]
    lowering += ["--convert-triton-gpu-to-llvm"]
    assert "llvm.func @copy" in opt(TTIR, *lowering)[1]
    status, _, err = opt(TTIR, *lowering, "--cse")
    assert status == 1 and "only Triton's passes can follow" in err


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        (["--tritongpu-coalese"], 2, "did you mean '--tritongpu-coalesce'"),
        (["--coalesce"], 2, "did you mean '--tritongpu-coalesce'"),
        (["--tritongpu-pipeline=num-stages=many"], 2, "must be an integer"),
        (["--stock-canonicalize=max-iterations=3"], 1, "only with max-iterations=10"),
        (["--sccp", "--triton-release=3.3"], 1, "the IR is for Triton 3.3"),
    ],
)
def test_what_a_wheel_cannot_do_is_refused(opt, flags, status, message):
    got, out, err = opt(TTIR, *flags)
    assert (got, out) == (status, "") and message in err


def test_tritons_own_error_has_the_line_of_our_file(opt):
    status, _, err = opt(TTIR.replace("end = 512", "end = 511"), "--sccp")
    assert status == 1 and "failed to read this module" in err and re.search(r'k\.mlir"?:4:', err)


def test_a_crash_is_replayed_from_what_triton_printed_and_names_its_pass(opt, tmp_path):
    """No release takes a module without a count of warps through this pass."""
    trailer = '{-#\n external_resources: { mlir_reproducer: {\n pipeline: "builtin.module(%s)",\n verify_each: true } }\n#-}\n'
    pipeline = "cse, canonicalize{  max-iterations=10 top-down=true}, tritongpu-coalesce"
    printed = f"python: an assertion\n{TTIR}{trailer % pipeline}Traceback (most recent call last):\n"
    status, out, err = opt(printed, "--run-reproducer", "-o", str(tmp_path / "out"))
    assert (status, out) == (1, "") and not (tmp_path / "out").exists()
    assert "crashed" in err and "in its pass 'tritongpu-coalesce'" in err and "mlir_reproducer" not in err
    assert opt(printed.replace(", tritongpu-coalesce", ""), "--run-reproducer")[0] == 0


def test_a_real_log_is_clean_until_a_fault_is_planted(opt, tmp_path):
    script = """
    from support.hooked_kernels import accumulate
    accumulate.warmup(MockTensor(tl.int8), MockTensor(tl.bfloat16), MockTensor(tl.float32), 1000, "", grid=(1,), num_stages=1)
    """
    log = run_script(tmp_path, script, MLIR_ENABLE_DUMP="1").stderr
    head, banner, tail = log.partition(
        "(tritongpu-F32DotTC)" if "(inline)" in log else ": tritongpu-F32DotTC"
    )
    status, out, err = opt(head + banner + tail.replace("arith.addf", "arith.subf"), "--bisect")
    assert status == 1 and f"@accumulate (Triton {RELEASE}): 'tritongpu-coalesce' broke it" in out, err
