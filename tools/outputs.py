"""Writes what a command made."""

from __future__ import annotations

import os
import sys


def write_output(path: str, text: str) -> None:
    """`-` is standard output. A file is replaced whole or not at all."""
    data = text.encode(errors="surrogateescape")
    if path == "-":
        sys.stdout.flush()
        rest = memoryview(data)
        while rest:  # a pipe that closes midway gives a short write, not an error
            rest = rest[sys.stdout.buffer.write(rest) :]
        sys.stdout.buffer.flush()
    elif os.path.exists(path) and not os.path.isfile(path):
        with open(path, "wb") as device:
            device.write(data)
    else:
        _replace(os.path.realpath(path), data, path)


def _replace(target: str, data: bytes, shown: str) -> None:
    draft = os.path.join(os.path.dirname(target), f".tritonlite-{os.getpid()}.tmp")
    try:
        with open(draft, "wb") as stream:
            stream.write(data)
        if os.path.exists(target):
            os.chmod(draft, os.stat(target).st_mode)
        os.replace(draft, target)
    except OSError as failure:
        raise OSError(failure.errno, failure.strerror, shown) from None
    finally:
        if os.path.exists(draft):
            os.unlink(draft)
