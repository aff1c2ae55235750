"""`tritonlite-reduce`: shrinks a module for as long as a command still finds it interesting."""

from __future__ import annotations

import argparse
import os
import signal
import sys
from collections.abc import Sequence

from tritonlite.tools.console import DONE, INPUT_ERROR, UsageError, guarded
from tritonlite.tools.outputs import is_stream, same_file, write_output
from tritonlite.tools.reduce.trials import Trials
from tritonlite.version import VERSION

_PROGRAM = "tritonlite-reduce"


def main(argv: Sequence[str] | None = None) -> int:
    return guarded(_PROGRAM, lambda: _run(_parser().parse_args(argv)))


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        _PROGRAM,
        description="Shrinks FILE to a small valid module for which COMMAND still exits 0. OUT always "
        "holds the best so far, so it may be stopped at any time.",
        epilog="Exit status: 0 done, 1 FILE has an error or does not pass the test, 2 bad usage.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("file", metavar="FILE", help="TTGIR, TTIR, or a crash reproducer")
    add("--test", metavar="COMMAND", required=True, help="a shell command; it gets a candidate's path last")
    add("-o", "--output", metavar="OUT", required=True, help="where to write; never FILE itself")
    add(
        "--timeout", metavar="SECONDS", type=float, help="of one test (default: ten times the first, plus 10)"
    )
    add("--triton-release", metavar="R", help="the Triton that the IR must stay valid for")
    add("--allow-unregistered-dialect", action="store_true", help="pass unknown ops through")
    add("--version", action="version", version=f"tritonlite {VERSION}")
    return parser


def _run(given: argparse.Namespace) -> int:
    if not given.output or same_file(given.output, given.file):
        raise UsageError(f"-o needs another file than the input, {given.file}")
    if not given.test.strip() or (given.timeout is not None and not 0 < given.timeout < 1e6):
        raise UsageError("--test needs a command, and --timeout a positive number of seconds")
    stop_signals = (signal.SIGTERM, signal.SIGHUP)
    handlers = [signal.signal(number, signal.default_int_handler) for number in stop_signals]
    try:
        return _reduce(given)
    finally:
        for number, handler in zip(stop_signals, handlers):
            signal.signal(number, handler)


def _reduce(given: argparse.Namespace) -> int:
    from tritonlite.driver.files import read_file
    from tritonlite.driver.logs import modules_in
    from tritonlite.tools.inputs import release_option
    from tritonlite.tools.reduce.search import Reduction

    (piece,) = modules_in(read_file(given.file))
    reduction = Reduction(piece, release_option(given.triton_release), given.allow_unregistered_dialect)
    with Trials.of(given.test, os.path.basename(piece.name), given.timeout) as trials:
        if not trials.passes(reduction.text):
            problem = f"the test must exit 0 for the input, but `{given.test} FILE` {trials.last_outcome}"
            print(f"{_PROGRAM}: error: {problem}", file=sys.stderr)
            return INPUT_ERROR
        first, ending = reduction.op_count, "stopped at"
        try:
            for what in reduction.steps(trials.passes):
                if not is_stream(given.output):
                    write_output(given.output, reduction.text)
                print(f"[{trials}] {reduction.op_count} ops: {what}", file=sys.stderr)
            ending = "reduced to"
        finally:
            write_output(given.output, reduction.text)
            print(
                f"[{trials}] {ending} {reduction.op_count} of {first} ops, in {given.output}", file=sys.stderr
            )
    return DONE
