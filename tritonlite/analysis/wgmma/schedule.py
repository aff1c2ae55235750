"""The order in which a WGMMA loop copies, loads, computes, multiplies and waits."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

from xdsl.ir import Operation, OpResult, SSAValue

from tritonlite.analysis.wgmma.rings import COPIES
from tritonlite.dialects import scf, tt, ttg, ttng
from tritonlite.dialects.events import Engine
from tritonlite.dialects.traits import Elementwise, class_has, events_of
from tritonlite.dialects.types import PointerType, as_tensor, bits_of, element_of, shape_of
from tritonlite.graphs import reached
from tritonlite.ir.nesting import team_of
from tritonlite.ir.slices import used_by
from tritonlite.ir.target import warps_at
from tritonlite.layout.encodings import Shape
from tritonlite.sync.clocks import Actor, Stamp
from tritonlite.syntax.rules import int_of
from tritonlite.wording import counted


class Unit(StrEnum):
    GLOBAL = "global"
    BARRIER = "barrier"
    SHARED = "shared"
    MATH = "math"
    WGMMA = "wgmma"
    WAIT = "wait"


_UNITS = {
    name: unit
    for unit, names in {
        Unit.GLOBAL: "tt.load tt.store ttg.async_copy_global_to_local ttng.async_tma_copy_global_to_local "
        "ttng.async_tma_copy_local_to_global ttng.async_tma_gather ttng.async_tma_scatter "
        "ttng.async_tma_reduce",
        Unit.BARRIER: "ttg.async_wait ttng.wait_barrier ttg.barrier gpu.barrier ttng.cluster_barrier "
        "ttng.cluster_wait ttng.arrive_barrier",
        Unit.SHARED: "ttg.local_load ttg.local_store ttg.local_alloc",
        Unit.MATH: "ttg.convert_layout ttg.fp4_to_fp tt.elementwise_inline_asm tt.reduce tt.scan",
        Unit.WGMMA: "ttng.warp_group_dot",
        Unit.WAIT: "ttng.warp_group_dot_wait",
    }.items()
    for name in names.split()
}
_DATA_SOURCES = tt.LoadOp | ttg.LocalLoadOp | ttng.WarpGroupDotOp
_TRIPS_FOLLOWED = 4


@dataclass(frozen=True)
class Activity:
    """One op, or a run of arithmetic ops."""

    unit: Unit
    ops: tuple[Operation, ...]
    shape: Shape
    """Of the data; M, N and K for a dot."""
    pendings: int | None = None
    """For a wait, the dots that it lets run on."""
    retired_at: int | None = None
    """For a dot, the event that waits for it, counting on into later trips. None if the loop never does."""
    is_ahead: bool = False
    """It works for the next trip, which is handed its result."""


@dataclass(frozen=True)
class Schedule:
    loop: Operation
    events: tuple[Activity, ...]
    partition: str | None = None
    """Its name in the text, and its warps."""


def schedules(root: Operation) -> tuple[Schedule, ...]:
    """One per loop with a `warp_group_dot`, or with the copies for other partitions' dots.

    The ops of its inner loops do not count, and both arms of an `scf.if` do.
    """
    found: list[Schedule] = []
    for loop in root.walk():
        if isinstance(loop, scf.ForOp | scf.WhileOp):
            body = list(_own_ops(loop))
            team = team_of(loop)[0]
            is_producer = team is not None and any(isinstance(op, COPIES) for op in body)
            if any(
                isinstance(op, ttng.WarpGroupDotOp) for op in (team.walk() if team and is_producer else body)
            ):
                found.append(Schedule(loop, _retire(_events(body, _ops_ahead(loop))), _partition(loop)))
    return tuple(found)


def _partition(loop: Operation) -> str | None:
    team, region = team_of(loop)
    if team is None:
        return None
    name = "default" if region is team.default_region else f"partition{team.partition_regions.index(region)}"
    return f"{name}, {counted(warps_at(loop), 'warp')}"


def _ops_ahead(loop: Operation) -> set[Operation]:
    """Those that make data for the next trip which that trip then uses up, as it does not an accumulator."""

    def sources(value: SSAValue) -> Sequence[SSAValue]:
        if not isinstance(value, OpResult) or value.op is loop or not loop.is_ancestor(value.op):
            return ()
        is_wait = isinstance(value.op, ttng.WarpGroupDotWaitOp)
        return [value.op.operands[value.index]] if is_wait else used_by(value.op)

    found = set[Operation]()
    for old, new in zip(loop.iter_args, loop.terminator.values) if isinstance(loop, scf.ForOp) else ():
        behind = reached([new], sources) if as_tensor(new.type) else [old]
        makers = {value.op for value in behind if isinstance(value, OpResult) and loop.is_ancestor(value.op)}
        if old not in behind and any(isinstance(op, _DATA_SOURCES) for op in makers):
            found |= {op for op in makers if not isinstance(op, ttng.WarpGroupDotWaitOp)}
    return found


def _own_ops(parent: Operation) -> Iterator[Operation]:
    for op in (op for region in parent.regions for block in region.blocks for op in block.ops):
        yield op
        if isinstance(op, scf.IfOp | ttg.MaskOp):
            yield from _own_ops(op)


def _unit(op: Operation, addresses: set[Operation]) -> Unit | None:
    unit = _UNITS.get(op.name) or (Unit.MATH if class_has(type(op), Elementwise) else None)
    if unit is Unit.MATH:
        on_tensors = any(as_tensor(value.type) is not None for value in op.operands)
        return unit if on_tensors and op not in addresses else None
    return None if unit is Unit.SHARED and not op.operands else unit


def _address_arithmetic(body: Sequence[Operation]) -> set[Operation]:
    """The ops that only work out pointers and masks. They would bury the work on the data."""
    found = set[Operation]()
    for op in reversed(body):
        if _UNITS.get(op.name, Unit.MATH) is Unit.MATH and op.results:
            result = op.results[0].type
            users = [use.operation for value in op.results for use in value.uses]
            is_address = isinstance(element_of(result), PointerType) or bits_of(result) == 1
            if is_address or all(user in found for user in users):
                found.add(op)
    return found


def _shape(op: Operation, unit: Unit) -> Shape:
    if isinstance(op, ttng.WarpGroupDotOp):
        return (*shape_of(op.d.type)[-2:], *shape_of(op.a.type)[-1:])
    if unit in (Unit.BARRIER, Unit.WAIT):
        return ()
    return next(filter(None, (shape_of(value.type) for value in (*op.results, *op.operands))), ())


def _events(body: Sequence[Operation], ahead: set[Operation]) -> list[Activity]:
    addresses = _address_arithmetic(body)
    groups: list[tuple[Unit, list[Operation]]] = []
    for op in body:
        unit = _unit(op, addresses)
        if unit is Unit.MATH and groups and groups[-1][0] is unit:
            groups[-1][1].append(op)
        elif unit:
            groups.append((unit, [op]))
    return [
        Activity(
            unit, tuple(ops), _shape(ops[-1], unit), _pendings(ops[-1]), is_ahead=not ahead.isdisjoint(ops)
        )
        for unit, ops in groups
    ]


def _pendings(op: Operation) -> int | None:
    return int_of(op.pendings, 0) if isinstance(op, ttng.WarpGroupDotWaitOp) else None


def _retire(events: list[Activity]) -> tuple[Activity, ...]:
    """Runs the body a few times, to see at which event each dot of the first trip is known to be done."""
    actor, running = Actor(warps=1), dict[int, Stamp]()
    for time, event in enumerate(events * _TRIPS_FOLLOWED):
        if event.unit is Unit.WGMMA:
            running[time] = actor.issue(Engine.WGMMA)
        for declared in events_of(event.ops[0]):
            actor.perform(declared)
        for issued in [issued for issued, end in running.items() if actor.knows(end)]:
            del running[issued]
            if issued < len(events):
                events[issued] = replace(events[issued], retired_at=time)
    return tuple(events)
