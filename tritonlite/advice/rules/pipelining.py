"""Loops whose dots wait for a tile that the same trip fetches."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from math import prod

from xdsl.ir import Operation, SSAValue

from tritonlite.advice.finding import SlowRule, Waste
from tritonlite.advice.operands import operands_fed_by
from tritonlite.advice.profile import AnyDot, Profile
from tritonlite.advice.rules.global_memory import why_narrow, why_scattered
from tritonlite.advice.rules.shared_memory import K_MAJOR_FIX, transposes
from tritonlite.analysis.memory.parts import indices_behind
from tritonlite.analysis.memory.views import view_root
from tritonlite.dialects import scf, tt, ttg, ttng
from tritonlite.dialects.events import Rendezvous
from tritonlite.dialects.traits import events_of
from tritonlite.dialects.types import MemDescType, shape_of
from tritonlite.hardware.features import CP_ASYNC
from tritonlite.hardware.throughput import MEMORY_LATENCY
from tritonlite.ir.nesting import LOOP, loop_of, op_of
from tritonlite.layout.banks import BANK_BYTES
from tritonlite.layout.linear import LANE, REGISTER
from tritonlite.syntax.rules import int_of
from tritonlite.wording import counted

_MOST_PACKED = 16
"""A load with fewer elements than its operand over this holds scales or indices, and no tile."""
_MORE_STAGES = "use num_stages=3 or more; in Gluon, copy into a ring of slots, some trips ahead"


def wastes(profile: Profile) -> Iterator[Waste]:
    if not CP_ASYNC.on(profile.capability):
        return
    awaited = defaultdict[Operation, list[Operation]](list)
    for op in profile.ops:
        if (loop := loop_of(op)) and _is_awaited(op):
            awaited[loop].append(op)
    for loop, loads in awaited.items():
        # A trip's loads are in flight together, so it waits once, and gains only if all are mended.
        latency = MEMORY_LATENCY
        if all(map(_fills_a_ring, loads)):  # the last trip's dots can run on meanwhile
            latency = max(
                latency - sum(profile.work(dot).tensor for dot in profile.dots if loop_of(dot) is loop), 0
            )
        stall = profile.stall(latency * max(map(profile.runs, loads)) / len(loads))
        reasons = {load: _why(profile, loop, load) for load in loads}
        fixes = dict.fromkeys(fix for _, fix in reasons.values())
        # A load with a reason of its own is the one to show.
        for load in sorted(loads, key=lambda load: reasons[load][1] == _MORE_STAGES):
            cause = f"this load is not pipelined, so each trip waits for global memory: {reasons[load][0]}"
            yield Waste(SlowRule.UNPIPELINED_LOOP, load, cause, ". Also, ".join(fixes), stall)


def _filled(op: Operation) -> SSAValue | None:
    """The tile that an asynchronous load writes."""
    if isinstance(op, ttg.AsyncCopyGlobalToLocalOp):
        return op.dst
    return op.tile if isinstance(op, ttng.AnyTMALoad) else None


def _fills_a_ring(op: Operation) -> bool:
    tile = _filled(op)
    return tile is not None and prod(shape_of(view_root(tile).type)) > prod(shape_of(tile.type))


def _is_awaited(op: Operation) -> bool:
    if isinstance(op, tt.LoadOp):
        fed = sum(prod(shape_of(operand.type)) for _, operand in operands_fed_by(op.result))
        return 0 < fed <= prod(shape_of(op.result.type)) * _MOST_PACKED
    if (tile := _filled(op)) is None:
        return False
    slot = indices_behind(tile)
    later = op
    while (later := later.next_op) is not None:
        reads = (
            indices_behind(value) == slot for value in later.operands if isinstance(value.type, MemDescType)
        )
        if isinstance(later, AnyDot | ttg.LocalLoadOp) and any(reads):
            return isinstance(later, AnyDot) or bool(operands_fed_by(later.results[0]))
    return False


def _why(profile: Profile, loop: Operation, load: Operation) -> tuple[str, str]:
    """The tests of Triton's pipeliner, in its order."""
    inside = list(loop.walk())[1:]
    if isinstance(loop, scf.WhileOp):
        return "Triton pipelines no while loop", "write it as a for loop over tl.range"
    if int_of(loop.attributes.get("tt.num_stages"), 2) <= 1:
        return "the loop asks for one stage", "give tl.range num_stages=3 or more"
    if any(isinstance(op, LOOP) for op in inside):
        return "Triton pipelines only innermost loops", "unroll the inner loop with tl.static_range"
    if any(isinstance(op, tt.PrintOp | tt.AssertOp) for op in inside):
        return "the loop prints or asserts", "remove tl.device_print and tl.device_assert from the loop"
    if not isinstance(load, tt.LoadOp):
        return "its copy starts in the trip that uses it", _MORE_STAGES
    if any(isinstance(event, Rendezvous) for op in inside for event in events_of(op)):
        return "the loop has a barrier", "remove tl.debug_barrier from the loop; in Gluon, use async_copy"
    if load.parent_op() is not loop:
        return "it is under an if", "load on every trip, with the condition in the mask"
    return _why_not_this_load(profile, loop, load)


def _why_not_this_load(profile: Profile, loop: Operation, load: tt.LoadOp) -> tuple[str, str]:
    access = profile.addresses.accesses.get(load)
    if access and (size := access.vector_bytes) < BANK_BYTES:
        narrow = f"cp.async copies 4 bytes or more, and this moves {counted(size, 'byte')} at a time"
        if access.possible_width > access.width:
            return narrow, why_narrow(access)[1]
        is_strided = None not in access.strides(LANE) and access.copies(REGISTER, LANE) == 1
        return narrow, why_scattered(access)[1] if is_strided else "load runs of 4 or more contiguous bytes"
    if any(transposes(profile, use.operation) for use in load.result.uses):
        return "its tile must be transposed, which cp.async cannot do", K_MAJOR_FIX
    if not any(isinstance(op, ttg.AsyncCopyGlobalToLocalOp | ttng.AnyTMALoad) for op in loop.walk()):
        sources = map(op_of, profile.addresses.sources([load.ptr]))
        if any(isinstance(op, tt.LoadOp) and loop.is_ancestor(op) for op in sources):
            return "its address comes from another load, which needs a stage of its own", _MORE_STAGES
        return "no load of the loop is fetched ahead, as with num_stages=1", _MORE_STAGES
    fix = "use more stages, or load it a trip ahead yourself and carry the tile to the next trip"
    return "Triton fetches the loop's other tiles ahead, but not this one", fix
