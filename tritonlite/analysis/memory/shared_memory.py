"""How much shared memory a function holds at once."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from math import prod
from typing import cast

from xdsl.ir import Block, Operation, Region, SSAValue

from tritonlite.analysis.memory.views import Views
from tritonlite.dialects import scf, tt, ttg
from tritonlite.dialects.types import MemDescType, bits_of, encoding_of, memdesc
from tritonlite.ir.nesting import block_of, team_of
from tritonlite.ir.order import Order
from tritonlite.layout.encodings import SharedEncoding
from tritonlite.layout.shared import allocation_bytes, element_bytes
from tritonlite.syntax.nesting import enclosing


def buffer_bytes(type: MemDescType) -> int:
    """What one CTA allocates. A buffer whose layout is still to be chosen counts as plain."""
    encoding = encoding_of(type)
    if not isinstance(encoding, SharedEncoding):
        return prod(type.shape) * element_bytes(bits_of(type))
    return allocation_bytes(encoding, type.shape, bits_of(type))


@dataclass(frozen=True)
class SharedBuffer:
    """`first` and `last` are the positions of the ops between which Triton keeps its memory."""

    op: Operation
    size: int
    first: int
    last: int


@dataclass(frozen=True)
class SharedUse:
    buffers: dict[SSAValue, SharedBuffer]
    order: Order

    @property
    def positions(self) -> dict[Operation, int]:
        """Program order, with an op after those in its regions."""
        return self.order.end

    def side_by_side(self, buffers: Iterable[SharedBuffer]) -> list[SharedBuffer]:
        """Partitions run at once, so each holds what it has at its peak for as long as any runs."""
        by_partition = defaultdict[Region | None, list[SharedBuffer]](list)
        for buffer in buffers:
            by_partition[team_of(buffer.op)[1]].append(buffer)
        held = by_partition.pop(None, list[SharedBuffer]())
        for own in by_partition.values():
            team = cast(Operation, enclosing(own[0].op, ttg.WarpSpecializeOp))
            first, last = self.order.start[team], self.order.end[team]
            held += (replace(buffer, first=first, last=max(last, buffer.last)) for buffer in at_peak(own))
        return held

    def live_bytes(self) -> list[int]:
        """At each position. No allocator can do with less than the largest."""
        changes = _changes(self.side_by_side(self.buffers.values()))
        return list(accumulate(changes[position] for position in range(max(self.positions.values()) + 1)))


def at_peak(buffers: Sequence[SharedBuffer]) -> list[SharedBuffer]:
    """Those that are live where they first take the most."""
    changes = _changes(buffers)
    positions = sorted(changes)
    totals = dict(zip(positions, accumulate(changes[position] for position in positions)))
    peak = max(totals, key=totals.__getitem__, default=0)
    return [buffer for buffer in buffers if buffer.first <= peak <= buffer.last]


def _changes(buffers: Iterable[SharedBuffer]) -> Counter[int]:
    changes = Counter[int]()
    for buffer in buffers:
        changes[buffer.first] += buffer.size
        changes[buffer.last + 1] -= buffer.size
    return changes


def shared_use(function: tt.FuncOp) -> SharedUse:
    """A buffer lives from its allocation to the last use of any alias, as Triton's allocator sees it."""
    order, views = Order(function), Views(function)
    buffers: dict[SSAValue, SharedBuffer] = {}
    for op, first in order.end.items():
        if isinstance(op, ttg.LocalAllocOp) and op.result.first_use is not None:
            last = first
            for alias in views.aliases_of(op.result):
                home = block_of(alias)
                for use in alias.uses:
                    last = max(last, order.end[_outermost_repeat(use.operation, home)])
            buffers[op.result] = SharedBuffer(op, buffer_bytes(memdesc(op.result)), first, last)
    return SharedUse(buffers, order)


def _outermost_repeat(user: Operation, home: Block | None) -> Operation:
    """The user, or the outermost loop or `warp_specialize` around it in the block that defines the value."""
    found = current = user
    while (parent := current.parent_op()) is not None and current.parent is not home:
        if home is not None and current.parent_region() is home.parent:
            break
        if isinstance(parent, scf.ForOp | scf.WhileOp | ttg.WarpSpecializeOp):
            found = parent
        current = parent
    return found
