"""The rules of the `ttg` ops on values in registers."""

from __future__ import annotations

from xdsl.dialects.builtin import bf16, f16

from tritonlite.dialects import ttg
from tritonlite.dialects.rules.base import (
    Flaws,
    Place,
    axis_in_rank,
    refused,
    result_shape,
    rule,
    same_element,
    same_shape,
)
from tritonlite.dialects.rules.layouts import all_or_no_encodings, layout_of, result_layout
from tritonlite.dialects.types import bits_of, element_of, shape_of
from tritonlite.layout.rearranged import halved
from tritonlite.release import since
from tritonlite.syntax.rules import int_of


@rule(ttg.ConvertLayoutOp)
def convert_layout(op: ttg.ConvertLayoutOp, place: Place) -> Flaws:
    yield from same_shape(op.src.type, op.result.type, "source and result")
    yield from same_element(op, op.src.type, op.result.type, "source and result")


@rule(ttg.Fp4ToFpOp)
def unpack_fp4(op: ttg.Fp4ToFpOp, place: Place) -> Flaws:
    shape, axis = shape_of(op.src.type), int_of(op.axis)
    if bits_of(op.src.type) != 8 or element_of(op.result.type) not in (f16, bf16):
        yield "converts only from i8 to bf16 or f16"
    yield from axis_in_rank(axis, len(shape))
    doubled = [size << (dim == axis) for dim, size in enumerate(shape)]
    yield from result_shape(op.result.type, doubled, f"twice the source's along axis {axis}")
    yield from all_or_no_encodings(op.src.type, op.result.type)
    if layout := layout_of(op.result.type):
        pairs = halved(layout, axis)
        if pairs is None:
            yield f"needs a result layout with at least 2 elements per thread along axis {axis}"
        for message in result_layout(op, op.src.type, pairs, "source"):
            yield refused(since("3.6"), str(message))
