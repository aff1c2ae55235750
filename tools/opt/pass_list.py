"""`--list-passes`."""

from __future__ import annotations

import inspect
from dataclasses import MISSING
from typing import cast

from xdsl.passes import ModulePass

from tritonlite.passes.building import options_of
from tritonlite.passes.registry import find_pass, pass_names


def pass_list() -> str:
    lines: list[str] = []
    for name in pass_names():
        kind = cast(type[ModulePass], find_pass(name))
        summary = " ".join((inspect.getdoc(kind) or "").split("\n\n")[0].split()).split(". ")[0]
        lines.append(f"--{name:<17} {summary.rstrip('.')}")
        for key, option in options_of(kind).items():
            default = (
                "" if option.default in (MISSING, None) else f" (default: {str(option.default).lower()})"
            )
            lines.append(f"{'':22}{key}: {getattr(option.type, '__name__', option.type)}{default}")
    return "\n".join([*lines, ""])
