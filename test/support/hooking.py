"""A stand-in driver that names the target, so that the hook's tests compile with no GPU."""

import os
import subprocess
import sys
import textwrap
import warnings

import pytest
import triton.language as tl
from triton.runtime import driver
from triton.runtime.jit import JITFunction, MockTensor

from support import hooked_kernels
from support.real_triton import HOPPER
from tritonlite import hook
from tritonlite.hook import rewriting


class NoCard:
    def get_current_device(self):
        return 0

    def get_current_stream(self, device):
        return 0

    def get_current_target(self):
        return HOPPER


@pytest.fixture
def fresh_hook(tmp_path, monkeypatch):
    """Empty caches, and any failure of the hook is an error."""
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(driver, "_active", NoCard())
    forget_kernels()
    with warnings.catch_warnings():
        warnings.simplefilter("error", hook.HookWarning)
        yield
    hook.disable()


def forget_kernels():
    """As a new process would have."""
    for kernel in vars(hooked_kernels).values():
        if isinstance(kernel, JITFunction):
            kernel.device_caches.clear()


def warmed(kernel=hooked_kernels.widen, **options):
    return kernel.warmup(MockTensor(tl.int8), MockTensor(tl.bfloat16), grid=(1,), **options)


def kept(kernel):
    report = kernel.metadata.tritonlite_report
    return report["candidates"][report["chosen"]]


def edit_text(monkeypatch, edit):
    """In place of the passes."""
    monkeypatch.setattr(rewriting, "optimize_inside_triton", lambda text, *_: edit(text))


def with_bad_assembly(text):
    bad = '%bad = tt.elementwise_inline_asm "nonsense $0;" {constraints = "=r", packed_element = 1 : i32, pure = false} -> i32\n'
    return text.replace("tt.return", bad + "tt.return")


PRELUDE = """
import triton, triton.language as tl
from triton.runtime.jit import MockTensor
from support.hooked_kernels import Boom, Stamp, widen
from support.hooking import NoCard
from tritonlite import hook
triton.runtime.driver.set_active(NoCard())
widened = lambda: widen.warmup(MockTensor(tl.int8), MockTensor(tl.bfloat16), grid=(1,))
"""


def run_script(folder, script, under=(), **environment):
    """In a new process, with caches of its own."""
    command = list(under)
    if script is not None:
        (file := folder / "script.py").write_text(PRELUDE + textwrap.dedent(script))
        command += [sys.executable, file]
    caches = {"TRITON_CACHE_DIR": str(folder / "triton"), "TORCHINDUCTOR_CACHE_DIR": str(folder / "inductor")}
    environment |= caches | {"PYTHONPATH": os.pathsep.join(sys.path)}
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, timeout=240)
    assert done.returncode == 0, done.stderr
    return done
