"""Runs `tritonlite-opt` on one file."""

from __future__ import annotations

import inspect
import os
import re
import sys
from collections import Counter
from collections.abc import Iterable
from dataclasses import MISSING
from typing import cast

from xdsl.passes import ModulePass

from tritonlite.diagnostics import Diagnostic, Severity, SourceFile, TritonliteError
from tritonlite.driver.files import read_file
from tritonlite.driver.logs import dumps_in, reproducer_in, single_module, split_cases
from tritonlite.driver.pipeline import PipelineRun, run_pipeline
from tritonlite.passes.building import build_pass, options_of
from tritonlite.passes.registry import PipelineError, find_pass, pass_names
from tritonlite.passes.stock.stock_pass import STOCK_PREFIX
from tritonlite.release.pass_text import passes_in
from tritonlite.tools.console import DONE, INPUT_ERROR, UsageError
from tritonlite.tools.opt.arguments import Arguments
from tritonlite.tools.outputs import same_file, write_output
from tritonlite.wording import counted

_BEYOND_ALIASES = re.compile(r"^[ \t]*(?!//)[^\s#!]|^[#!].*\b(module|tt\.func) ", re.MULTILINE)
_ONLY_LOOKING = ({"check"}, {"advise"}, {"check", "advise"})


def run_command(arguments: Arguments) -> int:
    if "list-passes" in arguments.switches:
        write_output("-", _pass_list())
        return DONE
    if len(arguments.inputs) > 1 or os.path.isdir(arguments.inputs[0]):
        from tritonlite.tools.opt.many_files import run_on_many

        if lone := arguments.switches & {"bisect", "emit-checks", "run-reproducer"}:
            raise UsageError(f"--{min(lone)} takes one file")
        return run_on_many(arguments)
    if arguments.inputs == ["-"] and sys.stdin and sys.stdin.isatty():
        print("tritonlite-opt: reading from the terminal; see --help", file=sys.stderr)
    try:
        return _run_on(read_file(arguments.inputs[0]), arguments)
    except TritonliteError as failure:
        show(failure.diagnostics)
        return INPUT_ERROR


def _run_on(file: SourceFile, arguments: Arguments) -> int:
    switches, passes = arguments.switches, arguments.passes
    if "bisect" in switches:
        from tritonlite.tools.opt.bisect import bisect

        return bisect(file, arguments.options)
    if "run-reproducer" in switches:
        piece, replayed = _reproducer(file)
        pieces, passes = [piece], [*replayed, *passes]
    else:
        pieces = pieces_of(file, arguments)
    if arguments.report and len(pieces) > 1:
        raise UsageError("--report describes one module, and this file splits into several")
    in_place = arguments.output and same_file(arguments.output, arguments.inputs[0])
    loses_comments = "verify-diagnostics" in switches and "emit-checks" not in switches
    if in_place and (dumps_in(file) or reproducer_in(file) or loses_comments):
        raise UsageError(f"-o would replace {arguments.output} by only a part of it; write to another file")
    runs = (run_pipeline(piece, passes, arguments.options) for piece in pieces)
    if "emit-checks" in switches:
        return _emit_checks(list(runs), arguments)
    outputs: list[str] = []
    failed = False
    for run in runs:
        failed |= not _tell(run, arguments)
        outputs.append(_verdict(run) if _only_checks_on_a_terminal(arguments) else run.output or "")
    if not failed or arguments.output in (None, "-"):
        write_output(arguments.output or "-", "// -----\n".join(outputs))
    return INPUT_ERROR if failed else DONE


def _reproducer(file: SourceFile) -> tuple[SourceFile, list[ModulePass]]:
    if (found := reproducer_in(file)) is None:
        fix = "give what Triton printed as it failed, or the file that TRITON_REPRODUCER_PATH names"
        raise TritonliteError.at(file, 0, "there is no reproducer here: no module ends in a pipeline", fix)
    try:
        return found[0], [
            build_pass(STOCK_PREFIX + name, " ".join(f'{key}="{value}"' for key, value in options.items()))
            for name, options in passes_in(found[1])
        ]
    except PipelineError as failure:
        raise UsageError(f"cannot replay {file.name} with the Triton installed here: {failure}") from None


def _emit_checks(runs: list[PipelineRun], arguments: Arguments) -> int:
    """With `-verify-diagnostics`, what is said goes into the test, and is no failure."""
    from tritonlite.tools.opt.lit_test import for_lit, lit_test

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
    if not expects and False in [_tell(run, arguments) for run in runs]:
        return INPUT_ERROR
    output = arguments.output if arguments.output != "-" else None
    loads = [
        f"--load %S/{for_lit(os.path.relpath(path, os.path.dirname(output) or '.'))}"
        if output
        else f"--load {for_lit(os.path.abspath(path))}"
        for path in arguments.loaded
    ]
    flags = [*loads, *map(for_lit, arguments.repeated)]
    write_output(output or "-", lit_test(runs, flags, said if expects else None))
    return DONE


def _only_checks_on_a_terminal(arguments: Arguments) -> bool:
    """The unchanged IR would scroll the findings out of sight."""
    only_checks = {
        each.name for each in arguments.passes
    } in _ONLY_LOOKING and not arguments.options.to_release
    return only_checks and arguments.output is None and bool(sys.stdout) and sys.stdout.isatty()


def _verdict(run: PipelineRun) -> str:
    counts = Counter(found.severity for found in run.diagnostics)
    found = [counted(counts[kind], kind.value) for kind in (Severity.ERROR, Severity.WARNING) if counts[kind]]
    found += ["not all of it was checked (see --remarks)"] * run.gave_up
    silence = "clean" if any(step.name == "check" for step in run.steps) else "nothing slow was found"
    return f"{run.file.name}: {', '.join(found) or silence}\n"


def pieces_of(file: SourceFile, arguments: Arguments) -> list[SourceFile]:
    if not _BEYOND_ALIASES.search(file.text):
        fix = "if it was cut short, dump it again"
        raise TritonliteError.at(file, len(file.text), "the file ends before any module or function", fix)
    if "split-input-file" in arguments.switches and arguments.module is None:
        return [dump.file for dump in dumps_in(file)] or split_cases(file)
    return [single_module(file, arguments.module)]


def shown(diagnostics: Iterable[Diagnostic], arguments: Arguments) -> list[Diagnostic]:
    """Each once: the copies that a pass makes of an op all have its place."""
    return [
        found
        for found in dict.fromkeys(diagnostics)
        if found.severity is not Severity.REMARK or "remarks" in arguments.switches
    ]


def show(diagnostics: Iterable[Diagnostic]) -> None:
    for found in diagnostics:
        print(found, file=sys.stderr)


def _tell(run: PipelineRun, arguments: Arguments) -> bool:
    """Prints all but the IR itself, and says whether the run succeeded."""
    for step in run.steps:
        for when, text in ("Before", step.before), ("After", step.after):
            if f"mlir-print-ir-{when.lower()}-all" in arguments.switches:
                print(f"// -----// IR Dump {when} {step.name} //----- //\n{text}", file=sys.stderr)
    diagnostics = shown(run.diagnostics, arguments)
    if "verify-diagnostics" in arguments.switches:
        from tritonlite.tools.opt.expectations import unmet_expectations

        diagnostics = unmet_expectations(run.file, run.diagnostics, "remarks" in arguments.switches)
    show(diagnostics)
    if "mlir-timing" in arguments.switches:
        print(_timing_table(run), file=sys.stderr)
    if arguments.report and arguments.report_kind and run.release is not None:
        from tritonlite.report import render

        report = render(run, arguments.report_kind)
        sys.stderr.write(report) if arguments.report == "-" else write_output(arguments.report, report)
    return not any(found.severity is Severity.ERROR for found in diagnostics)


def _timing_table(run: PipelineRun) -> str:
    total = sum(seconds for _, seconds in run.cpu_seconds)
    rows = [
        f"  {seconds:8.4f} ({seconds / (total or 1):6.1%})  {name}"
        for name, seconds in [*run.cpu_seconds, ("Total", total)]
    ]
    return "\n".join(["Execution time report", "  CPU seconds        Name", *rows])


def _pass_list() -> str:
    lines: list[str] = []
    for name in pass_names():
        kind = cast(type[ModulePass], find_pass(name))
        summary = " ".join((inspect.getdoc(kind) or "").split("\n\n")[0].split()).split(". ")[0]
        lines.append(f"--{name:<17} {summary.rstrip('.')}")
        for key, option in options_of(kind).items():
            default = (
                "" if option.default in (MISSING, None) else f" (default: {str(option.default).lower()})"
            )
            lines.append(f"{'':22}{key}: {getattr(option.type, '__name__', option.type)}{default}")
    return "\n".join([*lines, ""])
