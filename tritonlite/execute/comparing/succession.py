"""Finds the first of several forms of one kernel that faults, or stores other values than the form before it.

A binary search would be misled by a form that is wrong by itself, or unsafe until a later pass. So a launch
goes through all forms in order. The shortest launches go first; once they have taken long enough, the rest do
so only if the ends disagree, by more than the known changes to the order of sums.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain, pairwise
from time import process_time

from xdsl.dialects.builtin import ModuleOp

from tritonlite.diagnostics import Diagnostic, Severity
from tritonlite.execute.comparing.baseline import BaselineRuns, judged
from tritonlite.execute.comparing.comparison import Comparison, Verdict
from tritonlite.execute.comparing.tolerance import Tolerance
from tritonlite.execute.faults import Fault, FaultKind
from tritonlite.execute.launch import Launch, find_kernel
from tritonlite.execute.results import Run

_THOROUGH_SECONDS = 10.0
_REPAIRED_LATER = frozenset({FaultKind.MISSING_FENCE, FaultKind.UNSYNCHRONISED})
"""Triton's passes leave these to later ones, so they count only if the finished kernel has them."""


@dataclass(frozen=True)
class Break:
    form: int
    evidence: tuple[Diagnostic, ...]
    run: Run


@dataclass
class Succession:
    """The forms take the same arguments, and are named by their indices."""

    forms: Sequence[ModuleOp]
    is_finished: bool
    """The last form has had all of Triton's fences and waits put in."""
    first: int | None = None
    """The first form that can be executed."""
    broken: Break | None = None
    own_faults: Break | None = None
    """Those that the first has already."""
    reordered: dict[int, Tolerance] = field(default_factory=dict[int, Tolerance])
    refused: dict[int, Diagnostic] = field(default_factory=dict[int, Diagnostic])
    """Why a form could not be executed."""
    elements: int = 0
    launches: int = 0
    thorough_launches: int = 0

    def search(self) -> None:
        for first, module in enumerate(self.forms):
            baseline = BaselineRuns(module)
            if refusal := next(baseline.runs())[1].unsupported:
                self.refused[first] = refusal
                continue
            self.first, spent = first, 0.0
            launches = chain(baseline.runs(), baseline.runs_for_new_code(self.forms[-1]))
            for launch, run in sorted(launches, key=lambda made: made[1].blocks):
                if not run.finished and baseline.is_plain(launch):
                    self.own_faults = Break(first, run.diagnostics, run)
                elif run.finished:
                    started = process_time()
                    self._try(launch, run, first, spent < _THOROUGH_SECONDS or not self.elements)
                    spent += process_time() - started
            return

    def _try(self, launch: Launch, start: Run, first: int, thoroughly: bool) -> None:
        """After a break, what is left to find is an earlier one."""
        end = self.broken.form if self.broken else len(self.forms)
        forms = [form for form in range(first + 1, end) if form not in self.refused]
        ends = judged(launch, start, self._run(forms[-1], launch, start) if forms else start, None)
        self.launches += 1
        self.elements += ends.elements
        lasting = frozenset(fault.kind for fault in ends.after.faults if self.is_finished and not self.broken)
        if own := _counting(start.faults, lasting):
            self.own_faults = self.own_faults or Break(first, own, start)
        is_safe = not _counting(ends.new_faults, lasting)
        if not thoroughly and is_safe and (ends.equal or self._only_reordered(launch, ends, [first, *forms])):
            return
        self.thorough_launches += 1
        previous, before, unsafe = first, start, None
        for form in forms:
            after = ends.after if form == forms[-1] else self._run(form, launch, start)
            if after.unsupported and not after.overran:
                self.refused[form] = after.unsupported
                continue
            step = judged(launch, before, after, None)
            if step.difference and (tolerance := Tolerance.between(self.forms[previous], self.forms[form])):
                step = judged(launch, before, after, tolerance)
            if step.tolerance:
                self.reordered[form] = step.tolerance
            self.elements += step.elements * (form == forms[-1] and not ends.equal)
            new_faults = Comparison(start, after, step.verdict).new_faults
            evidence = list(_counting(new_faults, frozenset()))
            evidence += filter(None, [step.difference and step.difference.diagnostic, after.unsupported])
            if evidence:
                self.broken = Break(form, tuple(evidence), after)
                return
            races = _counting(new_faults, lasting)
            unsafe = (unsafe or Break(form, races, after)) if races else None
            previous, before = form, after
        self.broken = unsafe or self.broken

    def _only_reordered(self, launch: Launch, ends: Comparison, forms: list[int]) -> bool:
        """Whether the forms that are known to add in another order explain why the ends differ."""
        agreeing = (Verdict.EQUAL, Verdict.NOTHING_STORED)
        latest = ends.before
        for previous, form in pairwise(forms):
            if tolerance := self.reordered.get(form):
                before, after = (self._run(each, launch, ends.before) for each in (previous, form))
                steps = judged(launch, latest, before, None), judged(launch, before, after, tolerance)
                if any(step.verdict not in agreeing for step in steps):
                    return False
                latest = after
        return judged(launch, latest, ends.after, None).verdict in agreeing

    def _run(self, form: int, launch: Launch, start: Run) -> Run:
        return launch.run(self.forms[form], find_kernel(self.forms[form], None), start)


def _counting(faults: Sequence[Fault], lasting: frozenset[FaultKind]) -> tuple[Diagnostic, ...]:
    """`lasting` are the kinds that the finished kernel has."""
    errors = (fault for fault in faults if fault.severity is Severity.ERROR)
    return tuple(fault.diagnostic for fault in errors if fault.kind not in _REPAIRED_LATER - lasting)
