"""Configs for `triton.autotune` that each carry a pipeline."""

from __future__ import annotations

import copy
import importlib
from collections.abc import Sequence
from functools import cache
from typing import Any, cast

from tritonlite.hook.settings import Steps, chosen_steps, is_choice, name_and_digest, tag_of


def with_pipeline(config: Any, steps: Steps) -> Any:
    variant = copy.copy(config)
    variant.__class__ = _naming_its_pipeline(config.__class__)
    variant.ir_override = tag_of(steps)
    return variant


def distinct_without_pipelines(configs: Sequence[Any]) -> list[int]:
    """Indices. A config that carries no pipeline is always among them."""
    first: dict[object, int] = {}
    for at, config in enumerate(configs):
        carries_one = is_choice(getattr(config, "ir_override", None))
        first.setdefault(str(config.all_kwargs() | {"ir_override": None}) if carries_one else at, at)
    return list(first.values())


@cache
def _naming_its_pipeline(config_type: type) -> type:
    """The autotuner prints configs, and keys its stored results, by a `str` that omits `ir_override`."""
    plain = importlib.import_module("triton").Config.__str__

    def describe(self: Any) -> str:
        name, digest = name_and_digest(self.ir_override)
        return f"{plain(self)}, digest: {digest}, pipeline: {name}"

    def reduce(self: Any) -> tuple[Any, ...]:
        return _restored, (config_type, vars(self), chosen_steps(self.ir_override))

    return type(config_type.__name__, (config_type,), {"__str__": describe, "__reduce__": reduce})


def _restored(config_type: type, fields: dict[str, Any], steps: Steps) -> Any:
    config: Any = cast(Any, object).__new__(_naming_its_pipeline(config_type))
    config.__dict__.update(fields, ir_override=tag_of(steps))
    return config
