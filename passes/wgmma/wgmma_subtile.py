"""Splits a wgmma along K, with the loads and conversions that feed it."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import filterfalse

from xdsl.dialects.builtin import ModuleOp

from tritonlite.analysis.dependence.graph import Dependences
from tritonlite.analysis.wgmma.chains import DotChain, dot_chains, dot_loops, has_register_a, why_not_subtiled
from tritonlite.diagnostics import remark, warning
from tritonlite.ir.flow import functions
from tritonlite.layout.gf2 import is_power_of_two
from tritonlite.passes.base import TritonPass
from tritonlite.passes.hazards.repair import repair_hazards
from tritonlite.passes.wgmma.steps import StepPlan, subtile
from tritonlite.passes.wgmma.waits import pin_accumulators
from tritonlite.release.spelling import INDEX_AND_SUBSLICE, KEEPS_ALLOC_SHAPES
from tritonlite.sync.running_dots import InFlight
from tritonlite.syntax.source import supports, surely_supports


@dataclass(frozen=True)
class WgmmaSubtilePass(TritonPass):
    """Splits each `warp_group_dot` whose A is in registers into steps along K, with all that computes A.

    Each step loads and converts its own columns of A while the steps before it multiply. Dots that are
    already split are cut again or merged. Every sum keeps its order, so the result is the same bit for bit.
    Each wait frees the shared memory that it freed before, and no register race is left.
    """

    name = "wgmma-subtile"

    k: int | None = None
    """Each step's K, within what the dot allows. By default one instruction's; 0 for one un-split dot."""
    early_loads: bool = False
    """Issue every step's shared load before the first step."""
    loads_ahead: int = 0
    """Or issue each step's shared load this many steps early."""

    def __post_init__(self) -> None:
        if self.k and not is_power_of_two(self.k):
            raise ValueError(f"k must be a power of two, or 0 for one un-split dot, not {self.k}")
        if self.loads_ahead < 0:
            raise ValueError(f"loads-ahead must be 0 or more, not {self.loads_ahead}")

    def run(self, module: ModuleOp) -> None:
        for function in functions(module):
            graph = Dependences(function)
            for dot in filterfalse(has_register_a, graph.flight.dots):
                remark(dot, why_not_subtiled(dot))
            dots = subtile(graph, [(chain, self._steps(chain)) for chain in dot_chains(graph.flight.dots)])
            if graph.flight.dots:
                repair_hazards(function)
            flight = InFlight(function)
            for loop in dot_loops(dots):
                pin_accumulators(loop, flight)

    def _steps(self, chain: DotChain) -> StepPlan:
        k = chain.smallest_k if self.k is None else self.k or chain.k
        if k < chain.k and _may_lose_slices(chain):
            warning(
                chain.dots[0],
                "not sliced: Triton 3.3 drops the alloc shape of a slice when it reads text",
                fix="compile with Triton 3.4 or later, and say so with --triton-release",
            )
            k = chain.k
        return StepPlan(k, chain.k if self.early_loads else self.loads_ahead)


def _may_lose_slices(chain: DotChain) -> bool:
    """Triton 3.3 prints no split dots, and refuses the slices of 3.5 outright."""
    dot = chain.dots[0]
    return len(chain.dots) == 1 and not (
        surely_supports(dot, KEEPS_ALLOC_SHAPES) or supports(dot, INDEX_AND_SUBSLICE)
    )
