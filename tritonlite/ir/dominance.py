"""Which blocks of a region lie on every path to another."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import Block, Region


def _successors(block: Block) -> Sequence[Block]:
    last = block.last_op
    return [] if last is None else [target for target in last.successors if target.parent is block.parent]


def reverse_postorder(region: Region) -> list[Block]:
    """The blocks that can be reached, each before its successors but for back edges."""
    if (entry := region.first_block) is None:
        return []
    seen, order = {entry}, list[Block]()
    stack = [(entry, iter(_successors(entry)))]
    while stack:
        block, targets = stack[-1]
        target = next((found for found in targets if found not in seen), None)
        if target is None:
            order.append(block)
            stack.pop()
        else:
            seen.add(target)
            stack.append((target, iter(_successors(target))))
    return order[::-1]


def dominator_tree(region: Region) -> dict[Block, list[Block]]:
    """For each block that can be reached, those that it dominates immediately.

    This is the iteration of Cooper, Harvey and Kennedy, on positions in reverse postorder.
    """
    order = reverse_postorder(region)
    position = {block: index for index, block in enumerate(order)}
    sources: list[list[int]] = [[] for _ in order]
    for index, block in enumerate(order):
        for target in _successors(block):
            sources[position[target]].append(index)
    parent = {0: 0}
    changed = True
    while changed:
        changed = False
        for index in range(1, len(order)):
            # From the last source back, so that many early exits to one block cost one walk in all.
            common, *others = (source for source in reversed(sources[index]) if source in parent)
            for other in others:
                while common != other:
                    common, other = (parent[common], other) if common > other else (common, parent[other])
            changed |= parent.get(index) != common
            parent[index] = common
    children: dict[Block, list[Block]] = {block: [] for block in order}
    for index in range(1, len(order)):
        children[order[parent[index]]].append(order[index])
    return children
