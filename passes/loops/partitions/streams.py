"""The tiles that a loop reads from global memory through shared memory, one per trip.

Triton's pipeliner copies the first few tiles before the loop, and in each trip one for a later trip:

    copy 0   copy 1   for t: wait, read slot t % 3, copy t + 2 into slot (t + 2) % 3

Such a ring is a queue, since trip t reads what the t-th copy brought. Any other queue can stand in for it,
and nothing need be known of where the copies read. A loop that was not pipelined has queues of length one.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from math import copysign, prod

from xdsl.ir import Operation, SSAValue

from tritonlite.analysis.memory.parts import Offset, slot_of
from tritonlite.analysis.memory.views import is_view, view_root
from tritonlite.analysis.values.analysis import Values
from tritonlite.analysis.values.trips import Trips
from tritonlite.analysis.wgmma.rings import COPIES
from tritonlite.dialects import arith, scf, tt, ttg, ttng
from tritonlite.dialects.traits import SHARED, memory_of
from tritonlite.dialects.types import bits_of, encoding_of, memdesc, shape_of
from tritonlite.graphs import reached
from tritonlite.ir.flow import Links
from tritonlite.ir.slices import in_order, used_by
from tritonlite.layout.encodings import Blocked, NvmmaShared
from tritonlite.passes.loops.schedule import Unschedulable
from tritonlite.sync.running_dots import Dot, Wait
from tritonlite.syntax.rules import is_set

_CP_ASYNC_BYTES = (4, 16)
"""The least and the most that one thread copies at a time."""


@dataclass(frozen=True, eq=False)
class Stream:
    loop: scf.ForOp
    buffer: SSAValue
    fills: tuple[Operation, ...]
    """The copies before the loop, and last the one inside it. Or the `local_alloc` of what a trip loads."""
    readers: tuple[Operation, ...]
    """Dots and shared loads of the loop's body, in order."""
    depth: int
    """The slots of its ring. 0 where each trip allocates one tile."""

    @property
    def is_tma(self) -> bool:
        return isinstance(self.fills[-1], ttng.AnyTMALoad)

    @property
    def tile_shape(self) -> tuple[int, ...]:
        return shape_of(self.buffer.type)[bool(self.depth) :]

    @property
    def tile_bytes(self) -> int:
        return prod(self.tile_shape) * bits_of(self.buffer.type) // 8


def streams_of(loop: scf.ForOp, values: Values, private: Collection[Operation]) -> list[Stream]:
    """Raises `Unschedulable` for a copy in the loop that is neither part of one nor `private`."""
    found: list[Stream] = []
    for op in loop.walk():
        if isinstance(op, COPIES) and op not in private:
            found.append(_copied(loop, op))
        elif isinstance(op, ttg.LocalAllocOp) and op.parent_op() is loop and copy_width(op, values):
            found.append(Stream(loop, op.result, (op,), _readers(loop, users_of(op.result)), 0))
    return found


def private_ops(function: tt.FuncOp) -> list[Operation]:
    """The copies and loads of the rings that other copies' addresses come from, as for gathered rows."""
    links = Links(function.walk())

    def sources(value: SSAValue) -> Iterable[SSAValue]:
        return links.givers(value) or (used_by(value.owner) if isinstance(value.owner, Operation) else ())

    copies = [op for op in function.walk() if isinstance(op, COPIES)]
    behind = set(
        reached(
            (used for op in copies for used in op.operands if memory_of(used.type) is not SHARED), sources
        )
    )
    rings = dict.fromkeys(view_root(op.dst) for op in copies if isinstance(op, ttg.AsyncCopyGlobalToLocalOp))
    found = [op for ring in rings if ring in behind for op in users_of(ring)]
    for op in found:
        if not isinstance(op, ttg.AsyncCopyGlobalToLocalOp | ttg.LocalLoadOp):
            raise Unschedulable(op, "both the copies and this need the same tile")
    return found


def views_of(buffer: SSAValue) -> list[SSAValue]:
    return reached(
        [buffer], lambda view: (use.operation.results[0] for use in view.uses if is_view(use.operation))
    )


def users_of(buffer: SSAValue) -> list[Operation]:
    """The ops that use it through any view, but for those that only keep it alive or free it."""
    users = dict.fromkeys(use.operation for view in views_of(buffer) for use in view.uses)
    return [op for op in users if not is_view(op) and not isinstance(op, Wait | ttg.LocalDeallocOp)]


def copy_width(alloc: ttg.LocalAllocOp, values: Values) -> int | None:
    """How many elements at a time cp.async could bring in place of the `tt.load` that `alloc` stores."""
    load = alloc.src and alloc.src.owner
    if not isinstance(load, tt.LoadOp) or load.parent is not alloc.parent or not load.result.has_one_use():
        return None
    other = 0 if load.other is None else arith.constant_value(load.other)
    source, target, shape = (
        encoding_of(load.ptr.type),
        encoding_of(alloc.result.type),
        shape_of(load.ptr.type),
    )
    if other != 0 or copysign(1, other) < 0 or is_set(load.is_volatile):
        return None
    if not isinstance(source, Blocked) or not isinstance(target, NvmmaShared):
        return None
    axis, pointers, bits = source.order[0], values.of(load.ptr), bits_of(load.result.type)
    if axis != len(shape) - 1 - target.transposed:
        return None
    least, most = (8 * size // bits for size in _CP_ASYNC_BYTES)
    width = min(most, source.size_per_thread[axis], pointers.contiguity(shape, axis))
    if load.mask is not None:
        width = min(width, values.of(load.mask).constancy(shape, axis))
    while width > 1 and not _runs_are_aligned(values, load.ptr, axis, width):
        width //= 2
    return width if width >= max(least, 1) else None


def _runs_are_aligned(values: Values, pointers: SSAValue, axis: int, width: int) -> bool:
    facts, shape = values.of(pointers), shape_of(pointers.type)
    inner = prod(shape[axis + 1 :]).bit_length() - 1
    within = range(inner, inner + width.bit_length() - 1)
    steps = (weight for bit, weight in enumerate(facts.weights) if bit not in within)
    return all(number % width == 0 for number in (facts.offset, facts.divisor, *steps))


def _readers(loop: scf.ForOp, users: list[Operation]) -> tuple[Operation, ...]:
    for op in users:
        if op.parent_op() is not loop or not isinstance(op, Dot | ttg.LocalLoadOp):
            raise Unschedulable(op, "this uses a tile, and is not a dot or a load that every trip runs")
    if not users:
        raise Unschedulable(loop, "the loop copies a tile that it never reads")
    return tuple(in_order(users))


def _copied(loop: scf.ForOp, copy: COPIES) -> Stream:
    buffer = view_root(copy.dst)
    alloc, users = buffer.owner, users_of(buffer)
    if copy.parent_op() is not loop:
        raise Unschedulable(copy, "not every trip runs this copy")
    if not isinstance(alloc, ttg.LocalAllocOp) or alloc.src or alloc.parent not in (loop.parent, copy.parent):
        raise Unschedulable(copy, "this copy's buffer is not the loop's own")
    copies = [op for op in users if isinstance(op, COPIES)]
    early = in_order([op for op in copies if op.parent is loop.parent and op.is_before_in_block(loop)])
    depth = 0 if alloc.parent is copy.parent else memdesc(buffer).shape[0]
    readers = _readers(loop, [op for op in users if op not in copies])
    stream = Stream(loop, buffer, (*early, copy), readers, depth)
    is_plain = all(
        isinstance(op, ttng.AnyTMALoad) == stream.is_tma
        and prod(shape_of(op.dst.type)) == prod(stream.tile_shape)
        and not is_set(op.properties.get("isVolatile"))
        and (op.barrier is not None) == stream.is_tma
        for op in copies
    )
    if len(copies) != len(stream.fills) or not is_plain or not _is_queue(stream):
        raise Unschedulable(copy, "this copy's buffer is not a ring that is read in the order of its copies")
    if isinstance(copy, ttng.AnyTMALoad) and not _is_awaited(stream, copy.barrier):
        raise Unschedulable(copy, "not every trip waits for this copy's barrier in turn")
    return stream


def _is_queue(stream: Stream) -> bool:
    copy, ahead = stream.fills[-1], len(stream.fills) - 1
    if ahead == 0 and not copy.is_before_in_block(stream.readers[0]):
        return False
    if stream.depth == 0:
        return True
    if ahead > stream.depth or (ahead == stream.depth and copy.is_before_in_block(stream.readers[-1])):
        return False
    return all(
        _goes_round(stream.loop, view, first, moves=op.parent is copy.parent)
        for op, first in (*zip(stream.fills, range(ahead + 1)), *((op, 0) for op in stream.readers))
        for view in op.operands
        if view_root(view) is stream.buffer
    )


def _is_awaited(stream: Stream, barrier: SSAValue) -> bool:
    """Then no copy is left out for a trip that comes, since that trip would wait for ever."""
    loop, ring = stream.loop, view_root(barrier)
    waits = [op for op in users_of(ring) if isinstance(op, ttng.WaitBarrierOp)]
    if len(waits) != 1 or (wait := waits[0]).parent_op() is not loop:
        return False
    is_sure = wait.pred is None or arith.constant_value(wait.pred) == 1
    if not is_sure or not wait.is_before_in_block(stream.readers[0]):
        return False
    if loop.is_ancestor(ring.owner):
        return arith.constant_value(wait.phase) == 0 and len(stream.fills) == 1
    depth = shape_of(ring.type)[0]
    barriers = [op.barrier for op in stream.fills if isinstance(op, ttng.AnyTMALoad)]
    return (
        _follows(loop, wait.phase, lambda trip: trip // depth % 2, period=2 * depth)
        and _goes_round(loop, wait.alloc, 0, moves=True)
        and all(
            view_root(view) is ring and _goes_round(loop, view, first, moves=first == len(barriers) - 1)
            for first, view in enumerate(barriers)
        )
    )


def _goes_round(loop: scf.ForOp, view: SSAValue, first: int, moves: bool) -> bool:
    """The view is in slot `first` of its ring, and if it `moves`, in the next one on each further trip."""
    if (slot := slot_of(view)) is None:
        return False
    depth = shape_of(slot.ring.type)[0]
    return _follows(loop, slot.number, lambda trip: (first + trip * moves) % depth, period=depth)


def _follows(loop: scf.ForOp, number: Offset, expected: Callable[[int], int], period: int) -> bool:
    counters = Trips(loop).counters([number])
    trips = range(len(counters.trips) * period if counters else 0)
    return counters is not None and all(counters.on(trip) == (expected(trip),) for trip in trips)
