"""Lifts functions out of a package's archive, so that they run without the rest of the package.

Each function keeps its text and its `triton.jit`. Imports, autotuners and heuristics are left behind.
"""

from __future__ import annotations

import ast
import tarfile
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from tritonlite.tools.bench_libraries.sources import KernelSource

_IMPORTS = """\
from __future__ import annotations
import math, torch, triton
import triton.language as tl
from tritonlite.tools.bench_libraries.surroundings import *"""


class LiftingError(Exception):
    pass


def heading(source: KernelSource) -> str:
    """The first line of a lifted file, by which one of another version or recipe is told."""
    return f"# Other people's work, under their licence. Lifted from {source}\n"


def lift(archive: Path, source: KernelSource) -> str:
    """A module of the entry points and the functions that they name. The first file to define a name wins."""
    functions: dict[str, tuple[ast.FunctionDef, str]] = {}
    for file in source.files:
        for function, text in _functions(_member(archive, file)):
            functions.setdefault(function.name, (function, text))
    if missing := [name for name in source.entry_points if name not in functions]:
        raise LiftingError(f"{archive.name} does not define {', '.join(missing)}")
    wanted, unvisited = set[str](), list(source.entry_points)
    while unvisited:
        if (name := unvisited.pop()) in functions and name not in wanted:
            wanted.add(name)
            unvisited += _names(functions[name][0].body)
    texts = [text for name, (_, text) in functions.items() if name in wanted]
    return heading(source) + "\n\n\n".join([_IMPORTS, *texts, *source.bindings]) + "\n"


def _member(archive: Path, file: str) -> str:
    try:
        if archive.suffix == ".whl":
            with zipfile.ZipFile(archive) as wheel:
                return wheel.read(file).decode()
        with tarfile.open(archive) as sdist:
            member = sdist.extractfile(f"{archive.name.removesuffix('.tar.gz')}/{file}")
            if member is None:
                raise KeyError(file)
            return member.read().decode()
    except KeyError:
        raise LiftingError(f"{archive.name} has no file {file}") from None
    except (zipfile.BadZipFile, tarfile.TarError, EOFError) as error:
        raise LiftingError(f"{archive} is damaged; delete it to fetch it again") from error


def _functions(module: str) -> Iterator[tuple[ast.FunctionDef, str]]:
    lines = module.split("\n")
    for node in ast.parse(module).body:
        if isinstance(node, ast.FunctionDef):
            decorators = [f"@{ast.unparse(decorator)}" for decorator in node.decorator_list]
            kept = [decorator for decorator in decorators if decorator.startswith("@triton.jit")]
            yield node, "\n".join(kept + lines[node.lineno - 1 : node.end_lineno])


def _names(body: Iterable[ast.stmt]) -> list[str]:
    return [node.id for statement in body for node in ast.walk(statement) if isinstance(node, ast.Name)]
