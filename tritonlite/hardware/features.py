"""Which targets have which instructions. Source: the "Target ISA Notes" of each in the PTX ISA."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Feature:
    name: str
    first: int
    last: int | None = None
    """Some instructions belong to one architecture, and later ones lack them."""

    def on(self, capability: int) -> bool:
        return self.first <= capability and (self.last is None or capability <= self.last)

    @property
    def targets(self) -> str:
        if self.last is None:
            return f"sm_{self.first} or later"
        return f"sm_{self.first}" if self.last == self.first else f"sm_{self.first} to sm_{self.last}"


MMA_SYNC = Feature("mma.sync with these shapes", 80)
CP_ASYNC = Feature("cp.async", 80)
MBARRIER = Feature("mbarrier", 80)
MBARRIER_TRANSACTIONS = Feature("mbarrier.expect_tx", 90)
PROXY_FENCE = Feature("fence.proxy.async", 90)
STMATRIX = Feature("stmatrix", 90)
CLUSTERS = Feature("a cluster of CTAs", 90)
TMA = Feature("TMA", 90)
TMA_GATHER = Feature("a TMA gather", 100)
TMA_SCATTER = Feature("a TMA scatter", 100, 119)
TMA_PADDED_FP4 = Feature("a TMA copy of padded fp4", 100)
WGMMA = Feature("wgmma", 90, 90)
TCGEN05 = Feature("tcgen05", 100, 119)
CLUSTER_LAUNCH_CONTROL = Feature("clusterlaunchcontrol", 100)
