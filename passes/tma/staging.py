"""Moves a copy's tile through a second buffer, whose layout TMA takes."""

from __future__ import annotations

from collections.abc import Iterator
from typing import cast

from xdsl.dialects.builtin import i1
from xdsl.ir import Operation, SSAValue

from tritonlite.analysis.memory.coalesced import coalesced
from tritonlite.analysis.memory.families import Families
from tritonlite.analysis.memory.parts import are_the_same
from tritonlite.analysis.tma import TmaCopy, tma_copy
from tritonlite.dialects import arith, gpu, ttg, ttng
from tritonlite.dialects.types import MemDescType, encoding_of, memdesc
from tritonlite.hardware.features import TCGEN05
from tritonlite.ir.target import compute_capability
from tritonlite.layout.encodings import NvmmaShared
from tritonlite.layout.queries import cga_of
from tritonlite.passes.editing import (
    Builder,
    move_before,
    op_after,
    set_operands,
    set_properties,
    swap_operand,
)
from tritonlite.passes.tma.retyping import Obstacle
from tritonlite.syntax.rules import int_of, is_set


def expectation_of(families: Families, copy: ttng.AnyTMALoad) -> ttng.BarrierExpectOp:
    """The `barrier_expect` that counts this copy's bytes. Raises `Obstacle`."""
    if _crosses_ctas(copy):
        raise Obstacle("other CTAs take part in the copy")
    family = families.of(copy.barrier)
    for direction in ("prev_op", "next_op"):
        for op in _neighbours(copy, direction):
            if isinstance(op, ttng.BarrierExpectOp) and are_the_same(op.alloc, copy.barrier):
                if are_the_same(op.pred, copy.pred) and op.from_cta is None:
                    return op
                break
            if any(isinstance(n, ttng.WaitBarrierOp) and families.of(n.alloc) is family for n in op.walk()):
                break
    raise Obstacle("no barrier_expect beside it has its barrier and its predicate")


def _crosses_ctas(copy: ttng.AnyTMALoad) -> bool:
    """A multicast fills other CTAs' tiles. In a pair of CTAs, one barrier may count the bytes of both."""
    tiled = isinstance(copy, ttng.AsyncTMACopyGlobalToLocalOp)
    if tiled and (copy.multicast_targets or is_set(copy.two_cta)):
        return True
    barrier = encoding_of(copy.barrier.type)
    replicated = barrier is not None and not all(map(any, cga_of(barrier)))
    return is_set(copy.multicast) or replicated and TCGEN05.on(compute_capability(copy) or 0)


def _neighbours(op: Operation, direction: str) -> Iterator[Operation]:
    while (neighbour := getattr(op, direction)) is not None:
        yield (op := neighbour)


def _staging_type(copy: TmaCopy, encoding: NvmmaShared) -> MemDescType:
    return MemDescType.of(copy.shape, copy.type.element_type, encoding)


def _values(build: Builder, copy: TmaCopy, source: SSAValue, encoding: NvmmaShared) -> SSAValue:
    result = coalesced(copy.op, copy.type.changed(encoding=encoding))
    return build.make(ttg.LocalLoadOp, src=source, result=result)


def stage_store(copy: TmaCopy, encoding: NvmmaShared) -> None:
    """Waits for the store at once, so the second buffer lives no longer and later waits stay right."""
    before, after = Builder(copy.op), Builder(op_after(copy.op), copy.op)
    values = _values(before, copy, copy.tile, encoding)
    buffer = before.make(ttg.LocalAllocOp, "staging", src=values, result=_staging_type(copy, encoding))
    before.op(ttng.FenceAsyncSharedOp, b_cluster=False)
    swap_operand(copy.op, copy.tile, buffer)
    after.op(ttng.TMAStoreWaitOp, pendings=0)
    after.op(ttg.LocalDeallocOp, src=buffer)


def stage_load(
    copy: TmaCopy, encoding: NvmmaShared, expect: ttng.BarrierExpectOp, expected_first: bool
) -> None:
    """Loads on a barrier of its own, and fills the tile from there before the kernel's barrier arrives.

    So whoever waits for the tile, in a later iteration or in another partition, still finds it complete.
    """
    build, buffer = _load_at_once(copy, expect, expected_first, _staging_type(copy, encoding))
    build.op(ttg.LocalStoreOp, src=_values(build, copy, buffer, encoding), dst=copy.tile)
    build.op(ttng.FenceAsyncSharedOp, b_cluster=False)


def finish_load(families: Families, op: ttng.AnyTMALoad) -> None:
    """Waits for the load where it starts. The kernel's barrier arrives as before. Raises `Obstacle`."""
    copy, expect = cast(TmaCopy, tma_copy(op)), expectation_of(families, op)
    if int_of(expect.size) < copy.bytes_per_cta:
        raise Obstacle("its barrier expects fewer bytes than it copies")
    _load_at_once(copy, expect, expect in _neighbours(op, "prev_op"))


def _load_at_once(
    copy: TmaCopy, expect: ttng.BarrierExpectOp, expected_first: bool, staging: MemDescType | None = None
) -> tuple[Builder, SSAValue]:
    """Returns a builder for what follows the wait, and the buffer that is then full."""
    op = cast(ttng.AnyTMALoad, copy.op)
    anchor, signalled = op_after(op), memdesc(op.barrier)
    build = Builder(anchor, op)
    if arith.constant_value(op.pred) != 1:
        build = build.only_if(op.pred)
    true, phase = build.constant(1, i1), build.constant(0)
    buffer = build.make(ttg.LocalAllocOp, "staging", result=staging) if staging else copy.tile
    own = signalled.changed(alloc_shape=signalled.shape, mutable=True)
    barrier = build.make(ttg.LocalAllocOp, "staged", result=own)
    build.op(ttng.InitBarrierOp, alloc=barrier, count=1)
    build.op(ttng.BarrierExpectOp, alloc=barrier, size=copy.bytes_per_cta, pred=true)
    wait = build.op(ttng.WaitBarrierOp, alloc=barrier, phase=phase)
    set_operands(move_before(wait, op), barrier=barrier, pred=true, dst=buffer)
    build.op(ttng.InvalBarrierOp, alloc=barrier)
    last = build.op(gpu.BarrierOp)  # one thread arrives for all, so all must be done
    if expected_first:
        move_before(anchor, expect)
    set_properties(expect, size=int_of(expect.size) - copy.bytes_per_cta)
    return Builder(last), buffer
