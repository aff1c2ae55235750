"""One launch of a kernel, and the reasons why the tuner may have to leave it alone."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any


class NotTunable(Exception):
    """Its text goes into the summary."""


class UninformativeData(NotTunable):
    """The outputs are all zeros or NaNs, which a wrong candidate would give too."""


@dataclass(frozen=True)
class TunedLaunch:
    grid: tuple[int, int, int]
    stream: int
    arguments: tuple[Any, ...]

    @staticmethod
    def launcher_of(kernel: Any) -> Any:
        """Triton's own, also of a kernel whose launches are dispatched. Asking for it loads the kernel."""
        return getattr(kernel, "tritonlite_launcher", None) or kernel.run

    def run(self, kernel: Any) -> None:
        """With none of Triton's launch hooks, so that a profiler does not count it."""
        launcher, no_hooks = self.launcher_of(kernel), (None, None, None)
        launcher(*self.grid, self.stream, kernel.function, kernel.packed_metadata, *no_hooks, *self.arguments)
