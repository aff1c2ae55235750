"""Indices that cannot be negative, because the kernel's result would be undefined if they were."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from xdsl.ir import Operation, SSAValue

from tritonlite.analysis.values.integers import assumed_bound, is_scalar
from tritonlite.analysis.values.shapes import copied_from
from tritonlite.dialects import arith, scf, tt
from tritonlite.dialects.traits import Elementwise, class_has
from tritonlite.graphs import reached
from tritonlite.syntax.rules import int_of


def natural_indices(dot: tt.DotOp) -> set[SSAValue]:
    """Holds wherever the dot runs.

    In `word >> k % 8 * 4`, a negative `k` gives a negative shift, which makes the dot undefined.
    """
    feeding = reached([dot.a, dot.b], _always_used)
    amounts = [value.owner.rhs for value in feeding if isinstance(value.owner, arith.ShRSIOp | arith.ShRUIOp)]
    remainders = (value.owner for value in reached(amounts, _same_sign))
    dividends = [op.lhs for op in remainders if isinstance(op, arith.RemSIOp) and _is_row_of_indices(op.lhs)]
    return set(reached([*dividends, *_assumed(dot)], _no_greater))


def _always_used(value: SSAValue) -> Iterable[SSAValue]:
    op = value.owner
    if not isinstance(op, Operation) or isinstance(op, arith.SelectOp | tt.ElementwiseInlineAsmOp):
        return ()
    is_plain = class_has(op.__class__, Elementwise) or isinstance(op, tt.JoinOp)
    return op.operands if is_plain else copied_from(value)


def _copied(value: SSAValue) -> Iterable[SSAValue]:
    return copied_from(value, arith.ExtSIOp)


def _same_sign(value: SSAValue) -> Iterator[SSAValue]:
    """For a small number."""
    op = value.owner
    yield from copied_from(value, arith.ExtSIOp, arith.TruncIOp)
    if isinstance(op, arith.MulIOp | arith.ShLIOp):
        for scaled, factor in [op.operands, op.operands[::-1]][: 1 + isinstance(op, arith.MulIOp)]:
            if 0 < (arith.constant_value(factor) or 0) <= (16 if isinstance(op, arith.MulIOp) else 4):
                yield scaled


def _is_row_of_indices(value: SSAValue) -> bool:
    """A negative multiple of the divisor has the remainder 0, but its neighbour does not."""

    def terms(part: SSAValue) -> Iterator[SSAValue]:
        op = part.owner
        yield from _copied(part)
        if isinstance(op, arith.AddIOp):
            yield from op.operands
        elif isinstance(op, arith.RemSIOp):
            yield op.lhs
        elif isinstance(loop := op.parent_op(), scf.ForOp) and part in loop.iter_args:
            yield loop.init_args[loop.iter_args.index(part)]

    return any(isinstance(part.owner, tt.MakeRangeOp) for part in reached([value], terms))


def _no_greater(value: SSAValue) -> Iterator[SSAValue]:
    """Values each of whose elements is also one of `value`'s."""
    op = value.owner
    yield from _copied(value)
    if isinstance(op, arith.AddIOp):
        for base, steps in (op.operands, op.operands[::-1]):
            start, row = (reached([part], _copied)[-1] for part in (base, steps))
            if isinstance(row.owner, tt.MakeRangeOp) and int_of(row.owner.start) == 0 and is_scalar(start):
                yield base


def _assumed(op: Operation | None) -> Iterator[SSAValue]:
    """By a `tl.assume(x >= 0)` on the way to `op`."""
    while op is not None and not isinstance(op, tt.FuncOp):
        if (claim := assumed_bound(op)) and claim[1] >= 0:
            yield claim[0]
        op = op.prev_op or op.parent_op()
