"""Builds a function's graph of steps."""

from __future__ import annotations

from typing import NamedTuple

from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.traits import IsTerminator

from tritonlite.analysis.memory.views import is_view
from tritonlite.analysis.tmem.buffers import Buffers, is_allocation
from tritonlite.analysis.tmem.completion import Completion, condition
from tritonlite.analysis.tmem.problem import union
from tritonlite.analysis.tmem.steps import TmemActor, TmemStep
from tritonlite.dialects import arith, scf, ttg, ttng
from tritonlite.dialects.enums import BarrierSpace
from tritonlite.dialects.events import Rendezvous
from tritonlite.dialects.traits import class_has, events_of
from tritonlite.ir.nesting import ancestors
from tritonlite.release.tmem import WAITS_FOR_PLAIN_MMA
from tritonlite.sync.running_mmas import Sync
from tritonlite.syntax.rules import int_of, is_set
from tritonlite.syntax.source import surely_supports

# By name, since most modules import neither of the dialects ub and tlx.
_ONLY_NAMES = {"arith.select", "ub.poison", "tlx.storage_alias_local_alloc", "tlx.reuse_group"}
_SIGNALS = ttng.WaitBarrierOp | ttng.TCGen5CommitOp
_KNOWN_CONTROL = scf.ForOp | scf.WhileOp | scf.IfOp | ttg.WarpSpecializeOp | ttg.MaskOp


class TmemProgram(NamedTuple):
    steps: tuple[TmemStep, ...]
    teams: tuple[tuple[range, ...], ...]
    """For each `warp_specialize`, the steps of each region that runs beside the others."""
    opaque: tuple[Operation, ...]
    """Ops that take or make a TMEM descriptor, and whose use of it we cannot see."""


def build_program(buffers: Buffers) -> TmemProgram:
    builder = _Builder(buffers)
    builder.region(buffers.function.body, [])
    return TmemProgram(tuple(builder.steps), tuple(builder.teams), tuple(builder.opaque))


def _is_barrier(op: Operation) -> bool:
    return events_of(op) == (Rendezvous(),)


class _Builder:
    """`exits` are the steps that control has just left."""

    def __init__(self, buffers: Buffers) -> None:
        self.buffers = buffers
        self.completion = Completion(buffers)
        self.steps: list[TmemStep] = []
        self.teams: list[tuple[range, ...]] = []
        self.opaque: list[Operation] = []
        self.relevant: set[Operation] = set()
        # Gluon leaves `is_async` off an MMA with no barrier, and waits for it through a later commit.
        self.commits_later = not surely_supports(buffers.function, WAITS_FOR_PLAIN_MMA) and any(
            isinstance(op, ttng.TCGen5CommitOp) or (isinstance(op, ttng.AnyGen5MMA) and bool(op.barriers))
            for op in buffers.ops
        )
        syncs = (op for op in buffers.ops if _is_barrier(op) or isinstance(op, _SIGNALS))
        for op in (*syncs, *buffers.users, *buffers.index_of):
            self.relevant.update((op, *ancestors(op)))

    def add(self, step: TmemStep, exits: list[int]) -> list[int]:
        self.steps.append(step)
        self.link(exits, len(self.steps) - 1)
        return [len(self.steps) - 1]

    def link(self, exits: list[int], target: int) -> None:
        for source in exits:
            self.steps[source].successors.append(target)
            self.steps[target].predecessors.append(source)

    def region(self, region: Region, exits: list[int]) -> list[int]:
        blocks = list(region.blocks)
        if len(blocks) <= 1:
            return self.block(blocks[0], exits) if blocks else exits
        parent = region.parent
        assert parent is not None
        entries: dict[Block, int] = {}
        ends: dict[Block, list[int]] = {}
        for block in blocks:
            sync = Sync(iterates=self.buffers.function)
            (entries[block],) = self.add(TmemStep(parent, proven=sync), exits if block is blocks[0] else [])
            ends[block] = self.block(block, [entries[block]])
        leaving: list[int] = []
        for block in blocks:
            successors = block.last_op.successors if block.last_op else ()
            leaving += [] if successors else ends[block]
            for successor in successors:
                self.link(ends[block], entries[successor])
        return leaving

    def block(self, block: Block, exits: list[int]) -> list[int]:
        for op in block.ops:
            if op in self.relevant:
                exits = self.control(op, exits) if op.regions else self.add(self.simple(op), exits)
        return exits

    def mask(self, *values: SSAValue) -> int:
        return union(map(self.buffers.mask, values))

    def control(self, op: Operation, exits: list[int]) -> list[int]:
        if not isinstance(op, _KNOWN_CONTROL):
            self.opaque.append(op)
        head = self.add(TmemStep(op, mentions=self.mask(*op.operands, *op.results)), exits)
        if isinstance(op, ttg.WarpSpecializeOp):
            return self.team(op, head)
        if isinstance(op, scf.ForOp | scf.WhileOp):
            self.steps[-1].proven = Sync(iterates=op)
            leaving = self.region(op.before, head) if isinstance(op, scf.WhileOp) else head
            self.link(self.region(op.regions[-1], leaving), head[0])
            return self.add(TmemStep(op), leaving)
        leaving = [end for region in op.regions for end in self.region(region, head)]
        # The wait after a pipelined loop is under the condition that the loop ran.
        inside = (step.presumed.awaits for step in self.steps[head[0] :])
        presumed = Sync(awaits=tuple(signal for awaits in inside for signal in awaits))
        return self.add(TmemStep(op, presumed=presumed), leaving + ([] if isinstance(op, scf.IfOp) else head))

    def team(self, op: ttg.WarpSpecializeOp, head: list[int]) -> list[int]:
        """A buffer from outside may be touched by any region at any time, so it is live all through."""
        fork = self.add(TmemStep(op, TmemActor.BARRIER), head)
        spans: list[range] = []
        leaving: list[int] = []
        for region in (op.default_region, *op.partition_regions):
            start = len(self.steps)
            leaving += self.region(region, fork)
            spans.append(range(start, len(self.steps)))
        self.teams.append(tuple(spans))
        touched = local = 0
        for step in self.steps[fork[0] :]:
            touched |= step.reads | step.writes
            local |= step.allocates
        for step in self.steps[fork[0] :]:
            step.overwrites &= local
        self.steps[head[0]].writes = outer = touched & ~local
        join = self.add(TmemStep(op, reads=outer, presumed=Sync(drains=True)), leaving)
        return self.add(TmemStep(op, TmemActor.BARRIER), join)

    def simple(self, op: Operation) -> TmemStep:
        step = TmemStep(op, mentions=self.mask(*op.operands, *op.results))
        if is_allocation(op):
            step.allocates = 1 << self.buffers.index_of[op]
            if op.operands:
                step.actor, step.writes = TmemActor.WARPS, step.allocates
            step.mentions = step.writes
        elif isinstance(op, ttng.TMEMLoadOp):
            step.actor, step.reads = TmemActor.WARPS, self.mask(op.src)
            step.proven, step.presumed = self.completion.access(op.src, None)
        elif isinstance(op, ttng.TMEMStoreOp):
            step.actor, step.writes = TmemActor.WARPS, self.mask(op.dst)
            step.overwrites = 0 if condition(op.pred) else self.buffers.whole(op.dst)
            step.proven, step.presumed = self.completion.access(op.dst, op.pred)
        elif isinstance(op, ttng.AnyGen5MMA):
            self.mma(op, step)
        elif isinstance(op, ttng.TMEMCopyOp):
            step.actor, step.writes = TmemActor.TENSOR_CORE, self.mask(op.dst)
            step.overwrites = self.buffers.whole(op.dst)
            commits = [(op.barrier, None)] if op.barrier else []
            step.proven, step.presumed = self.completion.issue(step.writes, op.dst, None, commits)
        elif isinstance(op, ttng.TCGen5CommitOp):
            step.proven, step.presumed = self.completion.issue(0, None, None, [(op.barrier, op.pred)])
        elif isinstance(op, ttng.WaitBarrierOp):
            step.proven, step.presumed = self.completion.wait(op)
        elif _is_barrier(op):
            spaces = int_of(op.addr_space) if isinstance(op, ttg.BarrierOp) else BarrierSpace.LOCAL
            step.actor = TmemActor.BARRIER if spaces & BarrierSpace.LOCAL else TmemActor.NOBODY
        elif isinstance(op, ttg.LocalDeallocOp):
            step.mentions = 0
        elif op.name == "tt.return" or not (
            is_view(op) or op.name in _ONLY_NAMES or class_has(op.__class__, IsTerminator)
        ):
            self.opaque.append(op)
            step.reads = step.writes = step.mentions
        return step

    def mma(self, op: ttng.AnyGen5MMA, step: TmemStep) -> None:
        fresh = arith.constant_value(op.use_d) == 0
        step.actor, step.writes = TmemActor.TENSOR_CORE, self.mask(op.d)
        step.reads = self.mask(op.a, *op.scales) | (0 if fresh else step.writes)
        step.overwrites = self.buffers.whole(op.d) if fresh and not condition(op.pred) else 0
        if op.barriers or is_set(op.is_async) or self.commits_later:
            step.proven, step.presumed = self.completion.issue(step.mentions, op.d, op.pred, op.commits)
        elif not condition(op.pred):
            step.proven = step.presumed = Sync(drains=True)
