"""What Triton alone does with a function, in each release that the output must serve."""

from __future__ import annotations

from dataclasses import replace

from tritonlite.analysis.tmem import TmemOverflow, TmemPlacement
from tritonlite.analysis.tmem.usage import Usage
from tritonlite.diagnostics import Diagnostic, Severity, TritonliteError, record, remark
from tritonlite.release import Release

NONE_SMALLER = "no smaller placement is safe"


class Baseline:
    def __init__(self, usage: Usage, releases: frozenset[Release]) -> None:
        self.usage = usage
        self.releases = releases
        stocks = [usage.stock(release) for release in reversed(Release) if release in releases]
        self.placement = max(stocks, key=lambda stock: stock.placement.columns).placement
        """The widest."""
        self.unsafe = next((stock for stock in stocks if stock.clobbers), None)
        self.needs_repair = self.unsafe is not None or not self.placement.fits

    def keep(self, reason: str, reported: TmemPlacement | None = None) -> None:
        """Says why the function stays as it is. It is an error if buffers overlap or do not fit."""
        function, reported = self.usage.function, reported or self.placement
        record(function, replace(reported, stock=self.placement))
        if not reported.fits:
            raise TmemOverflow(reported)
        if self.unsafe:
            clobber = self.unsafe.clobbers[0]
            harm = self.usage.describe(clobber, self.unsafe.release)
            fix = "say which Triton will compile it with --triton-release" if len(self.releases) > 1 else None
            message = f"{harm}; this cannot be repaired, as {reason}"
            raise TritonliteError(Diagnostic.at(clobber.op, Severity.ERROR, message, fix=fix))
        remark(function, f"TMEM is left as Triton places it, in {self.placement.columns} columns: {reason}")
