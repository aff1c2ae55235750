"""Carries one scalar offset in place of a tensor of pointers or indices that only ever moves as a whole.

Within one `scf.for` the other passes follow such a tensor themselves. This lets them through nested loops,
`while` loops and branches.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from xdsl.dialects.builtin import i64
from xdsl.ir import Operation, SSAValue

from tritonlite.analysis.values.aliases import is_uniform
from tritonlite.dialects import arith, scf, tt
from tritonlite.dialects.types import PointerType, bits_of, element_of, shape_of
from tritonlite.graphs import reached
from tritonlite.ir.flow import handed_to
from tritonlite.passes.editing import replace, set_type
from tritonlite.passes.ttir.writer import Writer

_Slot = tuple[Operation, int]


def carry_offsets(function: tt.FuncOp) -> None:
    for loop in [op for op in function.walk() if isinstance(op, scf.ForOp | scf.WhileOp)]:
        for index in range(len(loop.operands)):
            start, names = loop.operands[index], handed_to(loop, index)
            if names and shape_of(start.type) and bits_of(start.type) >= 32:
                moving = reached(names, _moved)
                holders = {value.owner for value in moving if _step(value.owner) is None}
                is_simple = isinstance(loop, scf.ForOp) and holders == {loop, loop.body.block}
                if not is_simple and _starts_only_from(start, set(moving), function):
                    _as_offsets(start, moving, function)


def _step(op: object) -> SSAValue | None:
    """The amount by which `op` moves all of its first operand, as a splat."""
    if not isinstance(op, tt.AddPtrOp | arith.AddIOp) or op.attributes:
        return None
    amount = op.operands[1]
    return amount if is_uniform(amount) else None


def _receivers(op: Operation, index: int) -> Sequence[SSAValue]:
    return op.results if index == 0 and _step(op) else handed_to(op, index)


def _moved(value: SSAValue) -> list[SSAValue]:
    return [name for use in value.uses for name in _receivers(use.operation, use.index)]


def _feeds(moving: set[SSAValue], function: tt.FuncOp) -> Iterator[_Slot]:
    for op in function.walk():
        yield from (
            (op, index) for index in range(len(op.operands)) if not moving.isdisjoint(_receivers(op, index))
        )


def _starts_only_from(start: SSAValue, moving: set[SSAValue], function: tt.FuncOp) -> bool:
    """And enters at one op, inside or after which `start` is therefore still at hand."""
    entries = [(op, index) for op, index in _feeds(moving, function) if op.operands[index] not in moving]
    is_stepped = any(_step(value.owner) for value in moving)
    block = entries[0][0].parent if len(entries) == 1 else None
    return is_stepped and block is not None and all(block.is_ancestor(value.owner) for value in moving)


def _as_offsets(start: SSAValue, moving: Sequence[SSAValue], function: tt.FuncOp) -> None:
    is_pointer = isinstance(element_of(start.type), PointerType)
    element, members = i64 if is_pointer else element_of(start.type), set(moving)
    feeds = list(_feeds(members, function))
    readers = [use for value in moving for use in value.uses if (use.operation, use.index) not in feeds]
    for value in moving:
        set_type(value, element)
    for use in readers:
        offset = use.operation.operands[use.index]
        kind = tt.AddPtrOp if is_pointer else arith.AddIOp
        use.operation.operands[use.index] = Writer(use.operation).apply(kind, start, offset)
    for op, index in feeds:
        writer = Writer(op)
        if op.operands[index] not in members:
            op.operands[index] = writer.constant(0, element)
        elif (amount := _step(op)) is not None:
            number, splat = arith.constant_value(amount), amount.owner
            scalar = splat.src if isinstance(splat, tt.SplatOp) else writer.constant(number or 0, element)
            total = writer.make(arith.AddIOp, lhs=op.operands[0], rhs=writer.resized(scalar, element))
            members.add(total)
            replace(op, total)
