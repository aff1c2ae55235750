"""What the producer and each consumer must run, and whether they can do so apart."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import cache

from xdsl.ir import Block, Operation, SSAValue

from tritonlite.analysis.memory.views import view_root
from tritonlite.analysis.values.aliases import staged_source
from tritonlite.analysis.wgmma.producers import AnyDot
from tritonlite.dialects import llvm, scf, tt, ttg, ttng
from tritonlite.dialects.events import Access
from tritonlite.dialects.traits import events_of, is_pure, memory_of
from tritonlite.dialects.types import MemDescType, as_tensor, bits_of, element_of, shape_of
from tritonlite.layout.encodings import SwizzledShared
from tritonlite.passes.editing import Builder
from tritonlite.passes.loops.partitions.rows_apart import require_rows_apart
from tritonlite.passes.loops.partitions.shares import Need, Needs, Share
from tritonlite.passes.loops.partitions.stretch import CP_ASYNC_COUNTING, Stretch
from tritonlite.passes.loops.schedule import Unschedulable
from tritonlite.sync.running_dots import Dot, Wait

_FOR_EACH_WARPGROUP = ttng.WaitBarrierOp | ttng.ArriveBarrierOp | ttng.FenceAsyncSharedOp | Wait


class Division:
    """`head` builds before the partitions."""

    def __init__(self, function: tt.FuncOp, stretch: Stretch, head: Builder) -> None:
        self._function, self._stretch, self._head = function, stretch, head
        self._cause = stretch.inside[0]
        self._members = dict.fromkeys(op for outer in stretch.inside for op in outer.walk())
        self._handed_over = cache(self._hand_over)

    def producer(self, fills: Sequence[Operation], private: Sequence[Operation]) -> Block:
        """It counts its cp.async groups as before if it reads some of them, and otherwise not at all."""
        counting = (op for op in self._members if private and isinstance(op, CP_ASYNC_COUNTING))
        needs = Needs(((op, None) for op in (*fills, *counting)), self._can_be_copied, 1)
        for op in self._needed(needs):
            if isinstance(op, AnyDot) or (
                isinstance(op, ttg.LocalLoadOp) and not (op in private or staged_source(op.result))
            ):
                raise Unschedulable(op, "the copies depend on this, which is for the consumers to run")
        return self._share(needs, 0, self._handed_over, None)

    def consumers(self, count: int, fills: Sequence[Operation], private: Sequence[Operation]) -> list[Block]:
        outputs = self._stretch.outputs
        acting = [op for op in self._members if _acts(op) and op not in fills]
        if count == 1:
            needs = Needs(((each, None) for each in (*acting, *outputs)), self._members.__contains__, 1)
        else:
            needs = Needs((self._by_rows(op, count) for op in acting), self._can_be_copied, count)
            require_rows_apart(self._function, self._stretch.inside, needs)
        for op in self._needed(needs):
            if op in private:
                raise Unschedulable(op, "both the copies and the dots need what this loads")
            if _acts(op) and len(needs.axes[op]) > 1:
                raise Unschedulable(op, f"each warpgroup would run this '{op.name}' twice")
            if count > 1 and isinstance(op, Dot) and _computes_b(op):
                raise Unschedulable(op, "each warpgroup would compute all of this dot's B")
        given = self._handed_over if count > 1 else None
        return [self._share(needs, part, given, None if part else outputs) for part in range(count)]

    def _needed(self, needs: Needs) -> Iterator[Operation]:
        return (op for op in self._members if op in needs.axes)

    def _can_be_copied(self, op: Operation) -> bool:
        """A partition cannot be given a tensor in registers, so it computes those that it can."""
        if op in self._members or isinstance(op, scf.ForOp | scf.IfOp | scf.WhileOp):
            return op in self._members
        return any(as_tensor(result.type) is not None for result in op.results) and is_pure(op)

    def _hand_over(self, value: SSAValue) -> SSAValue:
        """A buffer that holds the tensor. Loading it again might give another."""
        shape, element = shape_of(value.type), element_of(value.type)
        if memory_of(element) or bits_of(element) < 8:
            raise Unschedulable(self._cause, "a partition needs pointers or masks that it cannot compute")
        plain = SwizzledShared(1, 1, 1, tuple(reversed(range(len(shape)))))
        buffer = MemDescType.of(shape, element, plain, mutable=False)
        return self._head.make(ttg.LocalAllocOp, value, src=value, result=buffer)

    def _by_rows(self, op: Operation, count: int) -> Need:
        """A store is cut along the first axis that leads back to the dots' rows."""
        if isinstance(op, Dot | _FOR_EACH_WARPGROUP):
            return op, 0 if isinstance(op, Dot) else None
        refusal = Unschedulable(op, f"each warpgroup would run this '{op.name}'")
        if isinstance(op, ttg.LocalStoreOp) and op not in self._stretch.staging:
            raise refusal
        for axis, size in enumerate(shape_of(op.operands[0].type) if op.operands else ()):
            try:
                if size >= count and Needs([(op, axis)], self._can_be_copied, count):
                    return op, axis
            except Unschedulable as failure:
                refusal = failure
        raise refusal

    def _share(
        self,
        needs: Needs,
        part: int,
        hand_over: Callable[[SSAValue], SSAValue] | None,
        outputs: Sequence[SSAValue] | None,
    ) -> Block:
        """Only the default region has `outputs`."""
        home = self._cause.parent
        assert home is not None
        outer = (op for op in self._function.walk() if not home.is_ancestor(op) and not op.is_ancestor(home))
        share = Share(needs, part, hand_over, self._cause)
        share.copy_all([*outer, *home.ops])
        if outputs is None:
            return share.finish(ttg.WarpReturnOp.make(self._cause))
        return share.finish(
            ttg.WarpYieldOp.make(self._cause, values=[share.value(each, None) for each in outputs])
        )


def _acts(op: Operation) -> bool:
    """It does more than read, and make a value."""
    if isinstance(op, CP_ASYNC_COUNTING | llvm.AssumeOp | ttg.LocalAllocOp):
        return False
    return not all(isinstance(event, Access) and not event.writes for event in events_of(op))


def _computes_b(dot: Dot) -> bool:
    alloc = view_root(dot.b).owner
    is_in_loop = isinstance(dot.parent_op(), scf.ForOp) and alloc.parent is dot.parent
    return is_in_loop and isinstance(alloc, ttg.LocalAllocOp)
