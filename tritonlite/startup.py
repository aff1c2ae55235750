"""Spares a command the garbage collector's walks over IR that lives until the process ends."""

from __future__ import annotations

import gc
from collections.abc import Generator
from contextlib import contextmanager


@contextmanager
def hurried() -> Generator[None]:
    """Only for a process that is ours."""
    gc.disable()
    yield
