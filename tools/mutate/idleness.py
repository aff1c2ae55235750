"""Shows that a wait, a fence or a barrier orders nothing.

A wait or a fence is idle if its warps know as much before it as after it, each time that a trace runs it.
So is a barrier or a fence if, on all paths, no two accesses that may conflict have only that op between them.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from enum import Enum, auto
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from tritonlite.analysis.async_order.findings import idle_among
from tritonlite.analysis.async_order.skeleton import may_synchronize
from tritonlite.analysis.memory.lowering import lowering_of
from tritonlite.analysis.memory.views import Views
from tritonlite.analysis.values.aliases import pointers_behind
from tritonlite.dialects import tt, ttg
from tritonlite.dialects.events import (
    Access,
    Arrive,
    AwaitPhase,
    BarrierEvent,
    Event,
    Fence,
    NamedRendezvous,
    Opaque,
    Ordered,
    Proxy,
    Rendezvous,
    Wait,
)
from tritonlite.dialects.traits import events_of
from tritonlite.dialects.types import MemDescType
from tritonlite.ir.flow import Links, functions
from tritonlite.ir.nesting import team_of
from tritonlite.ir.target import cluster_size, has_explicit_cluster
from tritonlite.sync.lowering import MAY_USE_SCRATCH
from tritonlite.sync.paths import Paths, Point

_BARRIER, _FENCE = Rendezvous(), Fence(Proxy.ASYNC)


class _Somewhere(Enum):
    SCRATCH = auto()
    ON_CHIP = auto()
    ANYWHERE = auto()


class _Touched(NamedTuple):
    memory: SSAValue | _Somewhere
    """A buffer, or the argument that leads to global memory. As in a run, no two arguments overlap."""
    writes: bool
    proxy: Proxy = Proxy.GENERIC

    @property
    def is_on_chip(self) -> bool:
        return isinstance(self.memory, _Somewhere) or isinstance(self.memory.type, MemDescType)

    def conflicts(self, other: _Touched) -> bool:
        pair = self.memory, other.memory
        is_vague = _Somewhere.ON_CHIP in pair and self.is_on_chip and other.is_on_chip
        is_same = self.memory is other.memory is not _Somewhere.SCRATCH  # Triton guards its own scratch.
        return (self.writes or other.writes) and (is_same or is_vague or _Somewhere.ANYWHERE in pair)


def _reach_of(op: Operation) -> list[_Somewhere]:
    """Of an op whose events do not say what it touches."""
    if not isinstance(op, tt.ElementwiseInlineAsmOp):
        return [_Somewhere.ANYWHERE]
    text = op.asm_string.data
    if ".shared" in text and ".global" not in text:
        return [_Somewhere.ON_CHIP]
    return [_Somewhere.ANYWHERE] if "[" in text or may_synchronize(op) else []


_Sides = Callable[[Operation], tuple[set[_Touched], set[_Touched]]]
"""What an op needs to be ordered after, and what it leaves to be ordered."""
_Since = frozenset[tuple[_Touched, bool]]
"""Each with whether it has passed the op on trial."""


class _Stretches:
    """What a function touches between one barrier or fence and the next."""

    def __init__(self, function: tt.FuncOp) -> None:
        self._function, self._views, self._links = function, Views(function), Links(list(function.walk()))
        self._lowering = lowering_of(function, self._views)
        has_partitions = any(isinstance(op, ttg.WarpSpecializeOp) for op in function.walk())
        self._has_partners = has_partitions or cluster_size(function) > 1 or has_explicit_cluster(function)
        self._events = self._lowering.events
        self._paths = Paths(
            function,
            lambda op: (
                op in self._events or bool(op.regions) or isinstance(op, MAY_USE_SCRATCH | ttg.WarpReturnOp)
            ),
            Point,
        )
        self._touches = {op: set(self._touched_by(op)) for op in self._paths.ops}

    def _touched_by(self, op: Operation) -> Iterator[_Touched]:
        if isinstance(op, MAY_USE_SCRATCH):
            yield _Touched(_Somewhere.SCRATCH, True)
        for event in self._events.get(op, ()):
            if isinstance(event, Access) and isinstance(event.buffer.type, MemDescType):
                buffers = self._views.allocations_of(event.buffer) or [_Somewhere.ON_CHIP]
                yield from (_Touched(each, event.writes, event.engine.proxy) for each in buffers)
            elif isinstance(event, BarrierEvent):
                buffers = self._views.allocations_of(event.barrier) or [_Somewhere.ON_CHIP]
                yield from (_Touched(each, True) for each in buffers)
            elif isinstance(event, Access):
                behind = pointers_behind([event.buffer], self._links).intersection(self._function.arguments)
                memories = behind or [_Somewhere.ANYWHERE]
                yield from (_Touched(each, event.writes, event.engine.proxy) for each in memories)
            elif isinstance(event, Opaque | Ordered):
                yield from (_Touched(each, True) for each in _reach_of(op))

    def _has(self, op: Operation, *kinds: type[Event]) -> bool:
        return any(isinstance(event, kinds) for event in self._events.get(op, ()))

    def _around_barrier(self, op: Operation) -> tuple[set[_Touched], set[_Touched]]:
        touches = self._touches.get(op, set())
        if self._has_partners and self._has(op, Arrive, NamedRendezvous):
            touches = {_Touched(_Somewhere.ANYWHERE, True)}
        return touches, (touches | {_Touched(_Somewhere.ON_CHIP, True)} if self._has(op, Wait) else touches)

    def _around_fence(self, op: Operation) -> tuple[set[_Touched], set[_Touched]]:
        """Where partitions meet, the others' accesses come in on either side."""
        later = earlier = self._touches.get(op, set())
        forks = isinstance(op, ttg.WarpSpecializeOp | ttg.WarpReturnOp)
        signals = forks or self._has(op, Arrive, NamedRendezvous, Rendezvous)
        learns = forks or self._has(op, AwaitPhase, NamedRendezvous, Rendezvous)
        if signals or learns:
            own = None if forks else team_of(op)[1]
            others = (each for at, each in self._touches.items() if forks or team_of(at)[1] is not own)
            theirs = set[_Touched]().union(*others)
            later, earlier = later | theirs if signals else later, earlier | theirs if learns else earlier
        return (
            {each for each in later if each.is_on_chip and each.proxy is Proxy.ASYNC},
            {each for each in earlier if each.is_on_chip and each.proxy is Proxy.GENERIC},
        )

    def is_needed(self, tried: Operation) -> bool:
        kind, lowering, needers = (
            _FENCE if _FENCE in events_of(tried) else _BARRIER,
            self._lowering,
            set[Operation](),
        )
        sides: _Sides = self._around_fence if kind is _FENCE else self._around_barrier

        def transfer(op: Operation, since: _Since) -> _Since:
            if op is tried:
                return _Since((touch, True) for touch, _ in since)
            if kind in lowering.before.get(op, ()):
                since = _Since()
            later, earlier = sides(op)
            if any(crossed and any(map(touch.conflicts, later)) for touch, crossed in since):
                needers.add(op)
            is_fork = kind is _BARRIER and isinstance(op, ttg.WarpSpecializeOp)
            if is_fork or kind in (*self._events.get(op, ()), *lowering.after.get(op, ())):
                since, earlier = _Since(), earlier if isinstance(op, MAY_USE_SCRATCH) else ()
            return since.union((touch, False) for touch in earlier)

        self._paths.before_ops(_Since(), transfer, _Since.union)
        return bool(needers)


def idle_ops(module: ModuleOp, candidates: Sequence[Operation]) -> set[Operation]:
    idle = set[Operation]()
    for function in functions(module):
        own, stretches = {op for op in candidates if function.is_ancestor(op)}, _Stretches(function)
        separators = {op for op in own if _BARRIER in events_of(op) or _FENCE in events_of(op)}
        idle |= {op for op in separators if function.is_public and not stretches.is_needed(op)}
        meetings = {op for op in own for event in events_of(op) if isinstance(event, Rendezvous)}
        idle |= idle_among(function, own - meetings)  # One traced CTA may stand for a whole cluster.
    return idle
