"""The passes of the installed Triton, by the names and options that `triton-opt` gives them.

A wheel reads no pipeline text. It has one `add_...` function for each pass, with positional arguments.
A call on an empty pass manager shows the pass's name, and changing an argument shows the option that it sets.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from types import ModuleType
from typing import Any

from tritonlite.hook.installed import library
from tritonlite.release.pass_text import PassText, passes_in

Adder = Callable[..., None]

_PROBES: dict[str, tuple[object, object]] = {
    "Sequence": ([1, 1, 1], [2, 2, 2]),
    "int": (2, 4),
    "SupportsInt": (2, 4),
    "bool": (False, True),
    "str": ("a", "b"),
}
"""Two values for each type that a docstring may name."""


@dataclass(frozen=True)
class CatalogueEntry:
    add: Adder
    probe: tuple[object, ...]
    """Arguments that `add` accepts."""
    positions: Mapping[str, int]
    """Of the options that an argument sets."""
    printed: PassText
    """With `probe`. The other options keep the values that they have here."""


def adders(module: ModuleType) -> Iterator[tuple[ModuleType, str]]:
    """Each function that adds a pass for NVIDIA's targets, as its module and its name there."""
    for name, value in list(vars(module).items()):
        if "amd" in name:
            continue
        if isinstance(value, ModuleType):
            yield from adders(value)
        elif name.startswith("add_") and "pass_manager" in (value.__doc__ or ""):
            yield module, name


def added_by(add: Adder, arguments: tuple[object, ...], context: Any) -> PassText:
    scratch = library().ir.pass_manager(context)
    add(scratch, *arguments)
    return passes_in(scratch.get_pipeline_str())[0]


@cache
def catalogue() -> dict[str, CatalogueEntry]:
    context = library().ir.context()
    entries = (_probed(getattr(module, name), context) for module, name in adders(library()))
    return {entry.printed.name: entry for entry in entries if entry}


def _probed(add: Adder, context: Any) -> CatalogueEntry | None:
    """None for Proton's pass that takes enumerations."""
    longest = max(re.findall(r"pass_manager(.*)\) ->", add.__doc__ or ""), key=len)
    types = re.findall(r"\w+: (?:\w+\.)*(\w+)", longest)
    if not set(types) <= set(_PROBES):
        return None
    probe = tuple(_PROBES[type][0] for type in types)
    printed, positions = added_by(add, probe, context), dict[str, int]()
    for at, type in enumerate(types):
        other = added_by(add, (*probe[:at], _PROBES[type][1], *probe[at + 1 :]), context)
        positions |= {key: at for key, value in other.options.items() if value != printed.options.get(key)}
    return CatalogueEntry(add, probe, positions, printed)
