"""The barriers and proxy fences that Triton adds as it lowers a function, and that TTGIR does not show.

Some come with an op. The others follow from a search along all paths: an access that conflicts with one made
since the last barrier gets a barrier. It sees whole allocations, and takes asynchronous work for done
once it is issued. So a barrier between a dot and its wait spares the next refill its own, which is a race.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from enum import Enum, auto
from functools import partial
from typing import NamedTuple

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
from tritonlite.release import synchronization as does
from tritonlite.sync.meetings import meets_pair_first
from tritonlite.sync.paths import Paths
from tritonlite.syntax.rules import int_of, is_set
from tritonlite.syntax.source import release_of, surely_supports

_BARRIER, _FENCE = Rendezvous(), Fence(Proxy.ASYNC)
MAY_USE_SCRATCH = ttg.ConvertLayoutOp | tt.ReduceOp | tt.ScanOp | tt.HistogramOp | tt.GatherOp


class _Role(Enum):
    """What the search tells apart."""

    THREADS = auto()
    ENGINE = auto()
    BOOKKEEPING = auto()
    """One thread sets a barrier up, or tells it what to expect."""
    DELIVERY = auto()
    ARRIVAL = auto()
    """Counted as an access to all of shared memory."""
    SIGNAL = auto()
    WAIT = auto()


class _Use(NamedTuple):
    buffer: SSAValue
    writes: bool
    role: _Role


_Uses = frozenset[_Use]


class Lowering:
    """For the release that the module is read as. With `cautious`, only fences that all candidates add."""

    def __init__(
        self,
        functions: Sequence[Operation] = (),
        buffers_of: Callable[[SSAValue], Iterable[SSAValue]] = lambda value: [value],
        exchanges_data: Callable[[Operation], bool] = lambda _: False,
        *,
        cautious: bool = False,
    ) -> None:
        """`exchanges_data` tells whether an op of `MAY_USE_SCRATCH` passes data between warps."""
        self.events: dict[Operation, tuple[Event, ...]] = {}
        """Those of each op that has any."""
        self.before: dict[Operation, list[Event]] = {}
        self.after: dict[Operation, list[Event]] = {}
        """These happen whatever the op's predicate is."""
        self._buffers_of, self._exchanges_data = buffers_of, exchanges_data
        self._uses: dict[Operation, _Uses] = {}
        self._unsynchronized: dict[Operation, _Uses] = {}
        self._cleared_before, self._cleared_after = set[Operation](), set[Operation]()
        for function in functions:
            self._has = release_of(function).has
            fences = partial(surely_supports, function) if cautious else self._has
            self._fences_reads = fences(does.FENCES_ASYNC_READS)
            paths = Paths(function, self._note)
            for op in paths.mattering:
                self._uses[op] = _Uses(self._uses_of(op))
            if fences(does.FENCES_REFILLS) and any(map(self._async_uses, paths.mattering)):
                paths.solve(_Uses(), self._add_fence, _Uses.union)
            if self._has(does.MMA_WAITS_PRECEDE_DUMP):
                self._leave_mmas_in_flight()
            for op in paths.mattering:
                self._add_fixed_barriers(op)
            self._unsynchronized |= paths.solve(_Uses(), self._add_barrier, _Uses.union)

    def guards_reuse(self, op: Operation, buffer: SSAValue) -> bool:
        """Whether `op` gets a barrier, should the allocator give it the memory of `buffer`."""
        return any(use.buffer is buffer for use in self._unsynchronized.get(op, ()))

    def _note(self, op: Operation) -> bool:
        if events := events_of(op):
            self.events[op] = events
        return bool(events) or isinstance(op, MAY_USE_SCRATCH)

    def _leave_mmas_in_flight(self) -> None:
        """Gluon leaves `is_async` off an MMA that is committed by hand, and nothing adds a wait for it."""
        if any(isinstance(op, ttng.TCGen5CommitOp) for op in self.events):
            for op, events in self.events.items():
                if Wait(Engine.TCGEN05) in events:
                    self.events[op] = tuple(each for each in events if not isinstance(each, Commit | Wait))

    def _uses_of(self, op: Operation) -> Iterator[_Use]:
        for event in self.events.get(op, ()):
            if isinstance(event, Access) and isinstance(type := event.buffer.type, MemDescType):
                if not type.in_tmem or self._has(does.TRACKS_TMEM):
                    role = _Role.THREADS if event.engine.proxy is Proxy.GENERIC else _Role.ENGINE
                    yield from (_Use(buffer, event.writes, role) for buffer in self._buffers_of(event.buffer))
            elif isinstance(event, BarrierEvent) and (role := self._role_on_barrier(op, event)):
                yield from (_Use(buffer, True, role) for buffer in self._buffers_of(event.barrier))

    def _role_on_barrier(self, op: Operation, event: BarrierEvent) -> _Role | None:
        if isinstance(event, Arrive) and event.expects_bytes is None:
            if event.after is None and not self._has(does.BARRIER_BEFORE_SIGNAL):
                return None if event.per_thread else _Role.ARRIVAL
            is_ignored = isinstance(op, ttng.AnyGen5MMA) and not self._has(does.TRACKS_MMA_BARRIERS)
            return None if is_ignored else _Role.SIGNAL
        if isinstance(event, Deliver):
            return _Role.DELIVERY
        return _Role.WAIT if isinstance(event, AwaitPhase) else _Role.BOOKKEEPING

    def _async_uses(self, op: Operation) -> list[_Use]:
        """Those that the release fences off from the threads' accesses."""
        return [
            use
            for use in self._uses.get(op, ())
            if use.role is _Role.ENGINE and not _in_tmem(use) and (use.writes or self._fences_reads)
        ]

    def _add_fence(self, op: Operation, unfenced: _Uses) -> _Uses:
        if _FENCE in self.events.get(op, ()) or op in self.before:
            unfenced = _Uses()
        elif any(_conflict(earlier, use) for use in self._async_uses(op) for earlier in unfenced):
            self.before[op], unfenced = [_FENCE], _Uses()
        return unfenced.union(use for use in self._uses.get(op, ()) if use.role is _Role.THREADS)

    def _add_fixed_barriers(self, op: Operation) -> None:
        """The search knows of some of these, and starts afresh there."""
        events = self.events.get(op, ())
        if isinstance(op, tt.CallOp):  # The search looks into callees, and adds these where they are needed.
            self._put(op, after=False, clears=True)
            self._put(op, after=True, clears=True)
        elif isinstance(op, MAY_USE_SCRATCH | AtomicOp | tt.AssertOp) and self._has_barrier_inside(op):
            self._put(op, after=True, clears=not isinstance(op, tt.AssertOp))
        elif meets_pair_first(op):
            self.before.setdefault(op, []).append(Rendezvous(RendezvousScope.CLUSTER))
        if isinstance(op, AtomicOp) and self._has(does.BARRIERS_AROUND_ATOMICS):
            for after, order in (False, MemSemantic.RELEASE), (True, MemSemantic.ACQUIRE):
                if int_of(op.sem) in (order, MemSemantic.ACQ_REL):
                    self._put(op, after=after, clears=False)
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

    def _has_barrier_inside(self, op: Operation) -> bool:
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

    def _add_barrier(self, op: Operation, earlier: _Uses) -> _Uses:
        if op in self._cleared_after or isinstance(op, ttg.WarpSpecializeOp):
            return _Uses()
        if not (uses := self._uses.get(op)):
            return earlier
        if op not in self._cleared_before and self._needs_barrier(earlier, uses):
            self._put(op, after=False, clears=True)
        return uses if op in self._cleared_before else earlier | uses

    def _needs_barrier(self, earlier: _Uses, uses: _Uses) -> bool:
        excused: Sequence[tuple[_Role, _Role]] = ()
        if not self._has(does.TRACKS_EVERY_BARRIER_OP):
            excused = ((_Role.BOOKKEEPING, _Role.BOOKKEEPING), (_Role.DELIVERY, _Role.WAIT))
        return any(
            (_conflict(first, second) or (first.role is _Role.ARRIVAL and not _in_tmem(second)))
            and (first.role, second.role) not in excused
            and (first.role is _Role.THREADS or not _in_tmem(first))
            for second in uses
            for first in earlier
        )


def _conflict(first: _Use, second: _Use) -> bool:
    return first.buffer is second.buffer and (first.writes or second.writes)


def _in_tmem(use: _Use) -> bool:
    return isinstance(use.buffer.type, MemDescType) and use.buffer.type.in_tmem
