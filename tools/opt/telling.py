"""What is said of a run besides its IR: diagnostics, dumps, timings, the report and a verdict."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Iterable

from tritonlite.diagnostics import Diagnostic, Severity
from tritonlite.driver.pipeline import PipelineRun
from tritonlite.tools.opt.arguments import Arguments
from tritonlite.tools.outputs import write_output
from tritonlite.wording import counted


def shown(diagnostics: Iterable[Diagnostic], arguments: Arguments) -> list[Diagnostic]:
    """Each once: the copies that a pass makes of an op all have its place. A rule's remark is no aside."""
    return [
        found
        for found in dict.fromkeys(diagnostics)
        if found.severity is not Severity.REMARK or found.rule or "remarks" in arguments.switches
    ]


def tell(run: PipelineRun, arguments: Arguments) -> bool:
    """Prints all but the IR itself, and says whether the run succeeded."""
    for step in run.steps:
        for when, text in ("Before", step.before), ("After", step.after):
            if f"mlir-print-ir-{when.lower()}-all" in arguments.switches:
                print(f"// -----// IR Dump {when} {step.name} //----- //\n{text}", file=sys.stderr)
    diagnostics = shown(run.diagnostics, arguments)
    if "verify-diagnostics" in arguments.switches:
        from tritonlite.tools.opt.expectations import unmet_expectations

        diagnostics = unmet_expectations(run.file, run.diagnostics, "remarks" in arguments.switches)
    for found in diagnostics:
        print(found, file=sys.stderr)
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


def verdict(run: PipelineRun) -> str:
    counts = Counter(found.severity for found in run.diagnostics)
    found = [counted(counts[kind], kind.value) for kind in (Severity.ERROR, Severity.WARNING) if counts[kind]]
    found += ["not all of it was checked"] * run.gave_up
    silence = "clean" if any(step.name == "check" for step in run.steps) else "nothing slow was found"
    return f"{run.file.name}: {', '.join(found) or silence}\n"
