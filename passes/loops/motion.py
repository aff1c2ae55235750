"""Moves ops up in their block, with what they need."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from xdsl.ir import Operation, SSAValue

from tritonlite.dialects.traits import is_pure
from tritonlite.ir.order import ops_from
from tritonlite.ir.slices import used_by
from tritonlite.passes.editing import insert_before


def makers_after(
    anchor: Operation, values: Iterable[SSAValue], movable: Sequence[Operation] = ()
) -> list[Operation] | None:
    """In order, `movable` and the ops from `anchor` on that they and `values` need. None if one is impure."""
    wanted = {*movable, *(value.owner for value in values)}
    found: list[Operation] = []
    for op in reversed(ops_from(anchor)):
        if op in wanted:
            if not is_pure(op) and op not in movable:
                return None
            found.append(op)
            wanted.update(used.owner for used in used_by(op))
    return found[::-1]


def move_before(anchor: Operation, ops: Iterable[Operation]) -> Operation:
    """Returns the first op after them, which is `anchor` unless that is one of them."""
    for op in ops:
        if op is anchor and anchor.next_op is not None:
            anchor = anchor.next_op
        else:
            op.detach()
            insert_before(anchor, op)
    return anchor
