"""Builds a function's graph of steps."""

from __future__ import annotations

from xdsl.ir import Operation, Region, SSAValue
from xdsl.traits import IsTerminator

from tritonlite.analysis.memory.views import is_view
from tritonlite.analysis.tmem.buffers import Buffers, is_allocation
from tritonlite.analysis.tmem.completion import Completion, commits_among, condition
from tritonlite.analysis.tmem.problem import union
from tritonlite.analysis.tmem.sizes import in_tmem
from tritonlite.analysis.tmem.steps import TmemActor, TmemStep
from tritonlite.dialects import arith, scf, ttg, ttng
from tritonlite.dialects.enums import BarrierSpace
from tritonlite.dialects.events import Access, AwaitPhase, Engine, Event, Free, Rendezvous
from tritonlite.dialects.traits import class_has, events_of
from tritonlite.ir.nesting import LOOP, ancestors
from tritonlite.sync.paths import Passing, Paths
from tritonlite.sync.running_mmas import Sync
from tritonlite.syntax.rules import int_of

# By name, since most modules import neither of the dialects ub and tlx.
_ONLY_NAMES = {"arith.select", "ub.poison", "tlx.storage_alias_local_alloc", "tlx.reuse_group"}
_FILLS = ttng.TMEMStoreOp | ttng.TMEMCopyOp
_KNOWN_CONTROL = scf.ForOp | scf.WhileOp | scf.IfOp | ttg.WarpSpecializeOp | ttg.MaskOp


def _synchronizes(events: tuple[Event, ...]) -> bool:
    return (
        events == (Rendezvous(),)
        or any(commits_among(events))
        or any(isinstance(event, AwaitPhase) for event in events)
    )


class TmemProgram(Paths[TmemStep]):
    def __init__(self, buffers: Buffers) -> None:
        self.teams: list[tuple[range, ...]] = []
        """For each `warp_specialize`, the steps of each region that runs beside the others."""
        self.opaque: list[Operation] = []
        """Ops that take or make a TMEM descriptor, and whose use of it we cannot see."""
        self._buffers, self._completion = buffers, Completion(buffers)
        syncs = (op for op in buffers.ops if (events := events_of(op)) and _synchronizes(events))
        acting = (*syncs, *buffers.users, *buffers.index_of)
        relevant = {each for op in acting for each in (op, *ancestors(op))}
        super().__init__(buffers.function, relevant.__contains__, self._step)

    def start(self, region: Region, exits: list[int]) -> list[int]:
        """Only a block that a branch may lead to needs a step."""
        return super().start(region, exits) if len(region.blocks) > 1 else exits

    def through(self, op: Operation, head: list[int]) -> list[int]:
        if isinstance(op, ttg.WarpSpecializeOp):
            return self._team(op, head)
        exits = super().through(op, head)
        if isinstance(op, LOOP):
            self.points[head[0]].proven = Sync(iterates=op)
        else:
            # The wait after a pipelined loop is under the condition that the loop ran.
            inside = (signal for step in self.points[head[0] :] for signal in step.presumed.awaits)
            self.points[-1].presumed = Sync(awaits=tuple(inside))
        return exits

    def _team(self, op: ttg.WarpSpecializeOp, head: list[int]) -> list[int]:
        """A buffer from outside may be touched by any region at any time, so it is live all through."""
        fork = self.add(TmemStep(op, Passing.BLOCK, actor=TmemActor.BARRIER), head)
        spans: list[range] = []
        leaving: list[int] = []
        for region in (op.default_region, *op.partition_regions):
            start = len(self.points)
            leaving += self.region(region, fork)
            spans.append(range(start, len(self.points)))
        self.teams.append(tuple(spans))
        inside = self.points[fork[0] :]
        local = union(step.allocates for step in inside)
        for step in inside:
            step.overwrites &= local
        self.points[head[0]].writes = outer = union(step.reads | step.writes for step in inside) & ~local
        join = self.add(TmemStep(op, Passing.END, reads=outer, presumed=Sync(drains=True)), leaving)
        return self.add(TmemStep(op, Passing.END, actor=TmemActor.BARRIER), join)

    def _mask(self, *values: SSAValue) -> int:
        return union(map(self._buffers.mask, values))

    def _step(self, op: Operation, passing: Passing) -> TmemStep:
        if passing is Passing.BLOCK:
            return TmemStep(op, passing, proven=Sync(iterates=self._buffers.function))
        if passing is Passing.END:
            return TmemStep(op, passing)
        step, events = TmemStep(op, passing, mentions=self._mask(*op.operands, *op.results)), events_of(op)
        accesses = [event for event in events if isinstance(event, Access) and in_tmem(event.buffer.type)]
        if op.regions:
            self.opaque += [op] * (not isinstance(op, _KNOWN_CONTROL))
        elif is_allocation(op):
            step.allocates = 1 << self._buffers.index_of[op]
            if op.operands:
                step.actor, step.writes = TmemActor.WARPS, step.allocates
            step.mentions = step.writes
        elif events == (Rendezvous(),):
            spaces = int_of(op.addr_space) if isinstance(op, ttg.BarrierOp) else BarrierSpace.LOCAL
            step.actor = TmemActor.BARRIER if spaces & BarrierSpace.LOCAL else TmemActor.NOBODY
        elif (accesses or _synchronizes(events)) and not any(in_tmem(each.type) for each in op.results):
            self._add_accesses(step, accesses)
            step.proven, step.presumed = self._completion.of(op, events, accesses)
        elif any(isinstance(event, Free) for event in events):
            step.mentions = 0
        elif op.name == "tt.return" or not (
            is_view(op) or op.name in _ONLY_NAMES or class_has(op.__class__, IsTerminator)
        ):
            self.opaque.append(op)
            step.reads = step.writes = step.mentions
        return step

    def _add_accesses(self, step: TmemStep, accesses: list[Access]) -> None:
        op = step.op
        is_fresh = isinstance(op, ttng.AnyGen5MMA) and arith.constant_value(op.use_d) == 0
        for access in accesses:
            step.actor = TmemActor.WARPS if access.engine is Engine.THREADS else TmemActor.TENSOR_CORE
            if access.writes:
                step.writes |= self._mask(access.buffer)
                if (is_fresh or isinstance(op, _FILLS)) and not condition(getattr(op, "pred", None)):
                    step.overwrites |= self._buffers.whole(access.buffer)
            else:
                step.reads |= self._mask(access.buffer)
        if is_fresh and isinstance(op, ttng.AnyGen5MMA):
            step.reads = self._mask(op.a, *op.scales)
