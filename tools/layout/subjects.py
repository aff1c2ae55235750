"""Finds the type that a command-line argument means: one written out, or that of a value in a dump."""

from __future__ import annotations

import re
from collections.abc import Iterator

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute, Operation, SSAValue

from tritonlite.diagnostics import position_of
from tritonlite.dialects.rules.types import type_flaws
from tritonlite.dialects.types import (
    DescriptorType,
    MemDescType,
    as_tensor,
    bits_of,
    element_of,
    encoding_of,
    shape_of,
    tensor_type,
)
from tritonlite.driver.reading import parse_attribute, parse_type
from tritonlite.layout.encodings import DistributedEncoding
from tritonlite.layout.errors import LayoutError
from tritonlite.report.typed_layout import TypedLayout
from tritonlite.syntax.lexer import SUFFIX_ID
from tritonlite.syntax.names import source_name
from tritonlite.syntax.nesting import defined_values
from tritonlite.syntax.printer import attribute_text
from tritonlite.syntax.source import Source, source_of
from tritonlite.wording import did_you_mean

_VALUE = re.compile(rf"%?({SUFFIX_ID}(?:#\d+)?)(?:@(\d{{1,9}}))?")
_ENCODING = re.compile(rf"#{SUFFIX_ID}(<.*>)?", re.DOTALL)


def find_type(text: str, dump: ModuleOp | None = None, like: Attribute | None = None) -> Attribute:
    """A bare encoding takes the shape and the element type of `like`."""
    text = text.strip()
    if _ENCODING.fullmatch(text):
        if like is None:
            raise LayoutError(f"an encoding has no shape; give a type, such as tensor<128x64xf16, {text}>")
        encoding = parse_attribute(text, dump)
        tensor = tensor_type(shape_of(like), element_of(like), encoding)
        if isinstance(encoding_of(tensor), DistributedEncoding | None):
            return tensor
        return MemDescType.of(shape_of(like), element_of(like), encoding)
    if dump is not None and (value := _VALUE.fullmatch(text)):
        return _type_of_value(dump, value[1], int(value[2]) if value[2] else None)
    return parse_type(text, dump)


def _values(dump: ModuleOp) -> Iterator[tuple[str, SSAValue, Operation]]:
    for op in dump.walk():
        for value in defined_values(op):
            if name := source_name(value):
                yield name, value, op


def _type_of_value(dump: ModuleOp, wanted: str, line: int | None) -> Attribute:
    """Sibling regions and other functions reuse names, so a line may be needed to tell which is meant."""
    lines: dict[Attribute, int] = {}
    for name, value, op in _values(dump):
        position = position_of(op)
        if name == wanted and position and line in (None, position.line):
            lines.setdefault(value.type, position.line)
    if len(lines) > 1:
        choices = " or ".join(f"%{wanted}@{line}" for line in lines.values())
        raise LayoutError(f"values of several types are named %{wanted}; add the line, as in {choices}")
    if not lines:
        if line:
            raise LayoutError(f"no value is named %{wanted} on line {line}")
        names = [name for name, _, _ in _values(dump)]
        hint = did_you_mean(f"{wanted}#0" if f"{wanted}#0" in names else wanted, names, "%")
        raise LayoutError(f"no value is named %{wanted}; {hint}".removesuffix("; "))
    return next(iter(lines))


def typed_layout(type: Attribute, dump: ModuleOp | None = None) -> TypedLayout:
    """Raises `LayoutError` for a type that has no layout."""
    text = attribute_text(type, source_of(dump) if dump else Source())
    in_registers = as_tensor(type) is not None
    if not in_registers and not isinstance(type, MemDescType | DescriptorType):
        raise LayoutError(f"{text} has no layout: it is not a tensor, a memdesc or a tensor descriptor")
    encoding = encoding_of(type)
    if encoding is None:
        raise LayoutError(f"{text} has no layout encoding")
    if isinstance(encoding, DistributedEncoding) != in_registers:
        wanted = "registers" if in_registers else "shared or tensor memory"
        raise LayoutError(f"the encoding of {text} must be one for {wanted}")
    releases = source_of(dump).candidates if dump else {Source().release}
    for flaw in type_flaws(type):
        if releases <= flaw.releases:
            raise LayoutError(flaw.message)
    if not bits_of(type):
        raise LayoutError(f"the elements of {text} have no width")
    whole = type.alloc_shape if isinstance(type, MemDescType) else shape_of(type)
    return TypedLayout(text, encoding, shape_of(type), whole, bits_of(type))
