"""What a report opens with: whether the kernel is broken or slow, and what was not examined."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from tritonlite.advice.ranking import Advice
from tritonlite.diagnostics import Diagnostic, Severity
from tritonlite.driver.pipeline import PipelineRun
from tritonlite.wording import counted

_MOST_PROBLEMS = 3


class Health(StrEnum):
    """The worst first."""

    BROKEN = "broken"
    SUSPECT = "suspect"
    SLOW = "slow"
    UNCHECKED = "unchecked"
    CLEAN = "clean"


@dataclass(frozen=True)
class ReportVerdict:
    state: Health
    text: str
    checked: bool
    """`check` ran to its end."""
    problems: tuple[Diagnostic, ...]
    """The first few errors and warnings that are not about speed."""


def is_advice(found: Diagnostic) -> bool:
    return (found.rule or "").startswith("slow-")


def verdict_of(run: PipelineRun, advice: Sequence[Advice] | None) -> ReportVerdict:
    """`advice` is None for a module that has no layouts yet."""
    others = [found for found in dict.fromkeys(run.diagnostics) if not is_advice(found)]
    errors, warnings = (
        [each for each in others if each.severity is kind] for kind in (Severity.ERROR, Severity.WARNING)
    )
    asked = any(step.name == "check" for step in run.steps)
    checked = asked and not run.gave_up
    counts = [
        counted(len(found), noun) for found, noun in ((errors, "error"), (warnings, "warning")) if found
    ]
    sentences = [f"It has {' and '.join(counts)}."] if counts else ["It breaks no rule."] if checked else []
    if advice:
        share = sum(each.share for each in advice)
        sentences.append(
            f"An estimated {share:.0%} of its time is lost to {counted(len(advice), 'finding')}."
        )
    else:
        sentences.append(
            "Nothing slow was found." if advice is not None else "Speed is judged only in TTGIR."
        )
    if not checked:
        sentences.append(
            "Not all of it could be checked." if asked else "Races and hardware rules need --check."
        )
    signs = (errors, warnings, advice, not checked or advice is None, True)
    state = next(state for state, applies in zip(Health, signs) if applies)
    return ReportVerdict(state, " ".join(sentences), checked, (*errors, *warnings)[:_MOST_PROBLEMS])
