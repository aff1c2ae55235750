"""Builds and spells locations. A dump has about as many of them as it has ops, so both are direct."""

from __future__ import annotations

import copyreg
import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from xdsl.dialects.builtin import (
    UNKNOWN_LOC,
    ArrayAttr,
    CallSiteLoc,
    FileLineColLoc,
    FusedLoc,
    NameLoc,
    NoneAttr,
    UnknownLoc,
)
from xdsl.ir import Attribute

from tritonlite.syntax.unchecked import ABSENT, int_attr, string_attr, unchecked

Location = UnknownLoc | FileLineColLoc | NameLoc | CallSiteLoc | FusedLoc
LOCATION_CLASSES = frozenset[type[Attribute]]({UnknownLoc, FileLineColLoc, NameLoc, CallSiteLoc, FusedLoc})

_NEEDS_ESCAPE = re.compile(rb'[^ -~]|["\\]')

# `UNKNOWN_LOC` itself stands for no location, and any other for `loc(unknown)`. Copies must keep them apart.
copyreg.pickle(UnknownLoc, lambda location: "UNKNOWN_LOC" if location is UNKNOWN_LOC else (UnknownLoc, ()))


def file_location(file: str, line: int, column: int, span: str | None = None) -> FileLineColLoc:
    """`span` is the text after the file name, where it is more or less than a line and a column."""
    return unchecked(
        FileLineColLoc, filename=string_attr(file), line=int_attr(line), column=int_attr(column), span=span
    )


def named_location(name: str, inner: Attribute = ABSENT) -> NameLoc:
    return unchecked(NameLoc, desc=string_attr(name), location=inner)


def call_site(callee: Attribute, caller: Attribute) -> CallSiteLoc:
    return unchecked(CallSiteLoc, callee=callee, caller=caller)


def fused_location(parts: list[Location], metadata: Attribute) -> FusedLoc:
    return unchecked(FusedLoc, locations=ArrayAttr(parts), metadata=metadata)


@lru_cache(maxsize=4096)
def quoted(text: str) -> str:
    escaped = _NEEDS_ESCAPE.sub(
        lambda match: b"\\\\" if match[0] == b"\\" else b"\\%02X" % match[0][0],
        text.encode(errors="replace"),
    )
    return f'"{escaped.decode()}"'


def location_body(location: Any, inner: Callable[[Attribute], str], other: Callable[[Attribute], str]) -> str:
    """What stands inside `loc(...)`. `inner` spells a nested location, and `other` any other attribute."""
    kind: type[object] = location.__class__
    if kind is FileLineColLoc:
        span: str = getattr(location, "span", None) or f":{location.line.data}:{location.column.data}"
        return quoted(location.filename.data) + span
    if kind is NameLoc:
        nested = "" if location.location.__class__ is NoneAttr else f"({inner(location.location)})"
        return quoted(location.desc.data) + nested
    if kind is CallSiteLoc:
        return f"callsite({inner(location.callee)} at {inner(location.caller)})"
    if kind is FusedLoc:
        metadata = "" if isinstance(location.metadata, NoneAttr) else f"<{other(location.metadata)}>"
        return f"fused{metadata}[{', '.join(map(inner, location.locations.data))}]"
    return "unknown"
