"""The linear layouts of types, for the rules that relate an op's encodings."""

from __future__ import annotations

from xdsl.dialects.builtin import NoneAttr
from xdsl.ir import Attribute, Operation

from tritonlite.dialects.rules.base import Flaws, show
from tritonlite.dialects.types import MemDescType, bits_of, encoding_of, shape_of
from tritonlite.layout.errors import LayoutError
from tritonlite.layout.linear import REGISTER, LinearLayout


def layout_of(type: Attribute) -> LinearLayout | None:
    """Without copies in registers, on which releases differ. None where there is nothing to compare."""
    from tritonlite.layout.build import linear_layout

    if (encoding := encoding_of(type)) is None:
        return None
    shape = type.alloc_shape if isinstance(type, MemDescType) else shape_of(type)
    try:
        layout = linear_layout(encoding, shape, bits_of(type) if isinstance(type, MemDescType) else 32)
    except LayoutError:
        return None
    return layout.without_zero_bases(REGISTER) if layout.images(REGISTER) else layout


def has_encoding(type: Attribute) -> bool:
    return not isinstance(getattr(type, "encoding", NoneAttr()), NoneAttr)


def all_or_no_encodings(source: Attribute, result: Attribute) -> Flaws:
    if any(has_encoding(type) and encoding_of(type) is None for type in (source, result)):
        return  # a placeholder that TLX resolves later
    if has_encoding(source) and not has_encoding(result):
        yield "needs the result encoding to be specified, since its source has an encoding"
    if has_encoding(result) and not has_encoding(source):
        yield "has an encoding on its result but none on its source; give both one, or neither"


def result_layout(op: Operation, found: Attribute, expected: LinearLayout | None, why: str) -> Flaws:
    layout = layout_of(found)
    if expected is not None and layout is not None and not layout.same_map(expected):
        yield (
            f"has an incompatible {why} layout: "
            f"{show(op, found)} should have the bases {bases_text(expected)}"
        )


def bases_text(layout: LinearLayout) -> str:
    return ", ".join(f"{name} = {[list(basis) for basis in bases]}" for name, bases in layout.bases.items())
