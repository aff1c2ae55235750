"""Asks the installed Triton, in another process, for its passes or to run some."""

from __future__ import annotations

import json
import os
import re
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from tritonlite.diagnostics import Diagnostic, Position, Severity, SourceFile, TritonliteError, emit
from tritonlite.release import Release

_REPRODUCER = r'(?ms)^(?:[#!]\w+ = [^\n]*\n)*(?:module|"builtin\.module")[ (].*?^#-\}\n'
_ABOUT_THE_REPRODUCER = (
    r"(?m)^.*(reproducer generated at|Failures have been detected|PassManager::run failed).*\n(.*\n *\^\n)?"
)


class _Outcome(NamedTuple):
    answers: list[Any]
    status: int
    said: str


def _ask(request: dict[str, Any], file: SourceFile | None = None) -> _Outcome:
    with tempfile.TemporaryDirectory(prefix="tritonlite-") as folder:
        given, answers = Path(folder, "given.mlir"), Path(folder, "answers")
        answers.touch()
        if file is not None:
            given.write_text("\n" * (file.first_line - 1) + file.text, "utf-8")
            request = request | {"path": str(given)}
        done = subprocess.run(
            [sys.executable, "-P", "-m", "tritonlite.hook.stock", answers],
            input=json.dumps(request),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path)), "TRITONLITE_HOOK": ""},
        )
        name = file.name if file else ""
        lines = answers.read_text("utf-8").split("\n")[:-1]
    in_a_string = "".join(f"\\{ord(c):02X}" if c in '"\\\n' else c for c in name)
    found = [json.loads(line) for line in lines]
    found = [each.replace(str(given), in_a_string) if isinstance(each, str) else each for each in found]
    return _Outcome(found, done.returncode, done.stdout.replace(str(given), name))


@dataclass(frozen=True)
class Wheel:
    version: str
    passes: dict[str, dict[str, str]]
    """The options of each, with a value that shows the type."""

    @property
    def release(self) -> Release | None:
        with suppress(ValueError):
            return Release.named(self.version)
        return None

    def run(
        self, passes: Sequence[tuple[str, dict[str, Any]]], file: SourceFile, every_text: bool
    ) -> Iterator[str]:
        """The text after each pass, up to one that fails. Without `every_text`, only the last has any."""
        answers, status, said = _ask({"passes": passes, "every_text": every_text}, file)
        said = re.sub(_ABOUT_THE_REPRODUCER, "", re.sub(_REPRODUCER, "", said)).strip()
        yield from (text and text.rstrip() + "\n" for text in answers[1:])
        if len(answers) > len(passes):
            if said:
                emit(Diagnostic(Severity.WARNING, f"Triton {self.version} says:\n{said}"))
            return
        crashed = status < 0 or re.search("Assertion `|UNREACHABLE|LLVM ERROR", said) or not said
        how = ("crashed" if crashed else "failed") + (f" ({signal.strsignal(-status)})" if status < 0 else "")
        where = f"in its pass '{passes[len(answers) - 1][0]}'" if answers else "to read this module"
        module = re.search(r'(?m)^"?((builtin\.)?module|tt\.func)\b', file.text)
        place = Position(file, module.start() if module else 0)
        notes = (Diagnostic(Severity.NOTE, f"Triton says:\n{said}"),) if said else ()
        raise TritonliteError(
            Diagnostic(Severity.ERROR, f"Triton {self.version} {how} {where}", place, notes=notes)
        )


@cache
def installed_wheel() -> Wheel | None:
    """None without a Triton whose passes can be listed, which is 3.6 or later."""
    if find_spec("triton") is None:
        return None
    answers = _ask({}).answers
    return Wheel(**answers[0]) if answers else None
