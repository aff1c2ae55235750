"""The hook compiles candidates, and steps down from those that would be slower or would not fit."""

import re
from dataclasses import dataclass, replace

import pytest
import triton
import triton.language as tl
from triton.backends.nvidia.compiler import CUDABackend
from triton.runtime.jit import MockTensor

from support.hooked_kernels import Stamp, gemm
from support.hooking import fresh_hook, kept
from tritonlite import hook
from tritonlite.hook import lowering, policy, resources, rewriting
from tritonlite.passes.base import TtirPass

pytestmark = pytest.mark.usefixtures(fresh_hook.__name__)
LIMIT = 227 * 1024


def build(weights=tl.int8, **options):
    return gemm.warmup(
        MockTensor(weights), MockTensor(tl.bfloat16), MockTensor(tl.float32), 1024, grid=(1,), **options
    )


@pytest.fixture
def assembled(monkeypatch):
    """The PTX of every run of ptxas."""
    seen, stock = [], CUDABackend.make_cubin
    monkeypatch.setattr(
        CUDABackend, "make_cubin", lambda self, ptx, *rest: seen.append(ptx) or stock(self, ptx, *rest)
    )
    return seen


@pytest.fixture
def every_form_gains(monkeypatch):
    monkeypatch.setattr(policy, "estimated_gain", lambda *_: policy.Gain(1.2, 1.2, 1.2))


def spill(monkeypatch, *which):
    """Says of the candidates with these indices that they spill. The baseline is 0."""
    count = iter(range(10))

    def resources_of(*arguments, **named):
        return replace(resources.resources_of(*arguments, **named), stack_bytes=512 * (next(count) in which))

    monkeypatch.setattr(lowering, "resources_of", resources_of)


def offer(monkeypatch, *counts):
    asked = []

    def ttir_variants(text, release, **options):
        asked.append(options)
        yield from (rewriting.Variant(text, warps, stages, ("widen-k",)) for warps, stages in counts)

    monkeypatch.setattr(rewriting, "ttir_variants", ttir_variants)
    return asked


@pytest.mark.parametrize(("spilling", "level"), [((), "all"), ((1,), "mild"), ((1, 2), "none")])
@pytest.mark.usefixtures("every_form_gains")
def test_it_steps_down_past_spills_and_compiles_nothing_twice(spilling, level, monkeypatch, assembled):
    offer(monkeypatch)
    spill(monkeypatch, *spilling)
    hook.enable()
    kernel = build()
    assert kept(kernel)["rewrites"] == level
    # Triton's own kernel races, so the repairs alone come last.
    assert len(set(assembled)) == len(assembled) == 2 + len(spilling)
    assert kernel.asm["ptx"] == assembled[-1]
    assert ("inline_asm" in kernel.asm["ttgir"]) == (level != "none")
    assert kernel.metadata.tritonlite_report["reason"].count("it spills: 512") == len(spilling)
    gemm.device_caches.clear()
    assembled.clear()
    assert build().metadata.tritonlite_report == kernel.metadata.tritonlite_report and not assembled


@pytest.mark.parametrize("maxnreg", [None, 64])
def test_resources_are_what_ptxas_reports(maxnreg, monkeypatch, capsys):
    monkeypatch.setattr(triton.knobs.nvidia, "dump_ptxas_log", True)
    hook.enable("optimize{rewrites=none}")
    kernel = build(BN=64, BK=128, maxnreg=maxnreg)
    log, found = capsys.readouterr().out, kept(kernel)["resources"]
    assert (
        f"Used {found['registers']} registers" in log and f" {found['stack_bytes']} bytes stack frame" in log
    )
    assert found["serialized"] == ("are serialized" in log) == bool(maxnreg)
    assert found["shared_bytes"] == kernel.metadata.shared


@pytest.mark.usefixtures("every_form_gains")
def test_a_variants_warps_and_stages_reach_the_launcher(monkeypatch):
    asked = offer(monkeypatch, (8, 2))
    hook.enable(reorder=True)
    kernel = build(BM=128)
    assert asked == [{"capability": 90, "num_warps": 4, "num_stages": 3, "reorder": True}]
    assert kernel.packed_metadata[0] == 8 and kernel.metadata.num_stages == 2
    assert ".reqntid 256" in kernel.asm["ptx"] and kept(kernel)["ttir_passes"] == ["widen-k"]


@pytest.mark.usefixtures("every_form_gains")
def test_a_variant_that_does_not_fit_is_never_assembled(monkeypatch, assembled):
    offer(monkeypatch, (4, 40), (4, 2))
    hook.enable()
    kernel = build()
    assert kernel.metadata.num_stages == 2 and len(assembled) == 2
    assert "bytes of shared memory" in kernel.metadata.tritonlite_report["reason"]


def test_at_most_three_kernels_are_assembled_for_one_that_does_not_race(monkeypatch, assembled):
    offer(monkeypatch, (4, 2), (4, 4), (4, 5))
    spill(monkeypatch, 1, 2, 3)
    hook.enable()
    assert kept(build(tl.bfloat16))["rewrites"] == "none" and len(assembled) == 3


@pytest.mark.parametrize("failing", ["our pass", "Triton"])
@pytest.mark.usefixtures("every_form_gains")
def test_a_failed_variant_is_reported_and_the_other_rewrites_stay(failing, monkeypatch):
    def ttir_variants(*_, **__):
        yield 1 / 0 if failing == "our pass" else rewriting.Variant("nonsense", 4, 3, ("widen-k",))

    monkeypatch.setattr(rewriting, "ttir_variants", ttir_variants)
    hook.enable()
    with pytest.warns(hook.HookWarning, match="without the step that failed"):
        kernel = build()
    assert kernel.metadata.tritonlite == "failed"
    assert (kept(kernel)["rewrites"], kept(kernel)["ttir_passes"]) == ("all", [])


def test_named_ttir_passes_run_before_layouts_are_chosen():
    seen = []

    @dataclass(frozen=True)
    class Early(TtirPass):
        name = "early"

        def run(self, module):
            seen.append({op.name for op in module.walk()})
            Stamp("early").apply(None, module)

    hook.enable(["fast-convert", Early()])
    text = build().asm["ttgir"]
    assert '"early"' in text and "inline_asm" in text and len(seen) == 1 and "tt.dot" in seen[0]


@pytest.mark.parametrize("where", ["num_stages", "STAGES"])
def test_a_kernel_that_is_too_large_gets_the_most_stages_that_fit(where, caplog, monkeypatch):
    monkeypatch.setattr(hook.stages, "_warned", set())
    sizes = {"weights": tl.bfloat16, "BK": 256}
    hook.enable()
    kernel = build(**sizes, **{where: 9})
    assert kernel.metadata.shared <= LIMIT and kernel.metadata.tritonlite_report["fitted_from_stages"] == 9
    stages = kept(kernel)["num_stages"]
    assert re.search(f"'gemm': {stages} stages fit", caplog.text)
    hook.disable()
    assert build(**sizes, **{where: stages + 1}).metadata.shared > LIMIT


def test_a_rewrite_that_never_fits_gives_way_to_stock(monkeypatch):
    kind = "!ttg.memdesc<262144xi8, #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}>, #ttg.shared_memory, mutable>"
    grown = f"%big = ttg.local_alloc : () -> {kind}\nttg.local_dealloc %big : {kind}\n"
    monkeypatch.setattr(
        rewriting, "optimize_inside_triton", lambda text, *_: text.replace("tt.return", grown + "tt.return")
    )
    hook.enable("cse")
    with pytest.warns(hook.HookWarning, match="bytes of shared memory"):
        kernel = build(num_stages=2)
    assert kernel.metadata.shared <= LIMIT and kernel.metadata.num_stages == 2


@pytest.mark.parametrize("ours", ["refuses", "accepts"])
def test_a_kernel_that_triton_refuses_gets_tritons_error(ours, monkeypatch):
    lowered = []

    def refuse(*_):
        lowered.append(1)
        raise RuntimeError("Triton's own")

    monkeypatch.setattr(CUDABackend, "make_llir", refuse)
    monkeypatch.setattr(
        rewriting, "optimize_inside_triton", lambda text, *_: 1 / 0 if ours == "refuses" else text
    )
    hook.enable()
    with pytest.raises(RuntimeError, match="Triton's own"):
        build()
    assert len(lowered) == 1
