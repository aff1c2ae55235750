"""What a run gives."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum

import numpy as np
from xdsl.ir import Block, Operation

from tritonlite.diagnostics import Diagnostic, Severity
from tritonlite.execute.faults import Fault
from tritonlite.execute.global_memory import Stores
from tritonlite.execute.numerics import Array, as_numbers
from tritonlite.wording import counted


class Status(StrEnum):
    CLEAN = "clean"
    FAULTY = "faulty"
    UNSUPPORTED = "unsupported"


@dataclass(frozen=True, eq=False)
class Run:
    kernel: str
    grid: tuple[int, ...]
    scalars: Mapping[str, int | float]
    """The scalar arguments that it ran with."""
    finished: bool
    """False after a deadlock, an access out of bounds, or something unsupported."""
    faults: tuple[Fault, ...]
    unsupported: Diagnostic | None
    stores: Mapping[str, Stores]
    """By argument, for those that it wrote to."""
    arrays: Mapping[str, Array]
    """The final contents of each array that the caller gave. The originals are left as they were."""
    setting: str
    """The grid, the programs that ran and the arguments, in words."""
    reached: frozenset[Block | Operation]
    """The blocks that it entered, and the ops that stored at least one element."""
    reach_bytes: Mapping[str, int]
    """How far it accessed each seeded array that the kernel uses."""
    blocks: int
    """How many times it entered a block, as a measure of its length."""
    overran: bool
    """It was stopped for going on far longer than the module that it is compared with."""
    caveat: str | None = None
    """That it has no faults only under the release that was guessed."""

    @property
    def status(self) -> Status:
        return Status.FAULTY if self.faults else Status.UNSUPPORTED if self.unsupported else Status.CLEAN

    @property
    def ok(self) -> bool:
        return self.status is Status.CLEAN

    @property
    def diagnostics(self) -> tuple[Diagnostic, ...]:
        return (
            *(fault.diagnostic for fault in self.faults),
            *([self.unsupported] if self.unsupported else []),
        )

    def summary(self) -> str:
        lines = [f"@{self.kernel}: {self.setting}"]
        lines += [f"  {name}: {_describe(stores.values)}" for name, stores in self.stores.items()]
        if self.finished and not self.stores:
            lines.append("  it stores nothing")
        lines += [f"  {self.caveat}"] * bool(self.caveat)
        severities = Counter(fault.severity for fault in self.faults)
        counts = [
            counted(count, "fault" if severity is Severity.ERROR else "warning")
            for severity, count in severities.items()
        ]
        return "\n".join([*lines, ", ".join(counts) or ("clean" if self.finished else "not executed")])

    def describe(self) -> str:
        return "\n".join([*map(str, self.diagnostics), self.summary()])


def _describe(values: Array) -> str:
    numbers = as_numbers(values)
    finite = numbers[np.isfinite(numbers)]
    text = f"{counted(len(values), 'element')} stored"
    if finite.size:
        text += f", from {finite.min():.6g} to {finite.max():.6g}"
    return text + (f", {len(values) - len(finite)} not finite" if len(finite) < len(values) else "")
