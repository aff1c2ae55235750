"""Passes as Triton prints them, in a crash reproducer or from a pass manager."""

from __future__ import annotations

import re
from typing import NamedTuple

_PASS = r"([\w.-]++)(?!\()(?:\{((?:[^{}]|\{[^{}]*\})*)\})?"
_OPTION = r"([\w-]+)=(\{[^{}]*\}|\S*)"


class PassText(NamedTuple):
    name: str
    options: dict[str, str]


def passes_in(pipeline: str) -> list[PassText]:
    """Of `builtin.module(a{k=1}, llvm.func(b))`. A pass knows by itself which op it runs on."""
    return [
        PassText(name, {key: value.strip("{}") for key, value in re.findall(_OPTION, options)})
        for name, options in re.findall(_PASS, pipeline)
    ]
