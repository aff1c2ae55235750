"""The passes, by class and by name. Each is imported when it is first asked for."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING

from xdsl.passes import ModulePass

from tritonlite.passes.base import TritonPass, TtirPass

if TYPE_CHECKING:
    from tritonlite.passes.advise import AdvisePass
    from tritonlite.passes.check import CheckPass
    from tritonlite.passes.cleanup.canonicalize import CanonicalizePass
    from tritonlite.passes.cleanup.cse import CsePass
    from tritonlite.passes.cleanup.dce import DcePass
    from tritonlite.passes.cluster.cta_convert import CtaConvertPass
    from tritonlite.passes.convert.fast_convert import FastConvertPass
    from tritonlite.passes.hazards.repair_hazards import RepairHazardsPass
    from tritonlite.passes.loops.group_barriers import GroupBarriersPass
    from tritonlite.passes.loops.merge_scales import MergeScalesPass
    from tritonlite.passes.loops.overlap_dots import OverlapDotsPass
    from tritonlite.passes.loops.skip_masks import SkipMasksPass
    from tritonlite.passes.loops.specialize_warps import SpecializeWarpsPass
    from tritonlite.passes.loops.wgmma_prefetch import WgmmaPrefetchPass
    from tritonlite.passes.operands.operand_layouts import OperandLayoutsPass
    from tritonlite.passes.optimize import OptimizePass
    from tritonlite.passes.tma.tma_block_shape import TmaBlockShapePass
    from tritonlite.passes.tma.tma_legalize import TmaLegalizePass
    from tritonlite.passes.tmem.tmem_pack import TmemPackPass
    from tritonlite.passes.tmem.tmem_reuse import TmemReusePass
    from tritonlite.passes.tmem.tmem_slice import TmemSlicePass
    from tritonlite.passes.ttir.narrow_loads import NarrowLoadsPass
    from tritonlite.passes.ttir.stage_loads import StageLoadsPass
    from tritonlite.passes.ttir.swap_operands import SwapOperandsPass
    from tritonlite.passes.ttir.turn_scaled import TurnScaledPass
    from tritonlite.passes.ttir.while_to_for import WhileToForPass
    from tritonlite.passes.ttir.widen_k import WidenKPass
    from tritonlite.passes.wgmma.wgmma_subtile import WgmmaSubtilePass

__all__ = [
    "AdvisePass",
    "CanonicalizePass",
    "CheckPass",
    "CsePass",
    "CtaConvertPass",
    "DcePass",
    "FastConvertPass",
    "GroupBarriersPass",
    "MergeScalesPass",
    "NarrowLoadsPass",
    "OperandLayoutsPass",
    "OptimizePass",
    "OverlapDotsPass",
    "RepairHazardsPass",
    "SkipMasksPass",
    "SpecializeWarpsPass",
    "StageLoadsPass",
    "SwapOperandsPass",
    "TmaBlockShapePass",
    "TmaLegalizePass",
    "TmemPackPass",
    "TmemReusePass",
    "TmemSlicePass",
    "TritonPass",
    "TtirPass",
    "TurnScaledPass",
    "WgmmaPrefetchPass",
    "WgmmaSubtilePass",
    "WhileToForPass",
    "WidenKPass",
]

_ROOMS = {
    "while-to-for": "ttir.",
    "turn-scaled": "ttir.",
    "narrow-loads": "ttir.",
    "swap-operands": "ttir.",
    "widen-k": "ttir.",
    "stage-loads": "ttir.",
    "operand-layouts": "operands.",
    "tmem-reuse": "tmem.",
    "tmem-pack": "tmem.",
    "tmem-slice": "tmem.",
    "tma-block-shape": "tma.",
    "tma-legalize": "tma.",
    "wgmma-subtile": "wgmma.",
    "wgmma-prefetch": "loops.",
    "group-barriers": "loops.",
    "specialize-warps": "loops.",
    "overlap-dots": "loops.",
    "skip-masks": "loops.",
    "merge-scales": "loops.",
    "fast-convert": "convert.",
    "repair-hazards": "hazards.",
    "cta-convert": "cluster.",
    "canonicalize": "cleanup.",
    "cse": "cleanup.",
    "dce": "cleanup.",
    "check": "",
    "advise": "",
    "optimize": "",
}
PASS_NAMES = tuple(_ROOMS)


def _class_name(name: str) -> str:
    return name.title().replace("-", "") + "Pass"


def builtin_pass(name: str) -> type[ModulePass]:
    module = import_module(f"tritonlite.passes.{_ROOMS[name]}{name.replace('-', '_')}")
    return getattr(module, _class_name(name))


def __getattr__(attribute: str) -> type[ModulePass]:
    for name in PASS_NAMES:
        if _class_name(name) == attribute:
            return builtin_pass(name)
    raise AttributeError(f"module '{__name__}' has no attribute '{attribute}'")
