"""The JSON objects that the report and `tritonlite-layout` have in common."""

from __future__ import annotations

from tritonlite.layout.banks import SharedAccess
from tritonlite.layout.conversion import ConversionPlan


def access_json(access: SharedAccess) -> dict[str, object]:
    return {
        "instruction": access.instruction,
        "vector_bytes": access.vector_bytes,
        "ways": access.ways,
        "instructions": access.instructions,
        "wavefronts": access.wavefronts,
    }


def plan_json(plan: ConversionPlan) -> dict[str, object]:
    return {
        "scope": plan.scope.value,
        "remote_elements": plan.remote_elements,
        "remote_bytes": plan.remote_bytes,
        "transfers": [transfer._asdict() for transfer in plan.transfers],
    }
