"""Finds passes by name, ours, users' and Triton's."""

from __future__ import annotations

import inspect
import os
import sys
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

from xdsl.passes import ModulePass

from tritonlite.passes import PASS_NAMES, builtin_pass
from tritonlite.syntax.op import DECLARED_OPS, schema_of

ENTRY_POINT_GROUP = "tritonlite.passes"

_P = TypeVar("_P", bound=type[ModulePass])
_USER_PASSES: dict[str, type[ModulePass]] = {}


class PipelineError(ValueError):
    """The text of a pipeline names an unknown pass or option, or cannot be read."""


class TritonMissing(PipelineError, ImportError):
    """A pipeline names a pass of Triton's, and no Triton is installed."""


def register_pass(kind: _P) -> _P:
    """Lets pipelines name a user's pass. It can be used as a decorator."""
    if kind.name in PASS_NAMES:
        raise PipelineError(f"'{kind.name}' is the name of one of tritonlite's own passes")
    _USER_PASSES[kind.name] = kind
    return kind


def load_passes(path: str | Path) -> list[type[ModulePass]]:
    """Runs a Python file, which may import those beside it, and registers the passes that it defines."""
    path = Path(path)
    module = ModuleType(f"tritonlite_user_{path.stem}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module  # dataclasses look their module up
    folder = os.path.join(path.resolve().parent, "")  # the slash tells it from an entry that is there already
    sys.path.append(folder)
    try:
        exec(compile(path.read_bytes(), str(path), "exec", dont_inherit=True), vars(module))
    finally:
        sys.path.remove(folder)
    for kind in DECLARED_OPS.values():
        if kind.__module__ == module.__name__:
            schema_of(kind)  # a mistake in a declaration is its file's, not the parser's
    return _register_all(module)


def _register_all(module: ModuleType) -> list[type[ModulePass]]:
    classes: list[Any] = [kind for kind in vars(module).values() if isinstance(kind, type)]
    own = [kind for kind in classes if issubclass(kind, ModulePass) and kind.__module__ == module.__name__]
    return [register_pass(kind) for kind in own if hasattr(kind, "name") and not inspect.isabstract(kind)]


@cache
def _load_entry_points() -> None:
    from importlib.metadata import entry_points

    for entry in entry_points(group=ENTRY_POINT_GROUP):
        try:
            loaded = entry.load()
            _register_all(loaded) if isinstance(loaded, ModuleType) else register_pass(loaded)
        except Exception as failure:
            import warnings

            warnings.warn(f"the pass plugin '{entry.name}' did not load: {failure}", stacklevel=2)


def pass_names() -> list[str]:
    _load_entry_points()
    from tritonlite.passes.stock.lookup import stock_pass_names

    return [*PASS_NAMES, *sorted(_USER_PASSES), *stock_pass_names()]


def find_pass(name: str) -> type[ModulePass] | None:
    if name in PASS_NAMES:
        return builtin_pass(name)
    if name not in _USER_PASSES:
        _load_entry_points()
    if name in _USER_PASSES:
        return _USER_PASSES[name]
    from tritonlite.passes.stock.lookup import find_stock_pass

    return find_stock_pass(name)
