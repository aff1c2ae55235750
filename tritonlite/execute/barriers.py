"""Performs the events by which ops synchronize, in the CTAs of one partition."""

from __future__ import annotations

from collections.abc import Generator, Iterable
from dataclasses import replace
from functools import partial

from xdsl.ir import Operation, SSAValue

from tritonlite.diagnostics import Severity
from tritonlite.dialects import tt
from tritonlite.dialects.events import (
    Access,
    Arrive,
    AwaitPhase,
    Event,
    Initialize,
    Invalidate,
    NamedRendezvous,
    Rendezvous,
    RendezvousScope,
    Wait,
)
from tritonlite.execute.addressing import ABSENT, WARP_LANES, legs
from tritonlite.execute.errors import Unsupported
from tritonlite.execute.faults import Fault, FaultKind, Halt
from tritonlite.execute.local_memory import View
from tritonlite.execute.peers import WHOLE_CTA
from tritonlite.execute.state import Partition, Stalled
from tritonlite.execute.values import Value
from tritonlite.layout.linear import LinearLayout
from tritonlite.sync.clocks import Actor
from tritonlite.sync.mbarrier import HardwareBarrier, Mbarrier, RefusedArrival, arrive
from tritonlite.sync.routes import route_of, shares_barriers


def perform(op: Operation, events: Iterable[Event], partition: Partition) -> Generator[Stalled]:
    for event in events:
        match event:
            case AwaitPhase():
                yield from _await_phase(op, event, partition)
            case NamedRendezvous():
                yield from _meet_by_name(op, event, partition)
            case Rendezvous(RendezvousScope.CLUSTER):
                yield from _meet_cluster(op, event, partition)
            case Initialize() | Invalidate():
                _set_up(op, event, partition)
            case Arrive() if partition.holds(event.pred):
                _arrive(op, event, partition)
            case Wait(engine, _, token) if token is not None:
                for actor in partition.actors:
                    actor.wait_for(engine, partition.integer(token))
            case _:
                partition.perform(event)


def conclude(op: Operation, partition: Partition) -> None:
    """For a handler that has made the op's accesses: the commits, waits and arrivals that follow them."""
    stalled = next(perform(op, partition.program.lowering.events[op], partition), None)
    assert stalled is None


def _places(op: Operation, view: View, ctas: int) -> list[tuple[int, int]]:
    """Per CTA, where its barrier is. CTAs that hold the same element may share the lowest one's."""
    view.require_inside(op)
    table = view.window.table(ctas)
    elements = (table != ABSENT).argmax(axis=1).tolist()
    owners = map(elements.index, elements) if ctas > 1 and shares_barriers(op) else range(ctas)
    return [(owner, view.base + int(table[cta, elements[cta]])) for cta, owner in enumerate(owners)]


def barriers_of(op: Operation, name: SSAValue | View, partition: Partition) -> list[Mbarrier]:
    """The barrier that each CTA uses."""
    view = name if isinstance(name, View) else partition.view(name)
    try:
        return [view.buffer.barriers[place] for place in _places(op, view, partition.program.ctas)]
    except KeyError:
        if isinstance(view.buffer.op, tt.FuncOp):
            raise Unsupported("a barrier that the function's caller initialises") from None
        message = f"{op.name} uses a barrier that is not initialised"
        fault = Fault(FaultKind.BARRIER_MISUSE, op, message, view.buffer.op, "it is allocated here")
        raise Halt(fault) from None


def write_with_barrier(
    op: Operation,
    partition: Partition,
    view: View,
    value: Value,
    barrier: SSAValue | View,
    *,
    registers: LinearLayout | None = None,
    multicast_bits: int = 0,
) -> None:
    """An asynchronous write whose bytes count toward the barrier of the CTA that receives them."""
    view.require_inside(op)
    barriers = barriers_of(op, barrier, partition)
    parts = legs(view.window, partition.program.ctas, registers, True)
    parts = [replace(leg, actor=leg.actor & ~multicast_bits) for leg in parts]
    engine = next(
        event.engine for event in partition.program.lowering.events[op] if isinstance(event, Access)
    )
    partition.use_tensor_map(op, engine, barriers[0].phase_end())
    access = partition.access(op, engine, lambda leg: barriers[leg.owner].phase_end())
    access.write_legs(view.buffer, view.base, parts, value)
    for leg in parts:
        issuer = partition.actors[leg.actor]
        barriers[leg.owner].deliver(op, engine, issuer.release(), leg.footprint.bit_count())


def _set_up(op: Operation, event: Initialize | Invalidate, partition: Partition) -> None:
    buffer = (view := partition.view(event.barrier)).buffer
    for place in (places := _places(op, view, partition.program.ctas)):
        if live := buffer.barriers.pop(place, None):
            buffer.invalidated[place] = live
        if isinstance(event, Initialize):
            earlier = buffer.invalidated.pop(place, None)
            for incident in earlier.unfinished_signals(op, partition.actors[place[0]]) if earlier else ():
                message = (
                    f"{op.name} initialises a barrier again that a {incident.engine.value} may still signal"
                )
                note = "this op may still be in flight"
                partition.log.report(Fault(FaultKind.BARRIER_MISUSE, op, message, incident.other, note))
            buffer.barriers[place] = Mbarrier(op, event.count * places.count(place))


def _arrive(op: Operation, event: Arrive, partition: Partition) -> None:
    view, peers = partition.view(event.barrier), partition.program.peers
    own = {actor.cta: barrier for actor, barrier in zip(partition.actors, barriers_of(op, view, partition))}

    def barrier_in(cta: int) -> Mbarrier:
        return (
            barriers_of(op, peers.view_in(view, cta), partition)[0] if peers and cta not in own else own[cta]
        )

    for cta in own:
        if route := route_of(op, cta, len(partition.program.cluster_ranks)):
            issuers = [each for each in partition.actors if each.cta in route.writes]
            _halt_on(op, arrive(op, event, issuers, map(barrier_in, route.signals)))


def _halt_on(op: Operation, refusal: RefusedArrival | None) -> None:
    if refusal:
        message = f"{op.name} arrives {refusal.arrivals} times on a barrier whose {refusal.barrier.state()}"
        note = "it was last signalled here"
        raise Halt(Fault(FaultKind.BARRIER_MISUSE, op, message, refusal.barrier.last_op, note))


def _await_phase(op: Operation, event: AwaitPhase, partition: Partition) -> Generator[Stalled]:
    parity = partition.integer(event.parity)

    def deadlock(stuck: Mbarrier, actor: Actor) -> Fault:
        message = f"this wait for parity {parity % 2} can never complete: the barrier's {stuck.state()}"
        if (done := stuck.phase) and stuck.unawaited_phases(actor):
            message += f"; phase {done - 1}, which is not yet waited for, has parity {(done - 1) % 2}"
        note = "this op was the last to change the barrier"
        return Fault(FaultKind.DEADLOCK, op, message, stuck.last_op, note)

    for actor, barrier in zip(partition.actors, barriers_of(op, event.barrier, partition)):
        while not barrier.lets_through(parity):
            yield Stalled(partial(barrier.lets_through, parity), partial(deadlock, barrier, actor))
        barrier.pass_wait(actor)
        if surplus := barrier.surplus_bytes():
            message = f"the phase that {op.name} waits for ends early: {surplus.detail}"
            raise Halt(Fault(FaultKind.BARRIER_MISUSE, op, message, surplus.op, "the bytes are counted here"))


def _meet_by_name(op: Operation, event: NamedRendezvous, partition: Partition) -> Generator[Stalled]:
    """fbtriton's numbered barriers count threads as an mbarrier counts arrivals."""
    name, threads = partition.integer(event.name), partition.integer(event.threads)
    known = partition.program.named_barriers
    barriers = known.setdefault((name, threads), [HardwareBarrier(op, threads) for _ in partition.actors])
    # If fewer threads meet than the partition has, its warps pass in groups that do not see each other.
    in_groups = 0 < threads < partition.warps * WARP_LANES
    if not in_groups and barriers[0].may_be_lapped_by(first := partition.actors[0]):
        message = f"{op.name} may arrive again before the other warps have joined its last arrival"
        last = barriers[0].last_arrivals[first].op
        partition.log.report(
            Fault(FaultKind.BARRIER_MISUSE, op, message, last, "that arrival", Severity.WARNING)
        )
    for warps in [1] * partition.warps if in_groups else [partition.warps]:
        for actor, barrier in zip(partition.actors, barriers):
            _halt_on(op, barrier.enter(op, actor, warps * WARP_LANES, together=not in_groups))

    def deadlock() -> Fault:
        message = f"this wait can never complete: the barrier's {barriers[0].state()}"
        return Fault(FaultKind.DEADLOCK, op, message)

    for actor, barrier in zip(partition.actors, barriers) if event.waits else ():
        yield from (Stalled(ready, deadlock) for ready in barrier.wait(actor))


def _meet_cluster(op: Operation, event: Rendezvous, partition: Partition) -> Generator[Stalled]:
    """CTAs that step together have a barrier for each partition. Peers share one among all."""
    program, actors = partition.program, partition.actors
    if program.peers:
        barrier, share = program.peers.barrier, WHOLE_CTA // program.partitions
    else:
        barrier, share = program.cluster_barriers.setdefault(partition, HardwareBarrier(op, len(actors))), 1
    if event.arrives and actors[0] in barrier.arrived_in:
        message = "the CTA arrives at the cluster barrier again before it has waited"
        partition.log.report(Fault(FaultKind.BARRIER_MISUSE, op, message))
    elif event.arrives:
        for actor in actors:
            barrier.enter(op, actor, share, relaxed=event.relaxed)

    def deadlock() -> Fault:
        message = "this wait can never complete: not every warp of the cluster arrives at its barrier"
        return Fault(FaultKind.DEADLOCK, op, message, barrier.last_op, "the last arrival is here")

    for actor in actors if event.waits else ():
        yield from (Stalled(ready, deadlock, on_whole_cluster=True) for ready in barrier.wait(actor))
        actor.perform(Rendezvous())
