"""Replaces allocations with other descriptors of the same type."""

from __future__ import annotations

from typing import cast

from xdsl.dialects.builtin import i1
from xdsl.ir import Operation, SSAValue

from tritonlite.analysis.tmem.buffers import Buffers
from tritonlite.analysis.tmem.sizes import in_tmem
from tritonlite.dialects import tt, ttg, ttng, ub
from tritonlite.dialects.types import memdesc
from tritonlite.ir.nesting import team_of
from tritonlite.passes.editing import Builder, erase, set_type
from tritonlite.syntax.names import take_name
from tritonlite.syntax.nesting import defined_values


def allocations(buffers: Buffers) -> list[ttng.TMEMAllocOp]:
    """Of a function whose pools are lowered."""
    return [cast(ttng.TMEMAllocOp, buffer.op) for buffer in buffers.all]


def visible_at(value: SSAValue, user: Operation) -> SSAValue:
    """`value`, from outside any `warp_specialize`, under the name that it has where `user` is."""
    team, region = team_of(user)
    if team is None or region is None or region is team.default_region:
        return value
    if not team.operands or team.operands[-1] is not value:
        team.operands = [*team.operands, value]
        for partition in team.partition_regions:
            entry = partition.blocks[0]
            entry.insert_arg(value.type, len(entry.args)).name_hint = value.name_hint
    return region.blocks[0].args[-1]


def replace_allocation(alloc: ttng.TMEMAllocOp, descriptor: SSAValue, *, filled: bool = False) -> None:
    """Unless `descriptor` is `filled` already, the allocation's source becomes a store."""
    build = Builder(alloc)
    if alloc.src is not None and not filled:
        build.op(ttng.TMEMStoreOp, src=alloc.src, dst=descriptor, pred=build.constant(1, i1))
    if alloc.token is not None and alloc.token.first_use is not None:
        # Tokens only order ops for the pipeliner, and Triton itself ends by making them poison.
        alloc.token.replace_all_uses_with(build.make(ub.PoisonOp, result=alloc.token.type))
    alloc.result.replace_all_uses_with(descriptor)
    take_name(descriptor, alloc.result)
    erase(alloc)


def make_mutable(function: tt.FuncOp) -> None:
    """What a store fills must be mutable, and so must all that it flows into or is selected against."""
    for op in function.walk():
        for value in defined_values(op):
            if in_tmem(value.type) and not memdesc(value).mutable:
                set_type(value, memdesc(value).changed(mutable=True))


def erase_deallocations(buffers: Buffers) -> None:
    for op in buffers.users:
        if isinstance(op, ttg.LocalDeallocOp):
            erase(op)
