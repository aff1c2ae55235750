"""`--emit-checks`: writes a run down as a lit test."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence

from tritonlite.diagnostics import Diagnostic, Severity, TritonliteError
from tritonlite.driver.pipeline import PipelineRun
from tritonlite.tools.console import DONE, INPUT_ERROR
from tritonlite.tools.opt.arguments import Arguments
from tritonlite.tools.opt.telling import shown, tell
from tritonlite.tools.outputs import write_output

_OLD_DIRECTIVE = re.compile(r"[ \t]*// *(RUN:|CHECK(-[A-Z]+)?(-\d+)?:)")
_OLD_EXPECTATION = re.compile(r"[ \t]*// *expected-(error|warning|remark|note)\b.*")
_STRING = r'"(?:[^"\\]|\\.)*"'
_NAME = r"%[\w.$-]+"
_PIECES = re.compile(rf"{_STRING}|(?P<name>{_NAME})|(?P<location>\bloc\()|\(|\)")
_RESULTS = re.compile(rf"\s*(?:{_NAME}(?::\d+)?(?:, )?)+ = ")
_SPECIAL = re.compile(r"\[\[+|\{\{+|\[$")


def emit_checks(runs: list[PipelineRun], arguments: Arguments) -> int:
    """With `-verify-diagnostics`, what is said goes into the test, and is no failure."""
    expects = "verify-diagnostics" in arguments.switches
    said = [found for run in runs for found in shown(run.diagnostics, arguments)]
    unplaced = [
        found
        for found in said
        if not found.position or all(found.position.file is not run.file for run in runs)
    ]
    if expects and unplaced:
        raise TritonliteError(
            *unplaced, Diagnostic(Severity.ERROR, "no comment in the input can expect that")
        )
    if not expects and False in [tell(run, arguments) for run in runs]:
        return INPUT_ERROR
    output = arguments.output if arguments.output != "-" else None
    loads = [
        f"--load %S/{_for_lit(os.path.relpath(path, os.path.dirname(output) or '.'))}"
        if output
        else f"--load {_for_lit(os.path.abspath(path))}"
        for path in arguments.loaded
    ]
    flags = [*loads, *map(_for_lit, arguments.repeated)]
    write_output(output or "-", _lit_test(runs, flags, said if expects else None))
    return DONE


def _lit_test(
    runs: Sequence[PipelineRun], flags: Sequence[str], expected: Sequence[Diagnostic] | None
) -> str:
    """`flags` are for the RUN line, as lit reads them. With `expected`, comments expect those diagnostics."""
    checked = " | FileCheck %s --match-full-lines" * any(run.output for run in runs)
    pieces = [f"// RUN: {' '.join(['tritonlite-opt %s', *flags])}{checked}"]
    for number, run in enumerate(runs):
        pieces += ["// -----"] * bool(number)
        pieces += (
            "\n".join(lines).strip("\n") for lines in (_input(run, expected), _checks(run.output or ""))
        )
    return "\n\n".join(filter(None, pieces)) + "\n"


def _for_lit(word: str) -> str:
    return shlex.quote(word).replace("%", "%%")


def _input(run: PipelineRun, expected: Sequence[Diagnostic] | None) -> Iterator[str]:
    """Without the directives that it had, so that emitting a test again brings it up to date."""
    above: dict[int, list[Diagnostic]] = {}
    for found in expected or ():
        if found.position and found.position.file is run.file:
            above.setdefault(found.position.line, []).append(found)
    for number, line in enumerate(run.file.text.rstrip().split("\n"), run.file.first_line):
        indent = line[: len(line) - len(line.lstrip())]
        for found in above.get(number, ()):
            words = re.split(r"\n|\}\}|line \d", found.message)[0].strip()
            yield f"{indent}// expected-{found.severity.value} @below {{{{{words}}}}}"
        kept = line if expected is None else _OLD_EXPECTATION.sub("", line)
        if not _OLD_DIRECTIVE.match(line) and (kept or not line):
            yield kept


def _checks(output: str) -> Iterator[str]:
    """Each line but those of locations, in order and with nothing between them. Values may be renamed."""
    variables: dict[str, str] = {}
    follows = False
    for line in output.split("\n"):
        if not line.strip() or line.startswith("#loc"):
            follows = False
            continue
        yield f"// {'CHECK-NEXT:' if follows else 'CHECK:     '} {''.join(_pattern(line, variables))}"
        follows = True


def _pattern(line: str, variables: dict[str, str]) -> Iterable[str]:
    results = _RESULTS.match(line)
    at, depth = 0, 0
    for piece in _PIECES.finditer(line):
        if depth:
            depth += {"(": 1, "loc(": 1, ")": -1}.get(piece[0], 0)
            at = piece.end()
        elif piece["location"]:
            yield _literal(line[at : piece.start()]) + "loc({{[^%]*}})"
            at, depth = piece.end(), 1
        elif name := piece["name"]:
            is_result = results is not None and piece.end() < results.end()
            is_new = is_result or name not in variables or line.startswith((":", " = "), piece.end())
            variable = variables.setdefault(name, _variable(name, variables.values()))
            yield _literal(line[at : piece.start()] + "%") + f"[[{variable}{':[^ ,:]+' * is_new}]]"
            at = piece.end()
    yield _literal(line[at:])


def _variable(name: str, taken: Iterable[str]) -> str:
    variable, others = re.sub(r"^(?=[^A-Z])", "V", re.sub(r"\W", "_", name[1:].upper())), set(taken)
    while variable in others:
        variable += "_"
    return variable


def _literal(text: str) -> str:
    return _SPECIAL.sub(lambda marks: "{{" + "".join(f"\\{mark}" for mark in marks[0]) + "}}", text)
