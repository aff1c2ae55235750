"""Which targets have which instructions. Source: the "Target ISA Notes" of each in the PTX ISA."""

from __future__ import annotations

from typing import NamedTuple


class Feature(NamedTuple):
    name: str
    first: int
    last: int | None = None
    """Some instructions belong to one architecture, and later ones lack them."""
    ptx: str = ""
    """A pattern that finds it in assembly."""

    def on(self, capability: int) -> bool:
        return self.first <= capability and (self.last is None or capability <= self.last)

    @property
    def targets(self) -> str:
        if self.last is None:
            return f"sm_{self.first} or later"
        return f"sm_{self.first}" if self.last == self.first else f"sm_{self.first} to sm_{self.last}"


MMA_SYNC = Feature("mma.sync with these shapes", 80)
MMA_SYNC_FP8 = Feature("mma.sync on fp8", 89)
CP_ASYNC = Feature("cp.async", 80, ptx=r"cp\.async\.(?!bulk)")
MBARRIER = Feature("mbarrier", 80, ptx=r"mbarrier\.")
MBARRIER_TRANSACTIONS = Feature(
    "mbarrier.expect_tx", 90, ptx=r"mbarrier\S*\.(?:expect_tx|complete_tx|try_wait)"
)
PROXY_FENCE = Feature("fence.proxy.async", 90, ptx=r"fence\.proxy\.async")
STMATRIX = Feature("stmatrix", 90, ptx=r"stmatrix\.")
CLUSTERS = Feature("a cluster of CTAs", 90, ptx=r"mapa\.|barrier\.cluster|%n?cluster|st\.async")
TMA = Feature("TMA", 90, ptx=r"cp\.(?:reduce\.)?async\.bulk|tensormap\.")
TMA_GATHER = Feature("a TMA gather", 100)
TMA_SCATTER = Feature("a TMA scatter", 100, 119)
TMA_PADDED_FP4 = Feature("a TMA copy of padded fp4", 100)
WGMMA = Feature("wgmma", 90, 90, r"wgmma\.")
TCGEN05 = Feature("tcgen05", 100, 119, r"tcgen05\.")
TMEM_LOAD_REDUCTION = Feature("tcgen05.ld.red", 101, 119, r"tcgen05\.ld\.red")
CLUSTER_LAUNCH_CONTROL = Feature("clusterlaunchcontrol", 100, ptx=r"clusterlaunchcontrol\.")
GRID_DEPENDENCY = Feature("griddepcontrol", 90, ptx=r"griddepcontrol\.")
E4M3_CONVERSION = Feature("a conversion to or from fp8 e4m3", 89, ptx=r"cvt\S*\.e4m3x2")
STOCHASTIC_ROUNDING = Feature("stochastic rounding", 100, 109, r"cvt\.rs\.")
F32_PAIRS = Feature("arithmetic on pairs of f32", 100, ptx=r"\w+\S*\.f32x2")

IN_ASSEMBLY = (
    *(CP_ASYNC, MBARRIER, MBARRIER_TRANSACTIONS, PROXY_FENCE, STMATRIX, CLUSTERS, TMA, WGMMA, TCGEN05),
    *(TMEM_LOAD_REDUCTION, CLUSTER_LAUNCH_CONTROL, GRID_DEPENDENCY, E4M3_CONVERSION, STOCHASTIC_ROUNDING),
    F32_PAIRS,
    Feature("a conversion of e5m2 pairs", 89, ptx=r"cvt\S*\.e5m2x2"),
    Feature("a conversion of fp4, fp6 or e8m0", 100, ptx=r"cvt\S*\.(?:e2m1|e2m3|e3m2|ue8m0)x\d"),
    Feature("bf16", 80, ptx=r"\w+\S*\.bf16(?:x2)?\b"),
    Feature("bf16 arithmetic other than fma", 90, ptx=r"(?:add|sub|mul|ex2|tanh|setp)\S*\.bf16"),
    Feature("redux.sync", 80, ptx=r"redux\.sync"),
    Feature("redux.sync on f32", 100, 109, r"redux\.sync\S*\.f32"),
    Feature("elect.sync", 90, ptx=r"elect\.sync"),
    Feature("multimem", 90, ptx=r"multimem\."),
    Feature("setmaxnreg", 90, ptx=r"setmaxnreg\."),
)
