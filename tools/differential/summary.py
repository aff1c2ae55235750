"""What a run prints."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from statistics import geometric_mean

from tritonlite.tools.differential.trial import Record
from tritonlite.tools.differential.verdict import FAILURES, FuzzOutcome
from tritonlite.wording import counted

_SLOW, _VERY_SLOW = 0.95, 0.85
_NOT_REWRITTEN = (FuzzOutcome.REFUSED, FuzzOutcome.UNCHANGED, FuzzOutcome.BROKEN)


def _stack(record: Record, kernel: str) -> int | None:
    return record.kernels.get(kernel, {}).get("resources", {}).get("stack_bytes")


def _grows_stack(record: Record) -> bool:
    hooked, stock = _stack(record, "hooked"), _stack(record, "stock")
    return hooked is not None and stock is not None and hooked > stock


def _is_slow(record: Record) -> bool:
    return record.speedup is not None and record.speedup < _SLOW and record.outcome not in _NOT_REWRITTEN


def remark(record: Record) -> str | None:
    """A line for a kernel that is worth a look."""
    is_notable = record.outcome in (*FAILURES, FuzzOutcome.UNJUDGED, FuzzOutcome.ARBITRATED)
    if not (is_notable or _is_slow(record) or _grows_stack(record)):
        return None
    parts = [f"seed {record.seed}: {record.outcome}"]
    if record.speedup is not None:
        parts.append(f"{record.speedup:.2f}x with {_kept(record)}")
    if _grows_stack(record):
        parts.append(f"stack {_stack(record, 'stock')} -> {_stack(record, 'hooked')} bytes")
    if record.reason:
        parts.append(" ".join(record.reason.split())[-240:])
    return ", ".join(parts)


def summary(records: Sequence[Record], seconds: float) -> str:
    outcomes = Counter(record.outcome for record in records)
    rewritten = [record for record in records if record.outcome not in _NOT_REWRITTEN]
    lines = [
        f"{counted(len(records), 'kernel')} in {seconds:.0f} s: "
        + ", ".join(f"{outcomes[outcome]} {outcome}" for outcome in FuzzOutcome if outcomes[outcome]),
        f"{len(rewritten)} rewritten, {sum(outcomes[outcome] for outcome in FAILURES)} wrong or broken, "
        f"{sum(map(_grows_stack, rewritten))} with a larger stack",
    ]
    timed = [record for record in rewritten if record.speedup]
    if timed:
        lines.append(_speeds(timed))
    for name in sorted(set(map(_kept, timed))):
        lines.append(f"  {name}: {_speeds([record for record in timed if _kept(record) == name])}")
    return "\n".join(lines)


def _kept(record: Record) -> str:
    report = record.kernels.get("hooked", {}).get("tritonlite_report", {})
    return "unknown" if report.get("chosen") is None else report["candidates"][report["chosen"]]["name"]


def _speeds(records: Sequence[Record]) -> str:
    speedups = [record.speedup for record in records if record.speedup]
    slow = {bound: sum(speedup < bound for speedup in speedups) for bound in (_SLOW, _VERY_SLOW)}
    shares = ", ".join(
        f"{count} ({count / len(speedups):.1%}) under {bound}x" for bound, count in slow.items()
    )
    mean = geometric_mean(speedups)
    return f"{len(speedups)} timed, geometric mean {mean:.3f}x, least {min(speedups):.2f}x, {shares}"
