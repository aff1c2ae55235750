"""The passes, by class and by name. Each is imported when it is first asked for."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING

from xdsl.passes import ModulePass

from tritonlite.passes.base import TritonPass

if TYPE_CHECKING:
    from tritonlite.passes.canonicalize import CanonicalizePass
    from tritonlite.passes.check import CheckPass
    from tritonlite.passes.cse import CsePass
    from tritonlite.passes.cta_convert import CtaConvertPass
    from tritonlite.passes.dce import DcePass
    from tritonlite.passes.fast_convert import FastConvertPass
    from tritonlite.passes.group_barriers import GroupBarriersPass
    from tritonlite.passes.operands.operand_layouts import OperandLayoutsPass
    from tritonlite.passes.optimize import OptimizePass
    from tritonlite.passes.repair_hazards import RepairHazardsPass
    from tritonlite.passes.tma_block_shape import TmaBlockShapePass
    from tritonlite.passes.tma_legalize import TmaLegalizePass
    from tritonlite.passes.tmem_pack import TmemPackPass
    from tritonlite.passes.tmem_reuse import TmemReusePass
    from tritonlite.passes.tmem_slice import TmemSlicePass
    from tritonlite.passes.ttir.narrow_loads import NarrowLoadsPass
    from tritonlite.passes.ttir.swap_operands import SwapOperandsPass
    from tritonlite.passes.ttir.widen_k import WidenKPass
    from tritonlite.passes.wgmma_prefetch import WgmmaPrefetchPass
    from tritonlite.passes.wgmma_subtile import WgmmaSubtilePass

__all__ = [
    "CanonicalizePass",
    "CheckPass",
    "CsePass",
    "CtaConvertPass",
    "DcePass",
    "FastConvertPass",
    "GroupBarriersPass",
    "NarrowLoadsPass",
    "OperandLayoutsPass",
    "OptimizePass",
    "RepairHazardsPass",
    "SwapOperandsPass",
    "TmaBlockShapePass",
    "TmaLegalizePass",
    "TmemPackPass",
    "TmemReusePass",
    "TmemSlicePass",
    "TritonPass",
    "WgmmaPrefetchPass",
    "WgmmaSubtilePass",
    "WidenKPass",
]

_ROOMS = {
    "narrow-loads": "ttir.",
    "swap-operands": "ttir.",
    "widen-k": "ttir.",
    "operand-layouts": "operands.",
}
PASS_NAMES = (
    *_ROOMS,
    "tmem-reuse",
    "tmem-pack",
    "tmem-slice",
    "tma-block-shape",
    "tma-legalize",
    "wgmma-subtile",
    "wgmma-prefetch",
    "group-barriers",
    "fast-convert",
    "repair-hazards",
    "cta-convert",
    "canonicalize",
    "cse",
    "dce",
    "check",
    "optimize",
)


def _class_name(name: str) -> str:
    return name.title().replace("-", "") + "Pass"


def builtin_pass(name: str) -> type[ModulePass]:
    module = import_module(f"tritonlite.passes.{_ROOMS.get(name, '')}{name.replace('-', '_')}")
    return getattr(module, _class_name(name))


def __getattr__(attribute: str) -> type[ModulePass]:
    for name in PASS_NAMES:
        if _class_name(name) == attribute:
            return builtin_pass(name)
    raise AttributeError(f"module '{__name__}' has no attribute '{attribute}'")
