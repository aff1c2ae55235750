"""Lays out a tree of shared and distinct buffers. Units are TMEM columns or shared-memory bytes.

The tree describes one stage, and stages repeat at a fixed stride. `shared(qk, distinct(p x2, other))`,
where p's group has `group_size = 2`:

    column  0      32     64            128    160    192           256
            | qk[0]                     | qk[1]                     |
            | p[0] | p[1] | other[0]    | p[2] | p[3] | other[1]    |
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from tritonlite.analysis.memory.gaps import first_gap
from tritonlite.hardware.alignment import align_up


class Leaf(NamedTuple):
    key: int
    size: int
    """Of one slot."""
    alignment: int
    slots: int


class Group(NamedTuple):
    distinct: bool
    children: tuple[Leaf | Group, ...]
    repeat: int = 1
    """How many consecutive slots of each child belong to one stage: TLX's `group_size`."""


class Addressing(NamedTuple):
    """Slot i is written in a mixed radix, and each digit has a stride."""

    offset: int
    digits: tuple[tuple[int, int], ...] = ()
    """(radix, stride), least significant first."""
    stage_stride: int = 0
    """The stride of what remains of i after those digits."""

    def start(self, slot: int) -> int:
        start = self.offset
        for radix, stride in self.digits:
            slot, digit = divmod(slot, radix)
            start += digit * stride
        return start + slot * self.stage_stride

    def simplified(self, slots: int) -> Addressing:
        """The same starts for `slots` slots, with the fewest digits."""
        digits: list[tuple[int, int]] = []
        covered = 1
        for radix, stride in (*self.digits, (slots, self.stage_stride)):
            if covered >= slots and digits:
                break
            if digits and digits[-1][0] * digits[-1][1] == stride:
                digits[-1] = (digits[-1][0] * radix, digits[-1][1])
            else:
                digits.append((radix, stride))
            covered *= radix
        return Addressing(self.offset, tuple(digits[:-1]), digits[-1][1])


class _Block(NamedTuple):
    size: int
    alignment: int
    leaves: tuple[tuple[Leaf, Addressing], ...]


def lay_out(root: Group) -> dict[int, Addressing]:
    """Where each leaf's slots start, by its key."""
    block = _block(root)
    stride = align_up(block.size, block.alignment)
    return {
        leaf.key: addressing._replace(stage_stride=stride).simplified(leaf.slots)
        for leaf, addressing in block.leaves
    }


def _block(node: Leaf | Group) -> _Block:
    if isinstance(node, Leaf):
        return _Block(node.size, node.alignment, ((node, Addressing(0)),))
    children = [_block(child) for child in _flattened(node)]
    offsets = _side_by_side(children) if node.distinct else [0] * len(children)
    size = max(offset + child.size for offset, child in zip(offsets, children))
    alignment = max(child.alignment for child in children)
    stride = align_up(size, alignment)
    digit = ((node.repeat, stride),) if node.repeat > 1 else ()
    leaves = tuple(
        (leaf, Addressing(inner.offset + offset, inner.digits + digit))
        for offset, child in zip(offsets, children)
        for leaf, inner in child.leaves
    )
    return _Block(stride * (node.repeat - 1) + size, alignment, leaves)


def _flattened(group: Group) -> Iterator[Leaf | Group]:
    """The children, without the nesting that adds no constraint and would only add padding."""
    for child in group.children:
        if isinstance(child, Group) and _is_redundant(child, group):
            yield from _flattened(child._replace(distinct=group.distinct))
        else:
            yield child


def _is_redundant(child: Group, parent: Group) -> bool:
    return child.repeat == 1 and (child.distinct == parent.distinct or len(child.children) == 1)


def _side_by_side(blocks: list[_Block]) -> list[int]:
    """Offsets that depend on the blocks' sizes and never on their order.

    The most aligned go first, those that leave padding after those that leave none, and the small ones
    fill that padding.
    """

    def priority(index: int) -> tuple[int, int, int]:
        block = blocks[index]
        return -block.alignment, -block.size % block.alignment, -block.size

    offsets = [0] * len(blocks)
    taken: list[tuple[int, int]] = []
    for index in sorted(range(len(blocks)), key=priority):
        block = blocks[index]
        offsets[index] = first_gap(block.size, block.alignment, taken)
        taken.append((offsets[index], offsets[index] + block.size))
    return offsets
