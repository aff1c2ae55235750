"""The tuner's choices: one JSON file that many processes share, and that is only ever replaced whole."""

from __future__ import annotations

import fcntl
import importlib
import json
import logging
import os
import shutil
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, cast

STORE_VARIABLE = "TRITONLITE_TUNE_STORE"
BUDGET_VARIABLE = "TRITONLITE_TUNE_SECONDS"
VERSION = 1
_BUDGET_SECONDS = 30.0

Choice = dict[str, Any]


def budget_seconds() -> float:
    text = os.environ.get(BUDGET_VARIABLE) or str(_BUDGET_SECONDS)
    if not text.replace(".", "", 1).isdecimal():
        raise ValueError(f"{BUDGET_VARIABLE} must be a number of seconds, not '{text}'")
    return float(text)


def path() -> Path:
    if given := os.environ.get(STORE_VARIABLE):
        return Path(given).resolve()
    return Path(importlib.import_module("triton").knobs.cache.dir, "tritonlite-tuning.json").resolve()


def choices() -> dict[str, Choice]:
    try:
        return _read(path())["choices"]
    except (OSError, ValueError) as error:
        _say_once(f"the tuning store {path()} is ignored, and left as it is: {error}")
        return {}


def keep(key: str, choice: Choice) -> Choice:
    """Returns the choice of another process if that came first, so that all launch the same kernel."""
    file = path()
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        with open(f"{file}.lock", "ab") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)  # the system releases it if we are killed
            stored = _read(file)
            if key in stored["choices"]:
                return stored["choices"][key]
            _replace(file, stored | {"choices": stored["choices"] | {key: choice}})
    except (OSError, ValueError) as error:
        _say_once(f"choices are not saved to the tuning store {file}: {error}")
    return choice


def _read(file: Path) -> dict[str, Any]:
    data = file.read_bytes() if file.exists() else b""
    return _parsed(data) if data else {"version": VERSION, "choices": {}}


@lru_cache(maxsize=1)
def _parsed(data: bytes) -> dict[str, Any]:
    stored: Any = json.loads(data)
    match stored:
        case {"version": int(version)} if version > VERSION:
            raise ValueError(f"it has version {version}, from a later tritonlite")
        case {"version": 1, "choices": dict()}:
            return cast("dict[str, Any]", stored)
        case _:
            raise ValueError("it is not a tuning store")


def _replace(file: Path, stored: dict[str, Any]) -> None:
    draft = f"{file}.draft"
    with open(draft, "w", encoding="utf-8") as stream:
        json.dump(stored, stream, indent=1)
        stream.flush()
        os.fsync(stream.fileno())
    if file.exists():
        shutil.copymode(file, draft)
    os.replace(draft, file)


@cache
def _say_once(message: str) -> None:
    logging.getLogger("tritonlite").warning("tritonlite: %s", message)
