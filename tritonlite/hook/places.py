"""Where in Triton's pipeline the hook runs a user's passes: `ttir`, `before:PASS` or `after:PASS`."""

from __future__ import annotations

import re
import textwrap
from dataclasses import dataclass

from tritonlite.hook.stock.catalogue import catalogue
from tritonlite.wording import did_you_mean

TTIR = "ttir"
_LAST = "convert-triton-gpu-to-llvm"
_PAST_TTGIR = re.compile("llvm|line-info|variable-info")


@dataclass(frozen=True)
class PipelinePlace:
    is_before: bool
    pass_name: str
    occurrence: int
    """Triton runs some passes several times in a compile. The first time is 1."""

    @staticmethod
    def named(at: str) -> PipelinePlace:
        if (match := re.fullmatch(r"(before|after):([^#]*)(?:#([1-9]\d{0,3}))?", at.strip())) is None:
            raise ValueError(f"a place is 'ttir', 'before:PASS' or 'after:PASS', not '{at}'. {_listed()}")
        place = PipelinePlace(match[1] == "before", match[2].strip(), int(match[3] or 1))
        if place.pass_name not in catalogue():
            hint = did_you_mean(place.pass_name, _pass_names())
            unknown = f"this Triton has no pass '{place.pass_name}'"
            raise ValueError(f"{unknown}{f'; {hint}' if hint else '.'} {_listed()}")
        if _PAST_TTGIR.search(place.pass_name) and place != PipelinePlace(True, _LAST, 1):
            raise ValueError(f"at '{at}' the kernel is no longer TTGIR; the last place is 'before:{_LAST}'")
        return place

    def __str__(self) -> str:
        counted = f"#{self.occurrence}" * (self.occurrence > 1)
        return f"{'before' if self.is_before else 'after'}:{self.pass_name}{counted}"


def _pass_names() -> list[str]:
    return sorted(name for name in catalogue() if name == _LAST or not _PAST_TTGIR.search(name))


def _listed() -> str:
    names = textwrap.wrap(", ".join(_pass_names()), 100, break_on_hyphens=False)
    return "\n  ".join(["Its passes are:", *names])
