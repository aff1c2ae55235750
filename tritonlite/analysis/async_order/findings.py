"""The faults of a function over several launches, and which of them no launch escapes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.ir import Block, Operation

from tritonlite.analysis.async_order.machine import Fault, Gap, Hazard
from tritonlite.analysis.async_order.scalars import LAUNCHES, RAGGED, Inputs
from tritonlite.analysis.async_order.skeleton import Skeleton
from tritonlite.analysis.async_order.trace import Trace
from tritonlite.analysis.memory.shared_memory import shared_use
from tritonlite.diagnostics import offset_of
from tritonlite.dialects import scf, tt, ttng, ub
from tritonlite.syntax.nesting import enclosing

_Key = tuple[Hazard, Operation]
_FEW_TRIPS = 3
_OF_BARRIERS = (Hazard.UNINITIALIZED, Hazard.NEVER_COMPLETES, Hazard.EXTRA_ARRIVAL)


@dataclass(frozen=True)
class Finding:
    occurrences: tuple[Fault, ...]
    """Each way in which it showed."""
    certain: bool

    @property
    def fault(self) -> Fault:
        return self.occurrences[0]


@dataclass(frozen=True)
class Hazards:
    findings: tuple[Finding, ...] = ()
    """One for each op and kind of hazard, in program order."""
    gaps: tuple[Gap, ...] = ()
    """One for each cause."""


def find_hazards(function: tt.FuncOp) -> Hazards:
    """A finding is certain if it happens in every traced launch that runs its ops, and nothing could have
    prevented it: no value read from memory, and no wait that was never traced.
    """
    skeleton = Skeleton(function)
    if not skeleton.acting:
        return Hazards()
    shared = shared_use(function)
    launches = _distinct(LAUNCHES, skeleton)
    traces = [Trace(skeleton, shared, inputs) for inputs in launches]
    if _dot_loops_below(_FEW_TRIPS, skeleton, traces):
        more = _distinct([*launches, RAGGED], skeleton)[len(launches) :]
        traces += (Trace(skeleton, shared, inputs) for inputs in more)
    faults: dict[_Key, dict[Fault, None]] = {}
    firm = set[_Key]()
    suffering: list[set[_Key]] = []
    for trace in traces:
        doubts = {
            hazard: _first_doubt(trace, traces, skeleton, hazard)
            for hazard in {f.hazard for f, _ in trace.faults}
        }
        suffering.append({(fault.hazard, fault.op) for fault, _ in trace.faults})
        for fault, time in trace.faults:
            faults.setdefault((fault.hazard, fault.op), {})[fault] = None
            if not fault.timing and ((doubt := doubts[fault.hazard]) is None or time < doubt):
                firm.add((fault.hazard, fault.op))
    findings: list[Finding] = []
    for key, (fault, *others) in faults.items():
        # A launch that was not followed to its end may well escape it.
        spared = [trace for trace, found in zip(traces, suffering) if key not in found]
        escaped = any((trace.stopped and trace.gaps) or _runs(trace, fault) for trace in spared)
        findings.append(Finding((fault, *others), key in firm and not escaped))
    findings.sort(key=lambda finding: shared.positions[finding.fault.op])
    return Hazards(tuple(findings), _gaps(skeleton, traces))


def _distinct(launches: Sequence[Inputs], skeleton: Skeleton) -> list[Inputs]:
    """The first of those that differ in what steers the function."""
    owners = [value.owner for value in skeleton.inputs]
    by_program = any(isinstance(owner, tt.GetProgramIdOp) for owner in owners)
    by_size = not all(
        isinstance(owner, tt.GetProgramIdOp | tt.GetNumProgramsOp | ub.PoisonOp) for owner in owners
    )
    found: dict[object, Inputs] = {}
    for inputs in launches:
        found.setdefault((by_program and inputs.program, by_size and (inputs.tiles, inputs.flag)), inputs)
    return list(found.values())


def _dot_loops_below(trips: int, skeleton: Skeleton, traces: list[Trace]) -> set[scf.ForOp]:
    """The loops around dots of which no trace made so many trips."""
    dots = (op for op in skeleton.acting if isinstance(op, ttng.WarpGroupDotOp | ttng.AnyGen5MMA))
    loops = (loop for dot in dots if isinstance(loop := enclosing(dot, scf.ForOp), scf.ForOp))
    return {loop for loop in loops if all(trace.most_trips[loop] < trips for trace in traces)}


def _gaps(skeleton: Skeleton, traces: list[Trace]) -> tuple[Gap, ...]:
    by_cause: dict[str, Gap] = {}
    for gap in (gap for trace in traces for gap in trace.gaps):
        by_cause.setdefault(gap.why, gap)
    if not any(trace.stopped for trace in traces) and (unentered := _dot_loops_below(1, skeleton, traces)):
        return (*by_cause.values(), Gap(min(unentered, key=offset_of), "no traced launch enters this loop"))
    return tuple(by_cause.values())


def _first_doubt(trace: Trace, traces: list[Trace], skeleton: Skeleton, hazard: Hazard) -> int | None:
    """When the trace first guessed, or passed by something that never ran and could prevent `hazard`."""
    if not skeleton.inputs:
        return None
    untraced = [
        time
        for part, time in trace.first_skip.items()
        if part in skeleton.synchronizing
        and not any(part in other.first_run for other in traces)
        and (hazard not in _OF_BARRIERS or _signals(part, trace, skeleton, hazard))
    ]
    return min([*untraced, *([] if trace.first_guess is None else [trace.first_guess])], default=None)


def _signals(part: Operation | Block, trace: Trace, skeleton: Skeleton, hazard: Hazard) -> bool:
    """A fault of a barrier ends the trace, so it concerns the barriers that were used last."""
    for op in part.walk():
        helps = isinstance(op, ttng.InitBarrierOp) == (hazard is Hazard.UNINITIALIZED)
        if helps and not isinstance(op, ttng.WaitBarrierOp):
            buffers = (buffer for value in op.operands for buffer in skeleton.views.buffers_of(value))
            if not trace.final_barriers.isdisjoint(buffers):
                return True
    return False


def _runs(trace: Trace, fault: Fault) -> bool:
    """Whether it runs the fault's ops in the order that could go wrong."""
    if fault.op not in trace.last_run or fault.other is None or fault.hazard is Hazard.WRONG_BYTES:
        return fault.op in trace.last_run
    return trace.first_run.get(fault.other, trace.last_run[fault.op]) < trace.last_run[fault.op]
