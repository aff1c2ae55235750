"""The `advise` pass."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp

from tritonlite.advice.compiled import compiled_beside
from tritonlite.advice.ranking import appraisals, costliest_first
from tritonlite.diagnostics import emit, error
from tritonlite.ir.flow import functions
from tritonlite.ir.target import has_layouts
from tritonlite.passes.base import TritonPass


@dataclass(frozen=True)
class AdvisePass(TritonPass):
    """Warns of what makes a kernel slow, the costliest first, and changes nothing.

    Each warning has a rule whose name begins with `slow-`, an estimate of its cost, and a fix.
    """

    name = "advise"

    def run(self, module: ModuleOp) -> None:
        for function in functions(module):
            if not has_layouts(function):
                fix = "give it the kernel's .ttgir, which Triton keeps beside the .ttir"
                return error(
                    function, "'advise' needs TTGIR, and this module has no warps or layouts yet", fix=fix
                )
        for advice in costliest_first(appraisals(module, compiled_beside(module))):
            emit(advice.as_warning())
        return None
