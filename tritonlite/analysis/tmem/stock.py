"""Where a release's own allocator puts each buffer, holes in its liveness included."""

from __future__ import annotations

from typing import NamedTuple

from xdsl.ir import Block, Operation, SSAValue
from xdsl.traits import IsTerminator

from tritonlite.analysis.memory.views import is_view
from tritonlite.analysis.tmem.buffers import Buffers
from tritonlite.analysis.tmem.first_fit import FirstFit, Request
from tritonlite.analysis.tmem.problem import Item, Spot, mask_of, passed_by
from tritonlite.analysis.tmem.sizes import in_tmem
from tritonlite.dialects import arith, scf, ttg, ttng
from tritonlite.dialects.traits import class_has, is_pure
from tritonlite.graphs import reached
from tritonlite.ir.flow import Links
from tritonlite.ir.nesting import LOOP, ancestors, block_of, team_of
from tritonlite.ir.order import Order
from tritonlite.release import Release
from tritonlite.release import tmem as can
from tritonlite.syntax.nesting import defined_values

ALLOCATOR_TRAITS = (can.WHOLE_TILE_SIZES, can.SIMPLIFIES_BRANCHES, can.FOLLOWS_SLICES_AND_SELECTS)
"""Releases that agree on these place every function alike."""


def stock_placement(buffers: Buffers, release: Release) -> tuple[list[Item], list[Spot]]:
    """Each buffer as the release sizes it, and its spot."""
    items = list(buffers.items(whole_tiles=False))
    if release.has(can.WHOLE_TILE_SIZES):
        items = [item._replace(columns=b.whole_tile_size.columns) for item, b in zip(items, buffers.all)]
    allocator, order = FirstFit(), buffers.order
    spots: list[Spot] = []
    for item, buffer in zip(items, buffers.all):
        start = order.start[buffer.op]
        end = max([start, *(_last_use(value, order) for value in _followed(buffer.values, release))])
        spots.append(allocator.place(Request(item, start, end, *team_of(buffer.op))))
    return items, spots


class Erasure(NamedTuple):
    """What is left once a release has erased what nothing needs."""

    kept: list[int]
    """The buffers."""
    ignored: frozenset[Operation]
    """The ops that keep no buffer alive."""


def erasure(buffers: Buffers) -> Erasure | None:
    """None if there is nothing to erase, as in a module that Triton printed."""
    ignored = frozenset(op for op in buffers.users if not _needs_its_descriptors(op))
    needed = _needed(buffers, ignored)
    arguments = (v for op in buffers.ops if op.regions for v in defined_values(op) if v.owner is not op)
    results = (value for op in buffers.users if not op.regions for value in op.results)
    unused_load = any(isinstance(op, ttng.TMEMLoadOp) for op in ignored)
    if not unused_load and all(value in needed for value in (*arguments, *results) if in_tmem(value.type)):
        return None
    return Erasure(
        [i for i, buffer in enumerate(buffers.all) if not needed.isdisjoint(buffer.values)], ignored
    )


def unprotected_pairs(buffers: Buffers, left: Erasure, release: Release) -> list[int]:
    """For each buffer, those that may get its columns or give it theirs.

    Erasing frees columns and shortens lives, so the spots of `stock_placement` no longer hold.
    """
    order = buffers.order
    lives: list[tuple[int, int, int]] = []
    for index in left.kept:
        buffer = buffers.all[index]
        ends = (_last_use(value, order, left.ignored) for value in _followed(buffer.values, release))
        lives.append((index, order.start[buffer.op], max([order.start[buffer.op], *ends])))
    started, ended = (passed_by((life[side], life[0]) for life in lives) for side in (1, 2))
    pairs, everything = [0] * len(buffers.all), mask_of(left.kept)
    for index, start, end in lives:
        pairs[index] = ended(start - 1) | everything & ~started(end)
    return pairs


def _needs_its_descriptors(op: Operation) -> bool:
    if isinstance(op, ttng.TMEMLoadOp):
        return any(result.first_use for result in op.results)
    if op.regions:
        return isinstance(op, ttg.WarpSpecializeOp)
    return not is_pure(op) and not class_has(op.__class__, IsTerminator)


def _needed(buffers: Buffers, ignored: frozenset[Operation]) -> set[SSAValue]:
    """The descriptors that some access depends on."""
    links = Links(buffers.users)
    viewed: dict[SSAValue, list[SSAValue]] = {}
    accessed: list[SSAValue] = []
    for op in buffers.users:
        descriptors = [value for value in op.operands if in_tmem(value.type)]
        if op not in ignored:
            accessed += descriptors
            # Each partition has an argument for every capture, whether it uses it or not.
            if isinstance(op, ttg.WarpSpecializeOp):
                accessed += (value for region in op.partition_regions for value in region.blocks[0].args)
        elif descriptors and not op.regions:
            viewed.update(dict.fromkeys(op.results, descriptors))
    return set(reached(accessed, lambda value: viewed.get(value) or links.givers(value)))


def _followed(values: list[SSAValue], release: Release) -> list[SSAValue]:
    """The descriptors that the release knows to be of the same buffer."""
    return reached(
        values,
        lambda value: (
            seen for use in value.uses for seen in _seen_through(use.operation, use.index, release)
        ),
    )


def _seen_through(op: Operation, operand: int, release: Release) -> list[SSAValue]:
    if isinstance(op, ttng.TMEMSubSliceOp | arith.SelectOp):
        return list(op.results) if release.has(can.FOLLOWS_SLICES_AND_SELECTS) else []
    if is_view(op):
        return list(op.results)
    if not release.has(can.SIMPLIFIES_BRANCHES):
        return []
    parent = op.parent_op()
    if isinstance(op, scf.YieldOp) and isinstance(parent, scf.IfOp):
        # Arms that only yield become a select.
        trivial = all(region.block.first_op is region.block.last_op for region in parent.regions)
        return [parent.results[operand]] if trivial and release.has(can.FOLLOWS_SLICES_AND_SELECTS) else []
    return []


def _last_use(value: SSAValue, order: Order, ignored: frozenset[Operation] = frozenset()) -> int:
    home = block_of(value)
    end = 0
    for user in (use.operation for use in value.uses if use.operation not in ignored):
        end = max(end, order.end[user] if isinstance(user, ttg.WarpSpecializeOp) else order.start[user])
        for outer in ancestors(user):
            if user.parent_region() is home.parent:
                break
            user = outer
            if isinstance(outer, LOOP | ttg.WarpSpecializeOp):
                end = max(end, order.end[outer])
        if user.parent is not home and user.parent is not None:
            leads = (block.last_op for block in _blocks_leading_to(user.parent, home))
            end = max([end, *(order.end[last] for last in leads if last is not None)])
    return end


def _blocks_leading_to(target: Block, home: Block) -> list[Block]:
    return reached(target.predecessors(), lambda block: () if block is home else block.predecessors())
