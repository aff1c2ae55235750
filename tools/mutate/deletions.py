"""Deletes waits, barriers and fences one at a time, and asks whether `check` or the executor notices.

One that neither notices counts as missed, unless it orders nothing or what stands in for it can be named.
"""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterator, Sequence
from enum import Enum
from functools import cache, cached_property
from random import Random
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from tritonlite.analysis.async_order.findings import find_hazards
from tritonlite.analysis.memory.lowering import lowering_of
from tritonlite.analysis.wgmma.races import races
from tritonlite.diagnostics import collecting, offset_of, position_of
from tritonlite.dialects import ttng, ub
from tritonlite.dialects.events import (
    Access,
    AwaitPhase,
    Engine,
    Fence,
    NamedRendezvous,
    Proxy,
    Rendezvous,
    Wait,
)
from tritonlite.dialects.traits import events_of
from tritonlite.dialects.tt.memory import AtomicOp
from tritonlite.execute import run
from tritonlite.ir.flow import functions
from tritonlite.ir.target import explicit_cluster_shape
from tritonlite.passes.editing import Builder, replace
from tritonlite.tools.mutate.idleness import idle_ops

_NEIGHBOURS = 6
"""How many of the nearest ops are tried as stand-ins, one by one."""


class DeletionFate(Enum):
    CHECK = "by check"
    RUN = "by a run"
    IDLE = "idle"
    """It orders nothing: see `idleness.py`."""
    READDED = "Triton adds"
    """Triton adds one more barrier or fence in its place."""
    COVERED = "covered"
    """Another op orders the same accesses: only with both deleted is there a hazard, or one added."""
    MISSED = "missed"


class Deletion(NamedTuple):
    op: Operation
    fate: DeletionFate
    stand_ins: Sequence[Operation] = ()

    def describe(self) -> str:
        lines = ", ".join(str(position.line) for op in self.stand_ins if (position := position_of(op)))
        return f"{position_of(self.op)}: {self.op.name}" + f", by line {lines}" * bool(lines)


def only_orders(op: Operation) -> bool:
    """It is a wait, a barrier or a proxy fence, and starts no work."""
    events = events_of(op)
    return not any(
        isinstance(event, Access) and event.engine is not Engine.THREADS for event in events
    ) and any(
        isinstance(event, Wait | AwaitPhase | Rendezvous | NamedRendezvous)
        or (isinstance(event, Fence) and event.proxy is not Proxy.GENERIC)
        for event in events
    )


def without(module: ModuleOp, deleted: Collection[Operation]) -> ModuleOp:
    copy = module.clone()
    for twin in [twin for op, twin in zip(module.walk(), copy.walk()) if op in deleted]:
        if isinstance(twin, ttng.WarpGroupDotWaitOp):
            replace(twin, list(twin.inputs))
        else:
            replace(twin, [Builder(twin).make(ub.PoisonOp, result=token.type) for token in twin.results])
    return copy


def _checked(module: ModuleOp) -> set[Hashable]:
    findings = (finding for function in functions(module) for finding in find_hazards(function).findings)
    pairs = [(each.hazard, each.op, each.other) for finding in findings for each in finding.occurrences]
    return {
        (kind, offset_of(op), other and offset_of(other))
        for kind, op, other in (*pairs, *((race.kind, race.op, race.dot) for race in races(module)))
    }


def _faults(module: ModuleOp) -> set[Hashable]:
    """One cluster, but for a kernel whose programs talk to each other."""
    grid = None if any(isinstance(op, AtomicOp) for op in module.walk()) else explicit_cluster_shape(module)
    with collecting():
        return {(fault.kind, offset_of(fault.op)) for fault in run(module, grid=grid).faults}


def _added_by_triton(module: ModuleOp) -> int:
    lowering = lowering_of(module)
    return sum(map(len, (*lowering.before.values(), *lowering.after.values())))


class _Judge:
    def __init__(self, module: ModuleOp) -> None:
        self._module = module
        self.candidates = [op for op in module.walk() if only_orders(op)]
        self._findings, self._added = cache(self._findings_without), cache(self._added_without)

    def _added_without(self, *deleted: Operation) -> int:
        return _added_by_triton(without(self._module, deleted))

    def _findings_without(self, *deleted: Operation) -> set[Hashable]:
        return _checked(without(self._module, deleted))

    @cached_property
    def _known_faults(self) -> set[Hashable]:
        return _faults(self._module)

    @cached_property
    def _idle(self) -> set[Operation]:
        return idle_ops(self._module, self.candidates)

    def judge(self, op: Operation) -> Deletion:
        if self._findings(op) - self._findings():
            return Deletion(op, DeletionFate.CHECK)
        if self._added(op) > self._added():
            return Deletion(op, DeletionFate.READDED)
        if _faults(without(self._module, [op])) - self._known_faults:
            return Deletion(op, DeletionFate.RUN)
        if op in self._idle:
            return Deletion(op, DeletionFate.IDLE)
        for others in self._possible_stand_ins(op):
            is_readded = self._added(op, *others) > self._added(*others)
            if is_readded or self._findings(op, *others) - self._findings(*others):
                return Deletion(op, DeletionFate.COVERED, others)
        return Deletion(op, DeletionFate.MISSED)

    def _possible_stand_ins(self, op: Operation) -> Iterator[list[Operation]]:
        others = sorted(self.candidates, key=lambda other: abs(offset_of(other) - offset_of(op)))
        others.remove(op)
        yield from ([other] for other in others[:_NEIGHBOURS])
        yield [other for other in others if other.name == op.name]
        yield others[:_NEIGHBOURS]


def deletions(module: ModuleOp, count: int, random: Random) -> Iterator[Deletion]:
    """The fate of up to `count`, drawn at random."""
    judge = _Judge(module)
    return map(judge.judge, random.sample(judge.candidates, min(count, len(judge.candidates))))
