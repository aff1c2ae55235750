"""The hook beside child processes, overrides, dumps, the profiler and the sanitizers."""

import gc
import json
import sys
import types
from dataclasses import dataclass

import pytest
import triton
import triton.language as tl
import triton.profiler.language as proton
from triton.profiler.hooks.instrumentation import InstrumentationHook
from triton.runtime import driver
from triton.runtime.jit import MockTensor
from xdsl.passes import ModulePass

from support.hooked_kernels import Stamp, gemm, widen
from support.hooking import edit_text, fresh_hook, run_script, warmed, with_bad_assembly
from support.real_triton import HOPPER, RELEASE
from tritonlite import hook
from tritonlite.hook import policy
from tritonlite.release import since

pytestmark = pytest.mark.usefixtures(fresh_hook.__name__)
GEMM = MockTensor(tl.int8), MockTensor(tl.bfloat16), MockTensor(tl.float32), 1024
COMMAND = [sys.executable, "-m", "tritonlite.tools.hook"]


@triton.jit(repr=lambda _: "widen_i8")
def renamed(source, target):
    widen(source, target)


@triton.jit
def profiled(W, X, C, K):
    m, n = tl.arange(0, 64), tl.arange(0, 16)
    acc = tl.zeros((64, 16), tl.float32)
    proton.enter_scope("loop")
    for start in range(0, K, 64):
        w = tl.load(W + m[:, None] * K + start + m[None, :])
        acc = tl.dot(w.to(tl.bfloat16), tl.load(X + n[None, :] * K + start + m[:, None]), acc)
    proton.exit_scope("loop")
    tl.store(C + m[:, None] * 16 + n[None, :], acc)


def compiled(kernel=widen):
    kernel.device_caches.clear()
    return warmed(kernel)


def test_the_command_reaches_every_child_and_sums_up_their_kernels(tmp_path):
    script = """
        import multiprocessing, os
        from support.hooked_kernels import gemm

        def child():
            print(gemm.warmup(*map(MockTensor, [tl.int8, tl.bfloat16, tl.float32]), 1024, BK=128, grid=(1,)).metadata.tritonlite, flush=True)
            widened()
            os._exit(0)

        if __name__ == "__main__":
            for how in "spawn", "forkserver", "fork":
                (process := multiprocessing.get_context(how).Process(target=child)).start()
                process.join()
    """
    records, file, page = tmp_path / "records", tmp_path / "summary.json", tmp_path / "summary.html"
    done = run_script(
        tmp_path, script, under=[*COMMAND, "--reorder", "--summary", file, "--records", records, "--"]
    )
    assert done.stdout == "rewritten\n" * 3
    first, second = json.loads(file.read_text())["kernels"]
    assert (first["kernel"], first["compiles"], first["cache_hits"], first["reorder"]) == ("gemm", 1, 2, True)
    assert open(first["file"]).readlines()[first["line"] - 1].startswith("def gemm(")  # noqa: SIM115
    assert f"{first['races_repaired']} race" in done.stderr
    registers = f"registers {first['before']['registers']} -> {first['after']['registers']}"
    assert (second["kernel"], second["state"]) == ("widen", "unchanged")
    assert registers in done.stderr and "unchanged: it has no dot" in done.stderr
    run_script(tmp_path, None, under=[*COMMAND, "--records", records, "--summary", page])
    assert registers.replace(">", "&gt;") in page.read_text()


@pytest.mark.parametrize("name", ["renamed", "widen_i8"])
def test_a_kernel_is_known_by_its_python_name_and_by_its_repr(name):
    hook.enable(Stamp(), kernels={name: None})
    assert compiled(renamed).metadata.tritonlite == "unchanged"


def test_a_dump_is_of_the_kernel_that_runs(tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_DUMP_DIR", str(tmp_path / "dumps"))
    monkeypatch.setenv("TRITON_KERNEL_DUMP", "1")
    edit_text(monkeypatch, with_bad_assembly)
    hook.enable("cse")
    with pytest.warns(hook.HookWarning):
        kernel = compiled(renamed)
    for stage in "ttgir", "llir", "ptx":
        (dump,) = tmp_path.glob(f"dumps/*/renamed.{stage}")
        assert dump.read_text() == kernel.asm[stage] and "nonsense" not in kernel.asm[stage]


def test_an_override_wins_and_its_errors_are_the_users(tmp_path, monkeypatch):
    stock = compiled()
    for name, value in ("OVERRIDE_DIR", tmp_path), ("KERNEL_OVERRIDE", 1), ("ALWAYS_COMPILE", 1):
        monkeypatch.setenv(f"TRITON_{name}", str(value))
    folder = tmp_path / triton.runtime.cache.get_override_manager(stock.src.hash()).key
    folder.mkdir()
    hook.enable("fast-convert")
    assert compiled().metadata.tritonlite == "rewritten"
    (folder / "widen.ttgir").write_text(stock.asm["ttgir"])
    assert compiled().metadata.tritonlite == "unchanged" and compiled().asm["ptx"] == stock.asm["ptx"]
    (folder / "widen.ptx").write_text(stock.asm["ptx"].replace("ret;", "rett;"))
    with pytest.raises(triton.runtime.errors.PTXASError):
        compiled()


@pytest.mark.parametrize("stage", ["ttir", "ttgir"])
def test_a_file_of_ir_goes_through_the_pipeline(stage, tmp_path):
    (file := tmp_path / f"widen.{stage}").write_text(compiled().asm[stage])
    hook.enable("fast-convert")
    kernel = triton.compile(str(file), HOPPER)
    assert kernel.metadata.tritonlite == "rewritten"
    assert "inline_asm" in kernel.asm["ttgir"] and "fma.rn.bf16x2" in kernel.asm["ptx"]


def test_a_profile_is_of_the_rewritten_kernel(monkeypatch):
    monkeypatch.setattr(policy, "objection", lambda *_, **__: None)  # this small tile gains little
    driver.active.utils = types.SimpleNamespace(get_device_properties=lambda _: {"max_shared_mem": 232448})
    hook.enable()
    proton.enable_semantic("triton")
    plain = profiled.warmup(*GEMM, grid=(1,)).asm["ttgir"]
    (profiler := InstrumentationHook("default")).activate()
    try:
        marked = profiled.warmup(*GEMM, grid=(1,)).asm["ttgir"]
    finally:
        profiler.deactivate()
    assert marked.count("proton.record") == 2 and "proton.record" not in plain
    assert all(marked.count(op) == plain.count(op) > 0 for op in ("inline_asm", "warp_group_dot"))


@pytest.mark.skipif(RELEASE not in since("3.8"), reason="the sanitizer came with Triton 3.8")
def test_the_floating_point_sanitizers_ops_pass_through(monkeypatch):
    monkeypatch.setattr(triton.knobs.compilation, "instrumentation_mode", "fpsan")
    hook.enable(["optimize", Stamp()])
    text = gemm.warmup(*GEMM, grid=(1,)).asm["ttgir"]
    assert "stamped" in text and "tti.dot_i8" in text


def test_the_garbage_collector_stays_on_inside_a_compile():
    @dataclass(frozen=True)
    class Asks(ModulePass):
        name = "asks"

        def apply(self, ctx, op):
            Stamp(f"collecting: {gc.isenabled()}").apply(ctx, op)

    hook.enable(Asks())
    assert "collecting: True" in compiled().asm["ttgir"]
