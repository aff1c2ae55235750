"""One compile: rewrite what Triton's `ttgir` stage returns, and fall back to it if anything fails."""

from __future__ import annotations

import importlib
import re
import tempfile
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from tritonlite.hook.settings import OPTIMIZE, Settings
from tritonlite.release import Release
from tritonlite.startup import hurried

Stage = Callable[[Any, dict[str, Any]], Any]

WORK_FOR_OPTIMIZE = re.compile(r'\b(?:ttng|tlx)\.\w+\b(?![-=])|"ttg.num-ctas" = (?!1 )')
"""`optimize` has no step for a text without a match, so small kernels are not even parsed."""

_warned: set[tuple[str, str]] = set()


class HookWarning(UserWarning):
    """The hook failed, and Triton compiled the kernel as it would have without it."""


@dataclass
class Rewrite:
    settings: Settings
    release: Release
    ir_override: str | None
    stock_stages: dict[str, Stage]
    kernel: str = ""
    pipeline: str = ""
    replaced: Any = None
    """Triton's own module, for as long as ours stands in for it."""

    def wrap(self, stages: dict[str, Stage]) -> None:
        stages["ttgir"] = self._make_ttgir
        for name in self._later_stages():
            stages[name] = partial(self._lower, name)

    def _later_stages(self) -> list[str]:
        names = list(self.stock_stages)
        return names[names.index("ttgir") + 1 :]

    def _make_ttgir(self, source: Any, metadata: dict[str, Any]) -> Any:
        module = self.stock_stages["ttgir"](source, metadata)
        metadata["tritonlite"] = "unchanged"
        try:
            rewritten = self._rewritten(module)
            if rewritten is None:
                return module
            _refresh_descriptors(rewritten, metadata)
        except Exception as error:
            self._give_up(error, metadata)
            return module
        metadata["tritonlite"] = "rewritten"
        self.replaced = module
        return rewritten

    def _rewritten(self, module: Any) -> Any | None:
        self.kernel = module.get_entry_func_name()
        steps = self.settings.steps_for(self.kernel, self.ir_override)
        self.pipeline = steps.name
        from_file = tuple(f".{stage}" for stage in ("ttgir", *self._later_stages()))
        if not steps.passes or (self.ir_override or "").endswith(from_file):
            return None
        before = str(module)
        names = [step if isinstance(step, str) else step.name for step in steps.passes]
        if names == [OPTIMIZE] and not WORK_FOR_OPTIMIZE.search(before):
            return None
        with hurried():
            from tritonlite.api import optimize_inside_triton

            after = optimize_inside_triton(before, steps.passes, self.release)
        return None if after.strip() == before.strip() else _parse(after, module.context)

    def _lower(self, stage: str, source: Any, metadata: dict[str, Any]) -> Any:
        try:
            return self.stock_stages[stage](source, metadata)
        except Exception as error:
            if self.replaced is None:
                raise
            failure = error
        # If this raises too, the kernel was at fault and its author gets Triton's own error.
        result = self._lower_replaced(stage, metadata)
        self._give_up(failure, metadata)
        return result

    def _lower_replaced(self, last: str, metadata: dict[str, Any]) -> Any:
        """Takes Triton's own module as far as `last`, overwriting what ours left in the cache."""
        module, self.replaced = self.replaced, None
        _refresh_descriptors(module, metadata)
        cache = importlib.import_module("triton.runtime.cache").get_cache_manager(metadata["hash"])
        later, reached = self._later_stages(), "ttgir"
        for stage in later[: later.index(last) + 1]:
            stale = f"{self.kernel[:150]}.{reached}"
            if cache.get_file(stale):
                cache.put(module, stale)
            module, reached = self.stock_stages[stage](module, metadata), stage
        return module

    def _give_up(self, error: Exception, metadata: dict[str, Any]) -> None:
        metadata["tritonlite"] = "failed"
        if (self.kernel, self.pipeline) not in _warned:
            _warned.add((self.kernel, self.pipeline))
            warnings.warn(
                f"tritonlite: pipeline '{self.pipeline}' failed on kernel '{self.kernel}', which is "
                f"compiled unchanged. {type(error).__name__}: {error}",
                HookWarning,
                stacklevel=1,
            )


def _parse(text: str, context: Any) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "rewritten.ttgir")
        path.write_text(text, encoding="utf-8")
        module = importlib.import_module("triton._C.libtriton").ir.parse_mlir_module(str(path), context)
    module.context = context
    return module


def _refresh_descriptors(module: Any, metadata: dict[str, Any]) -> None:
    """The launcher builds each host-side tensor map from this; a stale swizzle gives wrong data silently."""
    if "tensordesc_meta" in metadata:
        metadata["tensordesc_meta"] = module.get_tensordesc_metadata()
