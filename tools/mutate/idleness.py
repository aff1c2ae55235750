"""Shows that a wait, a fence or a barrier orders nothing.

A wait or a fence is idle if its warps know as much before it as after it, each time that a trace runs it.
A trace does not see global memory, so a barrier is judged on all paths: no two accesses that may conflict
have only that barrier between them.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from tritonlite.analysis.async_order.findings import idle_among
from tritonlite.analysis.memory.lowering import lowering_of
from tritonlite.analysis.values.aliases import pointers_behind
from tritonlite.dialects import tt, ttg
from tritonlite.dialects.events import Access, BarrierEvent, Opaque, Ordered, Rendezvous, Wait
from tritonlite.dialects.traits import events_of
from tritonlite.dialects.types import MemDescType
from tritonlite.ir.flow import Links, functions
from tritonlite.sync.lowering import MAY_USE_SCRATCH
from tritonlite.sync.paths import Paths

_ON_CHIP, _ANYWHERE = "shared or tensor memory", "any memory"


class _Touched(NamedTuple):
    memory: SSAValue | str
    """Global memory goes by argument, as in a run, where no two overlap."""
    writes: bool
    crossed: bool = False

    def conflicts(self, other: _Touched) -> bool:
        meet = self.memory == other.memory or _ANYWHERE in (self.memory, other.memory)
        return meet and (self.writes or other.writes)


class _Stretches:
    """What a function touches between one barrier and the next."""

    def __init__(self, function: tt.FuncOp) -> None:
        self._function, self._lowering = function, lowering_of(function)
        self._links = Links(list(function.walk()))
        self._paths = Paths(
            function, lambda op: op in self._lowering.events or isinstance(op, MAY_USE_SCRATCH)
        )
        self._touches = {op: set(self._touched_by(op)) for op in self._paths.mattering}

    def _touched_by(self, op: Operation) -> Iterator[_Touched]:
        if isinstance(op, MAY_USE_SCRATCH):
            yield _Touched(_ON_CHIP, True)
        for event in self._lowering.events.get(op, ()):
            if isinstance(event, Access) and isinstance(event.buffer.type, MemDescType):
                yield _Touched(_ON_CHIP, event.writes)
            elif isinstance(event, Access):
                behind = pointers_behind([event.buffer], self._links).intersection(self._function.arguments)
                yield from (_Touched(each, event.writes) for each in behind or [_ANYWHERE])
            elif isinstance(event, Wait):
                yield _Touched(_ON_CHIP, True)
            elif isinstance(event, BarrierEvent | Opaque | Ordered):
                yield _Touched(_ANYWHERE, True)

    def is_needed(self, barrier: Operation) -> bool:
        needed, lowering = list[Operation](), self._lowering

        def transfer(op: Operation, since: frozenset[_Touched]) -> frozenset[_Touched]:
            if op is barrier:
                return frozenset(each._replace(crossed=True) for each in since)
            if Rendezvous() in lowering.before.get(op, ()) or isinstance(op, ttg.WarpSpecializeOp):
                since = frozenset()
            touches = self._touches.get(op, set())
            needed.extend(op for each in since if each.crossed and any(map(each.conflicts, touches)))
            events = (*lowering.events.get(op, ()), *lowering.after.get(op, ()))
            ends = any(isinstance(each, Rendezvous) and each.waits and not each.relaxed for each in events)
            return frozenset(touches if isinstance(op, MAY_USE_SCRATCH) else ()) if ends else since | touches

        self._paths.solve(frozenset[_Touched](), transfer, frozenset[_Touched].union)
        return bool(needed)


def idle_ops(module: ModuleOp, candidates: Sequence[Operation]) -> set[Operation]:
    idle = set[Operation]()
    for function in functions(module):
        own = {op for op in candidates if function.is_ancestor(op)}
        barriers = {op for op in own if Rendezvous() in events_of(op)}
        stretches = _Stretches(function)
        idle |= {op for op in barriers if function.is_public and not stretches.is_needed(op)}
        idle |= idle_among(function, own - barriers)
    return idle
