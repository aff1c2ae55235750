"""What each pass changed, line by line."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import Literal

from tritonlite.diagnostics import PythonLine, python_line
from tritonlite.driver.pipeline import PipelineRun, Step
from tritonlite.report.places import SourcePlace
from tritonlite.syntax.source import source_of

_CONTEXT_LINES = 2
_FUNCTION_START = re.compile(r"\n(?= *tt\.func )")
_TRAILING_LOCATION = re.compile(r" loc\((#[\w$.-]+)\)$")

Change = Literal["same", "removed", "added", "gap"]


@dataclass(frozen=True)
class DiffLine:
    change: Change
    text: str
    place: SourcePlace


@dataclass(frozen=True)
class PassDiff:
    name: str
    lines: tuple[DiffLine, ...]

    def count(self, change: Change) -> int:
        return sum(line.change == change for line in self.lines)


def pass_diffs(run: PipelineRun) -> list[PassDiff]:
    aliases = source_of(run.module).aliases if run.module else []
    python_lines = {alias.name: python_line(alias.value) for alias in aliases}
    return [PassDiff(step.name, tuple(_changed_lines(step, python_lines))) for step in run.steps]


def _changed_lines(step: Step, python_lines: Mapping[str, PythonLine | None]) -> Iterator[DiffLine]:
    def line(change: Change, text: str) -> DiffLine:
        location = _TRAILING_LOCATION.search(text)
        return DiffLine(change, text, SourcePlace(None, python_lines.get(location[1]) if location else None))

    # A pass that failed left no text.
    if not step.after or step.before == step.after:
        return
    old_line = new_line = 1
    for before, after in _paired_pieces(step.before, step.after):
        hunks = (
            SequenceMatcher(None, before, after).get_grouped_opcodes(_CONTEXT_LINES)
            if before != after
            else ()
        )
        for hunk in hunks:
            yield line("gap", f"@@ -{old_line + hunk[0][1]} +{new_line + hunk[0][3]} @@")
            for tag, old_start, old_end, new_start, new_end in hunk:
                kept = tag == "equal"
                yield from (line("same" if kept else "removed", text) for text in before[old_start:old_end])
                yield from (line("added", text) for text in after[new_start:new_end] if not kept)
        old_line, new_line = old_line + len(before), new_line + len(after)


def _paired_pieces(before: str, after: str) -> list[tuple[list[str], list[str]]]:
    """Function by function where that is possible, since matching is quadratic in repeated lines."""
    old, new = _FUNCTION_START.split(before), _FUNCTION_START.split(after)
    pairs = zip(old, new) if len(old) == len(new) else [(before, after)]
    return [(first.split("\n"), second.split("\n")) for first, second in pairs]
