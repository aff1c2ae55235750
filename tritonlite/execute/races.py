"""The hazards that the happens-before machine finds, as faults of a run."""

from __future__ import annotations

from tritonlite.diagnostics import Severity
from tritonlite.execute.faults import Fault, FaultKind
from tritonlite.sync.accesses import Space
from tritonlite.sync.hazards import Hazard, Incident

FAULT_KINDS = {
    Hazard.EARLY_READ: FaultKind.READ_BEFORE_WAIT,
    Hazard.EARLY_WRITE: FaultKind.OVERWRITE_IN_FLIGHT,
    Hazard.EARLY_FREE: FaultKind.OVERWRITE_IN_FLIGHT,
    Hazard.MAP_REWRITTEN: FaultKind.OVERWRITE_IN_FLIGHT,
    Hazard.WARP_RACE: FaultKind.UNSYNCHRONISED,
    Hazard.PARTITION_RACE: FaultKind.UNSYNCHRONISED,
    Hazard.CTA_RACE: FaultKind.UNSYNCHRONISED,
    Hazard.MISSING_FENCE: FaultKind.MISSING_FENCE,
    Hazard.UNFENCED_REFILL: FaultKind.MISSING_FENCE,
    Hazard.UNFENCED_MAP: FaultKind.MISSING_FENCE,
}
"""The conflicts of two accesses."""
_OTHERS = {
    Hazard.WARP_RACE: ("another warp", "barrier"),
    Hazard.PARTITION_RACE: ("another partition", "barrier"),
    Hazard.CTA_RACE: ("another CTA", "cluster barrier"),
}


def race_fault(incident: Incident, space: Space, verb: str) -> Fault:
    """`verb` is what the later op does to the memory."""
    kind, other = FAULT_KINDS[incident.hazard], incident.other
    assert other is not None
    what = f"{incident.op.name} {verb} {space.value}"
    other_verb = "writes" if incident.detail == "writing" else "reads"
    if kind is FaultKind.MISSING_FENCE:
        message, note = f"{what} with no proxy fence after the {other.name}", "the threads access it here"
    elif kind is FaultKind.UNSYNCHRONISED:
        who, barrier = _OTHERS[incident.hazard]
        message = f"{what} that {who} {other_verb}, with no {barrier} between them"
        note = f"{who} {other_verb} it here"
    else:
        message = f"{what} before the {other.name} that {other_verb} it is waited for"
        note = "this op may still be in flight"
    # As in `check`: a fence that Triton adds for other memory may serve.
    severity = Severity.WARNING if kind is FaultKind.MISSING_FENCE else Severity.ERROR
    return Fault(kind, incident.op, message, other, note, severity)
