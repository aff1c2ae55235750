"""Text in, text out: the functions that `tritonlite` exports."""

from __future__ import annotations

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from tritonlite.diagnostics import SourceFile
from tritonlite.driver.logs import single_module
from tritonlite.driver.pipeline import Options, run_for_text
from tritonlite.driver.reading import read_module
from tritonlite.passes.building import Pipeline, build_passes
from tritonlite.release import Release
from tritonlite.syntax.printer import module_text


def _file(text: str) -> SourceFile:
    return single_module(SourceFile("<input>", text))


def _release(name: str | Release | None) -> Release | None:
    return None if name is None else Release.named(name)


def parse(text: str, release: str | Release | None = None) -> ModuleOp:
    """Reads and verifies TTGIR. Raises `TritonliteError`."""
    return read_module(_file(text), _release(release))


def to_text(module: Operation) -> str:
    """Prints a module for the release that it was read for."""
    return module_text(module)


def optimize(text: str, pipeline: Pipeline = "optimize", release: str | Release | None = None) -> str:
    """Text in, text out. `pipeline` is a string as for `-p`, a pass, or a list of both."""
    return run_for_text(_file(text), build_passes(pipeline), Options(release=_release(release)))
