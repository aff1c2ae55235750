"""Files that hold several modules: logs of `MLIR_ENABLE_DUMP` and of crashes, and tests with `// -----`."""

from __future__ import annotations

import re
from dataclasses import replace
from itertools import takewhile
from typing import NamedTuple

from tritonlite.diagnostics import Position, SourceFile, TritonliteError
from tritonlite.driver.files import LOWERED, cleaned
from tritonlite.release import ALL_RELEASES, Release, only, until
from tritonlite.wording import counted

_BANNER = r"(?m)^// -----// (?:IR Dump (?P<title>.*?) //----- //|.* IR Dump ).*$"
_SPLIT = r"(?m)^[ \t]*// -----[ \t]*$"
_MODULE_END = r"(?m)^\}.*\n(?:[ \t]*\n|#loc.*\n?|//.*\n?)*"
_MORE_IR = r"\s*(module|tt\.func|[#!])"
_MODULE_START = r'(?m)^(?:module|"builtin\.module")[ (]'
_ABOVE_A_MODULE = r"[#!]\w+ = |\s*(//|$)"
_BEYOND_ALIASES = r"(?m)^[ \t]*(?!//)[^\s#!]|^[#!].*\b(module|tt\.func) "
_TRAILER = r'(?s)\{-#(?:(?!#-\}).)*?\bpipeline: "(.*?)"[,\s].*?#-\}\n?'
_FAILURE = "error: Failures have been detected while processing an MLIR pass pipeline"
_OPENERS = {"inline": "triton-tlx-fixup", "triton-tlx-fixup": "", "gluon-inline": "convert-scf-to-cf"}
"""Each pass that may be a compile's first, and the pass that it follows where it is not."""
_NESTED = "tritongpu-optimize-dot-operands", "canonicalize"
"""The first runs the second before its own work. The inliner does too, on each function."""
_TELLING_TITLES = {"triton-tlx-fixup": only("3.7+fb"), ") ('builtin.module'": until("3.6")}
"""Later releases write `CSEPass: cse` for `CSE (cse)`."""


class Dump(NamedTuple):
    title: str
    file: SourceFile
    made_by: str | None = None
    """The pass that ran last. None at the start of a compile."""
    releases: frozenset[Release] = ALL_RELEASES
    """Those that its log is likely to be from."""
    stopped_in: str | None = None
    """The pass that failed or crashed before the next dump."""
    is_canonicalized: bool = False
    """`made_by` ran a `canonicalize` of its own, which has a banner like any pass."""
    number: int = 1

    @property
    def is_of_a_failure(self) -> bool:
        return " Failed" in self.title


def _piece(file: SourceFile, start: int, end: int) -> SourceFile:
    return SourceFile(file.name, file.text[start:end], Position(file, start).line)


def _split_cases(file: SourceFile) -> list[SourceFile]:
    """The pieces between lines of `// -----`."""
    marks = list(re.finditer(_SPLIT, file.text))
    starts, ends = [0, *(mark.end() for mark in marks)], [*(mark.start() for mark in marks), len(file.text)]
    return [_piece(file, start, end) for start, end in zip(starts, ends)]


def dumps_in(file: SourceFile) -> list[Dump]:
    """The modules of a log, without what the program printed between them, or a pass printed midway.

    Those that are already lowered to the LLVM dialect are left out, unless there are no others.
    """
    banners = list(re.finditer(_BANNER, file.text)) if "IR Dump" in file.text else []
    dumps: list[Dump] = []
    running: str | None = None
    previous, is_nested = "", False
    titles = "\n".join(banner[0] for banner in banners)
    releases = next((fitting for mark, fitting in _TELLING_TITLES.items() if mark in titles), ALL_RELEASES)
    for banner, limit in zip(banners, [*(banner.start() for banner in banners[1:]), len(file.text)]):
        if (title := banner["title"]) is None:
            continue
        closing = re.compile(_MODULE_END).search(file.text, banner.end(), limit)
        name = _pass_in(title)
        stopped_in = name if file.text.find(_FAILURE, banner.end(), limit) >= 0 else None
        ends_there = closing and (
            stopped_in or not re.compile(_MORE_IR).match(file.text, closing.end(), limit)
        )
        end = closing.end() if closing and ends_there else limit
        was_nested, is_nested = is_nested, False
        if title.startswith("After"):
            made_by, running, was_nested = name, None, False
        else:
            made_by = None if _starts_a_compile(name, running) else running
            is_nested = bool(running) and ("('tt.func' operation" in title or (previous, name) == _NESTED)
            running = running if is_nested else name
        previous = name
        piece = _piece(file, min(banner.end() + 1, limit), end)
        dumps.append(Dump(title, piece, made_by, releases, stopped_in, was_nested))
    return [_numbered(dump, number) for number, dump in enumerate(_not_lowered(dumps) or dumps, 1)]


def _not_lowered(dumps: list[Dump]) -> list[Dump]:
    kept: list[Dump] = []
    for dump in dumps:
        if not re.search(LOWERED, dump.file.text):
            kept.append(dump)
        elif kept and dump.stopped_in:
            kept[-1] = kept[-1]._replace(stopped_in=dump.stopped_in)
    return kept


def _pass_in(title: str) -> str:
    """From `Before CSE (cse) (...)`, `Before CSEPass: cse{...} (...)` or `After cse`."""
    named = re.match(r"\w+ \S+?(?: Failed)?(?: \(|: )([\w-]+)", title)
    return named[1] if named else title.partition(" ")[2]


def _starts_a_compile(name: str, previous: str | None) -> bool:
    return name in _OPENERS and previous != _OPENERS[name]


def _numbered(dump: Dump, number: int) -> Dump:
    when = f"after {dump.made_by}" if dump.made_by else f"before {_pass_in(dump.title)}"
    return dump._replace(number=number, file=replace(dump.file, origin=f"module {number} of the log, {when}"))


def reproducer_in(file: SourceFile) -> tuple[SourceFile, str] | None:
    """The first module that ends in a pipeline, as Triton prints when a pass fails, and that pipeline."""
    if "mlir_reproducer" not in file.text or (trailer := re.search(_TRAILER, file.text)) is None:
        return None
    start = max(
        (head.start() for head in re.finditer(_MODULE_START, file.text[: trailer.start()])), default=0
    )
    above = reversed(file.text[:start].splitlines(keepends=True))
    start -= sum(map(len, takewhile(re.compile(_ABOVE_A_MODULE).match, above)))
    return _piece(file, start, trailer.end()), trailer[1]


def single_module(file: SourceFile, pick: int | None = None) -> SourceFile:
    """The file itself, or a dump of a log: the only one, or number `pick` (from 1; -1 is the last)."""
    file = cleaned(file)
    dumps = dumps_in(file) or [Dump("", found[0] if (found := reproducer_in(file)) else file)]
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


def modules_in(file: SourceFile, split: bool = False, pick: int | None = None) -> list[SourceFile]:
    """Of a file that a command was given. Without `split`, or with `pick`, there is one."""
    if not re.search(_BEYOND_ALIASES, file.text):
        fix = "if it was cut short, dump it again"
        raise TritonliteError.at(file, len(file.text), "the file ends before any module or function", fix)
    if split and pick is None:
        return [dump.file for dump in dumps_in(file)] or _split_cases(file)
    return [single_module(file, pick)]
