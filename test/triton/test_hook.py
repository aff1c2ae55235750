"""The hook under real Triton. A stand-in driver names the target, so `warmup` compiles with no GPU."""

from pathlib import Path

import pytest
import triton

from support.hooked_kernels import Boom, Stamp, copy_tile, gluon_clear, widen
from support.hooking import edit_text, fresh_hook, warmed, with_bad_assembly
from support.real_triton import HOPPER, RELEASE
from tritonlite import hook
from tritonlite.hook import rewriting

pytestmark = pytest.mark.usefixtures(fresh_hook.__name__)


def ttgir(**options):
    return warmed(**options).asm["ttgir"]


@pytest.mark.parametrize("cache", ["in memory", "on disk"])
def test_a_warm_cache_never_serves_another_setting(cache):
    seen = {}
    for word in [None, "first", "second", None, "first"]:
        hook.enable(Stamp(word)) if word else hook.disable()
        if cache == "on disk":
            widen.device_caches.clear()
        kernel = warmed()
        assert [w for w in ("first", "second") if f'"{w}"' in kernel.asm["ttgir"]] == ([word] if word else [])
        assert seen.setdefault(word, kernel.hash) == kernel.hash
    assert len(set(seen.values())) == 3


def test_the_key_follows_our_own_code(monkeypatch):
    hook.enable("cse")
    before = warmed().hash
    monkeypatch.setattr(hook.settings, "product_digest", lambda: "edited")
    hook.enable("cse")
    assert warmed().hash != before


@pytest.mark.parametrize("kernel", [widen, gluon_clear], ids=["triton", "gluon"])
def test_a_users_pass_runs_with_ours(kernel):
    hook.enable(["fast-convert", Stamp()])
    result = warmed(kernel)
    assert "stamped" in result.asm["ttgir"]
    assert ("fma.rn.bf16x2" in result.asm["ptx"]) == (kernel is widen)
    assert result.metadata.tritonlite == "rewritten"


def test_a_launch_outranks_a_kernel_name_which_outranks_the_default():
    hook.enable(Stamp("default"), kernels={"gluon_*": None, "wid?n": Stamp("named")})
    assert '"named"' in ttgir()
    assert '"launch"' in ttgir(ir_override=hook.choice(Stamp("launch")))
    assert "test.stamp" not in ttgir(ir_override=hook.choice(None))
    assert "test.stamp" not in ttgir(kernel=gluon_clear)


def test_the_autotuner_gets_one_kernel_per_pipeline():
    hook.enable(None)
    base = [triton.Config({}, num_warps=2)]
    configs = hook.configs(base, [None, "fast-convert"])
    tuned = triton.autotune(configs, key=[], do_bench=min)(widen)
    assert ["inline_asm" in kernel.asm["ttgir"] for kernel in warmed(tuned)] == [False, True]
    assert str(configs[1]).endswith("pipeline: fast-convert") and base[0].ir_override is None
    assert len(set(hook.configs(base))) == len(hook.REWRITES)


def test_the_pipeline_is_told_the_exact_release(monkeypatch):
    told = []
    monkeypatch.setattr(
        rewriting, "optimize_inside_triton", lambda text, _, release: told.append(release) or text
    )
    hook.enable("cse")
    assert warmed().metadata.tritonlite == "unchanged"
    assert told == [RELEASE]


@pytest.mark.parametrize("pipeline", ["optimize", ["optimize"], "builtin.module(optimize)"])
def test_a_kernel_with_no_work_for_optimize_is_not_parsed(monkeypatch, pipeline):
    edit_text(monkeypatch, lambda text: pytest.fail("it was parsed"))
    hook.enable(pipeline)
    assert warmed().metadata.tritonlite == "unchanged"


def test_descriptor_metadata_follows_the_rewrite(monkeypatch):
    def swizzles():
        source = triton.compiler.ASTSource(
            copy_tile, dict.fromkeys(["source", "target"], "tensordesc<fp16[64, 64]>")
        )
        return [meta["swizzle"] for meta in triton.compile(source, HOPPER).metadata.tensordesc_meta]

    assert swizzles() == [3, 3]
    edit_text(monkeypatch, lambda text: text.replace("swizzlingByteWidth = 128", "swizzlingByteWidth = 64"))
    hook.enable("cse")
    assert swizzles() == [2, 2]


@pytest.mark.parametrize("installed", ["before", "after"])
def test_another_stages_hook_keeps_working(installed, monkeypatch):
    lowered = []

    def theirs(backend=None, stages=None, *_):
        if stages is None:
            return "their key", "their hash"
        lower = stages["llir"]
        stages["llir"] = lambda module, metadata: lowered.append(str(module)) or lower(module, metadata)
        return None

    if installed == "after":
        hook.enable(Stamp())
    monkeypatch.setattr(triton.knobs.runtime, "add_stages_inspection_hook", theirs)
    if installed == "before":
        hook.enable(Stamp())
    warmed()
    hook.disable()
    warmed()
    assert ["stamped" in text for text in lowered] == [True, False]


@pytest.mark.parametrize("failing", ["pass", "parser", "assembler"])
def test_a_failure_warns_each_time_and_compiles_unchanged(failing, monkeypatch):
    stock = warmed()
    if failing == "parser":
        edit_text(monkeypatch, lambda text: text.replace("tt.store", "tt.nonsense"))
    if failing == "assembler":
        edit_text(monkeypatch, with_bad_assembly)
    hook.enable(Boom())
    with pytest.warns(hook.HookWarning, match="'boom' failed on kernel 'widen'") as caught:
        kernel, _ = warmed(), warmed(num_warps=8)
    assert len(caught) == 2
    assert kernel.metadata.tritonlite == "failed"
    assert all(kernel.asm[stage] == stock.asm[stage] for stage in ("ttgir", "llir", "ptx"))


def test_a_bad_pipeline_is_refused_at_once_and_changes_nothing():
    hook.enable(Stamp())
    with pytest.raises(ValueError, match="no-such-pass"):
        hook.enable("no-such-pass")
    assert "stamped" in ttgir()


def test_a_users_own_ir_override_still_wins(tmp_path):
    file = Path(tmp_path, "mine.ttgir")
    file.write_text(ttgir().replace("module attributes {", "module attributes {test.mine, "))
    hook.enable(Stamp())
    kernel = warmed(ir_override=str(file))
    assert "test.mine" in kernel.asm["ttgir"] and kernel.metadata.tritonlite == "unchanged"
