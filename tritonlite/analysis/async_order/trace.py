"""Runs a function's skeleton for one launch, with its CTAs and their partitions taking turns."""

from __future__ import annotations

from collections import Counter
from collections.abc import Generator, Sequence
from itertools import count
from typing import NamedTuple

from xdsl.dialects.builtin import UnregisteredOp
from xdsl.ir import Block, Operation, Region, SSAValue

from tritonlite.analysis.async_order.actions import CtaState, Held
from tritonlite.analysis.async_order.gaps import NO_STEP, Gap, TraceEnds
from tritonlite.analysis.async_order.launches import Inputs
from tritonlite.analysis.async_order.repeats import Entry, Repeats
from tritonlite.analysis.async_order.skeleton import STRUCTURED, Skeleton
from tritonlite.analysis.async_order.unknowns import Unknowns
from tritonlite.analysis.memory.views import is_view
from tritonlite.dialects import arith, cf, scf, ttg, ttng
from tritonlite.dialects.events import AwaitPhase, Event, NamedRendezvous, Rendezvous, RendezvousScope
from tritonlite.dialects.tt.descriptors import CreateTensormapOp
from tritonlite.dialects.tt.memory import AtomicOp
from tritonlite.dialects.types import MemDescType
from tritonlite.ir.target import warps_at
from tritonlite.sync.clocks import Actor, meet
from tritonlite.sync.hazards import Hazard, Incident
from tritonlite.sync.lowering import MAY_USE_SCRATCH
from tritonlite.sync.mbarrier import HardwareBarrier, Mbarrier
from tritonlite.sync.meetings import meets_at_exit
from tritonlite.sync.routes import sharing_bits
from tritonlite.syntax.rules import ints_of

_MAY_TAKE_MEMORY = MAY_USE_SCRATCH | AtomicOp | CreateTensormapOp
_BASE_STEPS = 20_000
_STEPS_PER_OP = 20
_LONG_LOOP, _LONG_LOOP_OF_A_PARTITION = 32, 132
"""Trips up to which none is skipped."""
_COMMON_STRIDE, _KEPT_TRIPS = 48, 37
"""Partners stay in step only if they skip equally many trips, so each skips whole strides. A peeled loop is a
trip shorter than its partner, so that number does not change near a round count of trips."""


class _Blocked(NamedTuple):
    op: Operation
    actor: Actor
    barrier: Mbarrier
    parity: int | None = None
    """For an mbarrier."""


_Running = Generator[_Blocked | None, None, list[Held]]
"""It yields None while it waits for its partitions."""


class Trace:
    """Times count the ops that have run."""

    def __init__(self, skeleton: Skeleton, inputs: Inputs) -> None:
        self.skeleton, self.unknowns = skeleton, Unknowns(skeleton, inputs)
        self.tiles, self.time = inputs.tiles, 0
        self.first_run: dict[Operation | Block, int] = {}
        self.last_run: dict[Operation, int] = {}
        self.most_trips = Counter[Operation]()
        self.first_skip: dict[Operation | Block, int] = {}
        self.teaching = set[Operation]()
        """Of the watched ops, those from which their warps learnt something."""
        self.incidents: list[tuple[Incident, int]] = []
        self.gaps: list[Gap] = []
        self.skipped_apart: Operation | None = None
        """A loop of which one partition skipped trips, perhaps other ones than its partners did."""
        self.last_op: Operation = skeleton.function
        self.is_too_long = False
        self.stopped = False
        """It ended before the kernel did."""
        self.running: dict[_Running, list[Held] | None] = {}
        """Each partition that has started, with its results once it has ended."""
        self.cluster_barriers: dict[Operation | None, HardwareBarrier] = {}
        """One outside the partitions, and one for those of each `warp_specialize`."""
        self._limit = (_BASE_STEPS + _STEPS_PER_OP * len(skeleton.kept)) * skeleton.ctas
        self._ctas: list[CtaState] = []
        try:
            self._launch()
        except TraceEnds as end:
            self.stopped = True
            if isinstance(end.cause, Incident) and self.skipped_apart is not None:
                self.is_too_long = True
                end.cause = Gap(
                    self.skipped_apart, "this loop is too long to follow in step with its partners"
                )
            self.report(end.cause)
        self.final_barriers = {root for cta in self._ctas for root in cta.latest_barriers.values()}

    def _launch(self) -> None:
        for rank in range(self.skeleton.ctas):
            self._ctas.append(cta := CtaState(self.skeleton, self._ctas, self.report))
            self.running[_Walker(self, cta, Actor(warps_at(self.skeleton.function), rank)).kernel()] = None
        # Each runs until it blocks, round and round. If none can go on, the kernel hangs.
        while unfinished := [steps for steps, results in self.running.items() if results is None]:
            started, blocked = self.time, list[_Blocked | None]()
            for steps in unfinished:
                try:
                    blocked.append(next(steps))
                except StopIteration as end:
                    self.running[steps] = end.value
                    self.tick()
            if self.time == started:
                raise TraceEnds(self._hang([wait for wait in blocked if wait]))
        for cta in () if meets_at_exit(self.skeleton.function) else self._ctas:
            cta.check_visits()

    def _hang(self, blocked: Sequence[_Blocked]) -> Incident:
        for wait in blocked:
            # Bytes that come from another CTA are no surprise. What is missing then is the arrival.
            if (wait.barrier.arrived or len(self._ctas) == 1) and (wrong_bytes := wait.barrier.wrong_bytes()):
                return wrong_bytes
        # A barrier that lacks only some of its arrivals is more likely the cause than one that waits on it.
        op, actor, barrier, parity = max(
            blocked, key=lambda wait: (wait.parity is not None, wait.barrier.arrived)
        )
        arrivals = f"gets {barrier.arrived} of its {barrier.count} arrivals"
        if parity is None:
            return Incident(Hazard.NEVER_COMPLETES, op, detail=f"the barrier {arrivals}")
        detail = (
            f"it waits for parity {parity & 1}, which is phase {barrier.phase}, and that phase {arrivals}"
        )
        detail += f" in CTA {actor.cta}" * (len(self._ctas) > 1)
        lapped = barrier.unawaited_phases(actor) > 1
        return Incident(Hazard.NEVER_COMPLETES, op, barrier.init, detail=detail, timing=lapped)

    def report(self, found: Incident | Gap) -> None:
        if isinstance(found, Gap):
            self.gaps.append(found)
        else:
            self.incidents.append((found, self.time))

    def tick(self) -> None:
        self.time += 1
        if self.time > self._limit:
            self.is_too_long = True
            raise TraceEnds(Gap(self.last_op, f"the trace has used up its {self._limit} steps"))

    def skip(self, *skipped: Operation | Block) -> None:
        for part in skipped:
            self.first_skip.setdefault(part, self.time)


class _Walker:
    """Follows the control flow of one partition of one CTA."""

    def __init__(self, trace: Trace, cta: CtaState, actor: Actor) -> None:
        self._trace, self._skeleton, self._cta, self._actor = trace, trace.skeleton, cta, actor
        self._log: list[Entry] | None = None
        """In a long loop."""
        self._team: ttg.WarpSpecializeOp | None = None

    def kernel(self) -> _Running:
        skeleton = self._skeleton
        arguments: list[Held] = [
            skeleton.whole(value)
            if isinstance(value.type, MemDescType)
            else self._trace.unknowns.argument(value)
            for value in skeleton.function.arguments
        ]
        yield from self.region(skeleton.function.body, arguments)
        self._cta.leave(skeleton.function, self._actor)
        return []

    def _held(self, values: Sequence[SSAValue]) -> list[Held]:
        return list(map(self._cta.values.get, values))

    def region(self, region: Region, arguments: list[Held]) -> _Running:
        """Gives what the region's last terminator holds."""
        trace, cta, skeleton = self._trace, self._cta, self._skeleton
        before, after, block = skeleton.lowering.before, skeleton.lowering.after, region.first_block
        while block is not None and (last := block.last_op) is not None:
            trace.tick()
            trace.first_run.setdefault(block, trace.time)
            cta.values.update(zip(block.args, arguments))
            for op in skeleton.ops_of(block):
                trace.tick()
                if self._log is not None:
                    self._log.append((op, self._integers(op)))
                if evaluate := skeleton.evaluators.get(op):
                    cta.values[op.results[0]] = evaluate([cta.number(value, 0) for value in op.operands])
                elif isinstance(op, STRUCTURED):
                    outputs = yield from self._structure(op)
                    cta.values.update(zip(op.results, outputs))
                else:
                    if op in before:
                        yield from self._added(op, before[op])
                    known = op in skeleton.watched and self._actor.knowledge()
                    if self._begin(op) and op in skeleton.blocking:
                        yield from self._block(op, skeleton.blocking[op])
                    if known and known != self._actor.knowledge():
                        trace.teaching.add(op)
                    if op in after:
                        yield from self._added(op, after[op])
            if isinstance(last, cf.CondBranchOp):
                taken = bool(cta.number(last.condition))
                trace.skip(last.false_dest if taken else last.true_dest)
                block = last.true_dest if taken else last.false_dest
                arguments = self._held(last.true_operands if taken else last.false_operands)
            elif isinstance(last, cf.BranchOp):
                block, arguments = last.dest, self._held(last.operands)
            else:
                return self._held(last.operands)
        return []

    def _added(self, op: Operation, events: Sequence[Event]) -> Generator[_Blocked]:
        for event in events:
            if isinstance(event, Rendezvous) and event.scope is RendezvousScope.CLUSTER:
                yield from self._block(op, event)
            else:
                self._actor.perform(event)

    def _integers(self, op: Operation) -> list[int]:
        """Those that decide what the op computes or does."""
        number = self._cta.number
        if op in self._skeleton.evaluators:
            return [number(value, 0) for value in op.operands]
        if isinstance(op, scf.ForOp):
            return [number(op.upper_bound) - number(op.lower_bound), number(op.step)]
        wait = self._skeleton.blocking.get(op)
        parity = wait.parity if isinstance(wait, AwaitPhase) else None
        return [number(value) & 1 if value is parity else number(value) for value in self._skeleton.kept[op]]

    def _begin(self, op: Operation) -> bool:
        """Performs the op, all but what blocks. False if its predicate is off."""
        trace, cta, skeleton = self._trace, self._cta, self._skeleton
        if is_view(op):
            source = cta.place(op.operands[0])
            cta.values[op.results[0]] = source and source.through(op, lambda index: cta.number(index, -1))
            return False
        if not cta.number(skeleton.predicates.get(op)):
            trace.skip(op)
            return False
        if op.regions and any(
            block in skeleton.synchronizing for each in op.regions for block in each.blocks
        ):
            raise TraceEnds(Gap(op, f"the regions of '{op.name}' synchronize, and are not followed"))
        trace.first_run.setdefault(op, trace.time)
        trace.last_run[op], trace.last_op = trace.time, op
        if isinstance(op, arith.SelectOp):
            # Triton turns a select of whole tensors into a branch, so this reads no accumulator.
            chosen = op.true_value if cta.number(op.operands[0]) else op.false_value
            cta.values[op.results[0]] = cta.values.get(chosen)
            return False
        if op in skeleton.dot_waits:
            cta.values.update(zip(op.results, self._held(op.operands)))
        elif skeleton.accumulators and not isinstance(op, UnregisteredOp):  # that may be their wait
            is_dot = isinstance(op, ttng.WarpGroupDotOp)
            cta.read_accumulators(op, op.operands[:1] if is_dot else op.operands, self._actor)
        if isinstance(op, _MAY_TAKE_MEMORY):
            cta.take_memory(op, self._actor)
        if events := skeleton.events.get(op):
            cta.perform(op, events, self._actor)
        for value in op.results:
            if value in skeleton.inputs:
                cta.values[value] = trace.unknowns.result(op, value, cta, trace.time)
        return True

    def _block(self, op: Operation, event: Event) -> Generator[_Blocked]:
        trace, cta, actor = self._trace, self._cta, self._actor
        match event:
            case AwaitPhase(name, parity) if self._skeleton.ctas == 1 or not cta.rank & sharing_bits(name):
                parity = cta.number(parity, 0)
                barrier = cta.barrier(op, name, actor, cta.rank)
                if cta.is_unseen(cta.latest_barriers[actor]):
                    return self._pass_unseen(op, barrier)
                while not barrier.lets_through(parity):
                    yield _Blocked(op, actor, barrier, parity)
                    barrier = cta.barrier(op, name, actor, cta.rank)
                barrier.pass_wait(actor)
                if surplus := barrier.surplus_bytes():
                    raise TraceEnds(surplus)
            case NamedRendezvous(waits=waits):
                barrier = cta.arrive_by_name(op, event, actor)
                if waits:
                    yield from (_Blocked(op, actor, barrier) for _ in barrier.wait(actor))
            case Rendezvous(RendezvousScope.CLUSTER, arrives, waits, relaxed):
                if (team := self._team) not in trace.cluster_barriers:
                    trace.cluster_barriers[team] = HardwareBarrier(op, self._skeleton.cluster_members(team))
                barrier = trace.cluster_barriers[team]
                if arrives:
                    barrier.enter(op, actor, 1, relaxed=relaxed)
                if waits:
                    yield from (_Blocked(op, actor, barrier) for _ in barrier.wait(actor))
                    actor.perform(Rendezvous())
            case _:
                pass
        return trace.tick()

    def _pass_unseen(self, op: Operation, barrier: Mbarrier) -> None:
        gap = Gap(op, "ops that are not followed signal this barrier")
        if self._cta.specialized:
            raise TraceEnds(gap)
        self._trace.gaps.append(gap)
        self._actor.acquire(barrier.gathered)

    def _structure(self, op: STRUCTURED) -> _Running:
        match op:
            case scf.ForOp():
                return self._for(op)
            case scf.WhileOp():
                return self._while(op)
            case ttg.WarpSpecializeOp():
                return self._specialize(op)
            case _:
                return self._if(op)

    def _for(self, op: scf.ForOp) -> _Running:
        trace = self._trace
        start, end, step = (self._cta.number(value) for value in op.operands[:3])
        if step <= 0:
            raise TraceEnds(Gap(op, NO_STEP))
        trace.skip(op.body.block)
        carried = self._held(op.init_args)
        counters = range(start, end, step)
        trace.most_trips[op] = max(trace.most_trips[op], len(counters))
        has_partners = self._cta.specialized or self._skeleton.ctas > 1
        if len(counters) <= (_LONG_LOOP_OF_A_PARTITION if has_partners else _LONG_LOOP):
            for counter in counters:
                carried = yield from self.region(op.body, [counter, *carried])
            return carried
        outer = self._log
        self._log = [] if outer is None else outer
        repeats = Repeats(self._log, carried)
        stride, kept = 1, 0
        if has_partners:
            stride, kept = _COMMON_STRIDE, (len(counters) - _KEPT_TRIPS) % _COMMON_STRIDE + _KEPT_TRIPS
        skippable = len(counters) - kept
        while counters:
            carried = yield from self.region(op.body, [counters[0], *carried])
            skipped, carried = repeats.skip(carried, min(skippable, len(counters) - 1), stride)
            counters, skippable = counters[1 + skipped :], skippable - skipped
            if skipped and has_partners:
                trace.skipped_apart = op
        self._log = outer
        return carried

    def _if(self, op: scf.IfOp | ttg.MaskOp) -> _Running:
        self._trace.skip(*(block for region in op.regions for block in region.blocks))
        taken = op.regions[:1] if self._cta.number(op.operands[0]) else op.regions[1:]
        return (yield from self.region(taken[0], [])) if taken else [None] * len(op.results)

    def _while(self, op: scf.WhileOp) -> _Running:
        self._trace.skip(op.after.block)
        carried = self._held(op.operands)
        for trips in count():
            self._trace.most_trips[op] = max(self._trace.most_trips[op], trips)
            again, *carried = yield from self.region(op.before, carried)
            if not again:
                break
            carried = yield from self.region(op.after, carried)
        return carried

    def _specialize(self, op: ttg.WarpSpecializeOp) -> _Running:
        cta, running = self._cta, self._trace.running
        if cta.specialized:
            raise TraceEnds(Gap(op, "partitions inside a partition are not followed"))
        cta.take_memory(op, self._actor)
        self._actor.perform(Rendezvous())
        actors = [Actor(warps, cta.rank, self._actor) for warps in ints_of(op.partition_num_warps)]
        workers: list[_Running] = []
        for region, actor in zip(op.partition_regions, actors):
            walker = _Walker(self._trace, cta, actor)
            walker._team = op
            workers.append(walker.region(region, self._held(op.operands)))
        running.update(dict.fromkeys(workers))
        cta.specialized, self._team = True, op
        results = yield from self.region(op.default_region, [])
        while any(running[steps] is None for steps in workers):
            yield None
        cta.specialized, self._team = False, None
        self._trace.tick()
        meet([self._actor, *actors])
        return results
