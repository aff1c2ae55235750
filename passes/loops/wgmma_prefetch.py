"""Loads the next trip's first subtile and its scales early."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp

from tritonlite.analysis.dependence.graph import Dependences
from tritonlite.analysis.wgmma.chains import dot_loops
from tritonlite.dialects import scf
from tritonlite.ir.flow import functions
from tritonlite.passes.base import TritonPass
from tritonlite.passes.hazards.repair import repair_hazards
from tritonlite.passes.loops.first_steps import prefetch_steps
from tritonlite.passes.loops.scales import prefetch_scales


@dataclass(frozen=True)
class WgmmaPrefetchPass(TritonPass):
    """Loads the next trip's first subtile of A, and its scales, while this trip's wgmmas run.

    The waits that guard those loads move with them. Nothing is waited for or read from global memory for a
    trip that never comes, and no buffer is indexed out of bounds. Run it after `wgmma-subtile`.
    """

    name = "wgmma-prefetch"

    subtiles: int = 1
    """How many steps' shared loads to move."""
    scales: bool = True
    """Move the small global loads that feed the dots."""
    convert: bool = True
    """Convert those subtiles early as well, and carry the result."""

    def __post_init__(self) -> None:
        if self.subtiles < 0:
            raise ValueError(f"subtiles must be 0 or more, not {self.subtiles}")

    def run(self, module: ModuleOp) -> None:
        for function in functions(module):
            graph = Dependences(function)
            if sum(self._prefetch(loop, graph) for loop in dot_loops(graph.flight.dots)):
                repair_hazards(function)

    def _prefetch(self, loop: scf.ForOp, graph: Dependences) -> bool:
        scales = self.scales and prefetch_scales(loop, graph)
        steps = self.subtiles and prefetch_steps(
            loop, graph, self.subtiles, self.convert, only_overlapped=False
        )
        return scales or bool(steps)
