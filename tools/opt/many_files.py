"""Runs `tritonlite-opt` over folders, on every core, to check or to survey them."""

from __future__ import annotations

import gc
import json
import os
import signal
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import asdict, dataclass
from functools import partial
from itertools import chain
from pathlib import Path

from tritonlite.diagnostics import Diagnostic, Severity, TritonliteError
from tritonlite.driver.files import read_file
from tritonlite.driver.logs import modules_in
from tritonlite.driver.pass_files import load_or_explain
from tritonlite.driver.pipeline import run_pipeline
from tritonlite.tools.console import DONE, INPUT_ERROR, UsageError
from tritonlite.tools.inputs import dumps_under, release_in_cache
from tritonlite.tools.opt.arguments import Arguments
from tritonlite.tools.opt.survey import SURVEYED, SurveyEntry, entry_of, failed_entry, survey_text
from tritonlite.tools.opt.telling import shown
from tritonlite.tools.outputs import write_output
from tritonlite.wording import counted


@dataclass(frozen=True)
class FileOutcome:
    """Plain data, since it crosses from a worker."""

    path: str
    text: str
    diagnostics: list[dict[str, object]]
    entries: list[SurveyEntry]
    gave_up: bool = False

    def has(self, severity: Severity) -> bool:
        return any(found["severity"] == severity.value for found in self.diagnostics)


def _start_worker(loaded: list[str]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C
    gc.enable()
    for path in loaded:
        load_or_explain(path)


def _unreadable(failure: OSError) -> FileOutcome:
    path = str(failure.filename)
    return _failed(path, [Diagnostic(Severity.ERROR, f"{path}: {failure.strerror}")])


def _failed(path: str, errors: Sequence[Diagnostic]) -> FileOutcome:
    text = "".join(f"{found}\n" for found in errors)
    return FileOutcome(path, text, [found.to_json() for found in errors], [failed_entry(path, errors)])


def _outcome(arguments: Arguments, surveys: bool, path: str) -> FileOutcome:
    options = arguments.options._replace(release=arguments.options.release or release_in_cache(Path(path)))
    try:
        pieces = modules_in(read_file(path), "split-input-file" in arguments.switches, arguments.module)
        runs = [run_pipeline(piece, arguments.passes, options) for piece in pieces]
    except TritonliteError as failure:
        return _failed(path, failure.diagnostics)
    except OSError as failure:
        return _unreadable(OSError(failure.errno, failure.strerror, path))
    diagnostics = [found for run in runs for found in shown(run.diagnostics, arguments)]
    # A survey puts the remarks under their kernels.
    text = "".join(
        f"{found}\n" for found in diagnostics if not surveys or found.severity is not Severity.REMARK
    )
    entries = [entry_of(path, run, arguments.passes) for run in runs] if surveys else []
    return FileOutcome(
        path, text, [found.to_json() for found in diagnostics], entries, any(run.gave_up for run in runs)
    )


def _outcomes(paths: list[str], arguments: Arguments, surveys: bool) -> Iterator[FileOutcome]:
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    pool = ProcessPoolExecutor(
        min(cores, len(paths)), initializer=_start_worker, initargs=(arguments.loaded,)
    )
    try:
        yield from pool.map(partial(_outcome, arguments, surveys), paths)
    except BrokenProcessPool:
        raise OSError("a worker process was killed, perhaps for lack of memory") from None
    finally:
        pool.shutdown(cancel_futures=True)


def _with_progress(outcomes: Iterator[FileOutcome], total: int) -> Iterator[FileOutcome]:
    from rich.console import Console
    from rich.progress import track

    yield from track(
        outcomes, "Checking", total, auto_refresh=False, console=Console(stderr=True), transient=True
    )


def _summary(outcomes: list[FileOutcome]) -> str:
    errors = sum(outcome.has(Severity.ERROR) for outcome in outcomes)
    sound = [outcome for outcome in outcomes if not outcome.has(Severity.ERROR)]
    warned = sum(outcome.has(Severity.WARNING) for outcome in sound)
    partly = [outcome.path for outcome in sound if outcome.gave_up and not outcome.has(Severity.WARNING)]
    rules = Counter(
        f"{found['severity']}: {found['rule'] or ('invalid IR' if found['file'] else 'not read')}"
        for outcome in outcomes
        for found in outcome.diagnostics
        if found["rule"] or found["severity"] == Severity.ERROR.value
    )
    lines = [f"{path}: not all of it was checked (see --remarks)" for path in partly]
    lines += [f"{count:6}  {rule}" for rule, count in rules.most_common()]
    clean = len(sound) - warned - len(partly)
    total = f"{counted(len(outcomes), 'file')}: {clean} clean, {warned} with warnings, {errors} with errors"
    return "\n".join([*lines, total + f", {len(partly)} checked in part" * bool(partly), ""])


def run_on_many(arguments: Arguments) -> int:
    if (
        arguments.output
        or arguments.options.to_release
        or "verify-diagnostics" in arguments.switches
        or arguments.report_kind not in (None, "json")
    ):
        raise UsageError(
            "a folder or several files are only checked or surveyed: "
            "-o, --to-release, -verify-diagnostics and reports other than JSON take one file"
        )
    names = {each.name for each in arguments.passes}
    rewrites = bool(names) and names.isdisjoint(("check", "advise"))
    surveys = rewrites and "remarks" in arguments.switches
    if rewrites and not surveys:
        raise UsageError(
            "a folder or several files are only checked, with --check or --advise, or surveyed, "
            "with --remarks; to rewrite, give one file"
        )
    unreadable: list[OSError] = []
    paths = [
        str(path) for path in dumps_under(arguments.inputs, SURVEYED if surveys else (".ttgir",), unreadable)
    ]
    arguments = arguments._replace(options=arguments.options._replace(keep_texts=surveys))
    stream = _outcomes(paths, arguments, surveys) if paths else iter(())
    outcomes: list[FileOutcome] = []
    for outcome in chain(
        map(_unreadable, unreadable), _with_progress(stream, len(paths)) if sys.stderr.isatty() else stream
    ):
        sys.stderr.write(outcome.text)
        outcomes.append(outcome)
    if arguments.report:
        files = [
            {"file": outcome.path, "diagnostics": outcome.diagnostics}
            | ({"kernels": [asdict(entry) for entry in outcome.entries]} if surveys else {})
            for outcome in outcomes
        ]
        write_output(arguments.report, json.dumps({"version": 1, "files": files}, indent=2) + "\n")
    entries = [entry for outcome in outcomes for entry in outcome.entries]
    write_output("-", survey_text(entries) if surveys else _summary(outcomes))
    return INPUT_ERROR if any(outcome.has(Severity.ERROR) for outcome in outcomes) else DONE
