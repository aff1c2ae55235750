"""The command line of `tritonlite-opt`. Flags take one dash or two, and passes keep their order."""

from __future__ import annotations

import argparse
import os
from collections.abc import Sequence
from typing import NamedTuple, NoReturn

from xdsl.passes import ModulePass

from tritonlite.driver.pass_files import load_or_explain
from tritonlite.driver.pipeline import Options
from tritonlite.passes.building import build_pass, build_passes
from tritonlite.passes.registry import PipelineError, find_pass, pass_names
from tritonlite.tools.console import UsageError
from tritonlite.tools.inputs import release_option
from tritonlite.tools.outputs import same_file
from tritonlite.version import VERSION
from tritonlite.wording import did_you_mean

REPORT_KINDS = {"-": "text", ".txt": "text", ".json": "json", ".html": "html", ".htm": "html"}

_SWITCHES = {
    "remarks": "say why each pass did or did not fire",
    "validate": "execute before and after each pass, and fail on a difference",
    "bisect": "name the first pass in an MLIR_ENABLE_DUMP log that broke the kernel",
    "emit-checks": "print the input as a lit test, with RUN and CHECK lines for this output",
    "run-reproducer": "first run the passes of Triton's that a crash reproducer names",
    "split-input-file": "treat each piece between lines of '// -----', and each dump of a log, on its own",
    "verify-diagnostics": "succeed only if the diagnostics are those in the expected-* comments",
    "allow-unregistered-dialect": "pass unknown ops through",
    "mlir-print-op-generic": "print every op in generic form",
    "mlir-print-debuginfo": "print a location on every op, not only where the input has one",
    "mlir-print-local-scope": "write aliases out in place",
    "mlir-print-ir-before-all": "print the module to standard error before each pass",
    "mlir-print-ir-after-all": "print the module to standard error after each pass",
    "mlir-timing": "print the CPU time of each step to standard error",
    "mlir-disable-threading": "accepted for triton-opt's sake; a module always runs on one thread",
    "list-passes": "list the passes and their options",
}
_VALUED = {
    "triton-release": (
        "R",
        "the Triton that the IR is for, such as 3.6 or 3.7.4+fb (default: the newest that fits)",
    ),
    "to-release": ("R", "print for another release"),
    "report": ("FILE", "what was found and decided: a .json or .html file, or - for text on standard error"),
    "module": ("N", "which dump of an MLIR_ENABLE_DUMP log to read, from 1; -1 is the last"),
}


class Arguments(NamedTuple):
    inputs: list[str]
    output: str | None
    passes: list[ModulePass]
    loaded: list[str]
    options: Options
    switches: frozenset[str]
    report: str | None
    module: int | None
    repeated: list[str]
    """The words that give the same output for the same module, but for `--load`."""

    @property
    def report_kind(self) -> str | None:
        return self.report and REPORT_KINDS.get(os.path.splitext(self.report)[1].lower() or self.report)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message} (see --help)")


def _parser() -> _Parser:
    parser = _Parser(
        prog="tritonlite-opt",
        usage="%(prog)s [FILE | FOLDER | -] [-o OUT] [--PASS[=OPTIONS]]... [FLAG]...",
        description="Reads Triton's GPU IR, runs the passes in the order given, and prints the result.",
        epilog="Start with --optimize or --check; --list-passes shows the rest. Flags take one dash or two. "
        "Exit status: 0 done, 1 the input has an error, 2 bad usage, 3 --bisect could not compare.",
        allow_abbrev=False,
    )
    parser.add_argument(
        "inputs",
        nargs="*",
        metavar="FILE",
        help="a dump, - for standard input, or folders to --check or survey",
    )
    parser.add_argument("-o", "--output", metavar="OUT", help="where to write; untouched on failure")
    parser.add_argument(
        "-p", "--pass-pipeline", metavar="PIPELINE", action="append", help="passes as 'a,b{k=32}'"
    )
    parser.add_argument(
        "--load", metavar="FILE.py", action="append", default=[], help="add the passes of a Python file"
    )
    for name, (metavar, text) in _VALUED.items():
        parser.add_argument(f"--{name}", metavar=metavar, help=text, type=int if name == "module" else str)
    for name, text in _SWITCHES.items():
        parser.add_argument(f"--{name}", action="store_true", help=text)
    parser.add_argument("--version", action="version", version=f"tritonlite-opt {VERSION}")
    return parser


_TAKE_A_VALUE = {"output", "pass-pipeline", "load", *_VALUED}
_FLAGS = {*_TAKE_A_VALUE, *_SWITCHES, "help", "version"}
_SHORT = {"o": "output", "p": "pass-pipeline", "passes": "pass-pipeline", "h": "help"}
_WITH_BISECT = {"bisect", "triton-release", "allow-unregistered-dialect", "load", "remarks"}
_OF_ONE_RUN = {"output", "load", "module", "report", "emit-checks", "mlir-timing"}


def _repeated(words: Sequence[str], steps: Sequence[tuple[str, str]]) -> list[str]:
    flags = [
        word for word in words if word.startswith("--") and word[2:].partition("=")[0] not in _OF_ONE_RUN
    ]
    return [*(f"--{name}{'=' * bool(value)}{value}" for name, value in steps), *flags]


def _separate(argv: Sequence[str]) -> tuple[list[str], list[tuple[str, str]]]:
    """The words for argparse, and the passes and pipelines in their order."""
    words: list[str] = []
    steps: list[tuple[str, str]] = []
    rest = iter(argv)
    for word in rest:
        if word == "--":
            words += (os.path.join(".", name) if name.startswith("-") else name for name in rest)
            continue
        if word == "-" or not word.startswith("-"):
            words.append(word)
            continue
        name, equals, value = word.lstrip("-").partition("=")
        name = _SHORT.get(name, name)
        if name in _TAKE_A_VALUE and not equals and (value := next(rest, None)) is None:
            raise UsageError(f"{word} needs a value")
        if name == "pass-pipeline" or name not in _FLAGS:
            steps.append((name, value))
        elif name in _TAKE_A_VALUE or value not in ("", "true", "1", "false", "0"):
            words.append(f"--{name}={value}")
        elif value not in ("false", "0"):
            words.append(f"--{name}")
    return words, steps


def _build(name: str, value: str) -> list[ModulePass]:
    if name == "pass-pipeline":
        return build_passes(value)
    if find_pass(name) is None:
        hint = did_you_mean(name, [*pass_names(), *_FLAGS], "--") or "see --list-passes and --help"
        raise UsageError(f"unknown pass or flag '--{name}'; {hint}")
    return [build_pass(name, value)]


def parse_arguments(argv: Sequence[str]) -> Arguments:
    words, steps = _separate(argv)
    given = _parser().parse_intermixed_args(words)
    switches = frozenset(name for name in _SWITCHES if getattr(given, name.replace("-", "_")))
    try:
        for path in given.load:
            load_or_explain(path)
        passes = [built for name, value in steps for built in _build(name, value)]
    except PipelineError as failure:
        raise UsageError(failure) from None
    prints_ir = switches & {"mlir-print-ir-after-all", "mlir-print-ir-before-all"}
    options = Options(
        release=release_option(given.triton_release),
        to_release=release_option(given.to_release),
        allow_unregistered="allow-unregistered-dialect" in switches,
        validate="validate" in switches,
        keep_texts=bool(prints_ir or given.report),
        generic="mlir-print-op-generic" in switches,
        debuginfo="mlir-print-debuginfo" in switches,
        aliases="mlir-print-local-scope" not in switches,
    )
    arguments = Arguments(
        given.inputs or ["-"],
        given.output,
        passes,
        given.load,
        options,
        switches,
        given.report,
        given.module,
        _repeated(words, steps),
    )
    if given.report is not None and not arguments.report_kind:
        raise UsageError(
            f"--report takes a .json, .html or .txt file, or - for the terminal, not '{given.report}'"
        )
    used = [*(name for name, _ in steps), *(word[2:].partition("=")[0] for word in words if word[:2] == "--")]
    if "bisect" in switches and (other := next((name for name in used if name not in _WITH_BISECT), None)):
        raise UsageError(f"--bisect reads a whole log and prints a verdict, so it does not go with --{other}")
    if given.output == "":
        raise UsageError("-o needs the name of a file")
    if given.output and given.report and same_file(given.output, given.report):
        raise UsageError(f"-o and --report both name {given.output}")
    for flag, written, read in (
        ("--report", given.report, given.inputs + given.load),
        ("-o", given.output, given.load),
    ):
        if written and any(same_file(written, path) for path in read):
            raise UsageError(f"{flag} would overwrite {written}, which is an input")
    return arguments
