"""Writes what a command made."""

from __future__ import annotations

import errno
import os
import stat
import sys
from contextlib import suppress

_DESCRIPTOR_FOLDERS = ("/dev/fd", "/proc/self/fd")
_MOST_LINKS = 40


def write_output(path: str, text: str) -> None:
    """`-` is standard output. A file is replaced whole or not at all."""
    data = text.encode(errors="surrogateescape")
    if path == "-":
        if not sys.stdout:
            raise OSError(errno.EBADF, "standard output is closed")
        sys.stdout.flush()
        rest = memoryview(data)
        while rest:  # a pipe that closes midway gives a short write, not an error
            rest = rest[sys.stdout.buffer.write(rest) :]
        sys.stdout.buffer.flush()
        return
    try:
        if (descriptor := _open_descriptor(path)) is not None:
            with open(descriptor, "wb", closefd=False) as stream:
                stream.write(data)
        elif os.path.exists(path) and not os.path.isfile(path):
            with open(path, "wb") as device:
                device.write(data)
        elif path.endswith(os.sep):
            raise OSError(errno.EISDIR, os.strerror(errno.EISDIR))
        else:
            _replace(os.path.realpath(path), data)
    except OSError as failure:
        raise OSError(failure.errno, failure.strerror, path) from None


def is_stream(path: str) -> bool:
    """Whether a second write would follow the first, and not replace it."""
    is_device = os.path.exists(path) and not os.path.isfile(path) and not os.path.isdir(path)
    return path == "-" or is_device or _open_descriptor(path) is not None


def same_file(first: str, second: str) -> bool:
    """Whether writing to one would replace the other, which need not exist yet."""
    if "-" in (first, second) or _open_descriptor(first) is not None:
        return False
    if os.path.exists(first) and os.path.exists(second):
        return os.path.isfile(first) and os.path.samefile(first, second)
    return os.path.realpath(first) == os.path.realpath(second)


def _open_descriptor(path: str) -> int | None:
    """For a name such as /dev/stdout. Others write to the file behind it too, so it must not be replaced."""
    folders, link = set(map(os.path.realpath, _DESCRIPTOR_FOLDERS)), path
    for _ in range(_MOST_LINKS):
        folder, name = os.path.split(link)
        if name.isdecimal() and os.path.realpath(folder) in folders:
            return int(name)
        if not os.path.islink(link):
            break
        link = os.path.join(folder, os.readlink(link))
    for descriptor in (1, 2):
        with suppress(OSError):
            if os.path.samestat(os.stat(path), os.fstat(descriptor)):
                return descriptor
    return None


def _replace(target: str, data: bytes) -> None:
    old = os.stat(target) if os.path.lexists(target) else None
    if old:
        os.close(os.open(target, os.O_WRONLY))  # a rename would not ask whether we may write to it
    draft = os.path.join(os.path.dirname(target), f".tritonlite-{os.urandom(8).hex()}.tmp")
    try:
        with open(draft, "xb") as stream:
            if old:
                with suppress(OSError, AttributeError):
                    os.chown(draft, old.st_uid, old.st_gid)
                os.chmod(draft, stat.S_IMODE(old.st_mode))
            stream.write(data)
        os.replace(draft, target)
    finally:
        if os.path.exists(draft):
            os.unlink(draft)
