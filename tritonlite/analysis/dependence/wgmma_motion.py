"""When a shared load, a wait, an expect or a copy may move up in a loop."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import cache, cached_property

from xdsl.ir import Operation, SSAValue
from xdsl.traits import EffectInstance, MemoryEffectKind, NoMemoryEffect

from tritonlite.analysis.dependence.ordering import ordering_op
from tritonlite.analysis.memory.parts import slot_of
from tritonlite.analysis.memory.views import Views
from tritonlite.analysis.values.contraction import fragile_ops
from tritonlite.analysis.values.trips import Trips
from tritonlite.analysis.wgmma.in_flight import InFlight, Wait
from tritonlite.analysis.wgmma.rings import COPIES
from tritonlite.dialects import scf, tt, ttg, ttng
from tritonlite.dialects.traits import GLOBAL, SHARED, class_has, effects_of, memory_of
from tritonlite.dialects.types import MemDescType, memdesc
from tritonlite.graphs import reached
from tritonlite.ir.flow import Links
from tritonlite.ir.target import cluster_size

_CP_ASYNC = (ttg.AsyncCopyGlobalToLocalOp, ttg.AsyncCommitGroupOp)
_SILENT_ON_BARRIERS = (
    ttng.WaitBarrierOp,
    ttng.BarrierExpectOp,
    ttng.InitBarrierOp,
    ttng.InvalBarrierOp,
    ttg.LocalAllocOp,
    ttg.LocalDeallocOp,
)


class Facts:
    """What is known of one function. Moving ops within a loop leaves it true."""

    def __init__(self, function: Operation) -> None:
        self.function = function
        self._effects = cache(effects_of)
        self._share_a_slot = cache(
            lambda loop, a, b, trips: Trips(loop).share_a_slot(slot_of(a), slot_of(b), trips)
        )

    @cached_property
    def views(self) -> Views:
        return Views(self.function)

    @cached_property
    def flight(self) -> InFlight:
        """As of its first use. Later passes add no dot, and loosen no wait."""
        return InFlight(self.function)

    @cached_property
    def fragile(self) -> set[Operation]:
        """The ops that must stay as they are, or a sum may be rounded differently."""
        return fragile_ops(self.function.walk())

    @cached_property
    def has_partners(self) -> bool:
        """Other partitions or CTAs may be waiting for what this one does."""
        specialized = any(
            isinstance(op, ttg.WarpSpecializeOp) for ops in self.flight.events.values() for op in ops
        )
        return specialized or cluster_size(self.function) > 1

    @cached_property
    def _with_effects(self) -> list[Operation]:
        return [op for op in self.function.walk() if not (_only_computes(op) or op.regions)]

    @cached_property
    def may_release_slices(self) -> bool:
        """Whether the kernel may refill, or hand back, a part of a tile while the rest is in use."""
        return any(map(self._may_release_a_slice, self._with_effects))

    def _may_release_a_slice(self, op: Operation) -> bool:
        if not any(used.type.__class__ is MemDescType for used in op.operands):
            return False
        if isinstance(op, ttng.ArriveBarrierOp) or (effects := self._effects(op)) is None:
            return True
        written = (memdesc(view) for view in shared_writes(effects))
        return any(type.alloc_shape[-len(type.shape) :] != type.shape for type in written)

    @cached_property
    def _announced(self) -> dict[SSAValue, list[SSAValue] | None]:
        """Per allocation of barriers, the TMA destinations that it announces. None if it has other uses."""
        found: dict[SSAValue, list[SSAValue] | None] = {}
        for op in self._with_effects:
            if isinstance(op, _SILENT_ON_BARRIERS):
                continue
            effects = self._effects(op)
            for view in op.operands if effects is None else shared_writes(effects):
                for buffer in self.views.buffers_of(view):
                    known = found.setdefault(buffer, [])
                    if known is not None and isinstance(op, ttng.AnyTMALoad) and view is op.barrier:
                        known.append(op.dst)
                    else:
                        found[buffer] = None
        return found

    def may_be_stored_to(self, pointer: SSAValue) -> bool:
        """Whether some store's address comes from the same pointer argument."""
        return not self._pointers_behind([pointer]).isdisjoint(self._stored_to)

    @cached_property
    def _stored_to(self) -> set[SSAValue]:
        stores = filter(may_store, self._with_effects)
        return self._pointers_behind([used for op in stores for used in op.operands])

    @cached_property
    def _links(self) -> Links:
        return Links(self.function.walk())

    def _pointers_behind(self, values: Iterable[SSAValue]) -> set[SSAValue]:
        def sources(value: SSAValue) -> Iterator[SSAValue]:
            owner = value.owner
            return _pointers(
                self._links.givers(value) or (owner.operands if isinstance(owner, Operation) else ())
            )

        return set(reached(_pointers(values), sources))

    def announces_only_others(self, wait: ttng.WaitBarrierOp, views: Sequence[SSAValue]) -> bool:
        """The barrier only ever says that a TMA copy has landed, and in none of `views`."""
        lists = [self._announced.get(buffer) for buffer in self.views.buffers_of(wait.alloc)]
        return all(
            copies and not any(self.views.may_alias(copy, view) for copy in copies for view in views)
            for copies in lists
        )

    def obstacle(self, moved: Operation, crossed: Iterable[Operation]) -> Operation | None:
        """The first of `crossed` that orders `moved`, which is to go before them."""

        def excused(op: Operation) -> bool:
            if isinstance(op, ttng.WaitBarrierOp):
                return self.announces_only_others(
                    op, [moved.src] if isinstance(moved, ttg.LocalLoadOp) else []
                )
            if isinstance(op, ttg.AsyncCommitGroupOp):  # the wait counts its groups anew
                return isinstance(moved, ttg.AsyncWaitOp) and op.parent is moved.parent
            # Each of these orders only the reads before it.
            releases = ttng.ArriveBarrierOp if isinstance(moved, tt.LoadOp) else ttng.FenceAsyncSharedOp
            return isinstance(op, releases) and isinstance(moved, tt.LoadOp | ttg.LocalLoadOp)

        return ordering_op(moved, crossed, excused)

    def can_sink(self, load: ttg.LocalLoadOp, crossed: Sequence[Operation]) -> bool:
        """None of `crossed` overwrites the buffer, hands it back to a producer, or wants its space."""

        def excused(op: Operation) -> bool:
            # A wait orders only the reads after it, and Triton fences the refills of one partition itself.
            is_spare = isinstance(op, ttng.FenceAsyncSharedOp) and not self.has_partners
            return is_spare or isinstance(op, ttng.WaitBarrierOp | ttg.AsyncWaitOp)

        if ordering_op(load, crossed, excused):
            return False
        for op in _leaves(crossed):
            if isinstance(op, ttg.LocalAllocOp | ttng.BarrierExpectOp):
                return False
            written = () if isinstance(op, ttng.WaitBarrierOp) else shared_writes(self._effects(op) or ())
            if any(self.views.may_alias(view, load.src) for view in written):
                return False
        return True

    def can_pass(
        self, loop: scf.ForOp, moved: Operation, crossed: Sequence[Operation], trips: int = 0
    ) -> bool:
        """Whether `moved` may go before `crossed`, which belong to its own trip or to the one before."""
        if self.obstacle(moved, crossed):
            return False
        return all(self._commutes(loop, moved, op, trips) for op in _leaves(crossed))

    def _commutes(self, loop: scf.ForOp, moved: Operation, op: Operation, trips: int) -> bool:
        if isinstance(moved, _CP_ASYNC) and isinstance(op, _CP_ASYNC):
            return False
        effects = self._effects(op)
        if not effects or isinstance(op, Wait | ttg.AsyncWaitOp):
            return True
        own = [used for used in moved.operands if memory_of(used.type) == SHARED]
        if self.has_partners and isinstance(op, ttng.BarrierExpectOp | COPIES):
            return False
        touched = list(shared_writes(effects))
        if isinstance(moved, COPIES):
            if any(
                effect.resource == GLOBAL and effect.kind is not MemoryEffectKind.READ for effect in effects
            ):
                return False
            touched += (used for used in op.operands if memory_of(used.type) == SHARED)
        clashes = ((a, b) for a in touched for b in own if self.views.may_alias(a, b))
        return all(self._share_a_slot(loop, theirs, ours, trips) is False for theirs, ours in clashes)


def _pointers(values: Iterable[SSAValue]) -> Iterator[SSAValue]:
    return (value for value in values if memory_of(value.type) == GLOBAL)


def _leaves(ops: Iterable[Operation]) -> Iterator[Operation]:
    return (op for holder in ops if not _only_computes(holder) for op in holder.walk() if not op.regions)


def _only_computes(op: Operation) -> bool:
    return class_has(op.__class__, NoMemoryEffect)


def shared_writes(effects: Iterable[EffectInstance]) -> Iterator[SSAValue]:
    for effect in effects:
        if effect.kind is not MemoryEffectKind.READ and effect.resource == SHARED:
            assert isinstance(effect.value, SSAValue)
            yield effect.value


def may_store(op: Operation) -> bool:
    if _only_computes(op):
        return False
    if (effects := effects_of(op)) is None:
        return True
    return any(effect.kind is MemoryEffectKind.WRITE and effect.resource == GLOBAL for effect in effects)
