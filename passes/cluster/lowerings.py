"""The three ways to write a conversion out. Each returns the converted value, and checks nothing."""

from __future__ import annotations

from xdsl.dialects.builtin import IntegerType, i32, i64
from xdsl.ir import Attribute, SSAValue

from tritonlite.dialects import arith, gpu, tt, ttg
from tritonlite.dialects.types import MemDescType, PointerType, bits_of, element_of, shape_of, with_element
from tritonlite.layout.encodings import SwizzledShared
from tritonlite.layout.exchange import LINE_BYTES, Exchange
from tritonlite.layout.shared import element_bytes
from tritonlite.passes.cluster.emitter import Emitter, row_major
from tritonlite.passes.cluster.ptx import Vector

_POINTER = Vector(1, 64)


def through_swizzle(emit: Emitter, encoding: SwizzledShared) -> SSAValue:
    """Plain `ttg` ops inside one CTA. Triton adds the barriers that they need."""
    value, target = emit.convert.src, emit.convert.result.type
    recast = bits_of(target) < 8 or isinstance(element_of(target), PointerType)
    if recast:
        value = emit.to_integers(value, 8 * element_bytes(bits_of(target)))
    element = element_of(value.type)
    buffer = emit.make(ttg.LocalAllocOp, "staged", result=MemDescType.of(shape_of(target), element, encoding))
    emit.op(ttg.LocalStoreOp, src=value, dst=buffer)
    loaded = emit.make(ttg.LocalLoadOp, src=buffer, result=with_element(target, element))
    emit.op(ttg.LocalDeallocOp, src=buffer)
    return emit.from_integers(loaded, target) if recast else loaded


def through_exchange(emit: Emitter, exchange: Exchange, rounds: int, remote: bool) -> SSAValue:
    """Each CTA writes its own buffer, and reads any CTA's if `remote`, else its own.

        barrier    Triton does not see the PTX, and may just have used these bytes for something else.
        store      \\
        barrier     | once per round, for the elements whose turn it is
        load        |
        barrier    /  No CTA overwrites, frees or leaves a buffer that another still reads.
        dealloc    Until here, Triton's allocator gives the bytes to nothing else.
    """
    source, target = emit.convert.src.type, emit.convert.result.type
    size, per_round = exchange.element_bytes, exchange.elements // rounds
    store, load = Vector(exchange.store.width, 8 * size), Vector(exchange.load.width, 8 * size)
    buffer, base = emit.raw_buffer(per_round * size)

    def addresses(like: Attribute) -> SSAValue:
        offsets = emit.linear_map([offset % per_round * size for offset in exchange.offsets], like)
        return emit.make(arith.AddIOp, "address", lhs=emit.splat(base, like), rhs=offsets)

    def turns(like: Attribute) -> list[SSAValue]:
        images = [offset // per_round for offset in exchange.offsets]
        return [emit.linear_map(images, like)] if rounds > 1 else []

    def barrier() -> object:
        return emit.cluster_barrier() if remote else emit.op(gpu.BarrierOp)

    stored = [emit.to_integers(emit.convert.src, store.carried_bits), addresses(source), *turns(source)]
    owners = [emit.linear_map(exchange.senders.by_element, target)] if remote else []
    wanted = [addresses(target), *owners, *turns(target)]
    by_reader = exchange.senders.by_reader if remote else None
    integers = with_element(target, IntegerType(load.carried_bits))
    parts: list[SSAValue] = []
    emit.op(gpu.BarrierOp)
    for turn in range(rounds) if rounds > 1 else [None]:
        store.store(turn).emit(emit, stored, [stored[0].type], "stored")
        emit.fence_for_tma()
        barrier()
        loaded = load.load(by_reader, turn).emit(emit, wanted, [integers], "loaded").outputs[0]
        parts.append(emit.make(arith.OrIOp, lhs=parts[-1], rhs=loaded) if parts else loaded)
        barrier()
    emit.op(ttg.LocalDeallocOp, src=buffer)
    return emit.from_integers(parts[-1], target)


def through_global_scratch(emit: Emitter, tile_bytes: int) -> SSAValue:
    """Every CTA gets scratch of its own from Triton. All use CTA 0's, whose address they read from it.

    The first barrier of the next execution keeps its stores behind the loads of this one.
    """
    source, target = emit.convert.src.type, emit.convert.result.type
    shape, size = shape_of(target), element_bytes(bits_of(target))
    pointer = PointerType.to(IntegerType(8 * size))
    own = emit.make(
        ttg.GlobalScratchAllocOp, "scratch", nbytes=tile_bytes, alignment=LINE_BYTES, result=pointer
    )
    buffer, base = emit.raw_buffer(_POINTER.element_bits // 8)
    emit.op(gpu.BarrierOp)
    _POINTER.store().emit(emit, [emit.to_integers(own, 64), base], [i64], "stored")
    emit.fence_for_tma()
    emit.cluster_barrier()
    first = _POINTER.load(by_reader=()).emit(emit, [base, emit.constant(0, i32)], [i64], "loaded").outputs[0]
    start = emit.from_integers(first, pointer)

    def pointers(like: Attribute) -> SSAValue:
        offsets = emit.linear_map(row_major(shape), like)
        return emit.make(tt.AddPtrOp, "address", ptr=emit.splat(start, like), offset=offsets)

    emit.op(tt.StoreOp, ptr=pointers(source), value=emit.to_integers(emit.convert.src, 8 * size))
    emit.cluster_barrier()
    emit.op(ttg.LocalDeallocOp, src=buffer)
    return emit.from_integers(emit.make(tt.LoadOp, ptr=pointers(target), is_volatile=True), target)
