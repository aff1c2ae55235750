"""The wait, barrier or fence that ends each kind of hazard. None changes what a sound kernel computes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple, cast

from xdsl.dialects.builtin import f32, i64
from xdsl.ir import Operation

from tritonlite.analysis.async_order.findings import Finding
from tritonlite.analysis.memory.families import Families
from tritonlite.diagnostics import remark
from tritonlite.dialects import gpu, tt, ttg, ttng
from tritonlite.dialects.events import Engine
from tritonlite.dialects.types import MemDescType, encoding_of, shape_of, tensor_type
from tritonlite.ir.nesting import team_of
from tritonlite.ir.target import cluster_size, has_explicit_cluster
from tritonlite.layout.encodings import DistributedEncoding, Slice, SwizzledShared
from tritonlite.passes.editing import Builder, erase, insert_after, op_after
from tritonlite.passes.hazards.places import place_between, share_a_loop
from tritonlite.passes.tma.retyping import Obstacle
from tritonlite.passes.tma.staging import finish_load
from tritonlite.release.synchronization import MMA_WAITS_PRECEDE_DUMP
from tritonlite.sync.hazards import Hazard, Incident
from tritonlite.syntax.source import surely_supports

_UNFENCED = (Hazard.MISSING_FENCE, Hazard.UNFENCED_REFILL)
_UNWAITED = (
    Hazard.EARLY_READ,
    Hazard.EARLY_WRITE,
    Hazard.EARLY_FREE,
    Hazard.EARLY_INITIALIZATION,
    Hazard.REUSED,
    Hazard.EARLY_EXIT,
    Hazard.MAP_REWRITTEN,
)
_BETWEEN_WARPS = (Hazard.WARP_RACE, Hazard.REUSED_BY_WARPS)
_GROUPING_ENGINES = (Engine.CP_ASYNC, Engine.TMA_STORE, Engine.WGMMA)


class _Wait(NamedTuple):
    work: Operation
    pending: int
    commits: bool


def apply_remedies(function: tt.FuncOp, findings: Sequence[Finding]) -> bool:
    """Says whether it changed anything. Barriers and fences come last, since a wait may make one needless."""
    incidents = [incident for finding in findings for incident in finding.occurrences]
    unwaited = [incident for incident in incidents if incident.hazard in _UNWAITED and incident.is_started]
    return (
        _wait_for_groups(
            function, [incident for incident in unwaited if incident.engine in _GROUPING_ENGINES]
        )
        or _finish_at_once(
            function, [incident for incident in unwaited if incident.engine not in _GROUPING_ENGINES]
        )
        or _keep_buffers([incident for incident in incidents if incident.hazard is Hazard.USE_AFTER_FREE])
        or _hold_warps([incident for incident in incidents if incident.hazard in _BETWEEN_WARPS])
        or _acquire_maps([incident for incident in incidents if incident.hazard is Hazard.UNFENCED_MAP])
        or _fence([incident for incident in incidents if incident.hazard in _UNFENCED])
    )


def _work_of(incident: Incident) -> Operation:
    return incident.op if incident.hazard is Hazard.EARLY_EXIT else cast(Operation, incident.other)


def _places(function: tt.FuncOp, incident: Incident) -> Iterator[Operation]:
    exits = (op for block in function.body.blocks if isinstance(op := block.last_op, tt.ReturnOp))
    for second in exits if incident.hazard is Hazard.EARLY_EXIT else [incident.op]:
        yield place_between(_work_of(incident), second)


def _wait_for_groups(function: tt.FuncOp, incidents: Sequence[Incident]) -> bool:
    """In a loop, the groups that were always younger run on."""
    waits: dict[tuple[Operation, Engine], _Wait] = {}
    for incident in incidents:
        work = _work_of(incident)
        for place in _places(function, incident):
            in_step = (
                team_of(work)[1] is team_of(incident.op)[1]
                and place is incident.op
                and share_a_loop(work, place)
            )
            wait = _Wait(work, (incident.younger or 0) if in_step else 0, incident.younger is None)
            known = waits.get((place, incident.engine), wait)
            waits[place, incident.engine] = _Wait(
                work, min(wait.pending, known.pending), wait.commits or known.commits
            )
    # One wait for each piece of work in a round: the first may well serve the later places too.
    served = set[Operation]()
    for (place, engine), wait in waits.items():
        if wait.work not in served or isinstance(place, tt.ReturnOp):
            served.add(wait.work)
            remark(place, f"added a wait: a {engine.value} may still be using the memory")
            _add_wait(place, engine, wait)
    return bool(waits)


def _add_wait(place: Operation, engine: Engine, wait: _Wait) -> None:
    if engine is Engine.CP_ASYNC:
        if wait.commits:
            Builder(place).op(ttg.AsyncCommitGroupOp, input_tokens=[])
        Builder(place).op(ttg.AsyncWaitOp, async_token=[], num=wait.pending)
    elif engine is Engine.TMA_STORE:
        Builder(place).op(ttng.TMAStoreWaitOp, pendings=wait.pending)
    else:
        # The op needs an operand, and the dot's own may not reach this far.
        product = wait.work.results[0].type
        rows = Slice(len(shape_of(product)) - 1, cast(DistributedEncoding, encoding_of(product)))
        filler = Builder(place).constant(0.0, tensor_type(shape_of(product)[:-1], f32, rows))
        Builder(place).op(ttng.WarpGroupDotWaitOp, inputs=[filler], pendings=wait.pending)
    Builder(place).op(gpu.BarrierOp)  # each warp has waited only for its own share


def _finish_at_once(function: tt.FuncOp, incidents: Sequence[Incident]) -> bool:
    """The phase to wait for is not known where the wait is missing, so the work gets a barrier of its own."""
    finished: list[Operation] = []
    for work in dict.fromkeys(map(_work_of, incidents)):
        if isinstance(work, ttng.AnyTMALoad):
            with suppress(Obstacle):
                finish_load(Families(function), work)
                finished.append(work)
        elif isinstance(work, ttng.AnyGen5MMA | ttng.TMEMCopyOp) and _can_commit(work):
            _finish_tcgen05(work)
            finished.append(work)
    for work in finished:
        remark(work, "added a wait: nothing waits for this before its memory is used again")
    return bool(finished)


def _can_commit(work: ttng.AnyGen5MMA | ttng.TMEMCopyOp) -> bool:
    is_alone = cluster_size(work) == 1 and not has_explicit_cluster(work)
    return is_alone and surely_supports(work, MMA_WAITS_PRECEDE_DUMP)


def _finish_tcgen05(work: Operation) -> None:
    type = MemDescType.of((1,), i64, SwizzledShared(1, 1, 1, (0,)))
    barrier = Builder(work).make(ttg.LocalAllocOp, result=type)  # while its operands are live
    place = op_after(work)
    phase, after = Builder(place).constant(0), Builder(place, work)
    after.op(ttng.InitBarrierOp, alloc=barrier, count=1)
    after.op(gpu.BarrierOp)
    after.op(ttng.TCGen5CommitOp, barrier=barrier)
    after.op(ttng.WaitBarrierOp, alloc=barrier, phase=phase)
    after.op(gpu.BarrierOp)
    after.op(ttng.InvalBarrierOp, alloc=barrier)


def _keep_buffers(incidents: Sequence[Incident]) -> bool:
    """With no `local_dealloc`, a buffer lives until its last use."""
    for dealloc in dict.fromkeys(incident.other for incident in incidents if incident.other):
        remark(dealloc, "removed: the buffer is used after this")
        erase(dealloc)
    return bool(incidents)


def _hold_warps(incidents: Sequence[Incident]) -> bool:
    """One for each access in a round: the first may well serve the later places too."""
    places: dict[Operation | None, Operation] = {}
    for incident in incidents:
        places.setdefault(incident.other, incident.op)
    for place in dict.fromkeys(places.values()):
        remark(place, "added a barrier: another warp may still be using the memory")
        Builder(place).op(gpu.BarrierOp)
    return bool(incidents)


def _acquire_maps(incidents: Sequence[Incident]) -> bool:
    for create in dict.fromkeys(cast(Operation, incident.other) for incident in incidents):
        remark(create, "added a fence: a copy may not see this tensor map")
        is_new = isinstance(create, ttng.TensormapCreateOp)
        kind = ttng.TensormapFenceproxyAcquireOp if is_new else tt.ExperimentalTensormapFenceproxyAcquireOp
        insert_after(create, kind.make(create, desc_ptr=create.operands[0]))
    return bool(incidents)


def _fence(incidents: Sequence[Incident]) -> bool:
    """One for each access in a round: the first may well serve the later places too."""
    served = set[Operation]()
    for incident in incidents:
        access = cast(Operation, incident.other)
        if access in served:
            continue
        served.add(access)
        if not isinstance((place := place_between(access, incident.op)).prev_op, ttng.FenceAsyncSharedOp):
            remark(place, f"added a proxy fence between the threads' access and a {incident.engine.value}")
            Builder(place).op(ttng.FenceAsyncSharedOp, b_cluster=False)
    return bool(incidents)
