"""Where each member of a TLX storage alias lies in its pool: TMEM in columns, shared memory in bytes."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple, cast

from xdsl.ir import Operation, SSAValue

from tritonlite.analysis.tmem.placement import name_of
from tritonlite.analysis.tmem.reuse_tree import Addressing, Group, Leaf, lay_out
from tritonlite.analysis.tmem.sizes import BEYOND_ANY_MEMORY, failure, is_tmem_pool, size_of
from tritonlite.diagnostics import offset_of
from tritonlite.dialects import tlx
from tritonlite.dialects.enums import ReuseGroupKind
from tritonlite.dialects.types import bits_of, encoding_of, memdesc
from tritonlite.hardware.tma import SHARED_ALIGNMENT_BYTES, swizzle_alignment
from tritonlite.hardware.tmem import COLUMN_ALIGNMENT, ROWS
from tritonlite.layout.encodings import NvmmaShared, SharedEncoding, SharedLinear
from tritonlite.layout.queries import rank_of
from tritonlite.layout.shared import slot_bytes
from tritonlite.layout.tmem import COLUMN_BITS
from tritonlite.syntax.rules import int_of

_DEEPEST_TREE = 100


@dataclass(frozen=True)
class Member:
    op: Operation
    name: str
    rows: int
    """0 in shared memory."""
    size: int
    """Of one slot."""
    count: int
    addressing: Addressing

    @property
    def slots(self) -> tuple[int, ...]:
        return tuple(self.addressing.start(slot) for slot in range(self.count))

    @property
    def end(self) -> int:
        return self.addressing.start(self.count - 1) + self.size

    @property
    def contiguous(self) -> bool:
        return self.count == 1 or (not self.addressing.digits and self.addressing.stage_stride == self.size)


class Pool(NamedTuple):
    in_tmem: bool
    rows: int
    size: int
    alignment: int
    members: dict[Operation, Member]


def plan_pool(spec: tlx.StorageAliasSpecOp) -> Pool:
    """A member that no reuse group names starts at 0, over all the others, as it does in TLX."""
    users = sorted(dict.fromkeys(use.operation for use in spec.result.uses), key=offset_of)
    allocs = [op for op in users if isinstance(op, tlx.StorageAliasLocalAllocOp)]
    overlaps = [op for op in users if isinstance(op, tlx.SetBufferOverlapOp)]
    for op in users:
        if not isinstance(op, tlx.StorageAliasLocalAllocOp | tlx.SetBufferOverlapOp):
            raise failure(op, f"'{op.name}' cannot take a storage alias spec", "pass the buffers instead")
    if len(overlaps) > 1:
        fix = "join the two trees in one reuse_group"
        raise failure(overlaps[1], "this storage alias spec already has a set_buffer_overlap", fix)
    in_tmem = is_tmem_pool(spec)
    leaves: dict[SSAValue, Leaf] = {
        alloc.result: _leaf(key, alloc, in_tmem) for key, alloc in enumerate(allocs)
    }
    placed: dict[int, Addressing] = {}
    for overlap in overlaps:
        placed = lay_out(cast(Group, _tree(overlap.overlap_def, dict(leaves), overlap)))
    members: dict[Operation, Member] = {}
    for alloc, leaf in zip(allocs, leaves.values()):
        rows = size_of(memdesc(alloc.result), alloc).rows if in_tmem else 0
        addressing = placed.get(leaf.key, Addressing(0, (), leaf.size))
        members[alloc] = Member(alloc, name_of(alloc.result), rows, leaf.size, leaf.slots, addressing)
    rows = max((member.rows for member in members.values()), default=ROWS)
    size = _explicit_size(spec, max((member.end for member in members.values()), default=0), rows)
    if size > BEYOND_ANY_MEMORY:
        raise failure(spec, f"no target has the {size} {'columns' if in_tmem else 'bytes'} of this pool")
    return Pool(in_tmem, rows, size, max((leaf.alignment for leaf in leaves.values()), default=1), members)


def _explicit_size(spec: tlx.StorageAliasSpecOp, needed: int, rows: int) -> int:
    given = int_of(spec.buffer_size_bytes) or cast(tlx.StorageAliasSpecType, spec.result.type).data[1]
    if not given:
        return needed
    unit_bytes = rows * COLUMN_BITS // 8 if is_tmem_pool(spec) else 1
    if given // unit_bytes < needed:
        detail = f" ({needed} columns of {rows} rows)" if is_tmem_pool(spec) else ""
        raise failure(
            spec,
            f"size {given} is too small: the pool requires at least {needed * unit_bytes} bytes{detail}",
            "raise the size, or leave it out",
        )
    return given // unit_bytes


def _leaf(key: int, alloc: tlx.StorageAliasLocalAllocOp, in_tmem: bool) -> Leaf:
    type = memdesc(alloc.result)
    if type.in_tmem != in_tmem:
        raise failure(alloc, "the buffer is not in the kind of memory that its storage alias spec names")
    if in_tmem:
        size = size_of(type, alloc)
        return Leaf(key, size.slot_columns, min(size.slot_columns, COLUMN_ALIGNMENT), size.slots)
    encoding = encoding_of(type)
    if not isinstance(encoding, SharedEncoding):
        raise failure(alloc, "a buffer in shared memory needs a shared encoding before it can be placed")
    # A vector of barriers has no dimension of its own for slots, and is indexed all the same.
    stacked = len(type.shape) > rank_of(encoding) or len(type.shape) == 1
    tile = type.shape[stacked:] or (1,)
    alignment = SHARED_ALIGNMENT_BYTES  # what a TMA copy needs, and what TLX gives every member
    if isinstance(encoding, NvmmaShared):
        alignment = max(alignment, swizzle_alignment(encoding.swizzle_bytes))
    elif isinstance(encoding, SharedLinear):
        alignment = max(alignment, encoding.alignment)
    return Leaf(key, slot_bytes(encoding, tile, bits_of(type)), alignment, type.shape[0] if stacked else 1)


def _tree(value: SSAValue, unused: dict[SSAValue, Leaf], overlap: Operation, depth: int = 0) -> Leaf | Group:
    group = value.owner
    if depth > _DEEPEST_TREE:
        raise failure(overlap, f"reuse groups are nested more than {_DEEPEST_TREE} deep")
    if isinstance(group, tlx.ReuseGroupOp):
        children = tuple(_tree(element, unused, overlap, depth + 1) for element in group.elements)
        distinct = int_of(group.group_kind) == ReuseGroupKind.DISTINCT
        return Group(distinct, children, int_of(group.group_size, 1))
    if value not in unused:
        raise failure(overlap, f"%{name_of(value)} is not a buffer of this spec, or is in the tree twice")
    return unused.pop(value)
