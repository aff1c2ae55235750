"""An op's events as acts on places, with what the rest of the function shows about its waits."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue
from xdsl.traits import NoMemoryEffect

from tritonlite.analysis.dependence.rules import Act
from tritonlite.analysis.memory.parts import Slot, slot_of
from tritonlite.analysis.memory.views import Views
from tritonlite.analysis.values.aliases import pointers_behind
from tritonlite.dialects import events, llvm, ttg
from tritonlite.dialects.events import Engine, Event, Proxy
from tritonlite.dialects.traits import GLOBAL, SHARED, TENSOR, MemorySpace, class_has, events_of, memory_of
from tritonlite.dialects.types import MemDescType
from tritonlite.ir.flow import Links
from tritonlite.ir.target import cluster_size, has_explicit_cluster
from tritonlite.sync.running_dots import InFlight

_ENDED_BY_WAIT = {
    Engine.CP_ASYNC: ((Act.END_READ, GLOBAL), (Act.END_WRITE, SHARED)),
    Engine.TMA_STORE: ((Act.END_READ, SHARED), (Act.END_WRITE, GLOBAL)),
    Engine.TCGEN05: ((Act.END_READ, SHARED), (Act.END_WRITE, TENSOR)),
}


class Contact(NamedTuple):
    act: Act
    op: Operation
    space: MemorySpace | Engine | None = None
    buffers: tuple[SSAValue, ...] = ()
    """Empty for anywhere in the space. No two pointers are taken to differ."""
    slot: Slot | None = None


class _Load(NamedTuple):
    buffers: tuple[SSAValue, ...]
    ring: SSAValue | None
    """If it fills the slot of this ring that has the number of its mbarrier."""


class Contacts:
    """What it knows of the whole function is as of the first time that it is asked."""

    def __init__(self, function: Operation) -> None:
        self.function = function
        self._known: dict[Operation, list[Contact]] = {}

    def of(self, op: Operation) -> list[Contact]:
        """With those of the ops inside it."""
        if class_has(op.__class__, NoMemoryEffect):
            return []
        if (own := self._known.get(op)) is None:
            own = self._known[op] = [
                contact for event in events_of(op) for contact in self._of_event(op, event)
            ]
        inner = (each for region in op.regions for block in region.blocks for each in block.ops)
        return [*own, *(contact for each in inner for contact in self.of(each))] if op.regions else own

    @cached_property
    def views(self) -> Views:
        return Views(self.function)

    @cached_property
    def flight(self) -> InFlight:
        return InFlight(self.function)

    @cached_property
    def has_partners(self) -> bool:
        """Other partitions or CTAs may be waiting for what this one does."""
        in_cluster = cluster_size(self.function) > 1 or has_explicit_cluster(self.function)
        return in_cluster or any(isinstance(op, ttg.WarpSpecializeOp) for op in self.flight.paths.ops)

    @cached_property
    def events(self) -> dict[Operation, tuple[Event, ...]]:
        """Of each op that has any."""
        return {op: found for op in self.function.walk() if (found := events_of(op))}

    @cached_property
    def may_release_slices(self) -> bool:
        """Whether the kernel may refill, or hand back, a part of a tile while the rest is in use."""
        return any(_may_release_a_slice(op, event) for op, own in self.events.items() for event in own)

    def may_be_stored_to(self, pointer: SSAValue) -> bool:
        """Whether some store's address comes from the same pointer argument."""
        return not pointers_behind([pointer], self._links).isdisjoint(self._stored_to)

    @cached_property
    def _stored_to(self) -> set[SSAValue]:
        stores = (op for op, own in self.events.items() if not op.regions and any(map(_may_store, own)))
        return pointers_behind((used for op in stores for used in op.operands), self._links)

    @cached_property
    def _links(self) -> Links:
        return Links(self.function.walk())

    def _of_event(self, op: Operation, event: Event) -> Iterator[Contact]:
        match event:
            case events.Access(buffer, writes, engine):
                yield self._on(Act.WRITE if writes else Act.READ, op, buffer)
                if engine.proxy is Proxy.ASYNC:
                    yield Contact(Act.ASYNC_PROXY, op)
                if writes and engine is Engine.CP_ASYNC:
                    yield Contact(Act.ENQUEUE, op, engine)
                if writes and engine in (Engine.CP_ASYNC, Engine.TMA_LOAD) and self.has_partners:
                    yield Contact(Act.SIGNAL, op)
            case (
                events.Allocate(view) | events.Free(view) | events.Initialize(view) | events.Invalidate(view)
            ):
                yield self._on(Act.WRITE, op, view)
            case events.BarrierEvent(barrier):
                yield self._on(Act.MBARRIER, op, barrier)
                yield from self._through_mbarrier(op, event)
            case events.Commit(engine):
                yield Contact(Act.COMMIT, op, engine)
            case events.Wait(Engine.WGMMA as engine, pending):
                yield Contact(Act.WAIT, op, engine)
                yield from self._ended_dots(op, pending)
            case events.Wait(engine) if engine in _ENDED_BY_WAIT:
                yield Contact(Act.WAIT, op, engine)
                yield from (Contact(act, op, memory) for act, memory in _ENDED_BY_WAIT[engine])
            case events.Fence(Proxy.ASYNC):
                yield Contact(Act.FENCE, op)
                if self.has_partners:  # Triton itself fences the refills of one partition
                    yield Contact(Act.FENCE_READS, op)
            case events.Ordered() if isinstance(op, llvm.AssumeOp):
                yield Contact(Act.ASSUME, op)
            case events.Ordered() if events.Commit(Engine.WGMMA) in events_of(op):
                pass  # its place in the queue is all that it keeps
            case _:
                yield Contact(Act.PIN, op)

    def _on(self, act: Act, op: Operation, view: SSAValue) -> Contact:
        if (memory := memory_of(view.type)) is GLOBAL:
            return Contact(Act.LOAD if act is Act.READ else act, op, GLOBAL)
        return Contact(act, op, memory, self.views.allocations_of(view), slot_of(view))

    def _ended_dots(self, wait: Operation, pending: int) -> Iterator[Contact]:
        """Only of a dot that the same trip issued is the slot known."""
        flight, first = self.flight, wait.parent and wait.parent.first_op
        if first is None or wait not in flight.paths.leading_to:  # it is newer than the graph
            yield Contact(Act.END_READ, wait, SHARED)
            return
        for dot in {dot for entry in flight.before(wait)[max(pending, 0) :] for dot in entry}:
            is_older = dot.parent is not wait.parent or flight.runs_at(dot, first)
            for tile in (tile for tile in (dot.a, dot.b) if memory_of(tile.type)):
                contact = self._on(Act.END_READ, wait, tile)
                yield contact._replace(slot=None) if is_older else contact

    def _through_mbarrier(self, op: Operation, event: events.BarrierEvent) -> Iterator[Contact]:
        if isinstance(event, events.Arrive) and event.expects_bytes is None:
            yield Contact(Act.RELEASE, op)
        elif isinstance(event, events.Arrive) and self.has_partners:
            yield Contact(Act.SIGNAL, op)
        elif isinstance(event, events.AwaitPhase):
            yield from self._awaited(op, event.barrier) or [Contact(Act.ACQUIRE, op)]

    def _awaited(self, wait: Operation, barrier: SSAValue) -> list[Contact]:
        """The TMA loads that a wait ends. Empty if its mbarrier may tell of anything else."""
        own, found = slot_of(barrier), list[Contact]()
        for buffer in self.views.allocations_of(barrier):
            for load in self._signals.get(buffer, [None]):
                if load is None:
                    return []
                slot = Slot(load.ring, own.number) if own and load.ring and own.ring is buffer else None
                found.append(Contact(Act.END_WRITE, wait, SHARED, load.buffers, slot))
        return found and [*found, Contact(Act.END_READ, wait, GLOBAL)]

    @cached_property
    def _signals(self) -> dict[SSAValue, set[_Load | None]]:
        """Per allocation, the TMA loads that end on it, and None if anything else writes or signals it."""
        found = defaultdict[SSAValue, set[_Load | None]](set)
        for op, own in self.events.items():
            for event in own:
                match event:
                    case events.Deliver(barrier):
                        views, load = [barrier], self._load(own, barrier)
                    case events.Arrive(view, expects_bytes=None) | events.Access(view, writes=True):
                        views, load = [view], None
                    case _:
                        views, load = op.operands if isinstance(event, events.Opaque) else (), None
                for buffer in (buffer for view in views for buffer in self.views.buffers_of(view)):
                    found[buffer].add(load)
        return found

    def _load(self, own: tuple[Event, ...], barrier: SSAValue) -> _Load | None:
        match own:
            case (events.Access(writes=False), events.Access(tile, True, Engine.TMA_LOAD), events.Deliver()):
                slot, named = slot_of(tile), slot_of(barrier)
                is_named = slot and named and named == (self.views.buffers_of(barrier)[0], slot.number)
                return _Load(self.views.allocations_of(tile), slot.ring if slot and is_named else None)
            case _:
                return None


def _may_release_a_slice(op: Operation, event: Event) -> bool:
    match event:
        case events.Arrive(expects_bytes=None):
            return True
        case events.Access(view, writes=True) | events.BarrierEvent(view):
            type = view.type
            return isinstance(type, MemDescType) and type.alloc_shape[-len(type.shape) :] != type.shape
        case events.Opaque():
            return not op.regions and any(isinstance(used.type, MemDescType) for used in op.operands)
        case _:
            return False


def _may_store(event: Event) -> bool:
    if isinstance(event, events.Access):
        return event.writes and memory_of(event.buffer.type) is GLOBAL
    return isinstance(event, events.Opaque)
