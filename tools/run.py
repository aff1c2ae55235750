"""tritonlite-run: executes a kernel with no GPU, or compares two."""

from __future__ import annotations

import argparse
import io
import sys
from collections.abc import Sequence
from functools import partial
from typing import Any

from tritonlite.tools.console import CANNOT_EXECUTE, DONE, UsageError, guarded
from tritonlite.tools.outputs import write_output
from tritonlite.version import VERSION

PROGRAM = "tritonlite-run"
FAULT_OR_DIFFERENCE = 1


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        PROGRAM,
        description="Executes a kernel's IR on NumPy, and reports races, deadlocks and bad accesses.",
        epilog="Exit status: 0 clean (and equal), 1 a fault or a difference, 2 bad usage, "
        "3 something that it cannot execute or compare.",
    )
    parser.add_argument("file", metavar="FILE", help="a dump, or - for standard input")
    parser.add_argument(
        "--compare", metavar="OTHER", help="run OTHER on the same inputs, and compare the stores"
    )
    parser.add_argument(
        "--arg",
        metavar="NAME=VALUE",
        action="append",
        default=[],
        help="an argument, by name or position: a number, which also fills a pointer, or a .npy file",
    )
    parser.add_argument(
        "--grid",
        metavar="X[,Y[,Z]]",
        help="default: 2 along each axis whose id the kernel reads; with --compare, several launches",
    )
    parser.add_argument("--seed", type=int, default=0, help="for the contents of pointers and descriptors")
    parser.add_argument("--kernel", metavar="NAME", help="which kernel, if the module has several")
    parser.add_argument("--triton-release", metavar="R", help="default: the newest that the text fits")
    parser.add_argument(
        "--load", metavar="FILE.py", action="append", default=[], help="add the ops of a Python file"
    )
    parser.add_argument("--version", action="version", version=f"{PROGRAM} {VERSION}")
    return parser


def _value(name: str, text: str) -> Any:
    import numpy as np

    if text.endswith(".npy"):
        with open(text, "rb") as stream:
            saved = stream.read()
        try:
            # NumPy writes e5m2 with a type that it then refuses to read. The others come as raw bytes too.
            return np.load(io.BytesIO(saved[:32].replace(b"'<f1'", b"'<V1'") + saved[32:]))
        except (ValueError, EOFError):
            raise UsageError(f"{text} is not a NumPy array of numbers") from None
    if text in ("true", "false"):
        return text == "true"
    for read in (int, partial(int, base=0), float):
        try:
            return read(text)
        except ValueError:
            continue
    raise UsageError(f"the value of {name} is a number or a .npy file, not '{text}'")


def _arguments(pairs: Sequence[str]) -> dict[str, Any]:
    given: dict[str, Any] = {}
    for pair in pairs:
        name, equals, text = pair.partition("=")
        if not name or not equals:
            raise UsageError(f"--arg takes NAME=VALUE, not '{pair}'")
        given[name] = _value(name, text)
    return given


def _grid(text: str | None) -> list[int] | None:
    try:
        return None if text is None else [int(side) for side in text.replace("x", ",").split(",")]
    except ValueError:
        raise UsageError(f"--grid takes numbers such as 4,2, not '{text}'") from None


def _execute(options: argparse.Namespace) -> int:
    from tritonlite import execute
    from tritonlite.diagnostics import Severity
    from tritonlite.driver.pass_files import load_or_explain
    from tritonlite.passes.registry import PipelineError
    from tritonlite.tools.inputs import read_dump, release_option

    try:
        for path in options.load:
            load_or_explain(path)
    except PipelineError as failure:
        raise UsageError(failure) from None
    args, grid = _arguments(options.arg), _grid(options.grid)
    paths = [options.file] if options.compare is None else [options.file, options.compare]
    modules = [read_dump(path, release_option(options.triton_release)) for path in paths]
    comparison = None
    try:
        if options.compare is None:
            runs = [execute.run(modules[0], args, grid, kernel=options.kernel, seed=options.seed)]
        else:
            comparison = execute.compare(
                modules[0], modules[1], args, grid, kernel=options.kernel, seed=options.seed
            )
            runs = [comparison.before, comparison.after]
    except execute.ArgumentError as failure:
        raise UsageError(str(failure)) from None
    for path, run in zip(paths, runs):
        for diagnostic in run.diagnostics:
            print(diagnostic, file=sys.stderr)
        write_output("-", f"{path}: {run.summary()}\n" if comparison else f"{run.summary()}\n")
    difference = comparison and comparison.difference
    if difference:
        print(difference.diagnostic, file=sys.stderr)
    if comparison:
        for place in comparison.unreached:
            print(place, file=sys.stderr)
        write_output("-", f"{comparison.summary()}\n")
    errors = [fault for run in runs for fault in run.faults if fault.severity is Severity.ERROR]
    if errors or (comparison and comparison.regressions):
        return FAULT_OR_DIFFERENCE
    return DONE if (comparison.equal if comparison else runs[0].finished) else CANNOT_EXECUTE


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    return guarded(PROGRAM, lambda: _execute(options))


if __name__ == "__main__":
    sys.exit(main())
