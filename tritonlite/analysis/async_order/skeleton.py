"""The part of a function that a trace has to run: what touches buffers or waits, and what steers that."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from math import prod

from xdsl.ir import Block, BlockArgument, Operation, SSAValue

from tritonlite.analysis.async_order.buffers import SharedBuffers
from tritonlite.analysis.async_order.columns import tmem_starts
from tritonlite.analysis.async_order.places import BufferPlace
from tritonlite.analysis.memory.lowering import lowering_of
from tritonlite.analysis.memory.parts import Part
from tritonlite.analysis.memory.shared_scratch import scratch_bytes
from tritonlite.analysis.memory.views import Views
from tritonlite.analysis.values.integers import Evaluator, assumed_bound, evaluator, is_scalar
from tritonlite.dialects import arith, nvg, scf, tt, ttg, ttng
from tritonlite.dialects.events import (
    Access,
    Allocate,
    Arrive,
    AwaitPhase,
    BarrierEvent,
    Commit,
    Deliver,
    Engine,
    Event,
    Fence,
    NamedRendezvous,
    Opaque,
    Ordered,
    Rendezvous,
    RendezvousScope,
    Wait,
)
from tritonlite.dialects.tt.descriptors import AcquireTensormapOp, CreateTensormapOp, ReinterpretPointerOp
from tritonlite.dialects.tt.memory import AtomicOp
from tritonlite.dialects.ttng.tma import TMAOp
from tritonlite.dialects.types import MemDescType, bits_of, encoding_of, shape_of
from tritonlite.graphs import reached
from tritonlite.ir.flow import Links
from tritonlite.ir.nesting import LOOP, op_of
from tritonlite.ir.target import cluster_size, explicit_cluster_shape, has_explicit_cluster
from tritonlite.layout.queries import shape_per_cta
from tritonlite.sync.lowering import MAY_USE_SCRATCH
from tritonlite.sync.meetings import hoisted_ops
from tritonlite.sync.routes import route_of, sharing_bits
from tritonlite.syntax.op import TritonOp, schema_of

STRUCTURED = scf.ForOp | scf.IfOp | scf.WhileOp | ttg.MaskOp | ttg.WarpSpecializeOp
FIRST_ADDRESS = 1 << 40
"""Each pointer that may lead to a tensor map starts at its own multiple of this."""
_SYNCHRONIZING = Commit | Wait | BarrierEvent | Fence | NamedRendezvous
_SYNCHRONIZING_PTX = re.compile(r"\b(?:m?bar|barrier|fence|membar|wgmma|tcgen05|cp)\.|\.async\b")
_WAIT_FOR_GLOBAL = "cp.async.bulk.wait_group "
"""`--to-release` puts this beside a wait for the same stores, which the trace follows."""
_STEERING_FIELDS = (
    "pred",
    "index",
    "cta_rank",
    "multicast_targets",
    "condition",
    "lower_bound",
    "upper_bound",
    "step",
)
_DIVISIONS = arith.DivSIOp | arith.DivUIOp | arith.CeilDivSIOp | arith.CeilDivUIOp | arith.FloorDivSIOp
_LARGEST_TILE = 1 << 16


def may_have_hazards(function: tt.FuncOp) -> bool:
    """It has a buffer or a named barrier. Most kernels have neither, and should not pay for a trace."""
    return any(value.type.__class__ is MemDescType for value in function.arguments) or any(
        isinstance(op, ttng.NamedBarrierWaitOp)
        or any(each.type.__class__ is MemDescType for each in op.results)
        for op in function.walk()
    )


class Skeleton:
    def __init__(self, function: tt.FuncOp, watched: Collection[Operation] = ()) -> None:
        self.function, self.watched = function, watched
        self.views, self.buffers = Views(function), SharedBuffers(function)
        self.lowering = lowering_of(function, self.views, cautious=True)
        self.evaluators: dict[Operation, Evaluator] = {}
        self.inputs: dict[SSAValue, int] = {}
        """Steering values that only the launch or the data decide, each with its tile: the step or
        divisor that it meets. A few tiles of it then give a few iterations."""
        self.events: dict[Operation, list[Event]] = {}
        """Those that matter to a trace, and do not block."""
        self.blocking: dict[Operation, Event] = {}
        self.predicates: dict[Operation, SSAValue] = {}
        self.deliveries: dict[Operation, Deliver] = {}
        self.synchronizing = set[Block | Operation]()
        self.kept: dict[Operation, list[SSAValue]] = {}
        """The ops that a trace runs, each with the operands that steer it."""
        self._steering: list[tuple[SSAValue, int]] = []
        self._blocks: dict[Block, list[Operation]] = {}
        self._wholes: dict[SSAValue, BufferPlace] = {}
        self._sizes: dict[Operation, int] = {}
        ops = [op for block in function.body.blocks for outer in block.ops for op in outer.walk()]
        self._links = Links(ops)
        self.assumed = dict(filter(None, map(assumed_bound, function.body.blocks[0].ops)))
        """The least that some values can be."""
        self.tmem_starts = tmem_starts(function, ops)
        self._makes_maps = any(isinstance(op, CreateTensormapOp) for op in self.lowering.events)
        self.dots = [
            op for op in self.lowering.events if isinstance(op, ttng.WarpGroupDotOp | ttng.AnyGen5MMA)
        ]
        self.dot_waits = {
            op
            for op, events in self.lowering.events.items()
            if any(isinstance(each, Wait) and each.engine is Engine.WGMMA for each in events)
        }.difference(self.dots)
        products: list[SSAValue] = [op.d for op in self.dots if isinstance(op, ttng.WarpGroupDotOp)]
        self.accumulators = set(reached(products, self._links.receivers))
        """Tensors that may be the result of an asynchronous dot."""
        for op, events in self.lowering.events.items():
            self._sort(op, events)
        for op in ops:
            if self._acts(op):
                self._keep(op)
        self._slice()
        self.is_explicit_cluster = has_explicit_cluster(function)
        self.ctas = self._ctas_to_trace()
        if self.ctas > 1:
            self._meet_after_initializing()

    @cached_property
    def shared_loops(self) -> dict[Operation, list[SSAValue]]:
        """Those that synchronize and may share out tiles, each with the inputs that say among how many."""
        loops = (op for op in self.kept if isinstance(op, LOOP) and self._is_asynchronous(op))
        return {loop: sharers for loop in loops if (sharers := self._sharers(loop))}

    @cached_property
    def sharers(self) -> frozenset[SSAValue]:
        return frozenset(value for values in self.shared_loops.values() for value in values)

    def has_unknown_step(self, loop: Operation) -> bool:
        return not self.inputs.keys().isdisjoint(self._behind(_steps(loop)))

    def _sharers(self, loop: Operation) -> list[SSAValue]:
        bounds = self._behind(self.kept[loop])
        divisors = (value.owner.rhs for value in bounds if isinstance(value.owner, _DIVISIONS))
        programs = (value for value in bounds if isinstance(value.owner, tt.GetNumProgramsOp))
        return [
            value for value in self._behind([*_steps(loop), *divisors, *programs]) if value in self.inputs
        ]

    def _behind(self, values: Sequence[SSAValue]) -> list[SSAValue]:
        def sources(value: SSAValue) -> Sequence[SSAValue]:
            op = op_of(value)
            return op.operands if op in self.evaluators else self._links.givers(value)

        return reached(values, sources)

    def _is_asynchronous(self, loop: Operation) -> bool:
        return any(block in self.synchronizing for region in loop.regions for block in region.blocks)

    def ops_of(self, block: Block) -> list[Operation]:
        if block not in self._blocks:
            self._blocks[block] = [op for op in block.ops if op in self.kept and op is not block.last_op]
        return self._blocks[block]

    def whole(self, buffer: SSAValue) -> BufferPlace:
        if buffer not in self._wholes:
            self._wholes[buffer] = BufferPlace(Part.whole(buffer))
        return self._wholes[buffer]

    def takes_memory(self, op: Operation) -> bool:
        if isinstance(op, tt.HistogramOp | tt.GatherOp | AtomicOp):
            return self.lowering.has_barrier_inside(op)
        if isinstance(op, ttg.WarpSpecializeOp):  # Its captures pass through shared memory.
            return bool(op.operands)
        if op not in self._sizes:
            self._sizes[op] = 1 if isinstance(op, ttg.LocalAllocOp) else scratch_bytes(op)
        return self._sizes[op] > 0

    def written_bytes(self, op: Operation) -> int:
        """What an asynchronous write delivers to one CTA."""
        if op not in self._sizes:
            type = next(
                each.buffer.type for each in self.events[op] if isinstance(each, Access) and each.writes
            )
            encoding, shape = encoding_of(type), shape_of(type)
            self._sizes[op] = prod(shape_per_cta(encoding, shape) if encoding else shape) * bits_of(type) // 8
        return self._sizes[op]

    def cluster_members(self, team: ttg.WarpSpecializeOp | None) -> int:
        """How many partitions of the cluster meet at a cluster barrier: those that have one."""
        regions = [team.default_region, *team.partition_regions] if team else []
        barriers = [op for op, event in self.blocking.items() if isinstance(event, Rendezvous)]
        return self.ctas * max(1, sum(any(map(region.is_ancestor, barriers)) for region in regions))

    def _sort(self, op: Operation, events: Sequence[Event]) -> None:
        if (pred := getattr(op, "pred", None)) is not None:
            self.predicates[op] = pred
        for event in events:
            is_cluster_wide = isinstance(event, Rendezvous) and event.scope is RendezvousScope.CLUSTER
            if is_cluster_wide or isinstance(event, AwaitPhase | NamedRendezvous):
                self.blocking[op] = event
            elif self._matters(op, event):
                self.events.setdefault(op, []).append(event)
            if isinstance(event, Deliver):
                self.deliveries[op] = event
            if isinstance(event, _SYNCHRONIZING):
                self._mark_synchronizing(op)

    def _matters(self, op: Operation, event: Event) -> bool:
        if isinstance(event, Access | Allocate) and not isinstance(event.buffer.type, MemDescType):
            if uses_map := self._makes_maps and isinstance(
                op, TMAOp | CreateTensormapOp | AcquireTensormapOp
            ):
                self._steering.append((event.buffer, 1))
            return uses_map
        if isinstance(event, Opaque):
            return not op.regions and may_synchronize(op)
        return not isinstance(event, Ordered)

    def _acts(self, op: Operation) -> bool:
        if op in self.events or op in self.blocking or op in self.lowering.after or len(op.successors) > 1:
            return True
        if isinstance(op, MAY_USE_SCRATCH | ttg.WarpSpecializeOp) or any(
            value.type.__class__ is MemDescType for value in op.results
        ):
            return True
        return not self.accumulators.isdisjoint(op.operands)

    def _ctas_to_trace(self) -> int:
        """One stands for all, unless they signal each other or use each other's memory."""
        ctas = max(cluster_size(self.function), prod(explicit_cluster_shape(self.function)))
        return ctas if ctas > 1 and any(self._crosses_ctas(op, ctas) for op in self.kept) else 1

    def _crosses_ctas(self, op: Operation, ctas: int) -> bool:
        barriers = (event.barrier for event in self.events.get(op, ()) if isinstance(event, BarrierEvent))
        is_local = route_of(op, 1, ctas) == ([1], [1], [1]) and not any(map(sharing_bits, barriers))
        return not is_local or isinstance(op, nvg.ClusterIdOp)

    def _meet_after_initializing(self) -> None:
        """Triton lets no CTA go on until all have initialized their barriers. fbtriton does those first."""
        entry = self.function.body.blocks[0]
        early = [op for op in entry.ops if isinstance(op, ttng.InitBarrierOp)]
        if self.is_explicit_cluster:
            hoisted = hoisted_ops(self.function)
            early = [op for op in self.ops_of(entry) if op in hoisted]
            self.ops_of(entry).sort(key=lambda op: op not in hoisted)
        if early:
            self.lowering.after[early[-1]] = [Rendezvous(RendezvousScope.CLUSTER, relaxed=True)]

    def _keep(self, op: Operation | None) -> None:
        """Keeps it and the ops around it, with the values that decide whether and where it runs."""
        while op is not None and op is not self.function and op not in self.kept:
            self.kept[op] = [*_steering_operands(op), *_integers_of(self.lowering.events.get(op, ()))]
            tile = max(map(self._constant, _steps(op)), default=1)
            self._steering += ((value, tile) for value in self.kept[op])
            op = op.parent_op()

    def _mark_synchronizing(self, op: Operation) -> None:
        self.synchronizing.add(op)
        block = op.parent
        while block is not None and block not in self.synchronizing:
            self.synchronizing.add(block)
            block = block.parent_block()

    def _slice(self) -> None:
        tiles: dict[SSAValue, int] = {}
        while self._steering:
            value, tile = self._steering.pop()
            if tiles.get(value, 0) >= (tile := min(tile, _LARGEST_TILE)):
                continue
            tiles[value], owner = tile, value.owner
            if givers := self._links.givers(value):
                self._steering += ((giver, tile) for giver in givers)
                for op in _handing_to(value):
                    self._keep(op)
            elif not is_scalar(value):
                self._follow_pointer(owner)
            elif isinstance(owner, Operation) and (evaluate := evaluator(owner)):
                self.evaluators[owner] = evaluate
                tile *= self._constant(owner.rhs) if isinstance(owner, _DIVISIONS) else 1
                if isinstance(owner, arith.MulIOp):
                    tile = max(1, tile // self._constant(owner.rhs))
                self._steering += ((operand, tile) for operand in owner.operands)
                self._keep(owner)
            elif not (isinstance(owner, Block) and isinstance(owner.parent_op(), scf.ForOp)):
                self.inputs[value] = tile
                self._keep(owner if isinstance(owner, Operation) else None)

    def _follow_pointer(self, owner: Operation | Block) -> None:
        """Tensor maps are told apart by their addresses."""
        if isinstance(owner, ttg.GlobalScratchAllocOp):
            address = FIRST_ADDRESS * (len(self.function.arguments) + len(self.evaluators) + 1)
            self.evaluators[owner] = lambda _: address
        elif isinstance(owner, tt.AddPtrOp | ReinterpretPointerOp):
            self.evaluators[owner] = sum
            self._steering += ((operand, 1) for operand in owner.operands)
        else:
            return
        self._keep(owner)

    def _constant(self, value: SSAValue) -> int:
        """A positive constant, also where a partition has captured it; otherwise 1."""
        given = self._links.givers(value) or [value]
        return max(1, int(arith.constant_value(given[0]) or 1))


def address_of_argument(argument: BlockArgument) -> int:
    return FIRST_ADDRESS * (argument.index + 1)


def may_synchronize(op: Operation) -> bool:
    """Of an op with unknown effects: it may wait for asynchronous work, start some, or signal a barrier."""
    if isinstance(op, tt.ElementwiseInlineAsmOp):
        return _SYNCHRONIZING_PTX.search(op.asm_string.data.removeprefix(_WAIT_FOR_GLOBAL)) is not None
    return not isinstance(
        op, tt.ExternElementwiseOp | tt.GridDependencyWaitOp | tt.GridDependencyLaunchDependentsOp
    )


def _steps(loop: Operation) -> Sequence[SSAValue]:
    """By how much it advances. A `while` loop has one for each number that it carries and adds to."""
    if isinstance(loop, scf.ForOp):
        return [loop.step]
    if not isinstance(loop, scf.WhileOp) or (last := loop.after.block.last_op) is None:
        return ()
    sums = (value.owner for value in last.operands if is_scalar(value))
    return [op.rhs for op in sums if isinstance(op, arith.AddIOp) and op.lhs.owner is loop.after.block]


def _steering_operands(op: Operation) -> Sequence[SSAValue]:
    if isinstance(op, ttg.MemDescSubviewOp):
        return op.offsets
    if isinstance(op, scf.WhileOp):
        return [last.condition] if isinstance(last := op.before.block.last_op, scf.ConditionOp) else []
    fields = schema_of(op.__class__).split(op) if isinstance(op, TritonOp) else {}
    return [value for name in _STEERING_FIELDS for value in fields.get(name, ())]


def _integers_of(events: Sequence[Event]) -> Iterator[SSAValue]:
    for event in events:
        match event:
            case NamedRendezvous(name, threads):
                yield from (name, threads)
            case AwaitPhase(_, value) | Arrive(pred=SSAValue() as value) | Deliver(_, SSAValue() as value):
                yield value
            case _:
                pass


def _handing_to(value: SSAValue) -> list[Operation | None]:
    """The op that has the value as its result or argument, or the branches that give it."""
    if isinstance(owner := value.owner, Operation):
        return [owner]
    return [block.last_op for block in owner.predecessors()] or [owner.parent_op()]
