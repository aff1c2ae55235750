"""`tritonlite-hook`: runs a program with the hook on in every Python process that it starts."""

from __future__ import annotations

import argparse
import json
import math
import os
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from tritonlite import autostart
from tritonlite.hook import ledger
from tritonlite.hook.advice import advised
from tritonlite.hook.settings import Steps
from tritonlite.hook.summaries import summary_of, summary_page, summary_text
from tritonlite.hook.tuning import store
from tritonlite.tools.console import DONE, UsageError, guarded
from tritonlite.tools.hook.child import end_as, run_to_its_end
from tritonlite.tools.outputs import write_output
from tritonlite.version import VERSION

_PROGRAM = "tritonlite-hook"
_CANNOT_RUN, _NOT_FOUND = 126, 127
_ADVISED_ON_A_TERMINAL = 3
"""Specializations of each kernel. An autotuner compiles hundreds, and each takes a moment to read."""


def main(argv: Sequence[str] | None = None) -> int:
    return guarded(_PROGRAM, lambda: _run(_parser().parse_args(argv)))


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        _PROGRAM,
        usage="%(prog)s [OPTION]... -- COMMAND [ARGUMENT]...",
        description="Runs COMMAND with the hook on in every Python process that it starts, prints a summary "
        "of its kernels, and exits with its status.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("-p", "--pass-pipeline", metavar="PIPELINE", help="the passes, as 'a,b{k=32}' (default: optimize)")
    add("--at", metavar="PLACE", help="where they run: ttir, or before:PASS or after:PASS of Triton's")
    add("--load", metavar="FILE.py", action="append", default=[], help="add the passes of a Python file")
    add("--tune", action="store_true", help="time each kernel's candidates at its first launch")
    add("--reorder", action="store_true", help="allow another order of sums than stock Triton's")
    add("--summary", metavar="FILE", help="also write the summary: a page if FILE ends in .html, else JSON")
    add("--store", metavar="FILE", help="where --tune keeps its choices (default: in Triton's cache folder)")
    add("--tune-seconds", metavar="N", type=seconds, help="the budget per kernel and shape; 0 times nothing")
    add("--records", metavar="FOLDER", help="keep the summary's records here; with no COMMAND, sum them up")
    add("--quiet", action="store_true", help="print no summary")
    add("--version", action="version", version=f"tritonlite {VERSION}")
    add("command", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    return parser


def seconds(text: str) -> float:
    if not 0 <= (value := float(text)) < math.inf:
        raise ValueError(text)
    return value


def _run(given: argparse.Namespace) -> int:
    command: list[str] = given.command[given.command[:1] == ["--"] :]
    if not command and not given.records:
        raise UsageError("give a command, as in: tritonlite-hook -- python serve.py")
    if not given.tune and (given.store or given.tune_seconds is not None):
        raise UsageError("--store and --tune-seconds need --tune")
    if given.summary:
        _check_writable(given.summary)
    if not command:
        if not os.path.isdir(given.records):
            raise UsageError(f"{given.records}: no such folder")
        _summarize(Path(given.records), given)
        return DONE
    _check_pipeline(given)
    with tempfile.TemporaryDirectory(prefix="tritonlite-", ignore_cleanup_errors=True) as scratch:
        records = Path(given.records or scratch).absolute()
        try:
            status = run_to_its_end(command, _environment(given, records))
        except OSError as failure:
            print(f"{_PROGRAM}: error: {command[0]}: {failure.strerror}", file=sys.stderr)
            return _NOT_FOUND if isinstance(failure, FileNotFoundError) else _CANNOT_RUN
        summary_status = guarded(_PROGRAM, lambda: _summarize(records, given))
    return end_as(status) or summary_status


def _check_pipeline(given: argparse.Namespace) -> None:
    """Or the program would run with the hook off. Its Python may have a Triton where ours has none."""
    if given.at is not None and not given.pass_pipeline:
        raise UsageError("--at needs -p, the passes to run there")
    if given.pass_pipeline or given.load:
        from tritonlite.driver.pass_files import load_or_explain

        try:
            for path in given.load:
                load_or_explain(path)
            with suppress(ImportError):
                Steps.of(given.pass_pipeline, given.at)
        except ValueError as failure:
            raise UsageError(failure) from None


def _check_writable(path: str) -> None:
    """Before the program runs, which may take days."""
    place = path if os.path.exists(path) else os.path.dirname(path) or "."
    if path != "-" and (os.path.isdir(path) or not os.access(place, os.W_OK)):
        raise UsageError(f"cannot write the summary to {path}")


def _environment(given: argparse.Namespace, records: Path) -> dict[str, str]:
    site = str(Path(autostart.__file__).resolve().with_name("site"))
    others = [folder for folder in os.environ.get("PYTHONPATH", "").split(os.pathsep) if folder != site]
    ours = {
        "PYTHONPATH": os.pathsep.join([site, *others]) if os.environ.get("PYTHONPATH") else site,
        autostart.HOOK_VARIABLE: ",".join(flag for flag in ("tune", "reorder") if vars(given)[flag]) or "1",
        ledger.RECORDS_VARIABLE: str(records),
    }
    if given.pass_pipeline:
        ours |= {autostart.PIPELINE_VARIABLE: given.pass_pipeline, autostart.AT_VARIABLE: given.at or ""}
    if given.load:
        ours[autostart.LOAD_VARIABLE] = os.pathsep.join(map(os.path.abspath, given.load))
    if given.store:
        ours[store.STORE_VARIABLE] = os.path.abspath(given.store)
    if given.tune_seconds is not None:
        ours[store.BUDGET_VARIABLE] = str(given.tune_seconds)
    return {**os.environ, **ours}


def _summarize(records: Path, given: argparse.Namespace) -> int:
    if given.quiet and not given.summary:
        return DONE
    summary = advised(summary_of(ledger.recorded(records)), None if given.summary else _ADVISED_ON_A_TERMINAL)
    if given.summary:
        is_page = given.summary.lower().endswith((".html", ".htm"))
        write_output(
            given.summary, summary_page(summary) if is_page else json.dumps(summary, indent=1) + "\n"
        )
    if not given.quiet:
        sys.stderr.write(summary_text(summary))
    return DONE
