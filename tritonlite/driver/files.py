"""Files as people have them: other line ends, pasted text, and things that are not TTGIR at all."""

from __future__ import annotations

import errno
import re
import sys
from typing import BinaryIO

from tritonlite.diagnostics import SourceFile, TritonliteError
from tritonlite.syntax.limits import MAX_FILE_BYTES

LOWERED = r"(?m)^ *llvm\.(func|mlir\.global) "
_TEXT_FORMATS = {
    "MLIR that is already lowered to the LLVM dialect": LOWERED,
    "PTX": r"(?m)^\.version \d|^\.target sm_",
    "LLVM IR": r"(?m)^(; ModuleID|source_filename =|target datalayout =|define \w)",
    "Python source": r"(?m)^(import triton|@triton\.jit)",
}
_WHERE_TO_FIND = "use the .ttgir file in Triton's cache, or kernel.asm['ttgir']"
# What a terminal or a web page leaves in pasted text. Strings are matched only to be kept.
_PASTED = r'"(?:[^"\\\n\x1b]|\\.)*+"|\x1b\[[0-9;]*[mK]|\xa0'


def read_file(path: str) -> SourceFile:
    """`-` is standard input. Raises `OSError` and `TritonliteError`."""
    if path != "-":
        with open(path, "rb") as stream:
            return _read(path, stream)
    if not sys.stdin:
        raise OSError(errno.EBADF, "standard input is closed")
    return _read("<stdin>", sys.stdin.buffer)


def _read(name: str, stream: BinaryIO) -> SourceFile:
    data = stream.read(MAX_FILE_BYTES + 1)
    if len(data) > MAX_FILE_BYTES:
        message = f"a file may have at most {MAX_FILE_BYTES >> 20} MiB"
        fix = "log one kernel, with MLIR_ENABLE_DUMP=NAME" if b"IR Dump" in data else None
        raise TritonliteError.at(SourceFile(name, ""), 0, message, fix)
    try:
        return cleaned(SourceFile(name, data.decode("utf-8-sig")))
    except UnicodeDecodeError as failure:
        sound = failure.object[: failure.start].decode()
        fix = f"save it as UTF-8; if it is not TTGIR, {_WHERE_TO_FIND}"
        raise TritonliteError.at(SourceFile(name, sound), len(sound), "this is not UTF-8 text", fix) from None


def cleaned(file: SourceFile) -> SourceFile:
    text = file.text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    if not text.isascii() or "\x1b" in text:
        text = re.sub(_PASTED, lambda match: {'"': match[0], "\xa0": " "}.get(match[0][0], ""), text)
    file = file if text == file.text else SourceFile(file.name, text, file.first_line)
    if "tt.func" not in text:
        for kind, pattern in _TEXT_FORMATS.items():
            if match := re.search(pattern, text):
                raise TritonliteError.at(file, match.start(), f"this is {kind}, not TTGIR", _WHERE_TO_FIND)
    return file
