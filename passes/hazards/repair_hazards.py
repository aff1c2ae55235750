"""The `repair-hazards` pass."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp

from tritonlite.ir.flow import functions
from tritonlite.passes.base import TritonPass
from tritonlite.passes.hazards.repair import repair_hazards


@dataclass(frozen=True)
class RepairHazardsPass(TritonPass):
    """Adds the waits, barriers and proxy fences that `check` finds missing.

    A remark names each hazard that is left, and each place where the search for them gave up.
    """

    name = "repair-hazards"

    def run(self, module: ModuleOp) -> None:
        for function in functions(module):
            repair_hazards(function)
