"""Values and tiles as the kernel's author knows them."""

from __future__ import annotations

from collections.abc import Iterable

from xdsl.ir import BlockArgument, SSAValue

from tritonlite.diagnostics import python_line
from tritonlite.dialects import arith
from tritonlite.dialects.traits import memory_of
from tritonlite.dialects.types import element_of, shape_of
from tritonlite.ir.nesting import op_of
from tritonlite.syntax.names import source_name
from tritonlite.wording import extents


def name_of(value: SSAValue) -> str:
    """Of an argument, a constant or a loaded value. Before 3.5, Triton numbers its arguments."""
    if isinstance(value, BlockArgument):
        name = source_name(value) or "arg"
        return f"argument {value.index + 1}" if name.rstrip("0123456789") == "arg" else f"`{name}`"
    if (number := arith.constant_value(value)) is not None:
        return f"the constant {number}"
    line = python_line(op_of(value).location)
    return "a loaded value" if line is None else f"the value loaded at line {line.line}"


def listed(names: Iterable[str]) -> str:
    *others, last = dict.fromkeys(names)
    return f"{', '.join(others)} and {last}" if others else last


def tile_of(value: SSAValue) -> str:
    element = "pointers" if memory_of(value.type) else element_of(value.type)
    return f"{extents(shape_of(value.type))} tile of {element}"
