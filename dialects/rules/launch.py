"""The warps, lanes and CTAs at each op, and the attributes that set them."""

from __future__ import annotations

import re
from typing import Any, cast

from xdsl.dialects.builtin import IntegerAttr, ModuleOp, StringAttr
from xdsl.ir import Operation

from tritonlite.dialects.rules.base import Flaws, Place
from tritonlite.layout.gf2 import is_power_of_two
from tritonlite.syntax.rules import INT32_ARRAY, ints_of

WARPS, LANES, CTAS, TARGET = "ttg.num-warps", "ttg.threads-per-warp", "ttg.num-ctas", "ttg.target"
LAUNCH_KEYS = frozenset({WARPS, LANES, CTAS, TARGET})


def _count(op: Operation, key: str) -> int | None:
    found = op.attributes.get(key)
    return cast(IntegerAttr[Any], found).value.data if isinstance(found, IntegerAttr) else None


def place_inside(op: Operation, region: int, outer: Place) -> Place:
    if isinstance(op, ModuleOp):
        warps = _count(op, WARPS) or outer.warps
        target = op.attributes.get(TARGET)
        named = re.fullmatch(r"cuda:(\d{1,4})[a-z]?", target.data) if isinstance(target, StringAttr) else None
        ctas = _count(op, CTAS) or outer.ctas or (1 if warps else None)
        capability = int(named[1]) if named else outer.capability
        return Place(warps, _count(op, LANES) or outer.lanes, ctas, capability)
    if op.name == "ttg.warp_specialize.partitions" and (owner := op.parent_op()) is not None:
        given = owner.properties.get("partitionNumWarps")
        counts = ints_of(given) if given is not None and INT32_ARRAY.accepts(given) else ()
        known = region < len(counts) and is_power_of_two(counts[region])
        return outer._replace(warps=counts[region] if known else None)
    return outer._replace(warps=_count(op, WARPS)) if WARPS in op.attributes else outer


def place_of(op: Operation) -> Place:
    parent, region = op.parent_op(), op.parent_region()
    if parent is None or region is None:
        return Place()
    return place_inside(parent, parent.regions.index(region), place_of(parent))


def launch_attribute_flaws(op: Operation, place: Place) -> Flaws:
    for key in sorted(LAUNCH_KEYS & op.attributes.keys()):
        if not isinstance(op, ModuleOp) and not (key == WARPS and op.name == "tt.func"):
            owners = "a module or a 'tt.func'" if key == WARPS else "a module"
            yield f"has the unexpected attribute '{key}', which only {owners} may have"
        if key == TARGET and not isinstance(op.attributes[key], StringAttr):
            yield f"needs a string, such as \"cuda:90\", as its '{key}'"
        if key != TARGET and not 0 < (_count(op, key) or 0) <= 1 << 16:
            yield f"needs an integer from 1 to 65536 as its '{key}'"
