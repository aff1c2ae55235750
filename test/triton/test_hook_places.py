"""`at=`: a user's passes between two of Triton's."""

import logging
import sys
from dataclasses import dataclass

import pytest
import triton.language as tl
from triton.runtime.jit import MockTensor
from xdsl.passes import ModulePass

from support.hooked_kernels import Boom, Stamp, gemm, gluon_clear, widen
from support.hooking import fresh_hook, run_script, warmed
from tritonlite import hook, to_text

pytestmark = pytest.mark.usefixtures(fresh_hook.__name__)
SEEN = "seen by the spy"


@dataclass(frozen=True)
class Spy(ModulePass):
    name = "spy"

    def apply(self, ctx, op):
        logging.getLogger(SEEN).warning(to_text(op))


@pytest.fixture
def seen(caplog):
    return lambda: [record.message for record in caplog.records if record.name == SEEN]


def pipelined():
    return gemm.warmup(MockTensor(tl.int8), MockTensor(tl.bfloat16), MockTensor(tl.float32), 256, grid=(1,))


@pytest.mark.parametrize(
    ("at", "has", "lacks"),
    [
        ("before:inline", "tt.call", "#ttg."),
        ("ttir", "tt.dot", "#ttg."),
        ("before:tritongpu-pipeline", "loop.stage", "ttg.async_copy"),
        ("after:tritongpu-pipeline", "ttg.async_copy", "cf.br"),
        ("before:convert-triton-gpu-to-llvm", "allocation.offset", "scf.for"),
    ],
)
def test_a_pass_sees_the_ir_of_its_place_once(seen, at, has, lacks):
    hook.enable([Spy(), Stamp()], at=at)
    kernel = pipelined()
    (text,) = seen()
    assert has in text and lacks not in text
    assert kernel.metadata.tritonlite == "rewritten" and "cp.async" in kernel.asm["ptx"]
    assert ("stamped" in kernel.asm["ttgir"]) == ("llvm" not in at)


def test_a_pass_that_changes_nothing_leaves_stock_tritons_kernel():
    stock = pipelined()
    hook.enable(Spy(), at="before:tritongpu-pipeline")
    kernel = pipelined()
    assert kernel.metadata.tritonlite == "unchanged" and kernel.hash != stock.hash
    assert kernel.asm["ptx"] == stock.asm["ptx"]


def test_each_place_has_a_key_of_its_own_and_counts_repeats_across_stages(seen):
    hashes = []
    for at in [None, "ttir", "before:canonicalize", "after:canonicalize", "after:canonicalize#2", "ttir"]:
        hook.enable(Spy(), at=at)
        widen.device_caches.clear()
        hashes.append(warmed().hash)
    assert len(set(hashes)) == 5 and hashes[1] == hashes[-1]
    assert ["#ttg." in text for text in seen()] == [True, False, False, False, True]


def test_optimize_stays_at_the_end_and_a_launch_may_name_a_place(seen):
    hook.enable([Spy(), "optimize"], at="before:tritongpu-pipeline")
    assert "inline_asm" in pipelined().asm["ttgir"] and not any("inline_asm" in text for text in seen())
    warmed(ir_override=hook.choice(Spy(), at="after:inline"))
    assert "@widen" in seen()[-1] and "#ttg." not in seen()[-1]


def test_gluon_has_places_of_its_own_and_a_missed_one_is_reported(caplog):
    hook.enable(Stamp(), at="after:gluon-resolve-auto-encodings")
    assert "stamped" in warmed(gluon_clear).asm["ttgir"]
    missed = warmed().metadata
    assert (
        missed.tritonlite == "unchanged"
        and "never gets to 'after:gluon-" in missed.tritonlite_report["reason"]
    )
    hook.enable(Stamp(), at="ttir")
    assert "it has no TTIR" in warmed(gluon_clear).metadata.tritonlite_report["reason"]
    assert "kernel 'gluon_clear': it has no TTIR" in caplog.text


@pytest.mark.parametrize("at", ["before:tritongpu-coalesce", "after:convert-scf-to-cf"])
def test_a_failure_falls_back_on_tritons_kernel(at):
    stock = warmed().asm["ptx"]
    hook.enable(Boom(), at=at)
    with pytest.warns(hook.HookWarning, match=f"'boom at {at}' failed.*no luck"):
        assert warmed().asm["ptx"] == stock


@pytest.mark.parametrize(
    ("at", "message"),
    [
        ("before:tritongpu-pipline", "(?s)did you mean 'tritongpu-pipeline'.*tritongpu-coalesce"),
        ("tritongpu-pipeline", "(?s)a place is 'ttir', 'before:PASS' or .*tritongpu-coalesce"),
        ("after:convert-triton-gpu-to-llvm", "no longer TTGIR"),
    ],
)
def test_a_wrong_place_is_refused_at_once(at, message):
    with pytest.raises(ValueError, match=message):
        hook.enable(Stamp(), at=at)
    assert hook.patches.active() is None


def test_the_command_takes_a_pipeline_a_file_of_passes_and_a_place(tmp_path):
    (tmp_path / "mine.py").write_text(
        "from support.hooked_kernels import Stamp\nclass Mine(Stamp):\n    name = 'mine'\n"
    )
    command = [sys.executable, "-m", "tritonlite.tools.hook", "--load", tmp_path / "mine.py"]
    command += ["-p", "mine{word=early}", "--at", "before:tritongpu-pipeline", "--"]
    done = run_script(tmp_path, "print(widened().asm['ttgir'], hook.summary())", under=command)
    assert '"early"' in done.stdout
    assert "rewritten: kept mine{word=early} at before:tritongpu-pipeline\n" in done.stderr
