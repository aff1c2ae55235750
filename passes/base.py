"""What every pass shares."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from tritonlite.diagnostics import failing_on_errors


@dataclass(frozen=True)
class TritonPass(ModulePass):
    """A pass that may report several errors, which are raised together as one `TritonliteError`."""

    @abstractmethod
    def run(self, module: ModuleOp) -> None: ...

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        with failing_on_errors():
            self.run(op)


@dataclass(frozen=True)
class TtirPass(TritonPass):
    """A pass for TTIR. The hook runs it before Triton picks layouts and pipelines the loops."""
