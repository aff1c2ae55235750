"""What a rule of `check` is.

Every other module in this package is an area. It holds its `Rule`s as constants, and has a function
`check(function)` that reports through them. docs/checks.md has an entry for each rule.
"""

from __future__ import annotations

import importlib
import pkgutil
from collections.abc import Callable, Sequence
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from xdsl.ir import Operation

from tritonlite.diagnostics import Diagnostic, Severity, collecting, emit
from tritonlite.dialects import tt
from tritonlite.ir.flow import functions
from tritonlite.release import Capability, Release, describe
from tritonlite.syntax.source import candidates_of, release_of


class Rule(NamedTuple):
    name: str
    """Stable: programs match on it."""
    fix: str

    def report(
        self,
        op: Operation,
        cause: str,
        *,
        certain: bool = True,
        fix: str | None = None,
        notes: Sequence[tuple[Operation, str]] = (),
    ) -> None:
        """An error if it is certain, and a warning if it is possible. `fix` replaces the general one."""
        severity = Severity.ERROR if certain else Severity.WARNING
        emit(Diagnostic.at(op, severity, cause, fix=fix or self.fix, rule=self.name, notes=notes))

    def report_unless(self, op: Operation, capability: Capability, failure: str, fix: str) -> None:
        """Certain if the module's release lacks `capability`, and possible if another that fits it does."""
        if lacking := candidates_of(op) - capability.releases:
            certain = release_of(op) in lacking
            first = next(each for each in Release if each.has(capability) and each is not Release.FB3_7)
            cause = f"Triton {release_of(op) if certain else describe(lacking)} {failure}"
            self.report(op, cause, certain=certain, fix=f"{fix}, or upgrade to Triton {first}")


def areas() -> list[ModuleType]:
    names = sorted(found.name for found in pkgutil.iter_modules([str(Path(__file__).parent)]))
    return [importlib.import_module(f"{__package__}.{name}") for name in names if name != "rule"]


def report_errors(module: Operation, checks: Sequence[Callable[[tt.FuncOp], None]]) -> None:
    """Only what is certain."""
    with collecting() as sink:
        for function in functions(module):
            for check in checks:
                check(function)
    for found in sink.errors:
        emit(found)
