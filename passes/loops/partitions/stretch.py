"""Which ops of a block go into the partitions, which stay before them, and which wait until they have ended.

    before      scalars, descriptors, the load of Q          the kernel's own warps
    inside      copies | dots, and if the rows are shared out, all that leads to a store of them
    after       TMA stores, and the ends of buffers          the kernel's own warps

What stays before is moved up past the ops that go inside, and what comes after is moved down.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator

from xdsl.ir import Operation, SSAValue

from tritonlite.analysis.dependence.graph import Crossing, Dependences, EdgeKind
from tritonlite.analysis.memory.views import view_root
from tritonlite.dialects import events, llvm, scf, tt, ttg, ttng
from tritonlite.dialects.events import Access, Allocate, Commit, Engine, Event, Fence, Free
from tritonlite.dialects.traits import GLOBAL, events_of, is_pure, memory_of
from tritonlite.dialects.types import ASYNC_TOKEN, as_tensor, memdesc
from tritonlite.ir.order import ops_from
from tritonlite.ir.slices import in_order, used_by
from tritonlite.passes.editing import Builder, op_after, set_operands, set_type
from tritonlite.passes.loops.partitions.streams import users_of, views_of
from tritonlite.passes.loops.schedule import Partitioning, Unschedulable
from tritonlite.sync.running_dots import Dot, Wait
from tritonlite.syntax.rules import int_of

CP_ASYNC_COUNTING = ttg.AsyncCommitGroupOp | ttg.AsyncWaitOp

_ENDS_OF_BUFFERS = ttg.LocalDeallocOp | ttng.InvalBarrierOp
_ONE_OFF_COPY = ttng.InitBarrierOp | ttng.BarrierExpectOp | ttng.AnyTMALoad
_SYNCHRONIZES = ttng.WaitBarrierOp | ttng.FenceAsyncSharedOp | Wait | CP_ASYNC_COUNTING
_NEEDED_TOGETHER = "the rows are needed together after the loop"


class Stretch:
    """`seeds` are the ops that fill and signal the loops' channels."""

    def __init__(self, function: tt.FuncOp, partitioning: Partitioning, seeds: Collection[Operation]) -> None:
        loops, by_rows = partitioning.loops, partitioning.consumers > 1
        self.staging = list(_stage_tma_stores(loops[-1])) if by_rows else []
        """Where the warpgroups write their rows of a tile that one TMA store then takes."""
        self.inside = _inside(partitioning, seeds)
        self.outputs = _escaping(self.inside)
        self.after: list[Operation] = []
        if by_rows and self.outputs:
            raise Unschedulable(loops[-1], _NEEDED_TOGETHER)
        self._sort_the_rest(Dependences(function))
        for loop in loops:
            if any(bound.owner in self.inside for bound in loop.operands[:3]):
                raise Unschedulable(loop, "each partition would load this loop's bounds for itself")
        for outer in self.inside[: self.inside.index(loops[-1]) + 1]:
            for op in outer.walk():
                is_known = isinstance(op, Dot | llvm.AssumeOp) or (
                    op is outer and isinstance(op, _SYNCHRONIZES)
                )
                if not (op in seeds or is_known or all(map(_is_quiet, events_of(op)))):
                    raise Unschedulable(op, f"copies may not run ahead of this '{op.name}'")

    def _sort_the_rest(self, graph: Dependences) -> None:
        inside, staged = set(self.inside), {store.dst for store in self.staging}
        passed, delayed = Crossing(graph), Crossing(graph)
        for place, op in enumerate(ops_from(self.inside[0], self.inside[-1].next_op)):
            is_store = isinstance(op, ttng.AnyTMAStore) and view_root(op.tile) in staged
            if (
                isinstance(op, _ENDS_OF_BUFFERS)
                or is_store
                or (staged and isinstance(op, ttng.TMAStoreWaitOp))
            ):
                self.after.append(op)
                delayed.add(op, (place,))
                continue
            if op not in inside and not _can_stay_before(op):
                raise Unschedulable(op, f"'{op.name}' can go neither before the partitions nor into them")
            for edge in (*delayed.edges(op), *(() if op in inside else passed.edges(op))):
                if edge.kind is EdgeKind.MEMORY:
                    raise Unschedulable(op, edge.reason)
            if op in inside:
                passed.add(op, (place,))


def _inside(partitioning: Partitioning, seeds: Collection[Operation]) -> list[Operation]:
    loops = partitioning.loops
    block = loops[0].parent
    assert block is not None
    dots = [op for op in ops_from(block.first_op, loops[0]) if isinstance(op, Dot)]
    starts = {*loops, *dots, *filter(None, map(block.find_ancestor_op_in_block, seeds))}
    last = _last_with_tensors(_last_wait(loops[-1])) if partitioning.consumers > 1 else _last_wait(loops[-1])
    inside: dict[Operation, None] = {}
    for op in ops_from(_first_wait(in_order(starts)[0]), last.next_op):
        follows = any(used.owner in inside for used in used_by(op))
        if op in starts or follows or isinstance(op, _SYNCHRONIZES) or (_has_tensors(op) and not is_pure(op)):
            inside[op] = None
    return list(inside)


def _has_tensors(op: Operation) -> bool:
    return any(as_tensor(value.type) for each in op.walk() for value in (*each.operands, *each.results))


def _first_wait(op: Operation) -> Operation:
    """For earlier TMA loads. With those inside, the first tiles are on their way beside them."""
    first = earlier = op
    while (earlier := earlier.prev_op) is not None:
        if isinstance(earlier, ttng.WaitBarrierOp):
            first = earlier
        elif not _can_stay_before(earlier) and not isinstance(
            earlier, ttng.FenceAsyncSharedOp | _ENDS_OF_BUFFERS
        ):
            break
    return first


def _last_wait(loop: Operation) -> Operation:
    """Of those with which Triton ends a pipelined loop."""
    last = loop
    for op in ops_from(loop.next_op):
        if isinstance(op, CP_ASYNC_COUNTING) or (isinstance(op, Wait) and int_of(op.pendings) == 0):
            last = op
        elif not isinstance(op, _ENDS_OF_BUFFERS) and not is_pure(op):
            break
    return last


def _last_with_tensors(first: Operation) -> Operation:
    """Or the fence that follows it, which is for the threads that wrote."""
    last = [first, *filter(_has_tensors, ops_from(first))][-1]
    if last.next_op is None:
        raise Unschedulable(last, _NEEDED_TOGETHER)
    return last.next_op if isinstance(last.next_op, ttng.FenceAsyncSharedOp) else last


def _escaping(inside: list[Operation]) -> list[SSAValue]:
    members = {op for outer in inside for op in outer.walk()}
    results = (result for op in inside for result in op.results if result.type != ASYNC_TOKEN)
    return [result for result in results if any(use.operation not in members for use in result.uses)]


def _can_stay_before(op: Operation) -> bool:
    return isinstance(op, _ONE_OFF_COPY) or all(
        isinstance(inner, llvm.AssumeOp)
        or all(isinstance(event, Allocate | Access) and _is_quiet(event) for event in events_of(inner))
        for inner in op.walk()
    )


def _is_quiet(event: Event) -> bool:
    """It changes no global memory, and concerns no other partition."""
    match event:
        case Access(buffer, writes):
            return not (writes and memory_of(buffer.type) is GLOBAL)
        case Commit(engine) | events.Wait(engine):
            return engine in (Engine.CP_ASYNC, Engine.WGMMA)
        case _:
            return isinstance(event, Allocate | Free | Fence)


def _stage_tma_stores(loop: scf.ForOp) -> Iterator[ttg.LocalStoreOp]:
    """A descriptor stores whole tiles, so a tile's buffer is allocated before the partitions, and shared."""
    for alloc in ops_from(loop):
        if not isinstance(alloc, ttg.LocalAllocOp) or alloc.src is None:
            continue
        if any(isinstance(op, ttng.AnyTMAStore) for op in users_of(alloc.result)):
            yield Builder(op_after(alloc), alloc).op(ttg.LocalStoreOp, src=alloc.src, dst=alloc.result)
            set_operands(alloc, src=None)
            for view in views_of(alloc.result):
                set_type(view, memdesc(view).changed(mutable=True))
