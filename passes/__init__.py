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
    from tritonlite.passes.optimize import OptimizePass
    from tritonlite.passes.repair_hazards import RepairHazardsPass
    from tritonlite.passes.tma_block_shape import TmaBlockShapePass
    from tritonlite.passes.tma_legalize import TmaLegalizePass
    from tritonlite.passes.tmem_pack import TmemPackPass
    from tritonlite.passes.tmem_reuse import TmemReusePass
    from tritonlite.passes.tmem_slice import TmemSlicePass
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
    "OptimizePass",
    "RepairHazardsPass",
    "TmaBlockShapePass",
    "TmaLegalizePass",
    "TmemPackPass",
    "TmemReusePass",
    "TmemSlicePass",
    "TritonPass",
    "WgmmaPrefetchPass",
    "WgmmaSubtilePass",
]

PASS_NAMES = (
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
    return getattr(import_module(f"tritonlite.passes.{name.replace('-', '_')}"), _class_name(name))


def __getattr__(attribute: str) -> type[ModulePass]:
    for name in PASS_NAMES:
        if _class_name(name) == attribute:
            return builtin_pass(name)
    raise AttributeError(f"module '{__name__}' has no attribute '{attribute}'")
