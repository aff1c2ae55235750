"""What passes would do to each kernel of a Triton cache, by the kernel's Python name and line."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from xdsl.passes import ModulePass

from tritonlite.diagnostics import Diagnostic, Severity, python_line
from tritonlite.driver.pipeline import Options, PipelineRun, run_pipeline
from tritonlite.ir.flow import functions
from tritonlite.passes.optimize import OptimizePass
from tritonlite.wording import counted

SURVEYED = (".ttir", ".ttgir")
_REPAIRED = re.compile(r"repaired (\d+)?")
_STATES = ("failed", "would be rewritten", "unchanged")
"""A kernel has the first that any of its dumps has."""
_FAILED, _REWRITTEN, _UNCHANGED = _STATES


@dataclass(frozen=True)
class SurveyEntry:
    """Of one module."""

    dump: str
    kernel: str
    file: str | None
    line: int | None
    state: str
    passes: list[str] = field(default_factory=list[str])
    """Those that changed it."""
    races_repaired: int = 0
    remarks: list[str] = field(default_factory=list[str])


def _words(diagnostics: Iterable[Diagnostic]) -> list[str]:
    lines = (
        (f"line {found.python_line.line}: " if found.python_line else "")
        + (f"{found.severity.value}: " if found.severity is not Severity.REMARK else "")
        + found.message
        for found in diagnostics
    )
    return list(dict.fromkeys(lines))


def failed_entry(path: str, errors: Sequence[Diagnostic]) -> SurveyEntry:
    return SurveyEntry(path, Path(path).stem, None, None, _FAILED, remarks=_words(errors))


def _races_repaired(run: PipelineRun, passes: Sequence[ModulePass]) -> int:
    """A rewrite for speed can remove a race without a word, so `optimize` is asked for its repairs alone."""
    if any(isinstance(each, OptimizePass) for each in passes):
        run = run_pipeline(run.file, [OptimizePass(rewrites="none")], Options(release=run.release))
    matches = (_REPAIRED.match(found.message) for found in run.diagnostics)
    return sum(int(match[1] or 1) for match in matches if match)


def entry_of(path: str, run: PipelineRun, passes: Sequence[ModulePass]) -> SurveyEntry:
    kernels = [function for function in functions(run.module) if function.is_public] if run.module else []
    name = ", ".join(kernel.sym_name.data for kernel in kernels) or Path(path).stem
    place = python_line(kernels[0].location) if kernels else None
    changed = [] if run.errors else [step.name for step in run.steps if step.after != step.before]
    return SurveyEntry(
        path,
        name,
        place and place.file,
        place and place.line,
        _FAILED if run.errors else _REWRITTEN if changed else _UNCHANGED,
        changed,
        _races_repaired(run, passes) if changed and not path.endswith(".ttir") else 0,
        _words(run.diagnostics),
    )


def survey_text(entries: Iterable[SurveyEntry]) -> str:
    """A kernel's TTIR and TTGIR, which lie side by side in the cache, make one item."""
    kernels: dict[Path, list[SurveyEntry]] = defaultdict(list)
    for entry in sorted(entries, key=lambda entry: not entry.dump.endswith(".ttir")):
        kernels[Path(entry.dump).with_suffix("")].append(entry)
    items: list[tuple[str, str, list[str]]] = []
    states, races = Counter[str](), 0
    for dumps in kernels.values():
        known = next((entry for entry in dumps if entry.file), dumps[0])
        state = min((entry.state for entry in dumps), key=_STATES.index)
        repaired = sum(entry.races_repaired for entry in dumps)
        title = known.kernel + f" ({known.file}:{known.line})" * bool(known.file)
        lines = [f"{title}: {state}" + f", {counted(repaired, 'race')} repaired" * bool(repaired)]
        for entry in dumps:
            lines.append(f"  {entry.dump}" + f", by {', '.join(entry.passes)}" * bool(entry.passes))
            lines += [f"    {remark}" for remark in entry.remarks]
        items.append((title, dumps[0].dump, lines))
        states[state] += 1
        races += repaired
    counts = ", ".join(f"{states[state]} {state}" for state in (_REWRITTEN, _UNCHANGED, _FAILED))
    total = f"{counted(len(kernels), 'kernel')}: {counts}; {counted(races, 'race')} repaired"
    return "\n".join([*(line for _, _, lines in sorted(items) for line in lines), total, ""])
