"""How much shared memory a function holds at once."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import defaultdict
from dataclasses import dataclass
from math import prod

from xdsl.ir import Block, Operation, SSAValue

from tritonlite.analysis.conversions import plan_between
from tritonlite.analysis.registers import register_layout
from tritonlite.analysis.views import Views
from tritonlite.dialects import scf, tt, ttg
from tritonlite.dialects.tt.descriptors import CreateTensormapOp
from tritonlite.dialects.types import MemDescType, bits_of, encoding_of
from tritonlite.layout.conversion import Scope
from tritonlite.layout.encodings import Shape, SharedEncoding
from tritonlite.layout.errors import LayoutError
from tritonlite.layout.gf2 import Span
from tritonlite.layout.linear import LANE, REGISTER, WARP
from tritonlite.layout.shared import allocation_bytes, element_bytes
from tritonlite.syntax.nesting import enclosing
from tritonlite.syntax.rules import int_of

_VECTOR_BYTES = 16
_TENSOR_MAP_BYTES = 128
_LARGEST_ALIGNMENT = 1024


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
        changes = [0] * (len(self.positions) + 1)
        for buffer in self.buffers.values():
            changes[buffer.first] += buffer.size
            changes[buffer.last + 1] -= buffer.size
        for position in range(1, len(changes)):
            changes[position] += changes[position - 1]
        return changes[:-1]


def shared_use(function: tt.FuncOp) -> SharedUse:
    """A buffer lives from its allocation to the last use of any alias, as Triton's allocator sees it."""
    positions: dict[Operation, int] = {}
    starts: dict[Operation, int] = {}
    _number(function, positions, starts)
    views = Views(function)
    buffers: dict[SSAValue, SharedBuffer] = {}
    for op in positions:
        if (
            not isinstance(op, ttg.LocalAllocOp)
            or not isinstance(op.result.type, MemDescType)
            or op.result.first_use is None
        ):
            continue
        first = last = positions[op]
        for alias in views.aliases_of(op.result):
            home = alias.owner if isinstance(alias.owner, Block) else alias.owner.parent
            for use in alias.uses:
                last = max(last, positions[_outermost_repeat(use.operation, home)])
        # Partitions run side by side, so what one of them allocates is held for as long as any runs.
        if (team := enclosing(op, ttg.WarpSpecializeOp)) is not None:
            first, last = starts[team], max(last, positions[team])
        buffers[op.result] = SharedBuffer(op, buffer_bytes(op.result.type), first, last)
    return SharedUse(buffers, positions)


def _number(op: Operation, positions: dict[Operation, int], starts: dict[Operation, int]) -> None:
    starts[op] = len(positions)
    for inner in (inner for region in op.regions for block in region.blocks for inner in block.ops):
        _number(inner, positions, starts)
    positions[op] = len(positions)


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


def scratch_bytes(op: Operation) -> int:
    """An estimate of what Triton allocates for the op itself, while it runs. Releases differ."""
    try:
        if isinstance(op, ttg.ConvertLayoutOp):
            return _conversion_scratch(op)
        if isinstance(op, tt.ReduceOp | tt.ScanOp):
            return _reduction_scratch(op)
    except LayoutError:
        return 0
    return _TENSOR_MAP_BYTES if isinstance(op, CreateTensormapOp) else 0


def _conversion_scratch(op: ttg.ConvertLayoutOp) -> int:
    """Data that changes warps goes in rounds: one for each vector of the registers common to both."""
    plan = plan_between(op.src.type, op.result.type)
    if plan is None or plan.scope not in (Scope.WARP, Scope.CTA):
        return 0
    source, target = register_layout(op.src.type), register_layout(op.result.type)
    width = max(1, bits_of(op.src.type) // 8)
    tile = width << Span(source.images(REGISTER, LANE, WARP)).rank
    common = 1 << len(set(source.images(REGISTER)) & set(target.images(REGISTER)) - {0})
    return tile // max(1, common * width // _VECTOR_BYTES)


def _reduction_scratch(op: tt.ReduceOp | tt.ScanOp) -> int:
    """Each warp along the axis leaves its partial results."""
    layout, axis = register_layout(op.operands[0].type), int_of(op.axis)
    warps = 1 << sum(any(basis[axis : axis + 1]) for basis in layout.bases.get(WARP, ()))
    results = prod(layout.shape[:axis] + layout.shape[axis + 1 :])
    return (
        0 if warps == 1 else results * warps * sum(max(1, bits_of(value.type) // 8) for value in op.operands)
    )


def likely_bytes(use: SharedUse) -> tuple[int, Operation | None]:
    """What the allocator is likely to need, with scratch and gaps, and the op whose memory ends last.

    Like Triton, it places the largest first, each at the lowest offset that is free for all of its life.
    """
    blocks = [(buffer.size, buffer.first, buffer.last, buffer.op) for buffer in use.buffers.values()]
    scratch = [(size, at, at, op) for op, at in use.positions.items() if (size := scratch_bytes(op))]
    taken = defaultdict[int, list[tuple[int, int]]](list)
    moments = sorted({first for _, first, _, _ in (*blocks, *scratch)})
    extent, culprit = 0, None
    for size, first, last, op in sorted([*blocks, *scratch], key=lambda block: -block[0]):
        during = moments[bisect_left(moments, first) : bisect_right(moments, last)]
        offset, alignment = 0, min(_LARGEST_ALIGNMENT, size & -size) or 1
        for start, end in sorted({span for moment in during for span in taken[moment]}):
            if offset + size > start and offset < end:
                offset = -(-end // alignment) * alignment
        for moment in during:
            taken[moment].append((offset, offset + size))
        if offset + size > extent:
            extent, culprit = offset + size, op
    return extent, culprit
