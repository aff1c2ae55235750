"""The installed Triton, which is imported only when it is asked for."""

from __future__ import annotations

import importlib
from typing import Any

from tritonlite.release import Release


def from_triton(module: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError("tritonlite.hook needs Triton: pip install 'triton>=3.6'") from error


def library() -> Any:
    return from_triton("triton._C.libtriton")


def installed_release() -> Release:
    return Release.named(from_triton("triton").__version__)
