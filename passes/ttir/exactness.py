"""What in a kernel's results follows the layouts, which every pass on TTIR may change."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import Operation, SSAValue

from tritonlite.analysis.values.analysis import Values
from tritonlite.analysis.values.contraction import (
    RESHAPES,
    Sum,
    fragile_ops,
    guards_of,
    shows_fusion,
    terms_of,
)
from tritonlite.analysis.values.sum_order import follows_order
from tritonlite.dialects import arith, tt
from tritonlite.dialects.types import bits_of, shape_of
from tritonlite.graphs import reached
from tritonlite.ir.flow import handed_from
from tritonlite.passes.ttir.operands import TtirDot, loads_of, made_from

_MAY_FUSE = "Triton may or may not fuse a product into a sum here, depending on the layouts"


def unsettled_by(root: Operation) -> str | None:
    """What would make new layouts show in the results."""
    ops = list(root.walk())
    for op in ops:
        if isinstance(op, tt.ReduceOp | tt.ScanOp) and follows_order(op):
            return "the kernel has a reduction whose result follows the order that the layouts give it"
        if isinstance(op, tt.CatOp) or (isinstance(op, tt.ReshapeOp) and op.allow_reorder is not None):
            return "the kernel lets Triton choose the order of a tensor's elements"
    sums = [op for op in ops if isinstance(op, Sum)]
    before_dots = (op for op in sums if shows_fusion(op) and not _dots_behind(op.result))
    if fragile_ops(ops) or any(map(_may_part, sums)) or any(map(_follows_layouts, before_dots)):
        return _MAY_FUSE
    return None


def unsettled_after_dots(root: Operation) -> str | None:
    """What would make a new layout of the accumulators show in the results."""
    return _MAY_FUSE if any(map(_follows_layouts, filter(shows_fusion, root.walk()))) else None


def _may_part(total: Sum) -> bool:
    """LLVM pairs and fuses 16-bit operations alike in every layout only for a scale and its zero point."""

    def origin(value: SSAValue) -> set[object]:
        return {(load.result.type, load.parent) for load in loads_of([value])}

    def are_twins(product: Operation, addend: SSAValue) -> bool:
        return not origin(addend) or any(
            origin(factor) in (origin(addend), set()) for factor in product.operands
        )

    left, right = (terms_of(operand) for operand in total.operands)
    if bits_of(total.result.type) != 16 or bool(left) == bool(right):
        return False
    return not all(are_twins(term.product, total.rhs if left else total.lhs) for term in left + right)


def _follows_layouts(total: Operation) -> bool:
    return _may_convert(total) or any(
        _is_by_position(guard) for used in total.operands for guard in guards_of(used)
    )


def _may_convert(total: Operation) -> bool:
    """A layout conversion parts a product from its sum. Triton has a choice where several layouts meet."""
    for own, other in (total.operands, total.operands[::-1]):
        for product in (term.product.results[0] for term in terms_of(own, with_functions=True)):
            if product in _reshaped_into(own):
                return True
            if (theirs := _dots_behind(other)) and theirs.isdisjoint(ours := _dots_behind(product)):
                tiles = [shape_of(load.result.type) for load in loads_of([product])].count(
                    shape_of(product.type)
                )
                if ours or tiles > 1 or any(map(_dots_behind, _reshaped_into(other))):
                    return True
    return False


def _is_by_position(select: arith.SelectOp) -> bool:
    """LLVM drops it in a layout that gives each register a constant condition, and then fuses across it."""
    values = Values()
    masks = (values.of(part) for part in made_from([select.condition]) if bits_of(part.type) == 1)
    return any(mask.is_known and mask.varies for mask in masks)


def _reshaped_into(value: SSAValue) -> list[SSAValue]:
    steps = (part.owner for part in made_from([value]) if isinstance(part.owner, RESHAPES))
    return made_from(used for step in steps for used in step.operands)


def _dots_behind(value: SSAValue) -> set[Operation]:
    def sources(part: SSAValue) -> Sequence[SSAValue]:
        op = part.owner
        return handed_from(part) or (op.operands if isinstance(op, Operation) else ())

    return {part.owner for part in reached([value], sources) if isinstance(part.owner, TtirDot)}
