"""What each op does to memory, to barriers and to the knowledge of the warps that run it."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import cache
from typing import Any, cast

from xdsl.ir import Operation, SSAValue
from xdsl.traits import MemoryEffectKind

from tritonlite.analysis.async_order.barrier import Barrier
from tritonlite.analysis.async_order.engines import commits_by_hand, fenced_by_triton, is_synchronous
from tritonlite.analysis.async_order.machine import Agent, Fault, Gap, Hazard, Memory, Task, TraceEnds
from tritonlite.analysis.async_order.skeleton import MAY_NEED_SCRATCH, may_synchronize
from tritonlite.analysis.memory.parts import Part
from tritonlite.analysis.memory.shared_memory import SharedUse
from tritonlite.analysis.memory.shared_scratch import scratch_bytes
from tritonlite.analysis.memory.views import is_view
from tritonlite.analysis.tma import TmaCopy, tma_copy
from tritonlite.dialects import ttg, ttng, ub
from tritonlite.dialects.events import Engine
from tritonlite.dialects.traits import effects_of
from tritonlite.dialects.ttng.mma import Gen5MMAOp
from tritonlite.dialects.types import MemDescType, memdesc
from tritonlite.ir.nesting import team_of
from tritonlite.ir.target import has_explicit_cluster
from tritonlite.syntax.rules import int_of, is_set

_CLC_REPLY_BYTES = 16
_NOT_MODELLED = (
    ttg.AsyncRemoteShmemCopyOp | ttg.AsyncRemoteShmemStoreOp | ttg.RemoteShmemStoreOp
    | ttng.AsyncCLCTryCancelOp | ttng.AsyncStoreOp | ttng.MapToRemoteBufferOp | ttng.TMAStoreTokenWaitOp
    | ttng.AsyncSharedStoreOp
)  # fmt: skip

_Accesses = tuple[list[SSAValue], list[SSAValue]]


class Actions:
    """The state of one trace. `agent` is whose turn it is, and `values` is what each value holds now."""

    def __init__(self, agent: Agent, shared: SharedUse, function: Operation) -> None:
        self.agent = agent
        self.specialized = False
        self.values: dict[SSAValue, int | Part | Task | None] = {}
        self.faults: list[Fault] = []
        self.latest_barriers: dict[Agent, SSAValue] = {}
        """The allocation of the barrier that each agent used last."""
        self.memory = Memory(self.faults, fenced_by_triton(function))
        self.gaps: list[Gap] = []
        self._barriers: dict[SSAValue, dict[object, Barrier]] = {}
        self._unseen = set[SSAValue]()
        """Allocations whose barriers something out of sight may signal."""
        self._freed_by: dict[SSAValue, Operation] = {}
        self._shared = shared
        self._in_cluster = has_explicit_cluster(function)
        self._commits_by_hand = commits_by_hand(shared.positions)
        self._accesses: dict[Operation, _Accesses | None] = {}
        self._sizes: dict[Operation, int] = {}
        self._named: dict[int, Barrier] = {}

    def number(self, value: SSAValue | None, default: int = 1) -> int:
        held = None if value is None else self.values.get(value)
        return held if isinstance(held, int) else default

    def region(self, value: SSAValue) -> Part | None:
        held = self.values.get(value)
        return held if isinstance(held, Part) else None

    def perform(self, op: Operation) -> None:
        _action_for(op.__class__)(self, op)

    def use_accumulator(self, op: Operation, value: SSAValue) -> None:
        dot = self.values.get(value)
        if isinstance(dot, Task) and not dot.bit & self.agent.known:
            self.faults.append(Fault(Hazard.EARLY_ACCUMULATOR, op, dot.op, Engine.WGMMA))

    def barrier(self, op: Operation, value: SSAValue) -> Barrier:
        if (region := self.region(value)) is None:
            raise TraceEnds(Gap(op, "it is not known which barrier this is"))
        self._require_allocated(op, region)
        self.latest_barriers[self.agent] = region.root
        barriers = self._barriers.setdefault(region.root, {})
        barrier = barriers.get(key := _first_element(region))
        if self._is_unseen(region.root):
            barrier = barriers.setdefault(key, Barrier(1))
            barrier.unseen = True
        elif barrier is None or barrier.invalidated_by:
            self.fail(Fault(Hazard.UNINITIALIZED, op, barrier and barrier.invalidated_by))
        return cast(Barrier, barrier)

    def arrive_by_name(self, op: ttng.NamedBarrierWaitOp | ttng.NamedBarrierArriveOp) -> tuple[Barrier, int]:
        """A named barrier counts threads. Gives it, and the phase that this arrival belongs to."""
        name, threads = self.number(op.bar, -1), self.number(op.num_threads, -1)
        barrier = self._named.setdefault(name, Barrier(threads))
        if not barrier.arrived:
            barrier.count = threads
        phase = barrier.phase
        if name < 0 or barrier.count != threads or barrier.arrive(op, self.agent.known, self.agent.threads):
            raise TraceEnds(Gap(op, "the threads that meet at this named barrier do not add up"))
        return barrier, phase

    def _require_allocated(self, op: Operation, region: Part) -> None:
        if dealloc := self._freed_by.get(region.root):
            self.faults.append(Fault(Hazard.USE_AFTER_FREE, op, dealloc))

    def _is_unseen(self, root: SSAValue) -> bool:
        return self._in_cluster or root in self._unseen or not isinstance(root.owner, ttg.LocalAllocOp)

    def fail(self, fault: Fault | None) -> None:
        """After a fault of a barrier, its phases mean nothing."""
        if fault is not None:
            self.faults.append(fault)
            raise TraceEnds

    def unfinished_bytes(self) -> Iterable[Fault]:
        barriers = (barrier for found in self._barriers.values() for barrier in found.values())
        return [fault for barrier in barriers if (fault := barrier.wrong_bytes())]

    def _task(
        self, op: Operation, engine: Engine, reads: Iterable[SSAValue], writes: Iterable[SSAValue]
    ) -> Task:
        task = self.memory.start(op, self.agent, engine, self.specialized)
        for values, writing in ((reads, False), (writes, True)):
            for value in values:
                if region := self.region(value):
                    self._require_allocated(op, region)
                    plain = engine is Engine.THREADS and not memdesc(value).in_tmem
                    self.memory.touch(task, region, writes=writing, needs_fence=plain)
        return task

    def _lose_sight(self, values: Iterable[SSAValue]) -> None:
        self._unseen.update(region.root for value in values if (region := self.region(value)))

    def other(self, op: Operation) -> None:
        """A view, or an op that is judged by its effects."""
        if is_view(op) and not isinstance(op, _NOT_MODELLED):
            source = self.region(op.operands[0])
            self.values[op.results[0]] = source and source.through(op, lambda index: self.number(index, -1))
            return
        for result in op.results:
            if isinstance(result.type, MemDescType) and not isinstance(op, ub.PoisonOp):
                self.values[result] = Part.whole(result)
                self._freed_by.pop(result, None)
        if op not in self._accesses:
            self._accesses[op] = _accesses(op)
        if (accesses := self._accesses[op]) is None:
            # It may wait for anything, and signal any barrier that it is given.
            gap = Gap(op, f"'{op.name}' may wait or signal in ways that are not followed")
            if self.specialized:
                raise TraceEnds(gap)
            if self.memory.busy_allocations(self.agent):
                self.gaps.append(gap)
            for issued in self.agent.issued.values():
                self.agent.known |= issued
            self.memory.fence(self.agent)
        if accesses and any(accesses):
            self._task(op, Engine.THREADS, *accesses)
        else:
            self._lose_sight(op.operands)

    def allocate(self, op: ttg.LocalAllocOp) -> None:
        self.take_memory(op)
        self._barriers.pop(op.result, None)
        self.other(op)

    def take_memory(self, op: Operation) -> None:
        """The allocator may give `op` the memory of any buffer that is not live there."""
        position = self._shared.positions[op]
        for root in self.memory.busy_allocations(self.agent):
            buffer = self._shared.buffers.get(root)
            if buffer is None or buffer.first <= position <= buffer.last:
                continue
            if self.specialized and team_of(buffer.op)[1] is not team_of(op)[1]:
                continue
            if op not in self._sizes:
                self._sizes[op] = 1 if isinstance(op, ttg.LocalAllocOp) else scratch_bytes(op)
            if self._sizes[op]:
                self._report_unfinished(Hazard.REUSED, op, root, timing=True)

    def free(self, op: ttg.LocalDeallocOp) -> None:
        if (region := self.region(op.src)) is None:
            return
        self._freed_by[region.root] = op
        if not memdesc(op.src).in_tmem:
            self._report_unfinished(Hazard.EARLY_FREE, op, region.root, timing=False)
            self.memory.forget(region.root)

    def leave(self, op: Operation) -> None:
        for root in self.memory.busy_allocations(self.agent):
            for task in self.memory.unfinished(self.agent, root):
                if task.engine in (Engine.TMA_LOAD, Engine.TMA_STORE):
                    self.faults.append(Fault(Hazard.EARLY_EXIT, task.op, op, task.engine, timing=True))

    def _report_unfinished(self, hazard: Hazard, op: Operation, root: SSAValue, timing: bool) -> None:
        # Triton copies scales even for an MMA that is predicated off. Nothing reads what that copy gets.
        tasks = [
            task
            for task in self.memory.unfinished(self.agent, root)
            if not isinstance(task.op, ttng.TMEMCopyOp)
        ]
        self.faults += (task.fault(hazard, op, self.agent, timing=timing) for task in tasks)

    def fence(self, op: ttng.FenceAsyncSharedOp) -> None:
        self.memory.fence(self.agent)

    def copy(self, op: ttg.AsyncCopyGlobalToLocalOp) -> None:
        if op.barrier is None:
            self._task(op, Engine.CP_ASYNC, [], [op.dst])
        else:
            self._lose_sight([op.barrier])

    def commit_copies(self, op: ttg.AsyncCommitGroupOp) -> None:
        self.agent.commit(Engine.CP_ASYNC)

    def wait_for_copies(self, op: ttg.AsyncWaitOp) -> None:
        self.agent.wait(Engine.CP_ASYNC, int_of(op.num))

    def arrive_after_copies(self, op: ttng.AsyncCopyMbarrierArriveOp) -> None:
        barrier, copies = self.barrier(op, op.barrier), self.agent.issued[Engine.CP_ASYNC]
        if is_set(op.no_increment):
            self.fail(barrier.arrive(op, copies | self.agent.known, self.agent.threads))
        else:
            barrier.signal(copies)

    def load(self, op: ttng.AnyTMALoad) -> None:
        if getattr(op, "multicast_targets", None) or is_set(getattr(op, "two_cta", None)):
            self._lose_sight([op.barrier])
        if op not in self._sizes:
            self._sizes[op] = cast(TmaCopy, tma_copy(op)).bytes_per_cta
        barrier = self.barrier(op, op.barrier)
        barrier.deliver(op, self._task(op, Engine.TMA_LOAD, [], [op.dst]).bit, self._sizes[op])

    def cancel_launch(self, op: ttng.CLCTryCancelOp) -> None:
        barrier = self.barrier(op, op.mbarrier)
        barrier.deliver(op, self._task(op, Engine.TMA_LOAD, [], [op.dst]).bit, _CLC_REPLY_BYTES)

    def store(self, op: ttng.AnyTMAStore) -> None:
        self._task(op, Engine.TMA_STORE, [op.src], [])
        self.agent.commit(Engine.TMA_STORE)

    def wait_for_stores(self, op: ttng.TMAStoreWaitOp) -> None:
        self.agent.wait(Engine.TMA_STORE, int_of(op.pendings))

    def dot(self, op: ttng.WarpGroupDotOp) -> None:
        self.values[op.d] = self._task(op, Engine.WGMMA, [op.a, op.b], [])
        self.agent.commit(Engine.WGMMA)
        if not is_set(op.is_async):
            self.agent.wait(Engine.WGMMA, 0)

    def wait_for_dots(self, op: ttng.WarpGroupDotWaitOp) -> None:
        self.agent.wait(Engine.WGMMA, int_of(op.pendings))
        self.values.update(zip(op.results, [self.values.get(value) for value in op.operands]))

    def mma(self, op: ttng.AnyGen5MMA) -> None:
        self._task(op, Engine.TCGEN05, [op.a, op.b, *op.scales], [op.d])
        if is_set(op.multicast):
            self._lose_sight(op.barriers)
        for barrier, pred in op.commits:
            if self.number(pred):
                self._commit(op, barrier)
        if is_synchronous(op, self._commits_by_hand):
            self.agent.known |= self.agent.issued[Engine.TCGEN05]

    def copy_to_tmem(self, op: ttng.TMEMCopyOp) -> None:
        self._task(op, Engine.TCGEN05, [op.src], [op.dst])
        if op.barrier is not None:
            self._commit(op, op.barrier)

    def commit_mmas(self, op: ttng.TCGen5CommitOp) -> None:
        if op.descs:
            self._lose_sight([op.barrier])
        self._commit(op, op.barrier)

    def _commit(self, op: Operation, barrier: SSAValue) -> None:
        self.fail(self.barrier(op, barrier).arrive(op, self.agent.known | self.agent.issued[Engine.TCGEN05]))

    def initialize(self, op: ttng.InitBarrierOp) -> None:
        if (region := self.region(op.alloc)) is None or int_of(op.count) < 1:
            raise TraceEnds(Gap(op, "this barrier's place or count is not valid"))
        self._barriers.setdefault(region.root, {})[_first_element(region)] = Barrier(int_of(op.count), op)

    def invalidate(self, op: ttng.InvalBarrierOp) -> None:
        region = self.region(op.alloc)
        if region and (barrier := self._barriers.get(region.root, {}).get(_first_element(region))):
            self.fail(None if self._is_unseen(region.root) else barrier.wrong_bytes())
            barrier.invalidated_by = op

    def expect(self, op: ttng.BarrierExpectOp) -> None:
        if op.from_cta is not None:
            self._lose_sight([op.alloc])
        self.fail(self.barrier(op, op.alloc).expect(op, self.agent.known, int_of(op.size)))

    def arrive(self, op: ttng.ArriveBarrierOp) -> None:
        if op.from_cta is not None or int_of(op.multicast_cta) or is_set(op.per_thread):
            self._lose_sight([op.alloc])
        self.fail(self.barrier(op, op.alloc).arrive(op, self.agent.known, int_of(op.count)))


def _accesses(op: Operation) -> _Accesses | None:
    """What it reads and what it writes, or None if that is not known."""
    if isinstance(op, _NOT_MODELLED):
        return None
    if (effects := effects_of(op)) is None:
        return None if may_synchronize(op) else ([], [])
    touched = {(effect.kind, effect.value) for effect in effects}
    values = (*op.operands, *op.results)
    return (
        [value for value in values if (MemoryEffectKind.READ, value) in touched],
        [value for value in values if (MemoryEffectKind.WRITE, value) in touched],
    )


def _first_element(region: Part) -> object:
    """Names a barrier, whether a view keeps its trailing dimensions of one or not."""
    return tuple(tuple(start for start, _ in box) for box in region.boxes)


_ACTIONS: dict[Any, Callable[[Actions, Any], object]] = {
    ttg.LocalAllocOp: Actions.allocate,
    MAY_NEED_SCRATCH: Actions.take_memory,
    ttng.NamedBarrierArriveOp: Actions.arrive_by_name,
    ttg.LocalDeallocOp: Actions.free,
    ttng.FenceAsyncSharedOp: Actions.fence,
    ttg.AsyncCopyGlobalToLocalOp: Actions.copy,
    ttg.AsyncCommitGroupOp: Actions.commit_copies,
    ttg.AsyncWaitOp: Actions.wait_for_copies,
    ttng.AsyncCopyMbarrierArriveOp: Actions.arrive_after_copies,
    ttng.AnyTMALoad: Actions.load,
    ttng.CLCTryCancelOp: Actions.cancel_launch,
    ttng.AnyTMAStore: Actions.store,
    ttng.TMAStoreWaitOp: Actions.wait_for_stores,
    ttng.WarpGroupDotOp: Actions.dot,
    ttng.WarpGroupDotWaitOp: Actions.wait_for_dots,
    Gen5MMAOp: Actions.mma,
    ttng.TMEMCopyOp: Actions.copy_to_tmem,
    ttng.TCGen5CommitOp: Actions.commit_mmas,
    ttng.InitBarrierOp: Actions.initialize,
    ttng.InvalBarrierOp: Actions.invalidate,
    ttng.BarrierExpectOp: Actions.expect,
    ttng.ArriveBarrierOp: Actions.arrive,
}


@cache
def _action_for(kind: type[Operation]) -> Callable[[Actions, Any], object]:
    return next((action for kinds, action in _ACTIONS.items() if issubclass(kind, kinds)), Actions.other)
