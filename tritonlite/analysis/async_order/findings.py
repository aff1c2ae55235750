"""The faults of a function over several launches, and which of them no launch escapes."""

from __future__ import annotations

from collections.abc import Iterable, Set
from dataclasses import dataclass, replace

from xdsl.ir import Block, Operation, SSAValue

from tritonlite.analysis.async_order.gaps import NO_STEP, Gap
from tritonlite.analysis.async_order.launches import (
    EMPTY_SHARE,
    LAUNCHES,
    SMALL,
    Inputs,
    crowded_launches,
    further_launches,
    variations,
)
from tritonlite.analysis.async_order.skeleton import Skeleton, may_have_hazards
from tritonlite.analysis.async_order.trace import Trace
from tritonlite.diagnostics import offset_of
from tritonlite.dialects import nvg, scf, tt, ttng, ub
from tritonlite.dialects.events import Access, Engine
from tritonlite.sync.hazards import Hazard, Incident
from tritonlite.syntax.nesting import enclosing

_Key = tuple[Hazard, Operation]
_FEW_TRIPS = 3
_NO_SIZE = tt.GetProgramIdOp | tt.GetNumProgramsOp | nvg.ClusterIdOp | ttng.ClusterSize1DOp | ub.PoisonOp
_OF_BARRIERS = (Hazard.UNINITIALIZED, Hazard.NEVER_COMPLETES, Hazard.EXTRA_ARRIVAL)
_ONE_TRIP = "no traced launch goes round this loop twice"
_PRESUMED_WAIT = "this MMA lacks is_async, but Triton adds no wait for it if this is its final TTGIR"


@dataclass(frozen=True)
class Finding:
    occurrences: tuple[Incident, ...]
    """Each way in which it showed."""
    certain: bool
    launch: str = ""
    """The inputs with which it first showed, if any steer the function."""
    escaped: bool = False
    """Some other launch runs its ops, and is spared."""

    @property
    def incident(self) -> Incident:
        return self.occurrences[0]


@dataclass(frozen=True)
class Hazards:
    findings: tuple[Finding, ...] = ()
    """One for each op and kind of hazard, in program order."""
    gaps: tuple[Gap, ...] = ()
    """One for each cause."""
    unreached: Operation | None = None
    """The first asynchronous op that no launch ran, if there is no gap to explain that."""


def find_hazards(function: tt.FuncOp) -> Hazards:
    """A finding is certain if it happens in every traced launch that runs its ops, and nothing could have
    prevented it: no value read from memory, and no wait that was never traced.
    """
    if not may_have_hazards(function):
        return Hazards()
    skeleton = Skeleton(function)
    traces = _traces(skeleton)
    incidents: dict[_Key, dict[Incident, Trace]] = {}
    firm = set[_Key]()
    suffering: list[set[_Key]] = []
    for trace in traces:
        doubts = {
            hazard: _first_doubt(trace, traces, skeleton, hazard)
            for hazard in {f.hazard for f, _ in trace.incidents}
        }
        suffering.append({(incident.hazard, incident.op) for incident, _ in trace.incidents})
        for incident, time in trace.incidents:
            incidents.setdefault((incident.hazard, incident.op), {}).setdefault(incident, trace)
            if not incident.timing and ((doubt := doubts[incident.hazard]) is None or time < doubt):
                firm.add((incident.hazard, incident.op))
    findings: list[Finding] = []
    for key, shown in incidents.items():
        incident = next(iter(shown))
        # A launch that was not followed to its end may well escape it.
        spared = [trace for trace, found in zip(traces, suffering) if key not in found]
        escaped = any((trace.stopped and trace.gaps) or _runs(trace, incident) for trace in spared)
        findings.append(
            Finding(tuple(shown), key in firm and not escaped, shown[incident].unknowns.describe(), escaped)
        )
    if not any(hazard is Hazard.NEVER_COMPLETES for hazard, _ in incidents):
        findings += _hangs_of_an_empty_share(skeleton)
    findings.sort(key=lambda finding: skeleton.buffers.use.positions[finding.incident.op])
    gaps = _gaps(skeleton, traces)
    # If nothing steers the function, what its one trace did not reach never runs.
    unreached = [] if gaps or traces[0].stopped or not skeleton.inputs else _unreached(skeleton, traces)
    return Hazards(tuple(findings), gaps, next(iter(unreached), None))


def idle_among(function: tt.FuncOp, ops: Set[Operation]) -> set[Operation]:
    """The waits and fences that run, and never tell their warps anything new, in any traced launch."""
    traces = _traces(Skeleton(function, ops))
    ran = {op for trace in traces for op in trace.first_run if op in ops and isinstance(op, Operation)}
    return ran.difference(*(trace.teaching for trace in traces))


def _hangs_of_an_empty_share(skeleton: Skeleton) -> list[Finding]:
    """Such a launch may well be out of bounds, so it says nothing of other hazards."""
    if not skeleton.blocking or not _is_steered_by_program(skeleton):
        return []
    trace = Trace(skeleton, EMPTY_SHARE)
    hangs = (incident for incident, _ in trace.incidents if incident.hazard is Hazard.NEVER_COMPLETES)
    return [Finding((hang,), False, trace.unknowns.describe(), True) for hang in hangs]


def _traces(skeleton: Skeleton) -> list[Trace]:
    """The usual launches, and more for as long as some code has not run."""
    traces = _usual_traces(skeleton)
    launches = [trace.unknowns.inputs for trace in traces]
    if not traces[0].is_too_long and _dot_loops_below(_FEW_TRIPS, skeleton, traces):
        more = _distinct([*launches, launches[0].ragged()], skeleton)[len(launches) :]
        traces += (Trace(skeleton, inputs) for inputs in more)
    for inputs in _distinct(further_launches(_sizes(skeleton)), skeleton):
        if not (unreached := _unreached(skeleton, traces)) or traces[0].stopped:
            break
        trace = Trace(skeleton, inputs)
        if any(op.parent in trace.first_run for op in unreached):
            done = _distinct([*(each.unknowns.inputs for each in traces), inputs], skeleton)
            more = _distinct([*done, *variations(inputs)], skeleton)[len(done) :]
            traces += [trace, *(Trace(skeleton, each) for each in more)]
    for inputs in crowded_launches(skeleton.sharers):
        if _shared_loops_below(_FEW_TRIPS, skeleton, traces) and not traces[0].stopped:
            trace = Trace(skeleton, inputs)
            traces += [trace] * all(gap.why != NO_STEP for gap in trace.gaps)
    return traces


def _usual_traces(skeleton: Skeleton) -> list[Trace]:
    """The largest that ends comes first. Once one is too long, none that is larger is tried."""
    traces: list[Trace] = []
    for inputs in sorted(_distinct(LAUNCHES, skeleton), key=lambda inputs: inputs.tiles):
        traces.append(last := Trace(skeleton, inputs))
        if last.is_too_long and inputs.tiles and _sizes(skeleton):
            if inputs.tiles > SMALL.tiles:
                traces[-1:] = [Trace(skeleton, SMALL), *[last] * bool(last.incidents)]
            break
    return sorted(traces, key=lambda each: (not each.tiles, each.is_too_long, -each.tiles))


def _sizes(skeleton: Skeleton) -> list[SSAValue]:
    """The arguments and the data that steer the function."""
    return [value for value in skeleton.inputs if not isinstance(value.owner, _NO_SIZE)]


def _is_steered_by_program(skeleton: Skeleton) -> bool:
    return any(isinstance(value.owner, tt.GetProgramIdOp) for value in skeleton.inputs)


def _distinct(launches: Iterable[Inputs], skeleton: Skeleton) -> list[Inputs]:
    """The first of those that differ in what steers the function."""
    by_program, by_size = _is_steered_by_program(skeleton), bool(_sizes(skeleton))
    found: dict[object, Inputs] = {}
    for inputs in launches:
        found.setdefault((by_program and inputs.program, by_size and replace(inputs, program=0)), inputs)
    return list(found.values())


def _dot_loops_below(trips: int, skeleton: Skeleton, traces: list[Trace]) -> set[scf.ForOp]:
    """The loops around dots of which no trace made so many trips."""
    loops = (loop for dot in skeleton.dots if isinstance(loop := enclosing(dot, scf.ForOp), scf.ForOp))
    return {loop for loop in loops if all(trace.most_trips[loop] < trips for trace in traces)}


def _shared_loops_below(trips: int, skeleton: Skeleton, traces: list[Trace]) -> list[Operation]:
    return [loop for loop in skeleton.shared_loops if all(each.most_trips[loop] < trips for each in traces)]


def _unreached(skeleton: Skeleton, traces: list[Trace]) -> list[Operation]:
    """The ops that start asynchronous work, in blocks that no trace entered."""
    return [
        op
        for op, events in skeleton.events.items()
        if not any(op.parent in trace.first_run for trace in traces)
        and any(isinstance(event, Access) and event.engine is not Engine.THREADS for event in events)
    ]


def _gaps(skeleton: Skeleton, traces: list[Trace]) -> tuple[Gap, ...]:
    by_cause: dict[str, Gap] = {}
    for op in skeleton.lowering.presumed_waits:
        by_cause.setdefault(_PRESUMED_WAIT, Gap(op, _PRESUMED_WAIT))
    # With a size of zero, many a kernel indexes its rings out of range.
    sized = [trace for trace in traces if trace.tiles and trace.unknowns.inputs.empty is None]
    entered = {part for trace in sized for part in trace.first_run}
    for gap in (gap for trace in traces for gap in trace.gaps if gap.op.parent not in entered):
        by_cause.setdefault(gap.why, gap)
    # A launch that is too long leaves no gap if a smaller one goes round every loop of dots.
    shorter = [trace for trace in sized if not trace.is_too_long]
    for trace in shorter if shorter and not _dot_loops_below(2, skeleton, shorter) else sized:
        for gap in trace.gaps:
            by_cause.setdefault(gap.why, gap)
    short = filter(skeleton.has_unknown_step, _shared_loops_below(2, skeleton, traces))
    if not traces[0].stopped and (loop := next(short, None)):
        by_cause[_ONE_TRIP] = Gap(loop, _ONE_TRIP)
    if skeleton.inputs and not traces[0].stopped and (unentered := _dot_loops_below(1, skeleton, traces)):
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
    guess = trace.unknowns.first_guess
    return min([*untraced, *([] if guess is None else [guess])], default=None)


def _signals(part: Operation | Block, trace: Trace, skeleton: Skeleton, hazard: Hazard) -> bool:
    """A fault of a barrier ends the trace, so it concerns the barriers that were used last."""
    for op in part.walk():
        helps = isinstance(op, ttng.InitBarrierOp) == (hazard is Hazard.UNINITIALIZED)
        if helps and not isinstance(op, ttng.WaitBarrierOp):
            buffers = (buffer for value in op.operands for buffer in skeleton.views.buffers_of(value))
            if not trace.final_barriers.isdisjoint(buffers):
                return True
    return False


def _runs(trace: Trace, incident: Incident) -> bool:
    """Whether it runs the fault's ops in the order that could go wrong."""
    if incident.op not in trace.last_run or incident.other is None or incident.hazard is Hazard.WRONG_BYTES:
        return incident.op in trace.last_run
    return trace.first_run.get(incident.other, trace.last_run[incident.op]) < trace.last_run[incident.op]
