"""How much shared memory a function holds at once."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import accumulate
from math import prod

from xdsl.ir import Block, Operation, SSAValue

from tritonlite.analysis.order import Order
from tritonlite.analysis.views import Views
from tritonlite.dialects import scf, tt, ttg
from tritonlite.dialects.types import MemDescType, bits_of, encoding_of, memdesc
from tritonlite.layout.encodings import Shape, SharedEncoding
from tritonlite.layout.shared import allocation_bytes, element_bytes
from tritonlite.syntax.nesting import enclosing


def buffer_bytes(type: MemDescType, shape: Shape | None = None) -> int:
    """What one CTA allocates. A buffer whose layout is still to be chosen counts as plain."""
    encoding, shape = encoding_of(type), type.shape if shape is None else shape
    if not isinstance(encoding, SharedEncoding):
        return prod(shape) * element_bytes(bits_of(type))
    return allocation_bytes(encoding, shape, bits_of(type))


@dataclass(frozen=True)
class SharedBuffer:
    """`first` and `last` are the positions of the ops between which Triton keeps its memory."""

    op: ttg.LocalAllocOp
    size: int
    first: int
    last: int


@dataclass(frozen=True)
class SharedUse:
    buffers: dict[SSAValue, SharedBuffer]
    positions: dict[Operation, int]
    """Program order, with an op after those in its regions."""

    def live_at(self, position: int) -> list[SharedBuffer]:
        return [buffer for buffer in self.buffers.values() if buffer.first <= position <= buffer.last]

    def live_bytes(self) -> list[int]:
        """At each position. No allocator can do with less than the largest."""
        changes = [0] * (max(self.positions.values()) + 2)
        for buffer in self.buffers.values():
            changes[buffer.first] += buffer.size
            changes[buffer.last + 1] -= buffer.size
        return list(accumulate(changes[:-1]))


def shared_use(function: tt.FuncOp) -> SharedUse:
    """A buffer lives from its allocation to the last use of any alias, as Triton's allocator sees it."""
    order, views = Order(function), Views(function)
    positions = order.end
    buffers: dict[SSAValue, SharedBuffer] = {}
    for op in positions:
        if not isinstance(op, ttg.LocalAllocOp) or op.result.first_use is None:
            continue
        first = last = positions[op]
        for alias in views.aliases_of(op.result):
            home = alias.owner if isinstance(alias.owner, Block) else alias.owner.parent
            for use in alias.uses:
                last = max(last, positions[_outermost_repeat(use.operation, home)])
        # Partitions run side by side, so what one of them allocates is held for as long as any runs.
        if (team := enclosing(op, ttg.WarpSpecializeOp)) is not None:
            first, last = order.start[team], max(last, positions[team])
        buffers[op.result] = SharedBuffer(op, buffer_bytes(memdesc(op.result)), first, last)
    return SharedUse(buffers, positions)


def _outermost_repeat(user: Operation, home: Block | None) -> Operation:
    """The user, or the outermost loop around it that is inside the block where the value is defined."""
    found = current = user
    while (parent := current.parent_op()) is not None and current.parent is not home:
        if home is not None and current.parent_region() is home.parent:
            break
        if isinstance(parent, scf.ForOp | scf.WhileOp):
            found = parent
        current = parent
    return found
