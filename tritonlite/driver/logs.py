"""Files that hold several modules: logs of `MLIR_ENABLE_DUMP`, and tests that `// -----` divides."""

from __future__ import annotations

import re
from typing import NamedTuple

from tritonlite.diagnostics import Position, SourceFile, TritonliteError
from tritonlite.driver.files import LOWERED, cleaned
from tritonlite.wording import counted

_BANNER = r"(?m)^// -----// IR Dump (.*?) //----- //.*$"
_SPLIT = r"(?m)^[ \t]*// -----[ \t]*$"
_MODULE_END = r"(?m)^\}.*\n(?:[ \t]*\n|#loc.*\n?|//.*\n?)*"
_MORE_IR = r"\s*(module|tt\.func|[#!])"


class Dump(NamedTuple):
    title: str
    file: SourceFile


def _piece(file: SourceFile, start: int, end: int) -> SourceFile:
    return SourceFile(file.name, file.text[start:end], Position(file, start).line)


def split_cases(file: SourceFile) -> list[SourceFile]:
    """The pieces between lines of `// -----`."""
    marks = list(re.finditer(_SPLIT, file.text))
    starts, ends = [0, *(mark.end() for mark in marks)], [*(mark.start() for mark in marks), len(file.text)]
    return [_piece(file, start, end) for start, end in zip(starts, ends)]


def dumps_in(file: SourceFile) -> list[Dump]:
    """The modules of a log, without what the program printed between them.

    Those that are already lowered to the LLVM dialect are left out, unless there are no others.
    """
    banners = list(re.finditer(_BANNER, file.text)) if "IR Dump" in file.text else []
    dumps: list[Dump] = []
    for banner, limit in zip(banners, [*(banner.start() for banner in banners[1:]), len(file.text)]):
        closing = re.compile(_MODULE_END).search(file.text, banner.end(), limit)
        whole = closing is None or re.compile(_MORE_IR).match(file.text, closing.end(), limit)
        end = closing.end() if closing and not whole else limit
        dumps.append(Dump(banner[1], _piece(file, min(banner.end() + 1, limit), end)))
    return [dump for dump in dumps if not re.search(LOWERED, dump.file.text)] or dumps


def single_module(file: SourceFile, pick: int | None = None) -> SourceFile:
    """The file itself, or a dump of a log: the only one, or number `pick` (from 1; -1 is the last)."""
    file = cleaned(file)
    dumps = dumps_in(file) or [Dump("", file)]
    if pick is None and len(dumps) == 1:
        return dumps[0].file
    if pick and abs(pick) <= len(dumps):
        return dumps[pick - 1 if pick > 0 else pick].file
    listed = [f"{number}: {dump.title}" for number, dump in enumerate(dumps, 1)]
    shown = listed if len(listed) <= 100 else [*listed[:50], "...", *listed[-50:]]
    fix = "pick one with tritonlite-opt --module=N (-1 is the last), or take them all with -split-input-file"
    lacking = "" if pick is None else f", so there is no number {pick}"
    message = f"this log holds {counted(len(dumps), 'module')}{lacking}"
    raise TritonliteError.at(file, 0, message, "\n    ".join([fix, *shown]))
