"""The buffers that a loop allocates again while it still uses the one from an earlier iteration.

Every execution of an allocation has the same address, so no placement keeps the two apart.
"""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import Operation

from tritonlite.analysis.tmem.buffers import Buffers
from tritonlite.analysis.tmem.problem import members, passed_by, union
from tritonlite.analysis.tmem.steps import TmemStep
from tritonlite.ir.nesting import LOOP, ancestors


def outlived(buffers: Buffers, steps: Sequence[TmemStep]) -> dict[int, Operation]:
    """Each such buffer, with the first op that may use the earlier one."""
    found: dict[int, Operation] = {}
    read_indirectly = 0
    uses: list[tuple[Operation, int]] = []
    for step in steps:
        if mask := union(buffers.mask(value) for value in step.op.operands if not buffers.is_direct(value)):
            read_indirectly |= mask & step.reads
            uses.append((step.op, mask))
    branched_back = _carried_by_branches(buffers) if read_indirectly else 0
    for op, mask in uses:
        for index in members(mask & read_indirectly):
            if branched_back >> index & 1 or _follows_reallocation(buffers, index, op):
                found.setdefault(index, op)
    return found


def _follows_reallocation(buffers: Buffers, index: int, user: Operation) -> bool:
    order, since = buffers.order, buffers.all[index].op
    for loop in ancestors(since):
        if isinstance(loop, LOOP):
            carried = any(buffers.mask(value) >> index & 1 for value in loop.regions[0].block.args)
            if carried and order.start[since] < order.start[user] < order.end[loop]:
                return True
            since = loop
    return False


def _carried_by_branches(buffers: Buffers) -> int:
    """The buffers that a branch hands back to a block at or before their allocation."""
    start = buffers.order.start
    allocated = passed_by((start[buffer.op], index) for index, buffer in enumerate(buffers.all))
    found = 0
    for last in (block.last_op for block in buffers.function.body.blocks if block.last_op):
        for target in last.successors:
            if target.first_op and start[target.first_op] <= start[last]:
                found |= union(map(buffers.mask, target.args)) & ~allocated(start[target.first_op] - 1)
    return found
