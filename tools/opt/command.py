"""Runs `tritonlite-opt` on one file."""

from __future__ import annotations

import os
import sys

from tritonlite.diagnostics import SourceFile
from tritonlite.driver.files import read_file
from tritonlite.driver.logs import dumps_in, modules_in, reproducer_in
from tritonlite.driver.pipeline import run_pipeline
from tritonlite.tools.console import DONE, INPUT_ERROR, UsageError
from tritonlite.tools.opt.arguments import Arguments
from tritonlite.tools.opt.telling import tell, verdict
from tritonlite.tools.outputs import same_file, write_output

_ONLY_LOOKING = ({"check"}, {"advise"}, {"check", "advise"})


def run_command(arguments: Arguments) -> int:
    if "list-passes" in arguments.switches:
        from tritonlite.tools.opt.pass_list import pass_list

        write_output("-", pass_list())
        return DONE
    if len(arguments.inputs) > 1 or os.path.isdir(arguments.inputs[0]):
        from tritonlite.tools.opt.many_files import run_on_many

        if lone := arguments.switches & {"bisect", "emit-checks", "run-reproducer"}:
            raise UsageError(f"--{min(lone)} takes one file")
        return run_on_many(arguments)
    if arguments.inputs == ["-"] and sys.stdin and sys.stdin.isatty():
        print("tritonlite-opt: reading from the terminal; see --help", file=sys.stderr)
    return _run_on(read_file(arguments.inputs[0]), arguments)


def _run_on(file: SourceFile, arguments: Arguments) -> int:
    switches, passes = arguments.switches, arguments.passes
    if "bisect" in switches:
        from tritonlite.tools.opt.bisect import bisect

        return bisect(file, arguments.options)
    if "run-reproducer" in switches:
        from tritonlite.tools.opt.replay import replay_of

        piece, replayed = replay_of(file)
        pieces, passes = [piece], [*replayed, *passes]
    else:
        pieces = modules_in(file, "split-input-file" in switches, arguments.module)
    if arguments.report and len(pieces) > 1:
        raise UsageError("--report describes one module, and this file splits into several")
    in_place = arguments.output and same_file(arguments.output, arguments.inputs[0])
    loses_comments = "verify-diagnostics" in switches and "emit-checks" not in switches
    if in_place and (dumps_in(file) or reproducer_in(file) or loses_comments):
        raise UsageError(f"-o would replace {arguments.output} by only a part of it; write to another file")
    runs = (run_pipeline(piece, passes, arguments.options) for piece in pieces)
    if "emit-checks" in switches:
        from tritonlite.tools.opt.lit_test import emit_checks

        return emit_checks(list(runs), arguments)
    outputs: list[str] = []
    failed = False
    for run in runs:
        failed |= not tell(run, arguments)
        outputs.append(verdict(run) if _only_checks_on_a_terminal(arguments) else run.output or "")
    if not failed or arguments.output in (None, "-"):
        write_output(arguments.output or "-", "// -----\n".join(outputs))
    return INPUT_ERROR if failed else DONE


def _only_checks_on_a_terminal(arguments: Arguments) -> bool:
    """The unchanged IR would scroll the findings out of sight."""
    only_checks = {
        each.name for each in arguments.passes
    } in _ONLY_LOOKING and not arguments.options.to_release
    return only_checks and arguments.output is None and bool(sys.stdout) and sys.stdout.isatty()
