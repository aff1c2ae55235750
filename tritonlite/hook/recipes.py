"""One way to compile a kernel, as the tuner times and stores it."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass

_TAG = "tritonlite-recipe:"


class NoSuchVariant(LookupError):
    """The kernel has fewer TTIR variants than a recipe counts on."""


@dataclass(frozen=True)
class Recipe:
    variant: int | None
    """Which of the kernel's TTIR variants, or None for its own TTIR."""
    rewrites: str
    """Empty for Triton's own kernel, where ptxas has ended its races."""
    num_warps: int | None = None
    num_stages: int | None = None
    """None leaves a count as the launch, or the variant, has it."""
    schedule: str = "auto"

    @property
    def tag(self) -> str:
        """For `ir_override`, which is in Triton's cache key."""
        return _TAG + json.dumps(asdict(self))

    @staticmethod
    def of_tag(ir_override: str | None) -> Recipe | None:
        if ir_override is None or not ir_override.startswith(_TAG):
            return None
        return Recipe(**json.loads(ir_override.removeprefix(_TAG)))
