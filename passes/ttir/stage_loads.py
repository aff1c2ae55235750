"""`stage-loads`: Triton copies a GEMM's tiles ahead, whatever `num_stages` it is launched with."""

from __future__ import annotations

from dataclasses import dataclass
from typing import cast

from tritonlite.diagnostics import remark
from tritonlite.dialects import scf, tt
from tritonlite.passes.ttir.base import DotPass
from tritonlite.passes.ttir.operands import TtirDot
from tritonlite.passes.ttir.reindex import Skipped
from tritonlite.passes.ttir.stages import STAGES, is_remainder, obstacle_in, restage, stages_for


@dataclass(frozen=True)
class StageLoadsPass(DotPass[TtirDot]):
    """Gives a loop round a dot the stages that its tiles suit, unless it has a count of its own."""

    name = "stage-loads"
    kinds = (tt.DotOp, tt.DotScaledOp)

    num_warps: int = 4
    """Of the launch, which decides what instruction Triton uses."""

    def concerns(self, dot: TtirDot) -> bool:
        return isinstance(loop := dot.parent_op(), scf.ForOp) and not is_remainder(loop)

    def rewrite(self, dot: TtirDot) -> bool:
        loop = cast(scf.ForOp, dot.parent_op())
        if STAGES in loop.attributes or (stages := stages_for(loop)) < 2:
            return False
        if obstacle := obstacle_in(loop):
            raise Skipped(obstacle)
        remark(loop, f"copies its tiles ahead, in {stages} stages")
        return restage(loop, stages, self.num_warps)
