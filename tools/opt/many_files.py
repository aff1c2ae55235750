"""Runs `tritonlite-opt --check` over folders, on every core."""

from __future__ import annotations

import gc
import json
import os
import signal
import sys
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass, replace
from functools import partial

from tritonlite.diagnostics import Diagnostic, Severity, TritonliteError
from tritonlite.pipeline import run_pipeline
from tritonlite.syntax.files import read_file
from tritonlite.tools.console import DONE, INPUT_ERROR, UsageError
from tritonlite.tools.inputs import dumps_under
from tritonlite.tools.opt.arguments import Arguments, load
from tritonlite.tools.opt.command import pieces_of, shown
from tritonlite.tools.outputs import write_output
from tritonlite.wording import counted


@dataclass(frozen=True)
class _Verdict:
    """Plain data, since it crosses from a worker."""

    path: str
    text: str
    diagnostics: list[dict[str, object]]

    def has(self, severity: Severity) -> bool:
        return any(found["severity"] == severity.value for found in self.diagnostics)


def _start_worker(loaded: list[str]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C
    gc.enable()
    for path in loaded:
        load(path)


def _check(arguments: Arguments, path: str) -> _Verdict:
    diagnostics: list[Diagnostic] = []
    try:
        for piece in pieces_of(read_file(path), arguments):
            diagnostics += shown(
                run_pipeline(piece, arguments.passes, arguments.options).diagnostics, arguments
            )
    except TritonliteError as failure:
        diagnostics += failure.diagnostics
    except OSError as failure:
        diagnostics.append(Diagnostic(Severity.ERROR, f"{path}: {failure.strerror}"))
    return _Verdict(
        path, "".join(f"{found}\n" for found in diagnostics), [found.to_json() for found in diagnostics]
    )


def _verdicts(paths: list[str], arguments: Arguments) -> Iterator[_Verdict]:
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    pool = ProcessPoolExecutor(
        min(cores, len(paths)), initializer=_start_worker, initargs=(arguments.loaded,)
    )
    try:
        yield from pool.map(partial(_check, arguments), paths)
    except BrokenProcessPool:
        raise OSError("a worker process was killed, perhaps for lack of memory") from None
    finally:
        pool.shutdown(cancel_futures=True)


def _with_progress(verdicts: Iterator[_Verdict], total: int) -> Iterator[_Verdict]:
    from rich.console import Console
    from rich.progress import track

    yield from track(
        verdicts, "Checking", total, auto_refresh=False, console=Console(stderr=True), transient=True
    )


def _summary(verdicts: list[_Verdict]) -> str:
    errors = sum(verdict.has(Severity.ERROR) for verdict in verdicts)
    warned = sum(verdict.has(Severity.WARNING) and not verdict.has(Severity.ERROR) for verdict in verdicts)
    rules = Counter(
        f"{found['severity']}: {found['rule'] or 'invalid IR'}"
        for verdict in verdicts
        for found in verdict.diagnostics
        if found["rule"] or found["severity"] == Severity.ERROR.value
    )
    clean = len(verdicts) - errors - warned
    files = counted(len(verdicts), "file")
    total = f"{files}: {clean} clean, {warned} with warnings, {errors} with errors"
    return "".join(f"{count:6}  {rule}\n" for rule, count in rules.most_common()) + total + "\n"


def check_many(arguments: Arguments) -> int:
    if (
        arguments.output
        or "verify-diagnostics" in arguments.switches
        or arguments.report_kind not in (None, "json")
    ):
        raise UsageError(
            "a folder or several files are only checked: "
            "-o, -verify-diagnostics and reports other than JSON take one file"
        )
    if arguments.passes and not any(each.name == "check" for each in arguments.passes):
        raise UsageError(
            "a folder or several files are only checked, so add --check; to rewrite, give one file"
        )
    paths = [str(path) for path in dumps_under(arguments.inputs)]
    stream = _verdicts(paths, replace(arguments, options=replace(arguments.options, keep_texts=False)))
    verdicts: list[_Verdict] = []
    for verdict in _with_progress(stream, len(paths)) if sys.stderr.isatty() else stream:
        sys.stderr.write(verdict.text)
        verdicts.append(verdict)
    if arguments.report:
        files = [{"file": verdict.path, "diagnostics": verdict.diagnostics} for verdict in verdicts]
        write_output(arguments.report, json.dumps({"version": 1, "files": files}, indent=2) + "\n")
    write_output("-", _summary(verdicts))
    return INPUT_ERROR if any(verdict.has(Severity.ERROR) for verdict in verdicts) else DONE
