"""Gives the events of each op to the happens-before machine, with no data: the state of one traced CTA."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from tritonlite.analysis.async_order.busy import BusyBuffers
from tritonlite.analysis.async_order.columns import ReusedColumns
from tritonlite.analysis.async_order.gaps import Gap, TraceEnds
from tritonlite.analysis.async_order.places import BufferPlace
from tritonlite.analysis.async_order.skeleton import FIRST_ADDRESS, Skeleton
from tritonlite.dialects import tt, ttg, ttng, ub
from tritonlite.dialects.events import (
    Access,
    Allocate,
    Arrive,
    Commit,
    Deliver,
    Engine,
    Event,
    Fence,
    Free,
    Initialize,
    Invalidate,
    NamedRendezvous,
    Opaque,
    Proxy,
    Rendezvous,
    Wait,
)
from tritonlite.dialects.traits import events_of
from tritonlite.dialects.tt.descriptors import CreateTensormapOp
from tritonlite.dialects.ttng.tma import TMAOp
from tritonlite.dialects.types import MemDescType, memdesc
from tritonlite.ir.nesting import op_of
from tritonlite.ir.target import warp_size
from tritonlite.sync.accesses import ISSUED_BY_ONE_THREAD, AccessLog, Space, TensorMaps, Touch
from tritonlite.sync.clocks import Actor, Stamp
from tritonlite.sync.hazards import Hazard, Incident
from tritonlite.sync.mbarrier import HardwareBarrier, Mbarrier, arrive
from tritonlite.sync.routes import Route, cta_group, route_of, sharing_bits, signalled_cta
from tritonlite.syntax.verbatim import written_name


class Pending(NamedTuple):
    """The result or token of an asynchronous op."""

    op: Operation
    end: Stamp


Held = int | BufferPlace | Pending | None
_NEVER = 1 << 62
"""The count of a barrier that something out of sight initializes."""


class CtaState:
    """`values` is what each value holds now. The CTAs of a cluster share `cluster` and `report`."""

    def __init__(
        self, skeleton: Skeleton, cluster: list[CtaState], report: Callable[[Incident | Gap], None]
    ) -> None:
        self.rank = len(cluster)
        self.specialized = False
        self.values: dict[SSAValue, Held] = {}
        self.latest_barriers: dict[Actor, SSAValue] = {}
        """The allocation of the barrier that each actor used last."""
        self._skeleton, self._cluster, self._report = skeleton, cluster, report
        self._own_route = Route([self.rank], [self.rank], [self.rank])
        self._logs: dict[SSAValue, AccessLog] = {}
        self._maps = TensorMaps()
        self._columns = ReusedColumns(skeleton.tmem_starts)
        self._busy = BusyBuffers(skeleton, self._logs, report)
        self._freed_by: dict[SSAValue, Operation] = {}
        self._barriers: dict[SSAValue, dict[object, Mbarrier | Operation]] = {}
        """Each barrier, or the op that invalidated it."""
        self._initialized: dict[tuple[SSAValue, object], tuple[Mbarrier, Stamp]] = {}
        """The last barrier in each place, and when it began."""
        self._visits: dict[tuple[Operation, Actor], Stamp] = {}
        """The latest uses of its memory by the other programs of an explicit cluster."""
        self._last_actor: Actor | None = None
        self._named: dict[int, HardwareBarrier] = {}
        self._unseen = set[SSAValue]()
        """Allocations whose barriers something out of sight may signal."""

    def number(self, value: SSAValue | None, default: int = 1) -> int:
        held = None if value is None else self.values.get(value)
        return held if isinstance(held, int) else default

    def place(self, value: SSAValue) -> BufferPlace | None:
        held = self.values.get(value)
        return held if isinstance(held, BufferPlace) else None

    def perform(self, op: Operation, events: Sequence[Event], actor: Actor) -> None:
        """All the events that do not block."""
        ctas = len(self._cluster)
        route = route_of(op, self.rank, ctas, self.number) if ctas > 1 else self._own_route
        if route is None:
            return
        end = None
        for event in events:
            match event:
                case Access(_, _, engine):
                    if engine is not Engine.THREADS and end is None:
                        end = self._issue(op, actor, engine, route)
                    self._access(op, event, actor, route, end)
                case Deliver(barrier, size):
                    size = self.number(size) if isinstance(size, SSAValue) else size
                    engine = next(each.engine for each in events if isinstance(each, Access))
                    for rank in route.signals:
                        target = self.barrier(op, barrier, actor, rank)
                        target.deliver(op, engine, actor.release(), size or self._skeleton.written_bytes(op))
                case Arrive() if self.number(event.pred):
                    barriers = [self.barrier(op, event.barrier, actor, rank) for rank in route.signals]
                    if refusal := arrive(op, event, [actor], barriers):
                        raise TraceEnds(refusal.incident)
                case Wait(engine, _, token) if token is not None:
                    if isinstance(work := self.values.get(token), Pending):
                        actor.wait_for(engine, work.end.time)
                case Allocate(buffer):
                    self._allocate(op, buffer, actor)
                case Free(buffer):
                    self._free(op, buffer, actor)
                case Initialize() | Invalidate():
                    self._set_up(op, event, actor)
                case Fence(Proxy.TENSORMAP):
                    self._maps.acquire(self.number(op.operands[0]))
                case Opaque():
                    self._give_up_on(op, actor)
                case _:
                    actor.perform(event)

    def _issue(self, op: Operation, actor: Actor, engine: Engine, route: Route) -> Stamp:
        if route.signals and (delivery := self._skeleton.deliveries.get(op)):
            end = self.barrier(op, delivery.barrier, actor, route.signals[0]).phase_end()
        else:
            end = actor.issue(engine)
        self.values.update(dict.fromkeys(op.results, Pending(op, end)))
        return end

    def _access(self, op: Operation, event: Access, actor: Actor, route: Route, end: Stamp | None) -> None:
        if not isinstance(event.buffer.type, MemDescType):
            return self._use_tensor_map(op, event, actor, end)
        if (place := self.place(event.buffer)) is None:
            return self._miss(op, event.buffer)
        if place.footprint is None:
            return self._report(Gap(op, "the layout of this buffer does not fit it"))
        if event.writes:
            self._busy.fill(op, place.root, actor, by_one_thread=event.engine in ISSUED_BY_ONE_THREAD)
        ranks = route.writes if event.writes else route.reads
        by_warp = partial(place.by_warp, op) if end is None else None
        end, start = end or actor.issue(writes=event.writes), actor.step()
        for rank in ranks if place.cta is None else [place.cta % len(self._cluster)]:
            owner = self._cluster[rank]
            if len(ranks) > 1 and (delivery := self._skeleton.deliveries.get(op)):
                end = self.barrier(op, delivery.barrier, actor, rank).phase_end()
            if owner is not self and self._skeleton.is_explicit_cluster:
                owner._visits[op, actor] = start
            log = owner._log_of(op, place)
            touch = Touch(op, event.writes, event.engine, actor, place.footprint, end, start, by_warp)
            for incident, _ in log.add(touch):
                self._report(incident)
            if log.space is Space.TENSOR:
                for incident in owner._columns.add(place.root, touch):
                    self._report(incident)
            if event.engine is not Engine.THREADS and log.space is Space.SHARED:
                owner._busy.add(place.root)
        return None

    def _miss(self, op: Operation, buffer: SSAValue) -> None:
        for maker in map(op_of, self._skeleton.views.buffers_of(buffer)):
            is_new = any(isinstance(event, Allocate) for event in events_of(maker))
            if not (is_new or isinstance(maker, tt.FuncOp | ub.PoisonOp)):
                self._report(Gap(op, f"it is not known which buffer '{written_name(maker)}' gives"))

    def _log_of(self, op: Operation, place: BufferPlace) -> AccessLog:
        if dealloc := self._freed_by.get(place.root):
            self._report(Incident(Hazard.USE_AFTER_FREE, op, dealloc))
        if place.root not in self._logs:
            self._logs[place.root] = AccessLog(Space.TENSOR if memdesc(place.root).in_tmem else Space.SHARED)
        return self._logs[place.root]

    def _use_tensor_map(self, op: Operation, event: Access, actor: Actor, end: Stamp | None) -> None:
        address = self.number(event.buffer, 0)
        if isinstance(op, CreateTensormapOp | TMAOp) and address >= FIRST_ADDRESS:
            for incident in self._maps.use(op, address, actor, event.engine, end or actor.issue()):
                self._report(incident)

    def read_accumulators(self, op: Operation, values: Sequence[SSAValue], actor: Actor) -> None:
        for dot in map(self.values.get, values):
            is_dot = isinstance(dot, Pending) and isinstance(dot.op, ttng.WarpGroupDotOp)
            if isinstance(dot, Pending) and is_dot and not actor.has_waited_for(dot.end):
                self._report(Incident(Hazard.EARLY_ACCUMULATOR, op, dot.op, Engine.WGMMA))

    def barrier(self, op: Operation, value: SSAValue, actor: Actor, rank: int) -> Mbarrier:
        """The one that `value` names in a CTA. CTAs that hold the same element share the lowest's."""
        if (place := self.place(value)) is None:
            raise TraceEnds(Gap(op, "in a traced launch this barrier is out of range, or not known"))
        ctas = len(self._cluster)
        if ctas > 1 and getattr(op, "multicast_targets", None) is not None:
            rank = signalled_cta(op, rank, self.rank if place.cta is None else place.cta)
        elif ctas > 1:
            rank = rank & ~sharing_bits(value) if place.cta is None else place.cta % ctas
        owner = self._cluster[rank]
        if dealloc := owner._freed_by.get(place.root):
            self._report(Incident(Hazard.USE_AFTER_FREE, op, dealloc))
        self.latest_barriers[actor] = place.root
        barriers = owner._barriers.setdefault(place.root, {})
        found = barriers.get(place.corner)
        if self.is_unseen(place.root) and not (isinstance(found, Mbarrier) and found.count == _NEVER):
            found = barriers[place.corner] = Mbarrier(op, _NEVER)
        if not isinstance(found, Mbarrier):
            is_ahead = found is None and owner is not self and self._skeleton.is_explicit_cluster
            raise TraceEnds(Incident(Hazard.CTA_NOT_READY if is_ahead else Hazard.UNINITIALIZED, op, found))
        if owner is not self and self._skeleton.is_explicit_cluster and found.count != _NEVER:
            owner._visits[op, actor] = actor.step()
            if not actor.knows(owner._initialized[place.root, place.corner][1]):
                self._report(Incident(Hazard.CTA_NOT_READY, op, found.init))
        return found

    def is_unseen(self, root: SSAValue) -> bool:
        return root in self._unseen or not isinstance(root.owner, ttg.LocalAllocOp)

    def arrive_by_name(self, op: Operation, event: NamedRendezvous, actor: Actor) -> HardwareBarrier:
        """A named barrier counts threads."""
        name, threads = self.number(event.name, -1), self.number(event.threads, -1)
        barrier = self._named.setdefault(name, HardwareBarrier(op, threads))
        if not barrier.arrived:
            barrier.count = threads
        if barrier.may_be_lapped_by(actor):
            self._report(Incident(Hazard.EARLY_ARRIVAL, op, barrier.last_arrivals[actor].op, timing=True))
        if name < 0 or barrier.count != threads or barrier.enter(op, actor, actor.warps * warp_size(op)):
            raise TraceEnds(Gap(op, "the threads that meet at this named barrier do not add up"))
        return barrier

    def _set_up(self, op: Operation, event: Initialize | Invalidate, actor: Actor) -> None:
        place = self.place(event.barrier)
        if isinstance(event, Initialize):
            if place is None or event.count < 1:
                raise TraceEnds(Gap(op, "this barrier's place or count is not valid"))
            self._busy.fill(op, place.root, actor, by_one_thread=True)
            sharers = cta_group(self.rank, [sharing_bits(event.barrier)], len(self._cluster))
            earlier = self._initialized.get((place.root, place.corner))
            for incident in earlier[0].unfinished_signals(op, actor) if earlier else ():
                self._report(incident)
            barrier = Mbarrier(op, event.count * len(sharers))
            self._barriers.setdefault(place.root, {})[place.corner] = barrier
            self._initialized[place.root, place.corner] = barrier, actor.step()
        elif place and isinstance(found := self._barriers.get(place.root, {}).get(place.corner), Mbarrier):
            self._check_bytes(place.root, found)
            self._barriers[place.root][place.corner] = op

    def _give_up_on(self, op: Operation, actor: Actor) -> None:
        """It may wait for anything, and signal any barrier that it is given."""
        gap = Gap(op, f"'{written_name(op)}' may wait or signal in ways that are not followed")
        if self.specialized or len(self._cluster) > 1:
            raise TraceEnds(gap)
        if any(self._busy.unfinished(actor)):
            self._report(gap)
        self._unseen.update(place.root for value in op.operands if (place := self.place(value)))
        for log in self._logs.values():
            log.clear(keeping=lambda _: False)
        for engine in Engine:
            actor.perform(Commit(engine))
            actor.perform(Wait(engine))
        actor.perform(Rendezvous())

    def _allocate(self, op: Operation, buffer: SSAValue, actor: Actor) -> None:
        if isinstance(op, ttg.LocalAllocOp):
            self.take_memory(op, actor)
        self.values[buffer] = self._skeleton.whole(buffer)
        self._barriers.pop(buffer, None)
        self._freed_by.pop(buffer, None)

    def take_memory(self, op: Operation, actor: Actor) -> None:
        self._busy.take_memory(op, actor, in_partitions=self.specialized)

    def _free(self, op: Operation, buffer: SSAValue, actor: Actor) -> None:
        if place := self.place(buffer):
            self._freed_by[place.root] = op
            self._busy.free(op, place.root, actor)

    def check_visits(self) -> None:
        """Once all CTAs have ended: this one must have known of each."""
        for (op, _), stamp in self._visits.items():
            if self._last_actor and not self._last_actor.knows(stamp):
                self._report(Incident(Hazard.CTA_GONE, op, timing=True))

    def leave(self, function: tt.FuncOp, actor: Actor) -> None:
        self._last_actor = actor
        for root, barriers in self._barriers.items():
            for barrier in barriers.values():
                self._check_bytes(root, barrier)
        for _, touch in self._busy.unfinished(actor) if function.is_public else ():
            if touch.engine in (Engine.TMA_LOAD, Engine.TMA_STORE) and not actor.has_waited_for(touch.end):
                self._report(Incident(Hazard.EARLY_EXIT, touch.op, function, touch.engine, timing=True))

    def _check_bytes(self, root: SSAValue, barrier: Mbarrier | Operation) -> None:
        """Of a barrier's last phase. In a cluster, a CTA may well expect bytes that it never waits for."""
        is_followed = not self.is_unseen(root) and len(self._cluster) == 1
        if isinstance(barrier, Mbarrier) and is_followed and (unawaited := barrier.wrong_bytes()):
            raise TraceEnds(replace(unawaited, timing=True))  # No wait hangs on it, so it may do no harm.
