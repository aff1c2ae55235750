"""Which of the verifier's findings are errors, given the releases that a module may be for."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from tritonlite.diagnostics import Diagnostic, Position, Severity, TritonliteError, position_of, python_line
from tritonlite.dialects.rules.base import Flaw
from tritonlite.release import ALL_RELEASES, Release, describe, newest
from tritonlite.syntax.source import candidates_of, set_candidates


class FoundFlaw(NamedTuple):
    op: Operation
    flaw: Flaw
    position: Position | None = None
    """Where it is, if not at the op."""
    is_of_type: bool = False

    def diagnostic(self, release: Release) -> Diagnostic:
        op, flaw = self.op, self.flaw
        message = flaw.message if self.is_of_type else f"'{op.name}' op {flaw.message}"
        if flaw.dates_text and (others := ALL_RELEASES - flaw.releases):
            message += f" (in Triton {release}; {describe(others)} would take it)"
        fix = flaw.passed_to and f"run --{flaw.passed_to}"
        position = self.position or position_of(op)
        return Diagnostic(Severity.ERROR, message, position, python_line(op.location), fix)


def raise_errors(findings: Sequence[FoundFlaw], release: Release, repairable: bool = False) -> None:
    """Raises the first error of each op, in the order of the text."""
    first: dict[object, FoundFlaw] = {}
    for finding in findings:
        if release in finding.flaw.releases and (repairable or finding.flaw.passed_to is None):
            first.setdefault((finding.op, finding.position), finding)
    if errors := [finding.diagnostic(release) for finding in first.values()]:
        raise TritonliteError(
            *sorted(errors, key=lambda found: found.position.offset if found.position else 0)
        )


def settle(module: ModuleOp, findings: Sequence[FoundFlaw], passes_follow: bool) -> None:
    """Narrows the module's candidates, and raises what the newest of them refuses."""
    candidates = before = candidates_of(module)
    for finding in findings:
        if finding.flaw.dates_text:
            candidates = candidates - finding.flaw.releases or candidates
    release = newest(candidates)
    binding = [finding.flaw.releases for finding in findings if finding.flaw.passed_to is None]
    # A guess alone does not refuse what a pass could repair: the release may be one that takes it.
    refused = len(before) == 1 or any(release in releases for releases in binding)
    raise_errors(findings, release, repairable=refused and not passes_follow)
    if (candidates := candidates.difference(*binding)) != before:
        set_candidates(module, candidates)
