"""The ways to compile a kernel that a run compares."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from tritonlite import hook
from tritonlite.tools.bench_hopper.problems import reorders

_HOOK_OPTIONS: dict[str, dict[str, Any]] = {
    "reorder": {"reorder": True},
    "tune": {"tune": True, "reorder": True},
}


@dataclass(frozen=True)
class CompileMode:
    name: str
    """`stock`, `reorder`, `tune` or a pipeline."""

    @property
    def keeps_bits(self) -> bool:
        return self.name != "tune" and not reorders(self.name)

    def switch_on(self) -> None:
        """Raises ValueError for a pipeline that does not parse."""
        if self == STOCK:
            hook.disable()
        else:
            hook.enable(**_HOOK_OPTIONS.get(self.name, {"pipeline": self.name}))


STOCK = CompileMode("stock")
TUNE = CompileMode("tune")
