"""Scales small integers in 16 bits where the kernel does it in f32 and then rounds.

The f32 product of two 16-bit floats is exact, so both ways round the same number, once.
"""

from __future__ import annotations

from collections.abc import Iterable

from xdsl.dialects.builtin import Float32Type
from xdsl.ir import Attribute, Operation, SSAValue

from tritonlite.analysis.values.aliases import untethered
from tritonlite.analysis.values.analysis import Values
from tritonlite.analysis.values.contraction import Sum, terms_of
from tritonlite.analysis.values.facts import Range
from tritonlite.analysis.values.shapes import copied_from
from tritonlite.dialects import arith
from tritonlite.dialects.types import element_of, with_element
from tritonlite.graphs import reached
from tritonlite.passes.convert.sequences import Half
from tritonlite.passes.convert.tables import half_of
from tritonlite.passes.editing import Builder, copy_of, erase_dead, insert_after, replace


def demote_products(ops: Iterable[Operation], values: Values) -> list[Operation]:
    """`ops`, with the new ones in place of those that went."""
    found: list[Operation] = []
    for op in ops:
        half = half_of(op.result.type) if isinstance(op, arith.TruncFOp) and not op.properties else None
        product = untethered(op.operands[0]).owner if half else None
        if half and isinstance(product, arith.MulFOp) and _is_only_rounded(product, op):
            demotion = _Demotion(half, element_of(op.results[0].type), values)
            if all(map(demotion.is_exact, product.operands)) and any(map(demotion.whole, product.operands)):
                replace(op, demotion.build(product.result))
                erase_dead([product])
                found += demotion.made
        found.append(op)
    return [op for op in found if op.parent is not None]


def _is_only_rounded(product: arith.MulFOp, rounding: Operation) -> bool:
    """A 16-bit product could be fused into a sum that follows."""
    sums = (op for op in (rounding.parent.ops if rounding.parent else ()) if isinstance(op, Sum))
    is_added = any(
        term.product is product for total in sums for used in total.operands for term in terms_of(used)
    )
    return (
        isinstance(element_of(product.result.type), Float32Type)
        and product.result.has_one_use()
        and not is_added
    )


class _Demotion:
    def __init__(self, half: Half, element: Attribute, values: Values) -> None:
        self._half, self._element, self._values = half, element, values
        self.made: list[Operation] = []

    def is_exact(self, value: SSAValue) -> bool:
        op = _origin(value).owner
        is_widened = isinstance(op, arith.ExtFOp) and element_of(op.src.type) == self._element
        return is_widened or self.whole(value) is not None

    def whole(self, value: SSAValue, depth: int = 0) -> Range | None:
        """The range of a value that is a whole number, and exact in 16 bits at every step."""
        value, found = _origin(value), None
        op, number = value.owner, arith.constant_value(value)
        if isinstance(number, float) and number.is_integer():
            found = Range(int(number), int(number))
        elif isinstance(op, arith.SIToFPOp | arith.UIToFPOp):
            found = (self._values.signed if isinstance(op, arith.SIToFPOp) else self._values.unsigned)(op.src)
        elif isinstance(op, Sum) and depth < 3:
            left, right = (self.whole(operand, depth + 1) for operand in op.operands)
            found = left and right and (left.plus if isinstance(op, arith.AddFOp) else left.minus)(right)
        return found if found and all(map(self._half.holds, found)) else None

    def build(self, value: SSAValue) -> SSAValue:
        op, type = value.owner, with_element(value.type, self._element)
        assert isinstance(op, Operation)
        if isinstance(op, arith.ExtFOp):
            return op.src
        if (number := arith.constant_value(value)) is not None:
            return Builder(op).constant(number, type)
        if (copied := untethered(value)) is not value:
            return self.build(copied)
        is_cast = isinstance(op, arith.SIToFPOp | arith.UIToFPOp)
        built = {
            operand: operand if is_cast else self.build(operand) for operand in dict.fromkeys(op.operands)
        }
        self.made.append(insert_after(op, copy_of(op, [built[operand] for operand in op.operands], [type])))
        return self.made[-1].results[0]


def _origin(value: SSAValue) -> SSAValue:
    return untethered(reached([value], lambda part: copied_from(untethered(part)))[-1])
