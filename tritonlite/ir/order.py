"""Program order: as numbers, and as runs of ops."""

from __future__ import annotations

from itertools import count

from xdsl.ir import Operation


class Order:
    """Numbers `root` and each op in it twice, on one clock: before what the op holds, and after.

    Each dictionary lists the ops in the order of their numbers.
    """

    def __init__(self, root: Operation) -> None:
        self.start: dict[Operation, int] = {}
        self.end: dict[Operation, int] = {}
        self._clock = count()
        self._visit(root)

    def _visit(self, op: Operation) -> None:
        self.start[op] = next(self._clock)
        for region in op.regions:
            for block in region.blocks:
                for inner in block.ops:
                    self._visit(inner)
        self.end[op] = next(self._clock)


def ops_from(first: Operation | None, end: Operation | None = None) -> list[Operation]:
    """Up to but without `end`, or to the end of the block."""
    ops: list[Operation] = []
    while first is not None and first is not end:
        ops.append(first)
        first = first.next_op
    return ops
