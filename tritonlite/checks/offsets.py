"""Offsets that may not fit in the 32 bits in which they are computed."""

from __future__ import annotations

from collections.abc import Iterable

from xdsl.ir import Operation, SSAValue

from tritonlite.analysis.values.shapes import copied_from
from tritonlite.checks.rule import Rule
from tritonlite.dialects import arith, tt
from tritonlite.dialects.types import bits_of
from tritonlite.graphs import reached

OVERFLOW = Rule("offset-overflow", "widen the index before the product: index.to(tl.int64) * stride")


def check(function: tt.FuncOp) -> None:
    """An index from memory, such as a page's or an expert's, can address a tensor of any size."""
    offsets = [op.offset for op in function.walk() if isinstance(op, tt.AddPtrOp)]
    for value in reached(offsets, _terms):
        product = value.owner
        if not isinstance(product, arith.MulIOp) or bits_of(value.type) != 32:
            continue
        for index, stride in (product.operands, product.operands[::-1]):
            load = next((term.owner for term in reached([index], _terms) if _is_loaded(term)), None)
            if isinstance(load, Operation) and any(
                term in function.arguments for term in reached([stride], _factors)
            ):
                cause = (
                    "a loaded index times a run-time stride is multiplied in i32 and then added to a pointer"
                )
                notes = [(load, "the index is loaded here")]
                OVERFLOW.report(
                    product, f"{cause}, so it wraps from 2^31 elements on", certain=False, notes=notes
                )
                break


def _is_loaded(value: SSAValue) -> bool:
    return isinstance(value.owner, tt.LoadOp) and bits_of(value.type) >= 32


def _copied(value: SSAValue) -> Iterable[SSAValue]:
    return copied_from(value, arith.ExtSIOp, arith.TruncIOp)


def _terms(value: SSAValue) -> Iterable[SSAValue]:
    """What it grows with: the terms of a sum, and what a constant scales."""
    op = value.owner
    if isinstance(op, arith.MulIOp) and any(arith.constant_value(factor) for factor in op.operands):
        return op.operands
    return op.operands if isinstance(op, arith.AddIOp) else _copied(value)


def _factors(value: SSAValue) -> Iterable[SSAValue]:
    return value.owner.operands if isinstance(value.owner, arith.MulIOp) else _copied(value)
