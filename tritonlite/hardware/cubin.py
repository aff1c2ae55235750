"""What a kernel takes, read from its machine code. A cubin is a 64-bit ELF file."""

from __future__ import annotations

import re
import struct
from collections import defaultdict
from dataclasses import dataclass

_FILE_HEADER = struct.Struct("<5s35xQ12xHH")
"""The magic number, where the section headers start, their count, and which holds their names."""
_SECTION_HEADER = struct.Struct("<I20xQQ24x")
"""Where its name starts, and its own start and size."""
_RECORD_HEADER = struct.Struct("<BBH")
"""In `.nv.info`: a format, an attribute, and the size of what follows if the format is `_SIZED`."""
_SIZED, _REGISTER_COUNT, _FRAME_SIZE, _MIN_STACK_SIZE = 4, 0x2F, 0x11, 0x12

_WAIT_FOR_EVERY_WGMMA = (0x0000_0000_8000_0000_79C5).to_bytes(10, "little")
"""sm_90's `WARPGROUP.DEPBAR.LE gsb0, 0x0`, up to its count of pending groups."""


@dataclass(frozen=True)
class MachineCode:
    functions: dict[str, bytes]
    """The instructions of each, by its name."""
    registers: int
    """Per thread."""
    stack_bytes: int
    """Per thread. Spilled registers live there."""
    serialized: bool | None
    """ptxas made every wgmma wait for the one before. Only the PTX tells whether it was asked to."""


def read_cubin(cubin: bytes, ptx: str | None) -> MachineCode:
    """The figures are those of `cuobjdump -res-usage`. Raises `ValueError` for what is no whole cubin."""
    try:
        sections = _sections(cubin)
        info = _attributes(sections[".nv.info"])
        registers, stack_bytes = (
            max(info[_REGISTER_COUNT]),
            max([0, *info[_FRAME_SIZE], *info[_MIN_STACK_SIZE]]),
        )
    except (struct.error, LookupError, ValueError, OverflowError):
        raise ValueError("it is not a whole cubin") from None
    code = {name.removeprefix(".text."): text for name, text in sections.items() if name.startswith(".text.")}
    return MachineCode(code, registers, stack_bytes, None if ptx is None else _is_serialized(cubin, ptx))


def _sections(cubin: bytes) -> dict[str, bytes]:
    magic, table, count, names = _FILE_HEADER.unpack_from(cubin)
    if magic != b"\x7fELF\x02":
        raise ValueError
    headers = [_SECTION_HEADER.unpack_from(cubin, table + at * _SECTION_HEADER.size) for at in range(count)]
    contents = [cubin[start : start + size] for _, start, size in headers]
    text = contents[int(names)]
    titles = (text[name:].partition(b"\0")[0].decode() for name, _, _ in headers)
    return dict(zip(titles, contents))


def _attributes(info: bytes) -> dict[int, list[int]]:
    """Those that give a function a number."""
    found, at = defaultdict[int, list[int]](list), 0
    while at < len(info):
        form, attribute, size = _RECORD_HEADER.unpack_from(info, at)
        at += _RECORD_HEADER.size + (size if form == _SIZED else 0)
        if (form, size) == (_SIZED, 8):
            found[attribute] += struct.unpack_from("<i", info, at - 4)
    return found


def _is_serialized(cubin: bytes, ptx: str) -> bool:
    """ptxas says so only in a log that Triton deletes, but it leaves a full wait after each wgmma."""
    asked_for = len(re.findall(r"wgmma\.wait_group\.sync\.aligned 0", ptx))
    return cubin.count(_WAIT_FOR_EVERY_WGMMA) >= ptx.count("wgmma.mma_async") > asked_for
