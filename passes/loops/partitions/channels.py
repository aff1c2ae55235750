"""Puts rings with a full and a free barrier per slot in the place of a loop's streams.

Tile number g goes through slot g % slots, and is that slot's use number g // slots:

    producer   wait free[slot], parity use ^ 1    copy, which completes full[slot]
    consumers  wait full[slot], parity use        read        arrive on free[slot]

A fresh barrier passes a wait for parity 1, so the first round of copies waits for nothing. A later loop with
tiles of the same types goes on round the same ring. The result is still one program, to be shared out.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from xdsl.dialects.builtin import i1, i64
from xdsl.ir import Operation, SSAValue

from tritonlite.analysis.memory.views import view_root
from tritonlite.analysis.values.analysis import Values
from tritonlite.analysis.wgmma.producers import AnyDot
from tritonlite.dialects import arith, scf, tt, ttg, ttng
from tritonlite.dialects.enums import CmpIPredicate
from tritonlite.dialects.traits import is_pure
from tritonlite.dialects.types import MemDescType, memdesc
from tritonlite.hardware.mma import WARPS_PER_GROUP
from tritonlite.ir.order import ops_from
from tritonlite.ir.slices import backward_slice, forward_slice, in_order
from tritonlite.ir.target import warp_size
from tritonlite.layout.encodings import SwizzledShared
from tritonlite.passes.editing import Builder, erase, move_before, op_after, set_operands
from tritonlite.passes.loops.counting import compare, trip_count, trip_number
from tritonlite.passes.loops.dot_waits import drain_before
from tritonlite.passes.loops.partitions.streams import Stream, copy_width, users_of
from tritonlite.passes.loops.schedule import Partitioning, Unschedulable
from tritonlite.release.synchronization import FENCES_ASYNC_READS
from tritonlite.sync.running_dots import Dot, Wait
from tritonlite.syntax.rules import int_of, is_set
from tritonlite.syntax.source import supports

_FLAT = SwizzledShared(1, 1, 1, (0,))
_BARRIER = MemDescType.of((1,), i64, _FLAT)
_OLD_SIGNALS = ttng.InitBarrierOp | ttng.InvalBarrierOp | ttng.BarrierExpectOp | ttng.WaitBarrierOp


@dataclass
class Channel:
    """The streams that one dot reads share its barriers."""

    rings: list[SSAValue]
    full: SSAValue
    free: SSAValue
    slot_bytes: int
    passed: SSAValue | None = None
    """How many tiles the loops so far have sent through."""


class _Turn(NamedTuple):
    slot: SSAValue
    parity: SSAValue


class Channels:
    def __init__(self, streams: Sequence[Stream], partitioning: Partitioning, values: Values) -> None:
        self._slots, self._consumers, self._values = partitioning.slots, partitioning.consumers, values
        self.fills: list[Operation] = []
        """The producer's new ops."""
        self.signals: list[Operation] = []
        """The consumers'."""
        groups = defaultdict[object, list[Stream]](list)
        for stream in streams:
            groups[stream.is_tma, len(stream.fills), _dots_fed_by(stream)].append(stream)
        barriers = dict.fromkeys(
            view_root(op.barrier) for op in (s.fills[-1] for s in streams) if isinstance(op, ttng.AnyTMALoad)
        )
        first = in_order([_outermost(stream.fills[0], stream.loop) for stream in streams])[0]
        self._head = Builder(first)
        by_kind: dict[object, Channel] = {}
        kinds = {key: _kind_of(group, list(groups.values())) for key, group in groups.items()}
        for key, group in groups.items():
            if kinds[key] not in by_kind:
                by_kind[kinds[key]] = self._new_channel(group)
        self._channels = list(by_kind.values())
        self.slot_bytes = sum(channel.slot_bytes for channel in self._channels)
        for key, group in groups.items():
            is_last = all(kinds[later] != kinds[key] for later in list(groups)[list(groups).index(key) + 1 :])
            self._route(group, by_kind[kinds[key]], is_last)
        for barrier in barriers:
            _erase_signals(barrier)
        for loop in dict.fromkeys(
            stream.loop for stream in streams if stream.fills[0] is stream.buffer.owner
        ):
            _erase_spare_fences(loop, self.signals)

    def _new_channel(self, group: list[Stream]) -> Channel:
        def ring(name: str | SSAValue, tile: MemDescType) -> SSAValue:
            shape = (self._slots, *tile.shape)
            return self._head.make(
                ttg.LocalAllocOp, name, result=tile.changed(shape=shape, alloc_shape=shape)
            )

        rings = [ring(stream.buffer, _tile_type(stream)) for stream in group]
        channel = Channel(
            rings, ring("full", _BARRIER), ring("free", _BARRIER), sum(stream.tile_bytes for stream in group)
        )
        copiers = 1 if group[0].is_tma else WARPS_PER_GROUP * warp_size(group[0].loop)
        for barriers, count in (channel.full, copiers), (channel.free, self._consumers):
            for slot in range(self._slots):
                barrier = _slot(self._head, barriers, self._head.constant(slot))
                self._head.op(ttng.InitBarrierOp, alloc=barrier, count=count)
        return channel

    def close(self, before: Operation) -> None:
        builder = Builder(before)
        for channel in self._channels:
            for barriers in (channel.full, channel.free):
                for slot in range(self._slots):
                    builder.op(ttng.InvalBarrierOp, alloc=_slot(builder, barriers, builder.constant(slot)))
            for buffer in (channel.free, channel.full, *channel.rings):
                builder.op(ttg.LocalDeallocOp, src=buffer)

    def _route(self, group: list[Stream], channel: Channel, is_last: bool) -> None:
        loop, ahead = group[0].loop, len(group[0].fills) - 1
        first = _outermost(in_order([stream.fills[0] for stream in group])[-1], loop)
        _move_bounds_before(first, loop)
        trips = trip_count(Builder(first), loop)
        trip = trip_number(Builder(op_after(loop.body.block)), loop)
        for place, copies in enumerate(zip(*(stream.fills for stream in group))):
            builder = Builder(op_after(in_order(copies)[-1]), copies[-1])
            tile = builder.binary(arith.AddIOp, trip, ahead) if place == ahead else builder.constant(place)
            exists = compare(builder, CmpIPredicate.ULT, tile, trips) if ahead else None
            self._fill(builder, channel, group, copies, tile, exists)
        self._read(group, channel, trip, is_last)
        for stream in group:
            _erase_buffer(stream)
        channel.passed = Builder(loop).binary(arith.AddIOp, trips, channel.passed or 0)

    def _turn(self, builder: Builder, channel: Channel, tile: SSAValue) -> _Turn:
        number = builder.binary(arith.AddIOp, tile, channel.passed or 0)
        use = builder.binary(arith.DivUIOp, number, self._slots, "use")
        return _Turn(
            builder.binary(arith.RemUIOp, number, self._slots, "slot"),
            builder.binary(arith.AndIOp, use, 1, "parity"),
        )

    def _fill(
        self,
        builder: Builder,
        channel: Channel,
        group: list[Stream],
        copies: Sequence[Operation],
        tile: SSAValue,
        exists: SSAValue | None,
    ) -> None:
        """Only for a trip that comes, so that the next loop finds the ring where this one's reads left it."""
        if exists is not None:
            builder = builder.only_if(exists)
        slot, parity = self._turn(builder, channel, tile)
        full, true = _slot(builder, channel.full, slot), builder.constant(1, i1)
        was_freed = builder.binary(arith.XOrIOp, parity, 1, "parity")
        made: list[Operation] = [
            builder.op(ttng.WaitBarrierOp, alloc=_slot(builder, channel.free, slot), phase=was_freed)
        ]
        if group[0].is_tma:
            made.append(builder.op(ttng.BarrierExpectOp, alloc=full, size=channel.slot_bytes, pred=true))
        for stream, ring, copy in zip(group, channel.rings, copies):
            target = _slot(builder, ring, slot)
            if isinstance(copy, ttg.LocalAllocOp):
                made.append(_copy_for(builder, copy, target, self._values))
                continue
            assert isinstance(copy, ttng.AnyTMALoad | ttg.AsyncCopyGlobalToLocalOp)
            target = _same_view(builder, copy.dst, stream, target)
            made.append(new := builder.clone(copy))
            set_operands(new, dst=target, **({"barrier": full, "pred": true} if stream.is_tma else {}))
        if not group[0].is_tma:
            made.append(builder.op(ttng.AsyncCopyMbarrierArriveOp, barrier=full, no_increment=True))
        self.fills += made

    def _read(self, group: list[Stream], channel: Channel, trip: SSAValue, is_last: bool) -> None:
        readers = in_order({reader for stream in group for reader in stream.readers})
        builder = Builder(readers[0])
        slot, parity = self._turn(builder, channel, trip)
        self.signals.append(
            builder.op(ttng.WaitBarrierOp, alloc=_slot(builder, channel.full, slot), phase=parity)
        )
        for stream, ring in zip(group, channel.rings):
            for reader in stream.readers:
                reader.operands = [
                    _same_view(builder, used, stream, _slot(builder, ring, slot))
                    if view_root(used) is stream.buffer
                    else used
                    for used in reader.operands
                ]
        done, lags = _end_of_reading(group[0].loop, readers, may_lag=is_last)
        builder, pred = Builder(op_after(done), readers[-1]), None
        if lags:
            pred = compare(builder, CmpIPredicate.NE, trip, 0)
            slot = self._turn(builder, channel, builder.binary(arith.AddIOp, trip, self._slots - 1)).slot
        if group[0].is_tma and any(isinstance(reader, ttg.LocalLoadOp) for reader in readers):
            self.signals.append(builder.op(ttng.FenceAsyncSharedOp, b_cluster=False))
        free = _slot(builder, channel.free, slot)
        self.signals.append(builder.op(ttng.ArriveBarrierOp, alloc=free, count=1, pred=pred))


def _dots_fed_by(stream: Stream) -> frozenset[Operation]:
    """Or its loads, if there are none."""
    loaded = [result for op in stream.readers if not isinstance(op, Dot) for result in op.results]
    users = forward_slice(loaded, stream.loop.body.block, through=lambda op: not isinstance(op, AnyDot))
    return frozenset([op for op in (*stream.readers, *users) if isinstance(op, AnyDot)] or stream.readers)


def _tile_type(stream: Stream) -> MemDescType:
    return memdesc(stream.buffer).changed(
        shape=stream.tile_shape, alloc_shape=stream.tile_shape, mutable=True
    )


def _kind_of(group: list[Stream], groups: list[list[Stream]]) -> object:
    """Equal for the groups of different loops that can take turns in one channel."""

    def tiles(streams: list[Stream]) -> object:
        return streams[0].is_tma, *map(_tile_type, streams)

    alike = [other for other in groups if other[0].loop is group[0].loop and tiles(other) == tiles(group)]
    return tiles(group), alike.index(group)


def _outermost(fill: Operation, loop: scf.ForOp) -> Operation:
    return loop if loop.is_ancestor(fill) else fill


def _move_bounds_before(first: Operation, loop: scf.ForOp) -> None:
    assert loop.parent is not None
    later = set(ops_from(first, loop))
    for op in backward_slice(loop.operands[:3], loop.parent, later.__contains__):
        if op in later and not is_pure(op):
            raise Unschedulable(loop, "its first copies are issued before its bounds are known")
        if op in later:
            move_before(first, op)


def _slot(builder: Builder, ring: SSAValue, slot: SSAValue) -> SSAValue:
    shape = memdesc(ring).shape[1:]
    tile = memdesc(ring).changed(shape=shape, alloc_shape=shape)
    return builder.make(ttg.MemDescIndexOp, ring, src=ring, index=slot, result=tile)


def _same_view(builder: Builder, view: SSAValue, stream: Stream, tile: SSAValue) -> SSAValue:
    """Of `tile`, what `view` is of the stream's own."""
    op = view.owner
    if view is stream.buffer or (stream.depth and isinstance(op, Operation) and stream.buffer in op.operands):
        return tile
    assert isinstance(op, Operation)
    source = _same_view(builder, op.operands[0], stream, tile)
    return builder.copy(op, [source, *op.operands[1:]], [memdesc(view).changed(mutable=True)]).results[0]


def _copy_for(builder: Builder, alloc: ttg.LocalAllocOp, target: SSAValue, values: Values) -> Operation:
    load = alloc.operands[0].owner
    assert isinstance(load, tt.LoadOp)
    return builder.op(
        ttg.AsyncCopyGlobalToLocalOp,
        load.result,
        src=load.ptr,
        dst=target,
        mask=load.mask,
        other=load.other,
        cache=load.cache,
        evict=load.evict,
        cache_policy=load.cache_policy,
        contiguity=copy_width(alloc, values),
    )


def _end_of_reading(loop: scf.ForOp, readers: Sequence[Operation], may_lag: bool) -> tuple[Operation, bool]:
    """The op after which a trip's tile is no longer read, and whether that is so only in the next trip.

    A GEMM keeps a dot in flight from trip to trip. Other loops drain anyway, and lose little by doing so at
    the end, after which their slots come back a trip sooner.
    """
    dots = [op for op in readers if isinstance(op, Dot)]
    if not dots:
        return readers[-1], False
    body = ops_from(loop.body.block.first_op)
    own = ops_from(dots[-1])
    drains = any(_pending_after(op) == 0 for op in body)
    younger = -1
    for place, op in enumerate(own + body if may_lag and not drains else own):
        younger += isinstance(op, Dot)
        if (pending := _pending_after(op)) is not None and pending <= younger:
            return (op, True) if place >= len(own) else (in_order([op, readers[-1]])[-1], False)
    return drain_before(loop.terminator), False


def _pending_after(op: Operation) -> int | None:
    if isinstance(op, Wait):
        return int_of(op.pendings)
    return 0 if isinstance(op, Dot) and not is_set(op.is_async) else None


def _erase_buffer(stream: Stream) -> None:
    """With its copies and views."""
    load = stream.fills[0].operands[0].owner if stream.fills[0] is stream.buffer.owner else None
    _erase_with_users(stream.buffer)
    if isinstance(load, Operation):
        erase(load)


def _erase_spare_fences(loop: scf.ForOp, signals: Collection[Operation]) -> None:
    """Those for the stores that cp.async has replaced, unless the release fences its own cp.async too."""
    stores = (op for op in loop.walk() if isinstance(op, ttg.LocalAllocOp | ttg.LocalStoreOp))
    if not any(stores) and not supports(loop, FENCES_ASYNC_READS):
        for op in list(loop.walk()):
            if isinstance(op, ttng.FenceAsyncSharedOp) and op not in signals:
                erase(op)


def _erase_signals(barriers: SSAValue) -> None:
    for op in users_of(barriers):
        if not isinstance(op, _OLD_SIGNALS):
            raise Unschedulable(op, "this uses the barrier of a loop's copies for something else")
    _erase_with_users(barriers)


def _erase_with_users(view: SSAValue) -> None:
    for user in dict.fromkeys(use.operation for use in view.uses):
        if user.results:
            _erase_with_users(user.results[0])
        else:
            erase(user)
    assert isinstance(view.owner, Operation)
    erase(view.owner)
