"""mbarriers, named barriers and cluster barriers."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import filterfalse

from xdsl.ir import Operation, SSAValue

from tritonlite.dialects import gpu, nvvm, tt, ttg, ttng
from tritonlite.dialects.events import Access, Arrive
from tritonlite.execute.addressing import ABSENT, WARP_LANES, legs
from tritonlite.execute.errors import Unsupported
from tritonlite.execute.faults import Fault, FaultKind, Halt
from tritonlite.execute.interpreter import executes, executes_in_steps
from tritonlite.execute.local_memory import View
from tritonlite.execute.state import Partition, Stalled, Steps
from tritonlite.execute.values import Value
from tritonlite.layout.linear import LinearLayout
from tritonlite.sync.clocks import Clock
from tritonlite.sync.mbarrier import Mbarrier
from tritonlite.sync.routes import route_of, shares_barriers
from tritonlite.syntax.rules import int_of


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
    partition.read_tensor_map(op, engine, barriers[0].phase_end())
    access = partition.access(op, engine, lambda leg: barriers[leg.owner].phase_end())
    access.write_legs(view.buffer, view.base, parts, value)
    for leg in parts:
        issuer = partition.actors[leg.actor]
        barriers[leg.owner].deliver(op, engine, issuer.release(), leg.footprint.bit_count())


def arrive_on(
    barrier: Mbarrier, op: Operation, clock: Clock, count: int = 1, expects_bytes: int | None = None
) -> None:
    if barrier.arrive(op, clock, count, expects_bytes):
        message = f"{op.name} arrives {count} times on a barrier whose {barrier.state()}"
        raise Halt(
            Fault(FaultKind.BARRIER_MISUSE, op, message, barrier.last_op, "it was last signalled here")
        )


@executes(
    gpu.BarrierOp,
    nvvm.Barrier0Op,
    ttg.BarrierOp,
    ttg.LocalBarrierOp,
    ttg.AsyncCommitGroupOp,
    ttg.AsyncWaitOp,
    ttng.FenceAsyncSharedOp,
    ttng.FenceMBarrierInitReleaseClusterOp,
    ttng.FenceOp,
)
def synchronize(op: Operation, partition: Partition) -> None:
    """Their events say all. Only a wait's count reaches the hardware; its tokens are for the compiler."""
    partition.synchronize(op)


@executes(ttng.InitBarrierOp)
def initialise(op: ttng.InitBarrierOp, partition: Partition) -> None:
    view = partition.view(op.alloc)
    places = _places(op, view, partition.program.ctas)
    for place in places:
        earlier = view.buffer.invalidated.pop(place, None) or view.buffer.barriers.get(place)
        for incident in earlier.unfinished_signals(op, partition.actors[place[0]]) if earlier else ():
            message = f"{op.name} initialises a barrier again that a {incident.engine.value} may still signal"
            note = "this op may still be in flight"
            partition.log.report(Fault(FaultKind.BARRIER_MISUSE, op, message, incident.other, note))
        view.buffer.barriers[place] = Mbarrier(op, int_of(op.count) * places.count(place))


@executes(ttng.InvalBarrierOp)
def invalidate(op: ttng.InvalBarrierOp, partition: Partition) -> None:
    view = partition.view(op.alloc)
    for place in _places(op, view, partition.program.ctas):
        if barrier := view.buffer.barriers.pop(place, None):
            view.buffer.invalidated[place] = barrier


@executes(ttng.BarrierExpectOp, ttng.ArriveBarrierOp, ttng.AsyncCopyMbarrierArriveOp)
def arrive(op: Operation, partition: Partition) -> None:
    (event,) = partition.program.lowering.events[op]
    assert isinstance(event, Arrive)
    if not partition.holds(getattr(op, "pred", None)):
        return
    count = event.count * (partition.warps * WARP_LANES if event.per_thread else 1)
    barriers = barriers_of(op, event.barrier, partition)
    for cta, actor in enumerate(partition.actors):
        if route := route_of(op, cta, len(barriers)):
            clock = actor.release(by_every_thread=event.per_thread, after=event.after)
            for target in route.signals:
                arrive_on(barriers[target], op, clock, count, event.expects_bytes)
                if event.after is not None:
                    barriers[target].signal_later(op, event.after, actor.last_issued(event.after))


@executes(ttng.AsyncSharedStoreOp)
def async_shared_store(op: ttng.AsyncSharedStoreOp, partition: Partition) -> None:
    view, value = partition.view(op.dst), partition.value(op.src)
    write_with_barrier(op, partition, view, value, op.mbarrier, registers=partition.registers(op.src))


@executes_in_steps(ttng.WaitBarrierOp)
def wait(op: ttng.WaitBarrierOp, partition: Partition) -> Steps:
    if not partition.holds(op.pred):
        return ()
    parity, barriers = partition.integer(op.phase), barriers_of(op, op.alloc, partition)

    def deadlock(stuck: Mbarrier) -> Fault:
        message = f"this wait for parity {parity % 2} can never complete: the barrier's {stuck.state()}"
        if (done := stuck.phase) and stuck.unawaited_phases(partition.actors[barriers.index(stuck)]):
            message += f"; phase {done - 1}, which is not yet waited for, has parity {(done - 1) % 2}"
        note = "this op was the last to change the barrier"
        return Fault(FaultKind.DEADLOCK, op, message, stuck.last_op, note)

    yield from _stall(barriers, lambda barrier: barrier.lets_through(parity), deadlock)
    for actor, barrier in zip(partition.actors, barriers):
        barrier.pass_wait(actor)
        if surplus := barrier.surplus_bytes():
            message = f"the phase that {op.name} waits for ends early: {surplus.detail}"
            raise Halt(Fault(FaultKind.BARRIER_MISUSE, op, message, surplus.op, "the bytes are counted here"))
    return ()


@executes_in_steps(ttng.NamedBarrierArriveOp, ttng.NamedBarrierWaitOp)
def meet(op: ttng.NamedBarrierArriveOp | ttng.NamedBarrierWaitOp, partition: Partition) -> Steps:
    """fbtriton's numbered barriers count threads as an mbarrier counts arrivals, and a wait also arrives."""
    number, threads = partition.integer(op.bar), partition.integer(op.num_threads)
    known = partition.program.named_barriers
    barriers = known.setdefault((number, threads), [Mbarrier(op, threads) for _ in partition.actors])
    # If fewer threads meet than the partition has, its warps pass in groups that do not see each other.
    in_groups = 0 < threads < partition.warps * WARP_LANES
    phase = 0
    for warps in [1] * partition.warps if in_groups else [partition.warps]:
        phase = barriers[0].phase
        for actor, barrier in zip(partition.actors, barriers):
            arrive_on(barrier, op, actor.release(by_every_thread=not in_groups), warps * WARP_LANES)
    if isinstance(op, ttng.NamedBarrierArriveOp):
        return ()

    def deadlock(stuck: Mbarrier) -> Fault:
        return Fault(FaultKind.DEADLOCK, op, f"this wait can never complete: the barrier's {stuck.state()}")

    yield from _stall(barriers, lambda barrier: barrier.phase > phase, deadlock)
    for actor, barrier in zip(partition.actors, barriers):
        actor.acquire(barrier.published)
    return ()


def _stall(
    barriers: Sequence[Mbarrier],
    is_open: Callable[[Mbarrier], bool],
    deadlock: Callable[[Mbarrier], Fault],
) -> Iterator[Stalled]:
    while not all(map(is_open, barriers)):
        yield Stalled(
            lambda: all(map(is_open, barriers)), lambda: deadlock(next(filterfalse(is_open, barriers)))
        )
