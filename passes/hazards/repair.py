"""Repairs a function until the trace of `check` finds nothing more that can be repaired."""

from __future__ import annotations

from tritonlite.analysis.async_order.findings import Hazards, find_hazards
from tritonlite.checks.hazards import rule_of
from tritonlite.diagnostics import remark, warning
from tritonlite.dialects import tt
from tritonlite.passes.hazards.early_roundings import round_in_pairs
from tritonlite.passes.wgmma.waits import repair_races
from tritonlite.wording import counted

_MOST_ROUNDS = 6


def repair_hazards(function: tt.FuncOp) -> Hazards:
    """Returns what is left."""
    if count := repair_races(function):
        remark(function, f"repaired {counted(count, 'race')}")
    hazards = find_hazards(function)
    found = len(hazards.findings)
    for _ in range(_MOST_ROUNDS if hazards.findings else 0):
        # Most kernels have no hazard, and `optimize` should not pay for the import.
        from tritonlite.passes.hazards.remedies import apply_remedies

        if not apply_remedies(function, hazards.findings):
            break
        hazards = find_hazards(function)
    round_in_pairs(function)
    if found > len(hazards.findings):
        remark(function, f"repaired {counted(found - len(hazards.findings), 'hazard')}")
    for finding in hazards.findings:
        say = warning if finding.certain else remark
        say(finding.incident.op, f"not repaired: {rule_of(finding).name}; --check explains it")
    for gap in hazards.gaps:
        remark(gap.op, f"asynchronous hazards were not all checked: {gap.why}")
    return hazards
