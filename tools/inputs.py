"""From command-line words to dumps, releases and modules."""

from __future__ import annotations

import errno
import os
import stat
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from xdsl.dialects.builtin import ModuleOp

from tritonlite.driver.files import read_file
from tritonlite.driver.logs import modules_in
from tritonlite.driver.reading import read_module
from tritonlite.release import Release
from tritonlite.tools.console import UsageError


def _give_up(failure: OSError) -> None:
    raise failure


def _dumps_inside(
    top: Path, suffixes: Sequence[str], unreadable: Callable[[OSError], None]
) -> Iterator[Path]:
    """Links are followed, and a folder that several of them lead to is read once."""
    seen: set[str] = set()
    for folder, inner, names in os.walk(top, onerror=unreadable, followlinks=True):
        if (real := os.path.realpath(folder)) in seen:
            inner.clear()
            continue
        seen.add(real)
        inner.sort()
        for path in (Path(folder, name) for name in sorted(names)):
            is_dump = path.suffix.lower() in suffixes
            try:
                mode = path.stat().st_mode
            except OSError as failure:
                # What cannot be looked at may be a folder of dumps. A link to nothing cannot.
                if is_dump or isinstance(failure, PermissionError):
                    unreadable(failure)
                continue
            if is_dump and stat.S_ISREG(mode):
                yield path
            elif is_dump:  # reading a pipe or a device might never end
                unreadable(OSError(errno.EINVAL, "not a regular file", str(path)))


def dumps_under(
    given: Sequence[str | Path],
    suffixes: Sequence[str] = (".ttgir",),
    unreadable: list[OSError] | None = None,
) -> list[Path]:
    """Each file as it is, and the dumps anywhere inside each folder. Raises `OSError` and `UsageError`.

    With `unreadable`, what cannot be read inside a folder is put there, and the search goes on.
    """
    paths: list[Path] = []
    for top in map(Path, given):
        top.stat()
        if not top.is_dir():
            paths.append(top)
            continue
        inside = sorted(_dumps_inside(top, suffixes, _give_up if unreadable is None else unreadable.append))
        if not inside and not unreadable:
            raise UsageError(f"there is no {' or '.join(suffixes)} file under {top}")
        paths += inside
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


def release_in_cache(dump: Path) -> Release | None:
    """The release that compiled a dump in Triton's cache, from the metadata beside it."""
    import json  # which a run on one file does without

    with suppress(OSError, ValueError, LookupError, TypeError):
        if (metadata := dump.with_suffix(".json")).is_file():
            return Release.named(str(json.loads(metadata.read_bytes())["triton_version"]))
    return None


def read_dump(path: str | Path, release: Release | None = None) -> ModuleOp:
    (piece,) = modules_in(read_file(str(path)))
    return read_module(piece, release)
