"""Feeds mutated dumps to the parser and the passes, and keeps any that raise or hang.

python -m tritonlite.tools.fuzz FOLDER... --minutes 20 --keep failures/
"""

from __future__ import annotations

import argparse
import random
import re
import resource
import signal
import sys
import time
import traceback
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from types import FrameType

from tritonlite.diagnostics import SourceFile, TritonliteError
from tritonlite.driver.logs import single_module
from tritonlite.driver.pipeline import Options, PipelineRun, run_pipeline
from tritonlite.passes import PASS_NAMES
from tritonlite.passes.building import build_passes
from tritonlite.release import Release
from tritonlite.report import render
from tritonlite.tools.console import guarded
from tritonlite.tools.inputs import dumps_under

_NUMBERS = (*map(str, (0, 1, 2, 3, 4, 8, 16, 32, 64, 128, 256, 512, 4096, -1, 2**31 - 1)), "9" * 30)
_ELEMENTS = ("i1", "i8", "i16", "i32", "i64", "f16", "bf16", "f32", "f64", "f8E4M3FN", "index")
_PUNCTUATION = '{}()<>[],:=%#!"^@-x. \n'
_Mutation = Callable[[str, random.Random], str]


def _replace_one(pattern: str, choices: Sequence[str] | None = None) -> _Mutation:
    """Replaces one match by a choice, or by a nearby match of the same text."""

    def mutate(text: str, rng: random.Random) -> str:
        matches = list(re.finditer(pattern, text))
        if not matches:
            return text
        index = rng.randrange(len(matches))
        other = rng.choice(choices or [match[0] for match in matches[max(0, index - 40) : index + 5]])
        return text[: matches[index].start()] + other + text[matches[index].end() :]

    return mutate


def _replace_all(pattern: str, choices: Sequence[str]) -> _Mutation:
    """Changes every use alike, which often leaves IR that verifies and so reaches the passes."""

    def mutate(text: str, rng: random.Random) -> str:
        chosen, other = rng.choice(re.findall(pattern, text) or [""]), rng.choice(choices)
        return re.sub(pattern, lambda match: other if match[0] == chosen else match[0], text)

    return mutate


def _edit_lines(text: str, rng: random.Random) -> str:
    lines = text.split("\n")
    effects = [i for i, line in enumerate(lines) if re.match(r" +[a-z]", line)]
    at = rng.choice(effects) if effects and rng.random() < 0.6 else rng.randrange(len(lines))
    line = lines[at] if rng.random() < 0.3 else lines.pop(at)
    if rng.random() < 0.6:
        lines.insert(max(0, at + rng.randint(-6, 6)), line)
    return "\n".join(lines)


def _edit_characters(text: str, rng: random.Random) -> str:
    at = rng.randrange(len(text) + 1)
    return text[:at] + rng.choice(["", *_PUNCTUATION]) + text[at + rng.choice((0, 1, 1, 5, 40, len(text))) :]


_MUTATIONS: list[_Mutation] = [
    _edit_lines,
    _edit_lines,
    _edit_characters,
    _replace_one(r"(?<![\w#%.:-])\d+\b(?!\.)", _NUMBERS),
    _replace_one(r"(?<=[=\[,] )\d+(?=[,\]}>]| :)", _NUMBERS),
    _replace_one(r"(?<=constant )-?\d+", _NUMBERS),
    _replace_one(r"(?<=[ \[(])%[\w.-]+(?:#\d+)?(?![\w.:-]| =)"),
    _replace_one(r"#(?!loc)[a-z_]+\d*\b(?!\.)"),
    _replace_one(r"\b(?:arith|math|tt|ttg|ttng|scf)\.[a-z_0-9]+(?= %)"),
    _replace_one(r"\b(?:true|false)\b", ("true", "false")),
    _replace_one(r" \{[^{}\n]*\}|, mutable| attributes \{[^{}\n]*\}", ("",)),
    _replace_all(r"(?<=[<x ])\d+(?=x)", _NUMBERS),
    _replace_all(r"(?<![a-wyz_])(?:i8|i32|f16|bf16|f32|f8E4M3FN)\b", _ELEMENTS),
    _replace_all(r"cuda:\d+", ("cuda:80", "cuda:90", "cuda:100", "cuda:120", "x")),
]


@dataclass(frozen=True)
class Case:
    text: str
    pipeline: str
    options: Options


def cases(dumps: Sequence[str], seed: int) -> Iterator[Case]:
    """Endless, and the same for the same seed."""
    for number in count():
        rng = random.Random(f"{seed}/{number}")
        text = rng.choice(dumps)
        for _ in range(rng.choice((1, 1, 1, 2, 3))):
            text = rng.choice(_MUTATIONS)(text, rng)
        target = rng.choice(list(Release)) if rng.random() < 0.15 else None
        pipeline = ",".join([*rng.sample(PASS_NAMES, 2), rng.choice(("check", "optimize"))])
        yield Case(text, pipeline, Options(to_release=target, keep_texts=rng.random() < 0.1))


def try_case(case: Case) -> PipelineRun | None:
    """None where the text is refused before parsing. Whatever this raises is a bug."""
    try:
        file = single_module(SourceFile("mutant.ttgir", case.text))
    except TritonliteError:
        return None
    run = run_pipeline(file, build_passes(case.pipeline), case.options)
    for found in run.errors:
        if found.position is None:
            raise AssertionError(f"an error with no location: {found}")
    if run.output is not None and (
        errors := run_pipeline(SourceFile("output", run.output), [], Options()).errors
    ):
        raise AssertionError(f"the output cannot be read back: {errors[0]}")
    if case.options.keep_texts and run.release is not None:
        for kind in ("json", "text", "html"):
            render(run, kind)
    return run


def _on_alarm(number: int, frame: FrameType | None) -> None:
    raise TimeoutError("no answer in time")


def main() -> int:
    parser = argparse.ArgumentParser(description=(__doc__ or "").splitlines()[0])
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--minutes", type=float, default=1)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--memory-mib", type=int, default=2048)
    parser.add_argument("--hang-seconds", type=int, default=20, help="CPU time for one case")
    parser.add_argument("--keep", type=Path, help="a folder for the first case of each kind of failure")
    given = parser.parse_args()
    return guarded("fuzz", lambda: _fuzz(given))


def _fuzz(given: argparse.Namespace) -> int:
    dumps = [path.read_text("utf-8") for path in dumps_under(given.folders)]
    resource.setrlimit(resource.RLIMIT_AS, (given.memory_mib << 20, given.memory_mib << 20))
    signal.signal(signal.SIGVTALRM, _on_alarm)
    outcomes, failures = Counter[str](), Counter[str]()
    deadline = time.monotonic() + given.minutes * 60
    for case in cases(dumps, given.seed):
        if time.monotonic() > deadline:
            break
        signal.setitimer(signal.ITIMER_VIRTUAL, given.hang_seconds)
        try:
            run = try_case(case)
            outcomes["reached the passes" if run and run.release else "refused"] += 1
        except Exception as failure:
            stack = traceback.extract_tb(failure.__traceback__)
            frames = [frame for frame in stack if "xdsl" not in frame.filename and frame.name != "_on_alarm"]
            kind = f"{type(failure).__name__} at {frames[-1].filename}:{frames[-1].lineno}"
            kind += (
                re.sub(r"\d+|[%#][\w.-]+", "", str(failure))[:110]
                if isinstance(failure, AssertionError)
                else ""
            )
            failures[kind] += 1
            if failures[kind] == 1:
                print(f"[{len(failures)}] {kind}\n    -p {case.pipeline}: {str(failure)[:400]}", flush=True)
            if failures[kind] == 1 and given.keep:
                given.keep.mkdir(parents=True, exist_ok=True)
                notes = f"-p {case.pipeline}\n{case.options}\n{traceback.format_exc()}"
                (given.keep / f"{len(failures)}.ttgir").write_text(case.text, "utf-8")
                (given.keep / f"{len(failures)}.txt").write_text(notes, "utf-8")
    print(", ".join(f"{total} {what}" for what, total in [*outcomes.items(), ("failed", failures.total())]))
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
