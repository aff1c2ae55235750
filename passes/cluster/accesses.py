"""Turns a load or store that reaches across CTAs into one that does not, and a conversion."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from tritonlite.analysis.cluster.conversions import plan_between
from tritonlite.analysis.cluster.stock import divided_differently
from tritonlite.analysis.cluster.surroundings import ClusterSurroundings
from tritonlite.analysis.memory.coalesced import coalesced
from tritonlite.diagnostics import remark
from tritonlite.dialects import ttg
from tritonlite.dialects.types import memdesc
from tritonlite.layout.conversion import Scope
from tritonlite.passes.cluster.refusal import refuse
from tritonlite.passes.editing import Builder, replace
from tritonlite.release import describe
from tritonlite.release.execution import NEEDS_EQUAL_CTA_LAYOUTS
from tritonlite.syntax.source import candidates_of


def localize(module: ModuleOp, accesses: Sequence[tuple[Operation, SSAValue, SSAValue]]) -> None:
    """Each access comes with its tensor and its buffer."""
    around, unable = ClusterSurroundings(module), candidates_of(module) & NEEDS_EQUAL_CTA_LAYOUTS.releases
    for op, tensor, buffer in accesses:
        own = coalesced(op, memdesc(buffer))
        sides = (own, tensor.type) if isinstance(op, ttg.LocalLoadOp) else (tensor.type, own)
        plan = plan_between(*sides)
        obstacle = around.why_no_cluster_barrier(op) if plan and plan.scope is Scope.CTA else None
        if plan is None or divided_differently(own, buffer.type):
            obstacle = "no blocked layout divides a tensor as its buffer is divided"
        if obstacle:
            refuse(op, unable, "access across CTAs", f"kept, as {obstacle}")
            continue
        remark(op, f"a conversion now takes this across CTAs, as Triton {describe(unable)} cannot lower it")
        if isinstance(op, ttg.LocalLoadOp):
            load = Builder(op).op(ttg.LocalLoadOp, src=op.src, token=op.token, result=own)
            load.attributes.update(op.attributes)
            replace(op, ttg.ConvertLayoutOp.make(op, src=load, result=op.result.type))
        else:
            op.operands[0] = Builder(op).make(ttg.ConvertLayoutOp, src=tensor, result=own)
