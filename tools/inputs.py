"""From command-line words to dumps, releases and modules."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from xdsl.dialects.builtin import ModuleOp

from tritonlite.reading import read_module
from tritonlite.release import Release
from tritonlite.syntax.files import read_file
from tritonlite.syntax.logs import single_module
from tritonlite.tools.console import UsageError


def dumps_under(given: Sequence[str | Path], suffixes: Sequence[str] = (".ttgir",)) -> list[Path]:
    """Each file as it is, and the dumps anywhere inside each folder. Raises `OSError` and `UsageError`."""
    paths: list[Path] = []
    for top in map(Path, given):
        top.stat()
        inside = (path for path in top.rglob("*") if path.suffix in suffixes and not path.is_dir())
        paths += sorted(inside) if top.is_dir() else [top]
    if not paths:
        raise UsageError(f"there is no {', '.join(suffixes)} file under {', '.join(map(str, given))}")
    return list(dict.fromkeys(paths))


def release_option(name: str | None) -> Release | None:
    try:
        return None if name is None else Release.named(name)
    except ValueError as failure:
        raise UsageError(failure) from None


def release_of_folder(dump: Path) -> Release | None:
    """The release that the dump's folder is named after, as `triton-3.6.0` is."""
    with suppress(ValueError):
        return Release.named(dump.parent.name)
    return None


def read_dump(path: str | Path, release: Release | None = None) -> ModuleOp:
    return read_module(single_module(read_file(str(path))), release)
