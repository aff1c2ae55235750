"""The ops of a block that values come from, and those that they flow into.

An op with regions counts as one op, which uses whatever its regions use. Nothing is followed through memory,
or round a loop.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable

from xdsl.ir import Block, Operation, SSAValue

from tritonlite.graphs import reached

Filter = Callable[[Operation], object]


def used_by(op: Operation) -> list[SSAValue]:
    """Its operands, and the outer values that its regions use."""
    if not op.regions:
        return list(op.operands)
    return [used for inner in op.walk() for used in inner.operands if not op.is_ancestor(used.owner)]


def backward_slice(
    values: Iterable[SSAValue], block: Block, through: Filter | None = None
) -> list[Operation]:
    """In order, the ops of `block` that `values` need. An op that fails `through` is the last on its path."""

    def makers(used: Iterable[SSAValue]) -> list[Operation]:
        owners = (value.owner for value in used)
        return [owner for owner in owners if isinstance(owner, Operation) and owner.parent is block]

    return in_order(reached(makers(values), lambda op: makers(used_by(op)) if _passes(op, through) else ()))


def forward_slice(values: Iterable[SSAValue], block: Block, through: Filter | None = None) -> list[Operation]:
    """In order, the ops of `block` that need `values`. An op that fails `through` is the last on its path."""

    def users(made: Iterable[SSAValue]) -> list[Operation]:
        found = (block.find_ancestor_op_in_block(use.operation) for value in made for use in value.uses)
        return [op for op in found if op is not None]

    return in_order(reached(users(values), lambda op: users(op.results) if _passes(op, through) else ()))


def _passes(op: Operation, through: Filter | None) -> bool:
    return through is None or bool(through(op))


def in_order(ops: Collection[Operation]) -> list[Operation]:
    """Sorts ops of one block. It takes time for the stretch that they span, not for the block."""
    wanted = set(ops)
    earlier: list[Operation] = []
    later: list[Operation] = []
    down = next(iter(ops), None)
    up = down and down.prev_op
    while (up or down) and len(earlier) + len(later) < len(wanted):
        if up and up in wanted:
            earlier.append(up)
        if down and down in wanted:
            later.append(down)
        up, down = up and up.prev_op, down and down.next_op
    return earlier[::-1] + later
