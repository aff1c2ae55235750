"""`--bisect`: what is said of each compile in a log."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from itertools import groupby, takewhile

from tritonlite.diagnostics import Diagnostic, SourceFile, TritonliteError
from tritonlite.driver.bisection import Bisection, compiles_in
from tritonlite.driver.logs import Dump, dumps_in
from tritonlite.driver.pipeline import Options
from tritonlite.driver.validation import blamed_on
from tritonlite.tools.console import CANNOT_EXECUTE, DONE, INPUT_ERROR
from tritonlite.tools.outputs import write_output
from tritonlite.wording import counted


def bisect(file: SourceFile, options: Options) -> int:
    if len(dumps := dumps_in(file)) < 2:
        fix = "make one with: MLIR_ENABLE_DUMP=1 TRITON_ALWAYS_COMPILE=1 python PROGRAM 2> LOG"
        raise TritonliteError.at(file, 0, "--bisect needs a log with the module before each pass", fix)
    statuses: set[int] = set()
    for number, found in enumerate(compiles := compiles_in(dumps), 1):
        if sys.stderr.isatty():
            modules = counted(len(found.dumps), "module")
            print(f"[{number}/{len(compiles)}] executing {modules} of @{found.kernel}...", file=sys.stderr)
        found.run(options.release, options.allow_unregistered)
        for diagnostic in _evidence(found):
            print(diagnostic, file=sys.stderr)
        write_output("-", "\n  ".join([_verdict(found), *_details(found)]) + "\n")
        statuses.add(_status(found))
    return INPUT_ERROR if INPUT_ERROR in statuses else max(statuses)


def _status(found: Bisection) -> int:
    if found.culprit or found.own_faults or found.stopped_in:
        return INPUT_ERROR
    return CANNOT_EXECUTE if found.dumps[-1] in found.uncompared else DONE


def _evidence(found: Bisection) -> Iterator[Diagnostic]:
    if found.own_faults:
        yield from found.own_faults.evidence
    if culprit := found.culprit:
        name = culprit.dump.made_by
        yield from blamed_on(name, culprit.evidence, culprit.run) if name else culprit.evidence
    elif _status(found) == CANNOT_EXECUTE:
        yield found.uncompared[found.dumps[-1]]


def _verdict(found: Bisection) -> str:
    subject = f"@{found.kernel} (Triton {found.release})"
    if culprit := found.culprit:
        if culprit.dump.made_by is None:
            return f"{subject}: it is invalid before any pass"
        earlier = reversed(found.dumps[1 : found.dumps.index(culprit.dump)])
        unseen = list(takewhile(found.uncompared.__contains__, earlier))[::-1]
        others = f", unless it was {_passes(unseen)}, whose output was not compared" * bool(unseen)
        others = ", or the 'canonicalize' that it runs" * culprit.dump.is_canonicalized + others
        return f"{subject}: '{culprit.dump.made_by}' broke it{others}; see --module={culprit.dump.number}"
    if found.stopped_in:
        return f"{subject}: Triton failed or crashed in '{found.stopped_in}'"
    if own := found.own_faults:
        when = f"already after '{own.dump.made_by}'" if own.dump.made_by else "before any pass"
        return f"{subject}: it faults {when}, with {own.run and own.run.setting}"
    if _status(found) == CANNOT_EXECUTE:
        return f"{subject}: its last module was not compared"
    return f"{subject}: no pass broke it"


def _details(found: Bisection) -> Iterator[str]:
    if found.culprit:
        return
    compared = [dump for dump in found.dumps if dump not in found.uncompared]
    if len(compared) > 1:
        more = found.launches - found.thorough_launches
        ends = f", and the first and the last in {more} more" * (more > 0)
        launches = f"{found.thorough_launches} launch{'es' * (found.thorough_launches != 1)}"
        yield f"{counted(len(compared), 'distinct module')} compared in {launches}{ends}"
    for dump in filter(found.reordered.__contains__, found.dumps):
        yield f"another order of sums after {dump.made_by}: results agree to {found.reordered[dump]}"
    skipped = filter(found.uncompared.__contains__, found.dumps)
    for reason, dumps in groupby(skipped, lambda dump: found.uncompared[dump].message):
        yield f"not compared after {_passes(list(dumps))}: {reason}"


def _passes(dumps: list[Dump]) -> str:
    return ", ".join(dump.made_by or "the front end" for dump in dumps)
