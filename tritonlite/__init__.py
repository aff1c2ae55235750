"""An MLIR-style pass pipeline for Triton's GPU IR. Nothing heavy is imported until it is used."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING

from tritonlite.version import VERSION

if TYPE_CHECKING:
    from tritonlite import hook, passes
    from tritonlite.api import optimize, parse, to_text
    from tritonlite.diagnostics import TritonliteError, TritonliteWarning
    from tritonlite.hook.simulation import simulate
    from tritonlite.passes.registry import load_passes, register_pass

__version__ = VERSION
__all__ = [
    "TritonliteError",
    "TritonliteWarning",
    "hook",
    "load_passes",
    "optimize",
    "parse",
    "passes",
    "register_pass",
    "simulate",
    "to_text",
]

_HOMES = {
    "optimize": "api",
    "parse": "api",
    "to_text": "api",
    "TritonliteError": "diagnostics",
    "TritonliteWarning": "diagnostics",
    "simulate": "hook.simulation",
    "load_passes": "passes.registry",
    "register_pass": "passes.registry",
}


def __getattr__(name: str) -> object:
    if name in _HOMES:
        return getattr(import_module(f"tritonlite.{_HOMES[name]}"), name)
    if name in ("hook", "passes", "dialects", "execute", "layout"):
        return import_module(f"tritonlite.{name}")
    raise AttributeError(f"module 'tritonlite' has no attribute '{name}'")
