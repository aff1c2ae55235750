"""Gathers what the analyses find in a run's input, and what its passes decided, for every view to show."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import TypeVar

from xdsl.ir import Operation

from tritonlite.advice.compiled import compiled_beside
from tritonlite.advice.ranking import Advice, Appraisal, appraisals, costliest_first
from tritonlite.analysis.cluster.conversions import Conversion, Decision, conversions
from tritonlite.analysis.memory.banks import SharedMove, shared_moves
from tritonlite.analysis.tma import DescribedCopy, Legalized, tma_copies
from tritonlite.analysis.tmem import TmemPlacement
from tritonlite.analysis.tmem.usage import tmem_placement
from tritonlite.analysis.wgmma.schedule import Schedule, schedules
from tritonlite.diagnostics import TritonliteError, collecting, offset_of
from tritonlite.dialects import tt
from tritonlite.driver.pipeline import PipelineRun
from tritonlite.ir.flow import functions
from tritonlite.report.verdict import ReportVerdict, verdict_of

_T = TypeVar("_T")


@dataclass(frozen=True)
class Tmem:
    before: TmemPlacement | None
    """What Triton alone does with the input. None if it has no TMEM, or if there is an `error`."""
    after: TmemPlacement | None
    """What the last pass that placed buffers chose, if that is something else."""
    error: str | None = None

    @property
    def final(self) -> TmemPlacement | None:
        return self.after or self.before


@dataclass(frozen=True)
class Copy:
    found: DescribedCopy
    """As `tma-legalize` left it, if that changed it."""
    legalized: Legalized | None


@dataclass(frozen=True)
class Convert:
    found: Conversion
    decision: Decision | None


@dataclass(frozen=True)
class Loop:
    before: Schedule | None
    after: Schedule | None
    """None where the passes left the order as it was."""

    @property
    def versions(self) -> list[tuple[str, Schedule]]:
        named = (("before" if self.after else "as read", self.before), ("after", self.after))
        return [(name, schedule) for name, schedule in named if schedule]


@dataclass(frozen=True)
class Function:
    name: str
    op: Operation
    tmem: Tmem
    copies: tuple[Copy, ...]
    converts: tuple[Convert, ...]
    loops: tuple[Loop, ...]
    moves: tuple[SharedMove, ...]
    """Of the output, since that is what will run."""
    appraisal: Appraisal | None
    """Likewise. None for TTIR."""


@dataclass(frozen=True)
class Findings:
    run: PipelineRun
    functions: tuple[Function, ...]
    advice: tuple[Advice, ...]
    verdict: ReportVerdict


class _Records:
    def __init__(self, run: PipelineRun) -> None:
        self._at: dict[int, list[object]] = defaultdict(list)
        for step in run.steps:
            for op, result in step.records:
                self._at[offset_of(op)].append(result)

    def last(self, op: Operation, kind: type[_T]) -> _T | None:
        return next((found for found in reversed(self._at[offset_of(op)]) if isinstance(found, kind)), None)


def collect(run: PipelineRun) -> Findings:
    records = _Records(run)
    # A pass that failed may have left the module half rewritten.
    rewritten = functions(run.module) if run.module and run.steps and not run.errors else []
    outputs = {offset_of(function): function for function in rewritten}
    with collecting():
        module = run.read_input()
        final = run.module if run.module and rewritten else module
        appraised = appraisals(final, compiled_beside(final))
        found = [
            _function(given, outputs.get(offset_of(given), given), records, appraised)
            for given in functions(module)
        ]
    advice = costliest_first(appraised)
    return Findings(run, tuple(found), tuple(advice), verdict_of(run, advice if appraised else None))


def _function(
    given: tt.FuncOp, result: tt.FuncOp, records: _Records, appraised: Sequence[Appraisal]
) -> Function:
    return Function(
        name=given.sym_name.data,
        op=given,
        tmem=_tmem(given, records.last(given, TmemPlacement)),
        copies=_copies(given, result, records),
        converts=tuple(Convert(found, records.last(found.op, Decision)) for found in conversions(given)),
        loops=_loops(schedules(given), schedules(result)),
        moves=shared_moves(result),
        appraisal=next((each for each in appraised if each.function is result), None),
    )


def _tmem(function: tt.FuncOp, recorded: TmemPlacement | None) -> Tmem:
    def spots(placement: TmemPlacement) -> object:
        return [(buffer.name, buffer.row, buffer.slots) for buffer in placement.buffers]

    try:
        before = (recorded and recorded.stock) or tmem_placement(function)
    except TritonliteError as failure:
        return Tmem(None, recorded, failure.diagnostics[0].message)
    if recorded and before and spots(recorded) == spots(before):
        return Tmem(recorded, None)
    return Tmem(before, recorded)


def _copies(given: tt.FuncOp, result: tt.FuncOp, records: _Records) -> tuple[Copy, ...]:
    copies = [Copy(found, records.last(found.op, Legalized)) for found in tma_copies(given)]
    if not any(copy.legalized for copy in copies):
        return tuple(copies)
    final = {offset_of(found.op): found for found in tma_copies(result)}
    return tuple(Copy(final.get(offset_of(copy.found.op), copy.found), copy.legalized) for copy in copies)


def _loops(before: Sequence[Schedule], after: Sequence[Schedule]) -> tuple[Loop, ...]:
    def outline(schedule: Schedule) -> object:
        return [([op.name for op in event.ops], event.shape, event.pendings) for event in schedule.events]

    by_place: dict[int, tuple[list[Schedule], list[Schedule]]] = defaultdict(lambda: ([], []))
    for side, found in enumerate((before, after)):
        for schedule in found:
            by_place[offset_of(schedule.loop)][side].append(schedule)
    pairs = (pair for sides in by_place.values() for pair in zip_longest(*sides))
    return tuple(
        Loop(old, None if old and new and outline(old) == outline(new) else new) for old, new in pairs
    )
