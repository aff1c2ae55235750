"""Turns the hook on in a process whose environment asks for it, at the moment that it imports Triton.

Python gets here through `tritonlite-hook.pth`, or through `site/sitecustomize.py` on `PYTHONPATH`.
"""

from __future__ import annotations

import os
import sys
from importlib.util import find_spec

from tritonlite.imports import after_import

HOOK_VARIABLE = "TRITONLITE_HOOK"
PIPELINE_VARIABLE, AT_VARIABLE, LOAD_VARIABLE = "TRITONLITE_PIPELINE", "TRITONLITE_AT", "TRITONLITE_LOAD"

_OFF, _ON, _OPTIONS = {"", "0", "off", "false"}, {"1", "on", "true"}, {"tune", "reorder"}
# Inductor can find a cached graph before it imports Triton.
_TRIGGERS = ("triton", "torch._inductor.codecache", "torch._inductor.async_compile")
_options: set[str] = set()


def start() -> None:
    words = set(os.environ.get(HOOK_VARIABLE, "").lower().replace(",", " ").split())
    if unknown := words - _OFF - _ON - _OPTIONS:
        _stay_off(f"{HOOK_VARIABLE} has '{min(unknown)}'; it takes 1, 0, tune, reorder or tune,reorder")
    elif words and not words & _OFF:
        _options.update(words & _OPTIONS)
        for name in _TRIGGERS:
            after_import(name, _enable)
        if "triton" in sys.modules:
            _enable()


def _enable() -> None:
    """It may be called within any of those imports, and again as each one ends."""
    if "triton" not in sys.modules:
        if find_spec("triton") is None:
            return
        __import__("triton")
    if hasattr(sys.modules["triton"], "compile"):
        from tritonlite import hook

        if not hook.patches.has_been_set():
            hook.patches.activate(None)  # a loaded file may import what calls this function again
            try:
                _enable_as_the_variables_say()
            except (OSError, ValueError) as failure:
                _stay_off(failure)
        hook.inductor.follow()


def _enable_as_the_variables_say() -> None:
    from tritonlite import hook

    for path in filter(None, os.environ.get(LOAD_VARIABLE, "").split(os.pathsep)):
        from tritonlite.driver.pass_files import load_or_explain

        load_or_explain(path)
    pipeline, at = os.environ.get(PIPELINE_VARIABLE) or "optimize", os.environ.get(AT_VARIABLE) or None
    hook.enable(pipeline, tune="tune" in _options, reorder="reorder" in _options, at=at)


def _stay_off(reason: object) -> None:
    print(f"tritonlite: the hook stays off: {reason}", file=sys.stderr)
