"""What comparing two modules gives."""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum

from tritonlite.diagnostics import Diagnostic
from tritonlite.execute.comparing.differences import Difference
from tritonlite.execute.comparing.tolerance import Tolerance
from tritonlite.execute.faults import Fault
from tritonlite.execute.results import Run
from tritonlite.wording import counted


class Verdict(StrEnum):
    EQUAL = "equal"
    DIFFERENT = "different"
    NOTHING_STORED = "nothing-stored"
    UNFINISHED = "unfinished"
    """One of the runs stopped at a fault."""
    UNSUPPORTED = "unsupported"


@dataclass(frozen=True, eq=False)
class Comparison:
    before: Run
    after: Run
    """These two are of the launch that went wrong, or else of the first that stored something."""
    verdict: Verdict
    """Of the stores alone. A race does not stop a run, so a faulty kernel can equal its repair."""
    difference: Difference | None = None
    elements: int = 0
    launches: int = 1
    left_out: int = 0
    """Further launches, which proved nothing because `before` did not finish them."""
    uniform: bool = False
    unreached: tuple[Diagnostic, ...] = ()
    """A warning for each store and branch of either module that "equal" says nothing of."""
    tolerance: Tolerance | None = None
    """What "equal" has allowed for, if the modules add in another order and some bits differ."""

    @property
    def equal(self) -> bool:
        return self.verdict is Verdict.EQUAL

    @property
    def new_faults(self) -> tuple[Fault, ...]:
        """Those of `after` of a kind that `before` does not have, if it ran far enough to tell."""
        known = {fault.kind for fault in self.before.faults}
        return tuple(fault for fault in self.after.faults if fault.kind not in known and self.before.finished)

    @property
    def regressions(self) -> tuple[Diagnostic, ...]:
        """The evidence that going from `before` to `after` broke the kernel."""
        differences = [self.difference.diagnostic] if self.difference else []
        return (*(fault.diagnostic for fault in self.new_faults), *differences)

    @property
    def ok(self) -> bool:
        return self.equal and not self.new_faults

    def summary(self) -> str:
        compared = f"{counted(self.elements, 'stored element')} compared"
        compared += f" in {self.launches} launches" * (self.launches > 1)
        compared += ", but all have one value" * self.uniform
        compared += f"; the first module does not finish {self.left_out} more" * (self.left_out > 0)
        compared += f"; sums are in another order, and agree to {self.tolerance}" * bool(self.tolerance)
        return {
            Verdict.EQUAL: f"equal: {compared}",
            Verdict.DIFFERENT: "different",
            Verdict.NOTHING_STORED: "not compared: the kernel stores nothing that is defined",
            Verdict.UNFINISHED: "not compared: a fault stopped a run",
            Verdict.UNSUPPORTED: "not compared: a module cannot be executed",
        }[self.verdict]

    def describe(self) -> str:
        findings = [self.difference.diagnostic] if self.difference else self.unreached
        return "\n".join([self.before.describe(), self.after.describe(), *map(str, findings), self.summary()])
