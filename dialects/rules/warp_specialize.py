"""The rules of warp specialization."""

from __future__ import annotations

from tritonlite.dialects import ttg
from tritonlite.dialects.rules.base import Flaw, Flaws, Place, context_rule, refused, types_of
from tritonlite.dialects.rules.regions import ends_with, one_block, some_block, takes
from tritonlite.layout.gf2 import is_power_of_two
from tritonlite.release import ALL_RELEASES, since
from tritonlite.release.spelling import UPSTREAM
from tritonlite.syntax.nesting import enclosing
from tritonlite.syntax.rules import ints_of
from tritonlite.wording import counted


@context_rule(ttg.WarpSpecializeOp)
def specialization(op: ttg.WarpSpecializeOp, place: Place) -> Flaws:
    yield from some_block(op.default_region, "default")
    yield from one_block(op.partition_op_holder, "second")
    holder = op.partition_op_holder.block.first_op
    if not isinstance(holder, ttg.WarpSpecializePartitionsOp) or holder.next_op is not None:
        yield "must hold one 'ttg.warp_specialize.partitions' op, and nothing else, in its second region"
        return
    warps = ints_of(op.partition_num_warps)
    if len(warps) != len(holder.regions):
        yield f"has {counted(len(holder.regions), 'partition')}, but partitionNumWarps lists {len(warps)}"
    for index, count in enumerate(warps):
        if not is_power_of_two(count):
            yield f"gives partition #{index} {count} warps; the number of warps must be a power of 2"
    if op.warp_group_start_ids is not None and len(starts := ints_of(op.warp_group_start_ids)) != len(warps):
        yield f"has {counted(len(starts), 'warp group start ID')} for {counted(len(warps), 'partition')}"
    if enclosing(op, ttg.WarpSpecializeOp) is not None:
        yield "cannot be nested inside another 'ttg.warp_specialize'"
    if place.warps and place.warps % 4:
        yield refused(since("3.5"), f"needs ttg.num-warps to be a multiple of 4, not {place.warps}")
    yield from takes(op, op.default_region, (), "default")
    yield from ends_with(op, op.default_region, ttg.WarpYieldOp, op.result_types)
    for index, region in enumerate(holder.regions):
        for found in some_block(region, f"partition #{index}"):
            yield Flaw(str(found), at=holder)
        for found in takes(op, region, op.operand_types, f"partition #{index}"):
            # fbtriton retypes the captures and the arguments in separate steps.
            loose = len(types_of(region.blocks[0].args)) == len(op.operands)
            yield Flaw(f"{found}, as the captures do", UPSTREAM if loose else ALL_RELEASES, at=holder)
        yield from ends_with(op, region, ttg.WarpReturnOp, ())


@context_rule(ttg.WarpSpecializePartitionsOp)
def partitions(op: ttg.WarpSpecializePartitionsOp, place: Place) -> Flaws:
    parent = op.parent_op()
    if not isinstance(parent, ttg.WarpSpecializeOp) or op.parent_region() is not parent.regions[-1]:
        yield "belongs in the second region of a 'ttg.warp_specialize'"
