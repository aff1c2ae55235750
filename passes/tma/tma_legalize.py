"""The `tma-legalize` pass."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp

from tritonlite.analysis.tma import tma_copy
from tritonlite.diagnostics import remark
from tritonlite.passes.base import TritonPass
from tritonlite.syntax.source import source_of


@dataclass(frozen=True)
class TmaLegalizePass(TritonPass):
    """Rewrites the TMA copies that Triton refuses into copies that it takes.

    A tile becomes the `nvmma_shared` whose linear layout is identical. Failing that, its buffer and every
    user get another layout. Failing that, it is staged through a second buffer. A tile too small for its
    swizzle gets a narrower one. Descriptors follow, except that a map which the host builds is kept.
    """

    name = "tma-legalize"

    def run(self, module: ModuleOp) -> None:
        copies = [copy for op in module.walk() if (copy := tma_copy(op))]
        if any(copy.flaw() for copy in copies):
            # Triton's own output never gets here, and `optimize` should not pay for the import.
            from tritonlite.passes.tma.rewrite import legalize

            legalize(module)
            source_of(module).was_refused = True
        elif copies:
            remark(copies[0].op, "every TMA copy already has a layout that Triton takes")
