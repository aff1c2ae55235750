"""The rules of each op. Those of a dialect are imported when one of its ops is first checked."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache
from importlib import import_module
from typing import NamedTuple

from xdsl.ir import Operation
from xdsl.utils.exceptions import VerifyException

from tritonlite.dialects.rules.base import CONTEXT_RULES, LOCAL_RULES, Flaw, Place, Rule
from tritonlite.dialects.rules.fields import field_flaws, region_flaws
from tritonlite.dialects.rules.launch import place_of
from tritonlite.dialects.rules.types import launch_flaws, type_flaws
from tritonlite.layout.errors import LayoutError
from tritonlite.syntax.op import TritonOp
from tritonlite.syntax.source import release_of

_MODULES = {
    "arith": ("arith",),
    "scf": ("scf",),
    "cf": ("cf",),
    "llvm": ("llvm",),
    "tt": ("program", "elementwise", "pointers", "shapes", "reductions", "dots", "descriptors"),
    "ttg": ("shared_memory", "registers", "views", "pipelining", "warp_specialize"),
    "ttng": ("barriers", "tma", "mma", "tmem", "subtiles"),
    "tlx": ("tlx",),
}


class Rules(NamedTuple):
    local: tuple[Rule, ...]
    context: tuple[Rule, ...]
    fits_launch: bool
    """Whether Triton holds the op's encodings against the warps and CTAs, as it does for its own ops."""


@cache
def rules_of(kind: type[Operation]) -> Rules:
    if not issubclass(kind, TritonOp):
        return Rules((), (), False)
    dialect = kind.name.partition(".")[0]
    for module in _MODULES.get(dialect, ()):
        import_module(f"{__name__}.{module}")
    local, context = (
        [found for base in reversed(kind.__mro__) for found in table.get(base, ())]
        for table in (LOCAL_RULES, CONTEXT_RULES)
    )
    definition = kind.get_irdl_definition()
    regions = [region_flaws] if definition.regions or definition.successors else []
    return Rules((field_flaws, *local), (*regions, *context), dialect in ("tt", "ttg", "ttng"))


def apply_rules(rules: Iterable[Rule], op: Operation, place: Place) -> list[Flaw]:
    """The flaws up to the first that every release refuses, since later rules take it for granted."""
    flaws: list[Flaw] = []
    try:
        for each in rules:
            for found in each(op, place):
                flaws.append(Flaw(found) if isinstance(found, str) else found)
                if flaws[-1].is_fatal:
                    return flaws
    except LayoutError as failure:
        flaws.append(Flaw(f"has an invalid layout: {failure}"))
    return flaws


def verify_op(op: Operation) -> None:
    """One op's rules, for xDSL's `Operation.verify`."""
    place, rules, release = place_of(op), rules_of(type(op)), release_of(op)
    types = [value.type for value in (*op.operands, *op.results)]
    flaws = [flaw for type in types for flaw in type_flaws(type)]
    if rules.fits_launch and not flaws:
        flaws += [flaw for type in types for flaw in launch_flaws(type, place)]
    if not any(flaw.is_fatal for flaw in flaws):
        flaws += apply_rules(rules.local + rules.context, op, place)
    for flaw in flaws:
        if release in flaw.releases and flaw.passed_to is None:
            raise VerifyException(f"'{op.name}' op {flaw.message}")
