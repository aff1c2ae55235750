"""Puts a tritonlite pipeline into every Triton compile. The only part of the product that imports Triton."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from tritonlite.hook import inductor, ledger, patches
from tritonlite.hook.advice import advised
from tritonlite.hook.autotuning import with_pipeline
from tritonlite.hook.settings import Settings, Steps, choice
from tritonlite.hook.stages import HookWarning
from tritonlite.hook.summaries import summary_of

if TYPE_CHECKING:
    from tritonlite.passes.building import Pipeline

__all__ = ["REWRITES", "HookWarning", "choice", "configs", "disable", "enable", "summary"]

_LAST_STEPS = "group-barriers,fast-convert,optimize{rewrites=none}"
REWRITES: tuple[str, ...] = (
    "optimize",
    f"wgmma-subtile{{k=32 loads-ahead=1}},wgmma-prefetch,{_LAST_STEPS}",
    *(
        f"wgmma-subtile{{{steps}}},wgmma-prefetch{{subtiles=0}},{_LAST_STEPS}"
        for steps in ("k=64 loads-ahead=1", "k=128 loads-ahead=1", "k=0")
    ),
    "optimize{schedule=partitions}",
    "optimize{schedule=overlap}",
)
"""What `configs` offers by default. Each of these repairs the races and miscompiles of stock Triton."""


def enable(
    pipeline: Pipeline | None = "optimize",
    *,
    kernels: Mapping[str, Pipeline | None] | None = None,
    reorder: bool = False,
    tune: bool = False,
    at: str | None = None,
) -> None:
    """Runs `pipeline` on every kernel from now on, those compiled earlier included.

    `kernels` maps kernel names, or shell patterns of them, to other pipelines; the first match wins.
    None stands for stock Triton. A pipeline that does not parse raises ValueError here.
    `reorder` allows another order of sums, so results may differ from stock's in their last bits.
    `tune` times the candidates of each kernel with a dot at its first launch, and stores the fastest.
    `at` moves the passes, all but `optimize`, to "ttir", or to "before:PASS" or "after:PASS" of Triton's.
    """
    settings = Settings.of(pipeline, kernels or {}, reorder, tune, at)
    patches.activate(settings)
    inductor.follow()


def disable() -> None:
    """Goes back to stock Triton, also for kernels that were compiled through the hook."""
    patches.activate(None)
    inductor.follow()


def configs(base: Iterable[Any], pipelines: Iterable[Pipeline | None] = REWRITES) -> list[Any]:
    """Each `triton.Config` of `base` with each pipeline, for `triton.autotune` to choose from."""
    choices, plain = [Steps.of(pipeline) for pipeline in pipelines], list(base)
    for config in plain:
        if config.ir_override is not None:
            raise ValueError(f"config ({config}) already sets ir_override, which carries the pipeline")
    return [with_pipeline(config, steps) for config in plain for steps in choices]


def summary() -> dict[str, Any]:
    """What the hook has done in this process, as the JSON that `tritonlite-hook --summary` writes."""
    return advised(summary_of(ledger.entries()))
