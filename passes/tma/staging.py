"""Moves a copy's tile through a second buffer, whose layout TMA takes."""

from __future__ import annotations

from collections.abc import Iterator
from typing import cast

from xdsl.dialects.builtin import i1, i32
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue

from tritonlite.analysis.memory.coalesced import coalesced
from tritonlite.analysis.memory.families import Families
from tritonlite.analysis.memory.views import is_view
from tritonlite.analysis.tma import TmaCopy, tma_copy
from tritonlite.dialects import arith, gpu, scf, ttg, ttng
from tritonlite.dialects.types import MemDescType, encoding_of, memdesc
from tritonlite.hardware.features import TCGEN05
from tritonlite.ir.target import compute_capability
from tritonlite.layout.encodings import NvmmaShared
from tritonlite.layout.queries import cga_of
from tritonlite.passes.editing import insert_after, insert_before
from tritonlite.passes.tma.retyping import Obstacle
from tritonlite.syntax.rules import INT32, int_of, is_set


def expectation_of(families: Families, copy: ttng.AnyTMALoad) -> ttng.BarrierExpectOp:
    """The `barrier_expect` that counts this copy's bytes. Raises `Obstacle`."""
    if _crosses_ctas(copy):
        raise Obstacle("other CTAs take part in the copy")
    family = families.of(copy.barrier)
    for direction in ("prev_op", "next_op"):
        for op in _neighbours(copy, direction):
            if isinstance(op, ttng.BarrierExpectOp) and _same(op.alloc, copy.barrier):
                if _same(op.pred, copy.pred) and op.from_cta is None:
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


def _same(first: SSAValue, second: SSAValue) -> bool:
    if first is second:
        return True
    if (number := arith.constant_value(first)) is not None:
        return number == arith.constant_value(second)
    one, other = first.owner, second.owner
    if not isinstance(one, Operation) or not isinstance(other, Operation) or not is_view(one):
        return False
    alike = one.name == other.name and one.properties == other.properties and first.type == second.type
    return alike and all(map(_same, one.operands, other.operands))


def _load(copy: TmaCopy, source: SSAValue, encoding: NvmmaShared) -> ttg.LocalLoadOp:
    tensor = coalesced(copy.op, copy.type.changed(encoding=encoding))
    return ttg.LocalLoadOp.make(copy.op, src=source, result=tensor)


def _staging_buffer(copy: TmaCopy, encoding: NvmmaShared, source: Operation | None) -> ttg.LocalAllocOp:
    type = MemDescType.of(copy.shape, copy.type.element_type, encoding)
    buffer = ttg.LocalAllocOp.make(copy.op, src=source, result=type)
    buffer.result.name_hint = "staging"
    return buffer


def set_operand(op: Operation, old: SSAValue, new: SSAValue) -> None:
    op.operands[list(op.operands).index(old)] = new


def stage_store(copy: TmaCopy, encoding: NvmmaShared) -> None:
    """Waits for the store at once, so the second buffer lives no longer and later waits stay right."""
    op = copy.op
    values = insert_before(op, _load(copy, copy.tile, encoding))
    buffer = insert_before(op, _staging_buffer(copy, encoding, values))
    insert_before(op, ttng.FenceAsyncSharedOp.make(op, b_cluster=False))
    set_operand(op, copy.tile, buffer.result)
    wait = insert_after(op, ttng.TMAStoreWaitOp.make(op, pendings=0))
    insert_after(wait, ttg.LocalDeallocOp.make(op, src=buffer))


def stage_load(
    copy: TmaCopy, encoding: NvmmaShared, expect: ttng.BarrierExpectOp, expected_first: bool
) -> None:
    """Loads on a barrier of its own, and fills the tile from there before the kernel's barrier arrives.

    So whoever waits for the tile, in a later iteration or in another partition, still finds it complete.
    """
    op, buffer = copy.op, _staging_buffer(copy, encoding, None)
    values = _load(copy, buffer.result, encoding)
    set_operand(op, copy.tile, buffer.result)
    store = ttg.LocalStoreOp.make(op, src=values, dst=copy.tile)
    fence = ttng.FenceAsyncSharedOp.make(op, b_cluster=False)
    _load_at_once(copy, expect, expected_first, [buffer], [values, store, fence])


def finish_load(families: Families, op: ttng.AnyTMALoad) -> None:
    """Waits for the load where it starts. The kernel's barrier arrives as before. Raises `Obstacle`."""
    copy, expect = cast(TmaCopy, tma_copy(op)), expectation_of(families, op)
    if int_of(expect.size) < copy.bytes_per_cta:
        raise Obstacle("its barrier expects fewer bytes than it copies")
    _load_at_once(copy, expect, expect in _neighbours(op, "prev_op"), [], [])


def _load_at_once(
    copy: TmaCopy,
    expect: ttng.BarrierExpectOp,
    expected_first: bool,
    before: list[Operation],
    after: list[Operation],
) -> None:
    op = cast(ttng.AnyTMALoad, copy.op)
    always, anchor = arith.constant_value(op.pred) == 1, op.next_op
    assert anchor is not None
    signalled = memdesc(op.barrier)
    barrier = ttg.LocalAllocOp.make(op, result=signalled.changed(alloc_shape=signalled.shape, mutable=True))
    barrier.result.name_hint = "staged"
    true, phase, pred = arith.ConstantOp.of(1, i1, op), arith.ConstantOp.of(0, i32, op), op.pred
    op.detach()
    for old, new in ((op.barrier, barrier), (pred, true)):
        set_operand(op, old, new.result)
    steps: list[Operation] = [
        *(true, phase, *before, barrier),
        ttng.InitBarrierOp.make(op, alloc=barrier, count=1),
        ttng.BarrierExpectOp.make(op, alloc=barrier, size=copy.bytes_per_cta, pred=true),
        op,
        ttng.WaitBarrierOp.make(op, alloc=barrier, phase=phase),
        ttng.InvalBarrierOp.make(op, alloc=barrier),
        *after,
        # One thread arrives for all, so all must be done.
        gpu.BarrierOp.make(op),
    ]
    if not always:
        body = Region(Block([*steps, scf.YieldOp.make(op)]))
        steps = [scf.IfOp.make(op, condition=pred, outputs=[], regions=[body, Region()])]
    if expected_first:
        expect.detach()
        steps.append(expect)
    for step in steps:
        insert_before(anchor, step)
    expect.properties["size"] = cast(Attribute, INT32.wrap(int_of(expect.size) - copy.bytes_per_cta))
