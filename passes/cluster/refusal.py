"""What is said of an op that neither some release nor we can lower."""

from __future__ import annotations

from xdsl.ir import Operation

from tritonlite.diagnostics import error, warning
from tritonlite.release import Release, describe
from tritonlite.syntax.source import release_of


def refuse(op: Operation, unable: frozenset[Release], what: str, outcome: str) -> None:
    """An error, unless only an older release that the text also fits is `unable`."""
    report = error if release_of(op) in unable else warning
    fix = "give both layouts the same CTA layout, or use Triton 3.8 or later"
    report(op, f"Triton {describe(unable)} cannot lower this {what}, and it is {outcome}", fix=fix)
