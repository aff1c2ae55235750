"""What the hook did to one kernel, as the JSON that it keeps in the kernel's metadata."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from tritonlite.hook.candidates import Candidate
from tritonlite.hook.ladder import Ladder
from tritonlite.hook.settings import LEVELS

if TYPE_CHECKING:
    from tritonlite.diagnostics import Diagnostic


def plain_report(pipeline: str, reason: str) -> dict[str, Any]:
    return {
        "version": 1,
        "tunable": False,
        "reorder": False,
        "pipeline": pipeline,
        "reason": reason,
        "candidates": [],
        "baseline": None,
        "chosen": None,
        "fitted_from_stages": None,
        "races_repaired": 0,
        "remarks": [],
    }


def report_of(ladder: Ladder, chosen: Candidate | None, changed: bool) -> dict[str, Any]:
    """`baseline` and `chosen` are indices into `candidates`."""
    report = plain_report(ladder.steps.name, "no number of stages fits in shared memory")
    report["candidates"] = [candidate.to_json() for candidate in ladder.tried]
    if chosen is None or (baseline := ladder.baseline) is None:
        return report
    asked, got = ladder.tried[0].start.most_stages, baseline.start.most_stages
    reasons = [f"{each.name} was dropped: {each.rejected}" for each in ladder.tried if each.rejected]
    if asked != got:
        reasons = [
            f"{got} stages fit in shared memory, and {asked} do not",
            *reasons[_index(ladder, baseline) :],
        ]
    reasons = list(filter(None, [ladder.retreat_reason, *reasons, ladder.missed_place]))
    name = chosen.name if chosen.level else ladder.steps.name
    kept = f"kept {name}" if changed else "no rewrite is left" if reasons else "no rewrite applies"
    return report | {
        "reason": "; ".join([*reasons, kept]),
        "tunable": _is_tunable(ladder),
        "reorder": ladder.steps.reorder,
        "baseline": _index(ladder, baseline),
        "chosen": _index(ladder, chosen),
        "fitted_from_stages": asked if asked != got else None,
        "races_repaired": ladder.repairs,
        "remarks": list(dict.fromkeys(map(_remark, [*ladder.remarks, *chosen.diagnostics]))),
    }


def _is_tunable(ladder: Ladder) -> bool:
    options, has_dot = ladder.lowering.options, "tt.dot" in (ladder.lowering.stock_start.ttir or "")
    is_chosen_by_hand = options.ir_override is not None or ladder.steps.levels != LEVELS
    return has_dot and not is_chosen_by_hand and not options.instrumentation_mode


def _index(ladder: Ladder, candidate: Candidate) -> int:
    return next(index for index, each in enumerate(ladder.tried) if each is candidate)


def _remark(found: Diagnostic) -> str:
    return f"line {found.python_line.line}: {found.message}" if found.python_line else found.message
