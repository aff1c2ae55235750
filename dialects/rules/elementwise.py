"""The rules of Triton's elementwise ops."""

from __future__ import annotations

from math import prod

from tritonlite.dialects import tt
from tritonlite.dialects.enums import RoundingMode
from tritonlite.dialects.rules.base import Flaws, Place, rule
from tritonlite.dialects.types import PointerType, as_tensor, bits_of, element_of, shape_of
from tritonlite.syntax.rules import int_of


@rule(tt.BitcastOp)
def bitcast(op: tt.BitcastOp, place: Place) -> Flaws:
    source, result = element_of(op.src.type), element_of(op.result.type)
    if isinstance(source, PointerType) and isinstance(result, PointerType):
        if source.address_space != result.address_space:
            yield "cannot bitcast a pointer to a different address space"
    elif isinstance(source, PointerType) or isinstance(result, PointerType):
        yield "cannot bitcast between a pointer and a non-pointer type; use tt.ptr_to_int or tt.int_to_ptr"
    elif bits_of(source) != bits_of(result):
        yield f"cannot bitcast between types of different size: {bits_of(source)} and {bits_of(result)} bits"


@rule(tt.FpToFpOp)
def float_conversion(op: tt.FpToFpOp, place: Place) -> Flaws:
    if bits_of(op.result.type) < bits_of(op.src.type) and op.rounding is None:
        yield "is a downcast, so it needs a rounding mode"
    if (int_of(op.rounding) == RoundingMode.RS) != (op.rbits is not None):
        yield "takes rbits if and only if its rounding is rs"


@rule(tt.ElementwiseInlineAsmOp)
def inline_assembly(op: tt.ElementwiseInlineAsmOp, place: Place) -> Flaws:
    pack = int_of(op.packed_element)
    if not op.results:
        yield "must have at least one result"
    if pack < 1:
        yield f"needs a positive packed_element, not {pack}"
    if op.args and as_tensor(first := op.args[0].type) is not None and prod(shape_of(first)) % pack:
        yield f"has {prod(shape_of(first))} input elements, which is not a multiple of packed_element, {pack}"
