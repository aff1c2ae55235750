"""Digests for cache keys. That of a user's pass is of its code as loaded: its file may have changed."""

from __future__ import annotations

import hashlib
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any, cast

from tritonlite.version import VERSION

_ADDRESS = re.compile(r" at 0x[0-9a-f]+")
_BOOKKEEPING = re.compile("_abc_impl|__(dict|weakref|slotnames|firstlineno|doc|annotat.*|dataclass.*)__")
"""Members of a class that say nothing of what it does, and may differ between processes."""


def hashed(*parts: str | bytes) -> str:
    encoded = (part.encode(errors="backslashreplace") if isinstance(part, str) else part for part in parts)
    return hashlib.sha256(b"\0".join(encoded)).hexdigest()[:20]


@cache
def product_digest() -> str:
    """The version does not move when a checkout is edited, so the code counts too."""
    # An editable install keeps these three apart. Finding them does not import them.
    specs = (find_spec(name) for name in ("tritonlite", "tritonlite.dialects", "tritonlite.passes"))
    roots = {Path(spec.origin).resolve().parent for spec in specs if spec and spec.origin}
    files = {file for root in roots for file in root.rglob("*.py")}
    return hashed(VERSION, *sorted(hashed(file.name, file.read_bytes()) for file in files))


def fingerprint(step: object) -> str:
    """Of an object's fields and its class's code, and of every closure and global that this code names."""
    return hashed(*_SourceWalk(type(step).__module__.partition(".")[0]).parts(step))


class _SourceWalk:
    def __init__(self, own_package: str) -> None:
        self._own_package = own_package
        self._seen: dict[int, object] = {}

    def _is_library(self, module: str | None) -> bool:
        """A library stands for its code by its version."""
        package = (module or "").partition(".")[0]
        if package in sys.stdlib_module_names or package in ("xdsl", "tritonlite"):
            return package != "__main__"
        folders = Path(getattr(sys.modules.get(package), "__file__", None) or "").parts
        return package != self._own_package and not {"site-packages", "dist-packages"}.isdisjoint(folders)

    def parts(self, value: Any) -> Iterator[str]:
        kind = cast("type[object]", type(value))
        yield kind.__qualname__
        if isinstance(value, str | bytes | int | float | None):
            yield repr(value)
        elif isinstance(value, set | frozenset):
            yield from sorted(
                hashed(*_SourceWalk(self._own_package).parts(item)) for item in cast(Any, value)
            )
        elif isinstance(value, tuple):
            yield from self._all(cast("tuple[object, ...]", value))
        elif id(value) in self._seen:
            yield str(list(self._seen).index(id(value)))
        else:
            self._seen[id(value)] = value
            yield from self._all(self._contents(value))

    def _all(self, values: Iterable[object]) -> Iterator[str]:
        for value in values:
            yield from self.parts(value)
        yield "end"

    def _contents(self, value: Any) -> Iterable[object]:
        kind = cast("type[object]", type(value))
        if isinstance(value, list):
            return cast("list[object]", value)
        if isinstance(value, Mapping):
            return cast("Mapping[object, object]", value).items()
        if isinstance(value, CodeType):
            return value.co_code, value.co_consts, value.co_names, value.co_varnames, value.co_exceptiontable
        if isinstance(value, ModuleType):
            return value.__name__, _version(value.__name__)
        if isinstance(value, type | FunctionType) and self._is_library(value.__module__):
            return value.__module__, value.__qualname__, _version(value.__module__)
        if isinstance(value, FunctionType):
            return self._of_function(value)
        if isinstance(value, type):
            members = sorted(item for item in vars(value).items() if not _BOOKKEEPING.fullmatch(item[0]))
            return value.__qualname__, value.__bases__, *members
        if isinstance(value, partial):
            return cast(Any, value).func, value.args, value.keywords
        if isinstance(value, MethodType):
            return value.__func__, value.__self__
        if held := [getattr(value, name) for name in ("__wrapped__", "fget", "func") if hasattr(value, name)]:
            return held
        if self._is_library(kind.__module__) and not hasattr(value, "__dataclass_fields__"):
            return [_ADDRESS.sub("", repr(value))]
        return kind, value.__getstate__()

    def _of_function(self, function: FunctionType) -> Iterator[object]:
        yield from (function.__code__, function.__defaults__, function.__kwdefaults__)
        names = sorted(set(_names_in(function.__code__)))
        used = [function.__globals__[name] for name in names if name in function.__globals__]
        used += [cell.cell_contents for cell in function.__closure__ or () if cell != CellType()]
        for value in used:  # it grows by what the code may read of a user's module
            yield value
            if isinstance(value, ModuleType) and not self._is_library(value.__name__):
                found = (vars(value)[name] for name in names if name in vars(value))
                used += [each for each in found if not any(each is known for known in used)]


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)


def _version(module: str) -> str:
    return str(getattr(sys.modules.get(module.partition(".")[0]), "__version__", ""))
