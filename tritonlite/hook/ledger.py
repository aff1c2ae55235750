"""Every kernel that this process got from the hook, and every choice of the tuner, for the summary."""

from __future__ import annotations

import json
import logging
import os
import uuid
from collections.abc import Generator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

RECORDS_VARIABLE = "TRITONLITE_RECORDS"

Entry = dict[str, Any]

_entries: list[Entry] = []
_diversion = ContextVar[list[Entry] | None]("tritonlite_ledger", default=None)


def entries() -> list[Entry]:
    return list(_entries)


def has_failed(kernel_hash: str) -> bool:
    return any(entry["hash"] == kernel_hash and entry.get("state") == "failed" for entry in _entries)


def note_kernel(
    metadata: Mapping[str, Any], *, cache_hit: bool, place: Mapping[str, Any] | None = None
) -> None:
    """`place` is where the kernel is now. Its metadata says where it was when it was compiled."""
    facts = {"hash": metadata["hash"], "state": metadata["tritonlite"], "cache_hit": cache_hit}
    add(facts | {"shared_bytes": metadata.get("shared")} | metadata["tritonlite_report"] | dict(place or {}))


def add(*new: Entry) -> None:
    if (diversion := _diversion.get()) is not None:
        diversion += new
        return
    _entries.extend(new)
    if new and (folder := os.environ.get(RECORDS_VARIABLE)):
        try:
            _record(Path(folder), new)
        except OSError as error:
            logging.getLogger("tritonlite").warning(
                "tritonlite: a kernel will be missing from the summary: %s", error
            )


@contextmanager
def diverted() -> Generator[list[Entry]]:
    token = _diversion.set(diversion := [])
    try:
        yield diversion
    finally:
        _diversion.reset(token)


def _record(folder: Path, new: tuple[Entry, ...]) -> None:
    """At once and whole, since a worker may be killed, or leave without running its exit handlers."""
    folder.mkdir(parents=True, exist_ok=True)
    draft = folder / f"{uuid.uuid4().hex}.tmp"
    draft.write_text(json.dumps({"version": 1, "entries": new}), "utf-8")
    draft.rename(draft.with_suffix(".record"))


def recorded(folder: Path) -> list[Entry]:
    return [entry for file in folder.glob("*.record") for entry in json.loads(file.read_bytes())["entries"]]
