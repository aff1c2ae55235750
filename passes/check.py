"""The `check` pass."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp

from tritonlite.checks.rule import areas
from tritonlite.ir.flow import functions
from tritonlite.passes.base import TritonPass


@dataclass(frozen=True)
class CheckPass(TritonPass):
    """Reports the hardware rules that a kernel breaks, and changes nothing.

    What is certain is an error, and what is possible is a warning. Each names its rule and a fix.
    """

    name = "check"

    def run(self, module: ModuleOp) -> None:
        checks = [area.check for area in areas()]
        for function in functions(module):
            for check in checks:
                check(function)
