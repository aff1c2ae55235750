"""The barriers and proxy fences that Triton adds as it lowers a function, and that TTGIR does not show.

Some come with an op. The others follow from a search along all paths: an access that conflicts with one made
since the last barrier gets a barrier. It takes asynchronous work for done once it is issued. So a barrier
between a dot and its wait spares the next refill its own, which is a race.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

from xdsl.ir import Operation, SSAValue

from tritonlite.dialects import tt, ttg, ttng
from tritonlite.dialects.enums import BarrierSpace, MemSemantic
from tritonlite.dialects.events import (
    Access,
    Arrive,
    AwaitPhase,
    BarrierEvent,
    Commit,
    Deliver,
    Engine,
    Event,
    Fence,
    Proxy,
    Rendezvous,
    RendezvousScope,
    Wait,
)
from tritonlite.dialects.traits import events_of
from tritonlite.dialects.tt.memory import AtomicOp
from tritonlite.dialects.types import MemDescType, as_tensor
from tritonlite.hardware.mma import WARPS_PER_GROUP
from tritonlite.ir.target import warps_at
from tritonlite.release import Capability
from tritonlite.release import synchronization as does
from tritonlite.sync.meetings import meets_pair_first
from tritonlite.sync.paths import Paths, Point
from tritonlite.sync.running_mmas import unwaited_mmas
from tritonlite.sync.uses import BufferUse, KnownPiece, UseRole, UseSets
from tritonlite.syntax.rules import int_of, is_set
from tritonlite.syntax.source import release_of, surely_supports

_BARRIER, _FENCE = Rendezvous(), Fence(Proxy.ASYNC)
_EXCUSED = ((UseRole.BOOKKEEPING, UseRole.BOOKKEEPING), (UseRole.DELIVERY, UseRole.WAIT))
MAY_USE_SCRATCH = ttg.ConvertLayoutOp | tt.ReduceOp | tt.ScanOp | tt.HistogramOp | tt.GatherOp


class Lowering:
    """For the release that the module is read as. With `cautious`, only fences that all candidates add."""

    def __init__(
        self,
        functions: Sequence[Operation] = (),
        pieces_of: Callable[[SSAValue], Iterable[tuple[SSAValue, KnownPiece]]] = lambda _: (),
        exchanges_data: Callable[[Operation], bool] = lambda _: False,
        *,
        cautious: bool = False,
    ) -> None:
        """`pieces_of` gives the buffers that a view may describe. `exchanges_data` tells whether an op of
        `MAY_USE_SCRATCH` passes data between warps.
        """
        self.events: dict[Operation, tuple[Event, ...]] = {}
        """Those of each op that has any."""
        self.before: dict[Operation, list[Event]] = {}
        self.after: dict[Operation, list[Event]] = {}
        """These happen whatever the op's predicate is."""
        self.presumed_waits: list[Operation] = []
        """The MMAs that count as synchronous, though Triton may be past the pass that makes them so."""
        self.relied_on: dict[Capability, None] = {}
        """Those of newer releases by which a fence, or a barrier beside an atomic, was added."""
        self._pieces_of, self._exchanges_data = pieces_of, exchanges_data
        self._sets, self._arrivals = UseSets(), 0
        self._uses: dict[Operation, list[BufferUse]] = {}
        self._unsynchronized: dict[Operation, int] = {}
        self._cleared_before, self._cleared_after = set[Operation](), set[Operation]()
        for function in functions:
            self._has = release_of(function).has
            fences = partial(surely_supports, function) if cautious else self._has
            self._fences_reads = fences(does.FENCES_ASYNC_READS)
            paths = Paths(function, self._note, Point)
            for op in paths.ops:
                uses = self._uses[op] = list(self._uses_of(op))
                self._sets.of(uses)
                self._arrivals |= self._sets.of(use for use in uses if use.role is UseRole.ARRIVAL)
            if fences(does.FENCES_REFILLS) and any(map(self._async_uses, paths.ops)):
                paths.before_ops(0, self._add_fence, int.__or__, breadth_first=True)
            self._leave_in_flight(unwaited_mmas(function, paths.ops))
            for op in paths.ops:
                self._add_fixed_barriers(op)
            self._unsynchronized |= paths.before_ops(0, self._add_barrier, int.__or__, breadth_first=True)

    def guards_reuse(self, op: Operation, buffer: SSAValue) -> bool:
        """Whether `op` gets a barrier, should the allocator give it the memory of `buffer`."""
        return bool(self._unsynchronized.get(op, 0) & self._sets.of_buffer(buffer))

    def _note(self, op: Operation) -> bool:
        if events := events_of(op):
            self.events[op] = events
        return bool(events or op.regions) or isinstance(op, MAY_USE_SCRATCH | ttg.WarpYieldOp)

    def _leave_in_flight(self, mmas: dict[Operation, bool]) -> None:
        for op, is_sure in mmas.items():
            if is_sure:
                self.events[op] = tuple(
                    each for each in self.events[op] if not isinstance(each, Commit | Wait)
                )
            else:
                self.presumed_waits.append(op)

    def _uses_of(self, op: Operation) -> Iterator[BufferUse]:
        for event in self.events.get(op, ()):
            if isinstance(event, Access) and isinstance(type := event.buffer.type, MemDescType):
                if not type.in_tmem or self._has(does.TRACKS_TMEM):
                    role = UseRole.THREADS if event.engine.proxy is Proxy.GENERIC else UseRole.ENGINE
                    yield from (
                        BufferUse(*each, event.writes, role) for each in self._pieces_of(event.buffer)
                    )
            elif isinstance(event, BarrierEvent) and (role := self._role_on_barrier(op, event)):
                yield from (BufferUse(*each, True, role) for each in self._pieces_of(event.barrier))

    def _role_on_barrier(self, op: Operation, event: BarrierEvent) -> UseRole | None:
        if isinstance(event, Arrive) and event.expects_bytes is None:
            if event.after is None and not self._has(does.BARRIER_BEFORE_SIGNAL):
                return None if event.per_thread else UseRole.ARRIVAL
            is_ignored = isinstance(op, ttng.AnyGen5MMA) and not self._has(does.TRACKS_MMA_BARRIERS)
            return None if is_ignored else UseRole.SIGNAL
        if isinstance(event, Deliver):
            return UseRole.DELIVERY
        return UseRole.WAIT if isinstance(event, AwaitPhase) else UseRole.BOOKKEEPING

    def _async_uses(self, op: Operation) -> list[BufferUse]:
        """Those that the release fences off from the threads' accesses."""
        return [
            use
            for use in self._uses.get(op, ())
            if use.role is UseRole.ENGINE and not use.in_tmem and (use.writes or self._fences_reads)
        ]

    def _add_fence(self, op: Operation, unfenced: int) -> int:
        if _FENCE in self.events.get(op, ()) or op in self.before:
            unfenced = 0
        elif any(unfenced & self._sets.conflicting(use) for use in self._async_uses(op)):
            self.before[op], unfenced = [_FENCE], 0
            if not any(use.writes for use in self._async_uses(op)):
                self.relied_on[does.FENCES_ASYNC_READS] = None
        return unfenced | self._sets.of(use for use in self._uses.get(op, ()) if use.role is UseRole.THREADS)

    def _add_fixed_barriers(self, op: Operation) -> None:
        """The search knows of some of these, and starts afresh there."""
        events = self.events.get(op, ())
        if isinstance(op, tt.CallOp):  # The search looks into callees, and adds these where they are needed.
            self._put(op, after=False, clears=True)
            self._put(op, after=True, clears=True)
        elif isinstance(op, MAY_USE_SCRATCH | AtomicOp | tt.AssertOp) and self.has_barrier_inside(op):
            self._put(op, after=True, clears=not isinstance(op, tt.AssertOp))
        elif meets_pair_first(op):
            self.before.setdefault(op, []).append(Rendezvous(RendezvousScope.CLUSTER))
        if isinstance(op, AtomicOp) and self._has(does.BARRIERS_AROUND_ATOMICS):
            for after, order in (False, MemSemantic.RELEASE), (True, MemSemantic.ACQUIRE):
                if int_of(op.sem) in (order, MemSemantic.ACQ_REL):
                    self._put(op, after=after, clears=False)
                    self.relied_on[does.BARRIERS_AROUND_ATOMICS] = None
        for event in events:
            match event:
                case Rendezvous(waits=True):
                    if not isinstance(op, ttg.BarrierOp) or int_of(op.addr_space) & BarrierSpace.LOCAL:
                        self._cleared_after.add(op)
                case Wait(engine) if self._has_barrier_after_wait(op, engine):
                    self._put(op, after=True, clears=True)
                case Arrive(per_thread=False):
                    is_plain = event.after is None and event.expects_bytes is None
                    if is_plain or self._has(does.BARRIER_BEFORE_SIGNAL):
                        self._put(op, after=False, clears=True)
                case Fence(Proxy.TENSORMAP):
                    self._put(op, after=True, clears=True)
                case Access(buffer, True, Engine.THREADS) if self._has(does.BARRIER_AFTER_TMEM_STORE):
                    if isinstance(buffer.type, MemDescType) and buffer.type.in_tmem:
                        self._put(op, after=True, clears=False)
                case _:
                    pass

    def has_barrier_inside(self, op: Operation) -> bool:
        if isinstance(op, tt.AssertOp):
            return as_tensor(op.condition.type) is not None
        if isinstance(op, AtomicOp):  # One thread gets a scalar's old value, and hands it round.
            return any(result.first_use and as_tensor(result.type) is None for result in op.results)
        return self._exchanges_data(op)

    def _has_barrier_after_wait(self, op: Operation, engine: Engine) -> bool:
        if engine is Engine.WGMMA:
            is_shared = isinstance(op, ttng.WarpGroupDotWaitOp) and not is_set(op.warp_group_local)
            return is_shared and self._has(does.BARRIER_AFTER_DOT_WAIT) and warps_at(op) > WARPS_PER_GROUP
        return engine is not Engine.TMA_STORE or self._has(does.BARRIER_AFTER_STORE_WAIT)

    def _put(self, op: Operation, *, after: bool, clears: bool) -> None:
        if _BARRIER not in (added := (self.after if after else self.before).setdefault(op, [])):
            added.append(_BARRIER)
        if clears:
            (self._cleared_after if after else self._cleared_before).add(op)

    def _add_barrier(self, op: Operation, earlier: int) -> int:
        uses = self._uses.get(op, ())
        if op not in self._cleared_before and any(self._needs_barrier(earlier, use) for use in uses):
            self._put(op, after=False, clears=True)
        if op in self._cleared_after or isinstance(op, ttg.WarpSpecializeOp):
            return 0
        if isinstance(op, ttg.WarpYieldOp) and self._has(does.COUNTS_PARTITIONS_END):
            return 0
        return self._sets.of(uses) | (0 if uses and op in self._cleared_before else earlier)

    def _needs_barrier(self, earlier: int, use: BufferUse) -> bool:
        arrivals = 0 if use.in_tmem else self._arrivals
        return bool(earlier and earlier & (arrivals | self._sets.conflicting(use, self._is_counted)))

    def _is_counted(self, first: BufferUse, second: BufferUse) -> bool:
        if first.in_tmem:
            return first.role is UseRole.THREADS
        return (first.role, second.role) not in _EXCUSED or self._has(does.TRACKS_EVERY_BARRIER_OP)
