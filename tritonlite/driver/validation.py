"""`--validate`: holds a pass to what the executor sees before and after it."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from xdsl.dialects.builtin import ModuleOp

from tritonlite.diagnostics import Diagnostic, Severity, TritonliteError, emit, remark, warning
from tritonlite.execute import ArgumentError, Comparison, ReleaseNeeded, Run, compare


def breakage(comparison: Comparison) -> tuple[Diagnostic, ...]:
    """Two kernels may differ a hundredfold in length and agree, but a pass does not do that to one."""
    endless = comparison.after.unsupported if comparison.after.overran else None
    return (*comparison.regressions, *([endless] if endless else []))


def blamed_on(pass_name: str, evidence: Iterable[Diagnostic], after: Run | None) -> list[Diagnostic]:
    launch = [Diagnostic(Severity.NOTE, f"in @{after.kernel}, with {after.setting}")] if after else []
    return [
        replace(
            found,
            severity=Severity.ERROR,
            message=f"'{pass_name}' broke the kernel: {found.message}",
            notes=(*found.notes, *launch),
        )
        for found in evidence
    ]


def validate(pass_name: str, before: ModuleOp, after: ModuleOp, reorder: bool = False) -> None:
    """Fails on a difference or a new fault, and warns where nothing could be compared."""
    try:
        comparison = compare(before, after, reorder=reorder)
    except ArgumentError as failure:
        if isinstance(failure, ReleaseNeeded):
            raise TritonliteError(
                Diagnostic.at(after, Severity.ERROR, f"'{pass_name}' cannot be validated: {failure}")
            ) from None
        warning(after, f"'{pass_name}' was not validated: {failure}")
        return
    if evidence := breakage(comparison):
        raise TritonliteError(*blamed_on(pass_name, evidence, comparison.after))
    if comparison.equal:
        remark(after, f"'{pass_name}' is validated; {comparison.summary()}")
        for place in comparison.unreached:
            emit(place)
        return
    causes = (comparison.after if comparison.before.finished else comparison.before).diagnostics
    unproven = Diagnostic.at(
        after, Severity.WARNING, f"'{pass_name}' was not validated; {comparison.summary()}"
    )
    emit(replace(unproven, notes=tuple(replace(cause, severity=Severity.NOTE) for cause in causes)))
