"""Files as people have them: other encodings, pasted text, and things that are not TTGIR at all."""

from __future__ import annotations

import codecs
import os
import re
import sys

from tritonlite.diagnostics import SourceFile, TritonliteError
from tritonlite.syntax.limits import MAX_FILE_BYTES

_BINARY_FORMATS = {
    b"ML\xefR": "MLIR bytecode",
    b"BC\xc0\xde": "LLVM bitcode",
    b"\x7fELF": "an ELF binary, such as a cubin",
    b"\x1f\x8b": "a gzip archive",
    b"PK\x03\x04": "a zip archive",
}
LOWERED = r"(?m)^ *llvm\.(func|mlir\.global) "
_TEXT_FORMATS = {
    "MLIR that is already lowered to the LLVM dialect": LOWERED,
    "PTX": r"(?m)^\.version \d|^\.target sm_",
    "LLVM IR": r"(?m)^(; ModuleID|source_filename =|target datalayout =|define \w)",
    "Python source": r"(?m)^(import triton|@triton\.jit)",
}
_WHERE_TO_FIND = "use the .ttgir file in Triton's cache, or kernel.asm['ttgir']"
_SAVE_AS_UTF8 = "save the file as UTF-8"
# What a terminal or a web page leaves in pasted text. Strings are matched only to be kept.
_PASTED = r'"(?:[^"\\\n\x1b]|\\.)*+"|\x1b\[[0-9;]*[mK]|\xa0'


def read_file(path: str) -> SourceFile:
    """`-` is standard input. Raises `OSError` and `TritonliteError`."""
    if path == "-":
        return decode("<stdin>", sys.stdin.buffer.read(MAX_FILE_BYTES + 1))
    with open(path, "rb") as stream:
        _limit_size(path, os.fstat(stream.fileno()).st_size)
        return decode(path, stream.read(MAX_FILE_BYTES + 1))


def _limit_size(name: str, size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise TritonliteError.at(
            SourceFile(name, ""), 0, f"a file may have at most {MAX_FILE_BYTES >> 20} MiB"
        )


def decode(name: str, data: bytes) -> SourceFile:
    _limit_size(name, len(data))
    for magic, kind in _BINARY_FORMATS.items():
        if data.startswith(magic):
            raise TritonliteError.at(
                SourceFile(name, ""), 0, f"this is {kind}, not TTGIR text", _WHERE_TO_FIND
            )
    encoding = "utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8"
    try:
        return cleaned(SourceFile(name, data.decode(encoding)))
    except UnicodeDecodeError as failure:
        readable = SourceFile(name, data.decode(encoding, errors="replace"))
        offset = len(data[: failure.start].decode(encoding, errors="replace"))
        message = f"this is not valid {encoding.upper()} text"
        raise TritonliteError.at(readable, offset, message, _SAVE_AS_UTF8) from None


def cleaned(file: SourceFile) -> SourceFile:
    text = file.text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    if not text.isascii() or "\x1b" in text:
        text = re.sub(_PASTED, lambda match: {'"': match[0], "\xa0": " "}.get(match[0][0], ""), text)
    file = file if text == file.text else SourceFile(file.name, text, file.first_line)
    if (offset := text.find("\0")) >= 0:
        message = "the text holds a NUL byte, as UTF-16 without a byte order mark does"
        raise TritonliteError.at(file, offset, message, _SAVE_AS_UTF8)
    if "tt.func" not in text:
        for kind, pattern in _TEXT_FORMATS.items():
            if match := re.search(pattern, text):
                raise TritonliteError.at(file, match.start(), f"this is {kind}, not TTGIR", _WHERE_TO_FIND)
    return file
