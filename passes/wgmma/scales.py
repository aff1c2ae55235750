"""Loads a loop's scales and zero points from global memory one trip ahead."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate
from math import prod

from xdsl.ir import SSAValue

from tritonlite.analysis.producers import made_for, ops_from
from tritonlite.analysis.registers import registers_per_thread
from tritonlite.analysis.wgmma import Dot
from tritonlite.analysis.wgmma_motion import Facts, may_store
from tritonlite.diagnostics import remark
from tritonlite.dialects import arith, scf, tt
from tritonlite.dialects.types import shape_of
from tritonlite.passes.wgmma.builder import Builder
from tritonlite.passes.wgmma.rotation import Rotation, can_rotate, remade
from tritonlite.syntax.rules import is_set
from tritonlite.wording import counted

_MOST_REGISTERS = 8
_MOST_REGISTERS_IN_ALL = 16
"""Each load that goes ahead holds its registers for a whole trip, and an unrolled loop has many."""
_SMALLEST_GROUP = 8
"""A load is taken for scales if this many weights share each of its own."""


def _scale_loads(dots: Sequence[Dot]) -> list[tt.LoadOp]:
    tiles = (prod(shape_of(used.type)) for dot in dots for used in (dot.a, dot.b))
    most = max(tiles) * len(dots) // _SMALLEST_GROUP
    loads = [
        op
        for op in made_for(dots, with_b=True)
        if isinstance(op, tt.LoadOp)
        and shape_of(op.ptr.type) == shape_of(op.result.type)
        and prod(shape_of(op.result.type)) <= most
        and registers_per_thread(op.result) <= _MOST_REGISTERS
    ]
    held = accumulate(registers_per_thread(load.result) for load in loads)
    return [load for load, registers in zip(loads, held) if registers <= _MOST_REGISTERS_IN_ALL]


def prefetch_scales(loop: scf.ForOp, facts: Facts) -> scf.ForOp:
    """Returns the loop that replaces `loop`.

    No pointers are assumed to differ. After a conditional store, as in a persistent loop, the loads are
    repeated. After a store on every trip they wait until the end of the trip.
    """
    body = ops_from(loop.body.block.first_op)
    stores = [op for op in body if may_store(op)]
    guarded = [
        op for op in stores if isinstance(op, scf.IfOp) and not any(map(may_store, op.else_region.walk()))
    ]
    anchor = body[0] if guarded == stores else loop.terminator
    loads: list[tt.LoadOp] = []
    for load in _scale_loads([op for op in body if isinstance(op, Dot)]):
        if is_set(load.is_volatile) or (stores and body.index(stores[0]) < body.index(load)):
            remark(load, "not prefetched: the loop may change what this loads")
        elif facts.has_partners and facts.may_be_stored_to(load.ptr):
            remark(load, "not prefetched: another partition or CTA may change what this loads")
        elif not can_rotate(loop, [load], anchor):
            remark(load, "not prefetched: its next address is not known early")
        else:
            loads.append(load)
    if not loads:
        return loop
    rotation = Rotation(loop, loads, anchor)
    if stores and guarded == stores:
        _load_again(loop, rotation, loads, [op.condition for op in guarded])
    remark(loop, f"prefetched {counted(len(loads), 'global load')} for the next trip")
    return rotation.finish()


def _load_again(
    loop: scf.ForOp, rotation: Rotation, loads: Sequence[tt.LoadOp], stored: list[SSAValue]
) -> None:
    trip = rotation.next
    trip.builder = Builder(loop.terminator)
    condition = stored[0]
    for other in stored[1:]:
        condition = trip.builder.make(arith.OrIOp, condition, lhs=condition, rhs=other)
    for load in loads:
        early = rotation.copies[load][1]
        assert isinstance(early, tt.LoadOp)
        mask = trip.both(trip.mask_for(early, condition), early.mask)
        trip.values[load.result] = trip.builder.add(remade(early, mask=mask, other=early.result)).results[0]
