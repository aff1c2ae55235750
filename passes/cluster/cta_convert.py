"""The `cta-convert` pass."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING

from xdsl.dialects.builtin import ModuleOp

from tritonlite.analysis.cluster.conversions import Conversion, Decision, Strategy, conversions
from tritonlite.analysis.cluster.stock import divided_differently, needed_capability
from tritonlite.analysis.memory.registers import tensor_and_buffer
from tritonlite.checks import clusters
from tritonlite.checks.rule import report_errors
from tritonlite.diagnostics import record, remark
from tritonlite.ir.target import cluster_size
from tritonlite.layout.conversion import ConversionPlan, Scope
from tritonlite.passes.base import TritonPass
from tritonlite.passes.cluster.folding import fold
from tritonlite.passes.cluster.refusal import refuse
from tritonlite.release import describe
from tritonlite.release.execution import NEEDS_EQUAL_CTA_LAYOUTS
from tritonlite.syntax.source import candidates_of, source_of

if TYPE_CHECKING:
    from tritonlite.passes.cluster.strategies import Strategies

_SUMMARIES = {
    Scope.NONE: "moves nothing",
    Scope.REGISTER: "stays inside each thread",
    Scope.LANE: "stays inside each warp",
    Scope.WARP: "stays inside each CTA",
}


@dataclass(frozen=True)
class CtaConvertPass(TritonPass):
    """Classifies each `convert_layout`, and lowers those that cross CTAs where the release cannot.

    A shared load or store that a release cannot take across CTAs first gets a conversion, and chains and
    no-ops fold. A conversion is then lowered if any release that the module may be for fails on it, in a
    form that all of them compile. A module with one CTA changes only with `explicit`.
    """

    name = "cta-convert"

    explicit: bool = False
    """Turns a conversion between the lanes or warps of a CTA into a shared-memory store and load."""
    force_dsmem: bool = False
    """Lowers every conversion that crosses CTAs, even where the release could."""

    def run(self, module: ModuleOp) -> None:
        nested = [op for op in module.body.ops if isinstance(op, ModuleOp)]
        for inner in nested:
            self.run(inner)
        if nested or (cluster_size(module) == 1 and not self.explicit):
            return
        given = list(module.walk())
        _localize_accesses(module)

        @cache
        def strategies() -> Strategies:
            # Most conversions are kept, and `optimize` should not pay for the import.
            from tritonlite.passes.cluster.strategies import Strategies

            return Strategies(module)

        for conversion in fold(conversions(module)):
            decision = self._decide(conversion, strategies)
            record(conversion.op, decision)
            remark(conversion.op, f"conversion {_summary(decision.plan)}; {decision.why}")
        if cluster_size(module) > 1 and list(module.walk()) != given:
            # Triton's refusal of a conversion may have been all that stopped a dot that cannot work.
            source_of(module).was_refused = True
            report_errors(module, [clusters.check])

    def _decide(self, conversion: Conversion, strategies: Callable[[], Strategies]) -> Decision:
        op, plan = conversion.op, conversion.plan
        capability = needed_capability(op)
        if capability and (unable := candidates_of(op) - capability.releases):
            decision = strategies().exchange(conversion, f"Triton {describe(unable)} cannot lower it")
            if decision.strategy is Strategy.KEPT:
                refuse(op, unable, "conversion", decision.why)
            return decision
        if plan.scope is Scope.CTA and self.force_dsmem:
            return strategies().exchange(conversion, "force-dsmem is set")
        if plan.scope in (Scope.LANE, Scope.WARP) and self.explicit:
            return strategies().explicit(conversion)
        return Decision.kept(plan, "Triton lowers it")


def _localize_accesses(module: ModuleOp) -> None:
    if cluster_size(module) == 1 or not candidates_of(module) & NEEDS_EQUAL_CTA_LAYOUTS.releases:
        return
    moves = ((op, *sides) for op in module.walk() if (sides := tensor_and_buffer(op)))
    if remote := [move for move in moves if divided_differently(move[1].type, move[2].type)]:
        from tritonlite.passes.cluster.accesses import localize

        localize(module, remote)


def _summary(plan: ConversionPlan) -> str:
    if plan.scope is not Scope.CTA:
        return _SUMMARIES[plan.scope]
    return f"sends {plan.remote_elements} elements ({plan.remote_bytes} bytes) between {plan.ctas} CTAs"
