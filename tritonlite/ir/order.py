"""Program order, as numbers."""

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
