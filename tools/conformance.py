"""Has a real Triton judge what tritonlite makes of any folder of dumps.

    python -m tritonlite.tools.conformance DUMPS... --python PYTHON [-p PIPELINE] [--to-release R]

With no pipeline and no other release, Triton must print our output exactly as it prints the input, locations
included. Otherwise it must compile our output. Exit status: 0 every dump passed, 1 some did not, 2 bad usage.
"""

from __future__ import annotations

import argparse
import difflib
import json
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from xdsl.passes import ModulePass

from tritonlite.diagnostics import TritonliteError
from tritonlite.driver.files import read_file
from tritonlite.driver.logs import single_module
from tritonlite.driver.pipeline import Options, run_pipeline
from tritonlite.passes.building import build_passes
from tritonlite.tools.console import UsageError, guarded
from tritonlite.tools.inputs import dumps_under, release_option

_SUFFIXES = (".ttgir", ".mlir", ".ttir")
_LOCATION_ALIAS = re.compile(r"^(#loc\d*) = loc\((.*)\)\n", re.MULTILINE)
_LOCATION_USE = re.compile(r"#loc\d*\b")


class Outcome(StrEnum):
    PASSED = "passed"
    REFUSED = "refused by tritonlite"
    FAILED = "failed in Triton"
    DIFFERS = "printed differently"
    SKIPPED = "skipped, as Triton does not take the input"


@dataclass(frozen=True)
class Conformity:
    path: Path
    outcome: Outcome
    detail: str = ""


@dataclass(frozen=True)
class Answer:
    text: str | None = None
    error: str = ""


def ask_triton(python: str, action: str, paths: Sequence[Path]) -> list[Answer]:
    """Has the Triton of that Python `print` or `compile` each file."""
    with tempfile.TemporaryDirectory() as cache:
        judged = subprocess.run(
            [python, "-I", str(Path(__file__).with_name("judge.py")), action],
            input="\n".join(map(str, paths)),
            capture_output=True,
            text=True,
            env=os.environ | {"TRITON_CACHE_DIR": cache},
        )
    if judged.returncode:
        raise UsageError(f"{python} cannot run Triton: {judged.stderr.strip().rpartition(chr(10))[2]}")
    return [Answer(**json.loads(line)) for line in judged.stdout.splitlines()]


def judge(
    paths: Sequence[Path],
    python: str,
    options: Options,
    passes: Sequence[ModulePass] = (),
    compiles: bool = False,
) -> list[Conformity]:
    """Without `compiles`, rewritten output need only parse."""
    verdicts: dict[Path, Conformity] = {}
    with tempfile.TemporaryDirectory() as folder:
        outputs: dict[Path, Path] = {}
        for index, path in enumerate(paths):
            try:
                output = _our_output(path, passes, options)
            except TritonliteError as failure:
                verdicts[path] = Conformity(path, Outcome.REFUSED, str(failure).partition("\n")[0])
            else:
                outputs[path] = Path(folder, f"{index}.ttgir")
                outputs[path].write_text(output, encoding="utf-8", errors="surrogateescape")
        if passes or options.to_release or compiles:
            action = "compile" if compiles else "print"
            verdicts |= _accepted(outputs, python, action, same_release=options.to_release is None)
        else:
            verdicts |= _round_trips(outputs, python)
    return [verdicts[path] for path in paths]


def _our_output(path: Path, passes: Sequence[ModulePass], options: Options) -> str:
    return run_pipeline(single_module(read_file(str(path))), passes, options).output_or_raise()


def _cause(answer: Answer) -> str:
    lines = answer.error.strip().splitlines() or [""]
    return next((line for line in lines if "error" in line.lower() or "Assertion" in line), lines[0])


def _accepted(
    outputs: dict[Path, Path], python: str, action: str, same_release: bool
) -> dict[Path, Conformity]:
    answers = dict(zip(outputs, ask_triton(python, action, list(outputs.values()))))
    verdicts = {path: Conformity(path, Outcome.PASSED) for path in outputs}
    failed = [path for path, answer in answers.items() if answer.text is None]
    verdicts |= {path: Conformity(path, Outcome.FAILED, _cause(answers[path])) for path in failed}
    for path, answer in zip(failed, ask_triton(python, action, failed) if failed and same_release else ()):
        if answer.text is None:
            verdicts[path] = Conformity(path, Outcome.SKIPPED, _cause(answer))
    return verdicts


def _round_trips(outputs: dict[Path, Path], python: str) -> dict[Path, Conformity]:
    answers = ask_triton(python, "print", [*outputs, *outputs.values()])
    verdicts: dict[Path, Conformity] = {}
    for (path, output), theirs, ours in zip(outputs.items(), answers, answers[len(outputs) :]):
        if theirs.text is None:
            verdicts[path] = Conformity(path, Outcome.SKIPPED, _cause(theirs))
        elif ours.text is None:
            verdicts[path] = Conformity(path, Outcome.FAILED, _cause(ours))
        else:
            difference = _first_difference(theirs.text, path, ours.text, output)
            verdicts[path] = Conformity(path, Outcome.DIFFERS if difference else Outcome.PASSED, difference)
    return verdicts


def _first_difference(expected: str, path: Path, found: str, output: Path) -> str:
    """An op with no location gets its place in the file as one, and the two files cannot share those."""
    if f'"{path}"' in expected or f'"{output}"' in found:
        expected, found = _without_own_places(expected, path), _without_own_places(found, output)
    lines = difflib.unified_diff(expected.splitlines(), found.splitlines(), lineterm="", n=0)
    changed = [line for line in lines if not line.startswith(("---", "+++", "@@"))]
    return "\n".join(next((line for line in changed if line[0] == sign), "") for sign in "-+").strip()


def _without_own_places(text: str, path: Path) -> str:
    """Writes each location alias out, then blanks the locations that point into the file itself."""
    aliases = dict(_LOCATION_ALIAS.findall(text))

    def expand(use: re.Match[str]) -> str:
        return _LOCATION_USE.sub(expand, aliases[use[0]]) if use[0] in aliases else use[0]

    expanded = _LOCATION_USE.sub(expand, _LOCATION_ALIAS.sub("", text))
    return re.sub(rf'"{re.escape(str(path))}":\d+:\d+', "here", expanded)


def _arguments() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "python -m tritonlite.tools.conformance", description="Has a real Triton judge tritonlite's output."
    )
    parser.add_argument("dumps", nargs="+", help="files, or folders of them")
    parser.add_argument("--python", default=sys.executable, help="the Python whose Triton judges")
    parser.add_argument("-p", "--pipeline", default="", help="passes to run first")
    parser.add_argument("--triton-release", help="the release that the dumps are for")
    parser.add_argument("--to-release", help="respell for this release, which the judge should be")
    parser.add_argument("--generic", action="store_true", help="print in generic form")
    parser.add_argument(
        "--parse-only", action="store_true", help="have rewritten output parsed, not compiled"
    )
    return parser


def _run(arguments: argparse.Namespace) -> int:
    try:
        passes = build_passes(arguments.pipeline)
    except ValueError as failure:
        raise UsageError(str(failure)) from None
    release, to_release = map(release_option, (arguments.triton_release, arguments.to_release))
    options = Options(release, to_release, generic=arguments.generic)
    compiles = bool(passes or options.to_release) and not arguments.parse_only
    verdicts = judge(dumps_under(arguments.dumps, _SUFFIXES), arguments.python, options, passes, compiles)
    for verdict in verdicts:
        if verdict.outcome is not Outcome.PASSED:
            print(f"{verdict.path}: {verdict.outcome}", *verdict.detail.splitlines(), sep="\n    ")
    counts = Counter(verdict.outcome for verdict in verdicts)
    judged = len(verdicts) - counts[Outcome.SKIPPED]
    others = "".join(f"; {counts[outcome]} {outcome}" for outcome in list(Outcome)[1:] if counts[outcome])
    print(f"{counts[Outcome.PASSED]} of {judged} passed{others}")
    return int(counts[Outcome.PASSED] != judged or not judged)


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _arguments().parse_args(argv)
    return guarded("conformance", lambda: _run(arguments))


if __name__ == "__main__":
    sys.exit(main())
