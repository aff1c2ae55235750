"""The `cta-convert` pass."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING

from xdsl.dialects.builtin import ModuleOp

from tritonlite.analysis.cluster.stock import needed_capability
from tritonlite.analysis.conversions import Conversion, Decision, Strategy, conversions
from tritonlite.analysis.target import cluster_size
from tritonlite.diagnostics import Diagnostic, Severity, emit, record, remark
from tritonlite.layout.conversion import ConversionPlan, Scope
from tritonlite.passes.base import TritonPass
from tritonlite.passes.cluster.folding import fold
from tritonlite.release import describe
from tritonlite.syntax.source import candidates_of, release_of

if TYPE_CHECKING:
    from tritonlite.passes.cluster.strategies import Strategies

_FIX = "give both layouts the same CTA layout, or use Triton 3.8 or later"
_SUMMARIES = {
    Scope.NONE: "moves nothing",
    Scope.REGISTER: "stays inside each thread",
    Scope.LANE: "stays inside each warp",
    Scope.WARP: "stays inside each CTA",
}


@dataclass(frozen=True)
class CtaConvertPass(TritonPass):
    """Classifies each `convert_layout`, and lowers those that cross CTAs where the release cannot.

    Chains and no-ops fold first. A conversion is then lowered if any release that the module may be for
    fails on it, in a form that all of them compile. A module with one CTA changes only with `explicit`.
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

        @cache
        def strategies() -> Strategies:
            # Most conversions are kept, and `optimize` should not pay for the import.
            from tritonlite.passes.cluster.strategies import Strategies

            return Strategies(module)

        for conversion in fold(conversions(module)):
            decision = self._decide(conversion, strategies)
            record(conversion.op, decision)
            remark(conversion.op, f"conversion {_summary(decision.plan)}; {decision.why}")

    def _decide(self, conversion: Conversion, strategies: Callable[[], Strategies]) -> Decision:
        op, plan = conversion.op, conversion.plan
        capability = needed_capability(op)
        if capability and (unable := candidates_of(op) - capability.releases):
            cannot = f"Triton {describe(unable)} cannot lower"
            decision = strategies().exchange(conversion, f"{cannot} it")
            if decision.strategy is Strategy.KEPT:
                severity = Severity.ERROR if release_of(op) in unable else Severity.WARNING
                message = f"{cannot} this conversion, and it is {decision.why}"
                emit(Diagnostic.at(op, severity, message, fix=_FIX))
            return decision
        if plan.scope is Scope.CTA and self.force_dsmem:
            return strategies().exchange(conversion, "force-dsmem is set")
        if plan.scope in (Scope.LANE, Scope.WARP) and self.explicit:
            return strategies().explicit(conversion)
        return Decision.kept(plan, "Triton lowers it")


def _summary(plan: ConversionPlan) -> str:
    if plan.scope is not Scope.CTA:
        return _SUMMARIES[plan.scope]
    return f"sends {plan.remote_elements} elements ({plan.remote_bytes} bytes) between {plan.ctas} CTAs"
