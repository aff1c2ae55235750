"""Puts a tritonlite pipeline into every Triton compile. The only part of the product that imports Triton."""

from __future__ import annotations

import copy
import importlib
from collections.abc import Iterable, Mapping
from functools import cache
from typing import TYPE_CHECKING, Any

from tritonlite.hook import inductor, patches
from tritonlite.hook.settings import Settings, choice, chosen_name
from tritonlite.hook.stages import HookWarning

if TYPE_CHECKING:
    from tritonlite.passes.building import Pipeline

__all__ = ["REWRITES", "HookWarning", "choice", "configs", "disable", "enable"]

REWRITES: tuple[str, ...] = (
    "optimize",
    "wgmma-subtile{k=32 loads-ahead=1},wgmma-prefetch,group-barriers,fast-convert",
    *(
        f"wgmma-subtile{{{steps}}},wgmma-prefetch{{subtiles=0}},group-barriers,fast-convert"
        for steps in ("k=64 loads-ahead=1", "k=128 loads-ahead=1", "k=0")
    ),
)
"""What `configs` offers by default. Each of these repairs the register race, as stock Triton does not."""


def enable(
    pipeline: Pipeline | None = "optimize",
    *,
    kernels: Mapping[str, Pipeline | None] | None = None,
    reorder: bool = False,
) -> None:
    """Runs `pipeline` on every kernel from now on, those compiled earlier included.

    `kernels` maps kernel names, or shell patterns of them, to other pipelines; the first match wins.
    None stands for stock Triton. A pipeline that does not parse raises ValueError here.
    `reorder` allows another order of sums, so results may differ from stock's in their last bits.
    """
    settings = Settings.of(pipeline, kernels or {}, reorder)
    patches.activate(settings)
    inductor.follow()


def disable() -> None:
    """Goes back to stock Triton, also for kernels that were compiled through the hook."""
    patches.activate(None)
    inductor.follow()


def configs(base: Iterable[Any], pipelines: Iterable[Pipeline | None] = REWRITES) -> list[Any]:
    """Each `triton.Config` of `base` with each pipeline, for `triton.autotune` to choose from."""
    tags = [choice(pipeline) for pipeline in pipelines]
    crossed: list[Any] = []
    for config in base:
        if config.ir_override is not None:
            raise ValueError(f"config ({config}) already sets ir_override, which carries the pipeline")
        for tag in tags:
            variant = copy.copy(config)
            variant.__class__ = _naming_its_pipeline(config.__class__)
            variant.ir_override = tag
            crossed.append(variant)
    return crossed


@cache
def _naming_its_pipeline(config_type: type) -> type:
    """The autotuner prints configs, and keys its stored results, by a `str` that omits `ir_override`."""
    plain = importlib.import_module("triton").Config.__str__

    def describe(self: Any) -> str:
        return f"{plain(self)}, pipeline: {chosen_name(self.ir_override)}"

    return type(config_type.__name__, (config_type,), {"__str__": describe})
