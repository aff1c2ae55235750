"""What a run measured, and its tables."""

from __future__ import annotations

import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field

from tritonlite.tools.bench_hopper.results import markdown_table
from tritonlite.tools.bench_libraries.cases import LibraryCase
from tritonlite.tools.bench_libraries.modes import STOCK
from tritonlite.tools.bench_libraries.verdicts import Accuracy, CheckVerdict

CUBLAS, HUMMING = "cuBLAS f16", "Humming"
RIVALS = (CUBLAS, HUMMING)


@dataclass(frozen=True)
class KernelUsage:
    registers: int
    stack_bytes: int
    shared_bytes: int
    outcome: str | None
    """What the hook says that it did."""

    def __str__(self) -> str:
        figures = f"{self.registers} / {self.stack_bytes} / {self.shared_bytes}"
        return f"{figures}: {self.outcome}" if self.outcome else figures


@dataclass
class Entry:
    """One mode, or one library, on one workload."""

    microseconds: float | None = None
    verdict: CheckVerdict = CheckVerdict.UNCHECKED
    accuracy: Accuracy | None = None
    usage: KernelUsage | None = None
    failure: str = ""


@dataclass
class CaseRow:
    case: LibraryCase
    entries: dict[str, Entry] = field(default_factory=dict[str, Entry])
    failure: str = ""
    skipped: str = ""

    def speedup(self, name: str) -> float | None:
        """A wrong kernel has none."""
        stock, entry = self.entries.get(STOCK.name), self.entries.get(name)
        if (
            stock
            and stock.microseconds
            and entry
            and entry.microseconds
            and entry.verdict != CheckVerdict.WRONG
        ):
            return stock.microseconds / entry.microseconds
        return None

    def remarks(self) -> list[str]:
        texts = [
            self.failure,
            self.skipped,
            *(f"{n}: {_fault(e)}" for n, e in self.entries.items() if _fault(e)),
        ]
        return [f"{self.case}: {text}" for text in texts if text]

    def is_faulty(self) -> bool:
        """Stock Triton's wrong results, and the libraries' failures, are reported but are not ours."""
        ours = (entry for name, entry in self.entries.items() if name not in (STOCK.name, *RIVALS))
        return bool(self.failure) or any(map(_fault, ours))


def _fault(entry: Entry) -> str:
    if entry.verdict != CheckVerdict.WRONG or entry.accuracy is None:
        return entry.failure
    deviations = {"stock's first launch": entry.accuracy.from_stock, "float64": entry.accuracy.from_float64}
    return "wrong: " + "; ".join(
        f"{deviation.norm:.1e} (peak {deviation.peak:.1e}) from {yardstick}"
        for yardstick, deviation in deviations.items()
        if deviation
    )


def speed_table(rows: Sequence[CaseRow], modes: Sequence[str]) -> str:
    """`modes` are ours, without stock."""
    rivals = [name for name in RIVALS if any(name in row.entries for row in rows)]
    headings = ["Workload", "Tile", *(f"{name} us" for name in (STOCK.name, *modes, *rivals)), "Checks"]
    lines = [
        [
            row.case.name,
            str(row.case.tile),
            "failed" if row.failure else "skipped" if row.skipped else _time(row, STOCK.name),
            *(_time(row, mode, with_speedup=True) for mode in modes),
            *(_time(row, rival) for rival in rivals),
            ", ".join(row.entries[name].verdict for name in (STOCK.name, *modes) if name in row.entries),
        ]
        for row in rows
    ]
    return markdown_table(headings, lines)


def _time(row: CaseRow, name: str, *, with_speedup: bool = False) -> str:
    entry = row.entries.get(name)
    if entry is None or entry.microseconds is None:
        return "failed" if entry and entry.failure else ""
    if entry.verdict == CheckVerdict.WRONG:
        return f"{entry.microseconds:.1f} (wrong)"
    speedup = row.speedup(name) if with_speedup else None
    return f"{entry.microseconds:.1f}" + (f" ({speedup:.2f}x)" if speedup else "")


def means_table(rows: Sequence[CaseRow], modes: Sequence[str]) -> str:
    run = [row for row in rows if not row.skipped]
    groups = {row.case.group: [other for other in run if other.case.group == row.case.group] for row in run}
    lines = [
        [group, str(len(members)), *(_mean(members, mode) for mode in modes)]
        for group, members in (groups | {"all": run}).items()
    ]
    return markdown_table(
        ["Group", "Workloads", *(f"{mode}: geometric mean (least)" for mode in modes)], lines
    )


def _mean(rows: Sequence[CaseRow], mode: str) -> str:
    speedups = [speedup for row in rows if (speedup := row.speedup(mode))]
    if not speedups:
        return ""
    incomplete = f", of only {len(speedups)}" if len(speedups) < len(rows) else ""
    return f"{statistics.geometric_mean(speedups):.2f}x ({min(speedups):.2f}x){incomplete}"


def usage_table(rows: Sequence[CaseRow], modes: Sequence[str]) -> str:
    names = (STOCK.name, *modes)
    lines = [
        [row.case.name, str(row.case.tile), *(str(row.entries.get(n, Entry()).usage or "") for n in names)]
        for row in rows
    ]
    title = "Registers / bytes of stack / bytes of shared memory"
    return f"{title}\n\n{markdown_table(['Workload', 'Tile', *names], lines)}"
