"""A stand-in driver that names the target, so that the hook's tests compile with no GPU."""

import warnings

import pytest
from triton.runtime import driver
from triton.runtime.jit import JITFunction

from support import hooked_kernels
from support.real_triton import HOPPER
from tritonlite import hook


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
