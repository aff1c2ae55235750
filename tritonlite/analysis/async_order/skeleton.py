"""The part of a function that a trace has to run: what touches buffers or waits, and what steers that."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import cached_property

from xdsl.ir import Block, Operation, SSAValue

from tritonlite.analysis.memory.views import Views
from tritonlite.analysis.values.integers import Evaluator, evaluator, is_scalar
from tritonlite.dialects import arith, scf, tt, ttg, ttng
from tritonlite.dialects.traits import effects_of
from tritonlite.dialects.ttng.mma import Gen5MMAOp
from tritonlite.dialects.types import MemDescType
from tritonlite.graphs import reached
from tritonlite.ir.flow import Links
from tritonlite.syntax.op import TritonOp, schema_of

STRUCTURED = scf.ForOp | scf.IfOp | scf.WhileOp | ttg.MaskOp | ttg.WarpSpecializeOp
SYNCHRONIZING = (
    ttg.AsyncCommitGroupOp | ttg.AsyncWaitOp | ttng.TMAStoreWaitOp | ttng.WarpGroupDotWaitOp
    | ttng.FenceAsyncSharedOp | ttng.InitBarrierOp | ttng.BarrierExpectOp | ttng.WaitBarrierOp
    | ttng.ArriveBarrierOp | ttng.TCGen5CommitOp | Gen5MMAOp | ttng.AsyncCopyMbarrierArriveOp
    | ttng.AnyTMALoad | ttng.TMAStoreTokenWaitOp
    | ttng.NamedBarrierWaitOp | ttng.NamedBarrierArriveOp
)  # fmt: skip
MAY_NEED_SCRATCH = ttg.ConvertLayoutOp | tt.ReduceOp | tt.ScanOp
_SYNCHRONIZING_PTX = re.compile(r"\b(?:m?bar|barrier|fence|membar|wgmma|tcgen05|cp)\.|\.async\b")
_WAIT_FOR_GLOBAL = "cp.async.bulk.wait_group "
"""`--to-release` puts this beside a wait for the same stores, which the trace follows."""
_STEERING_FIELDS = (
    "bar",
    "num_threads",
    "pred",
    "phase",
    "barrier_preds",
    "index",
    "condition",
    "lower_bound",
    "upper_bound",
    "step",
)
_DIVISIONS = arith.DivSIOp | arith.DivUIOp | arith.CeilDivSIOp | arith.CeilDivUIOp | arith.FloorDivSIOp
_LARGEST_TILE = 1 << 16


class Skeleton:
    def __init__(self, function: tt.FuncOp) -> None:
        self.function = function
        self.evaluators: dict[Operation, Evaluator] = {}
        self.inputs: dict[SSAValue, int] = {}
        """Steering values that only the launch or the data decide, each with its tile: the step or
        divisor that it meets. A few tiles of it then give a few iterations."""
        self.synchronizing = set[Block | Operation]()
        self._kept = set[Operation]()
        self._steering: list[tuple[SSAValue, int]] = []
        self._blocks: dict[Block, list[Operation]] = {}
        ops = [op for block in function.body.blocks for outer in block.ops for op in outer.walk()]
        self._links = Links(ops)
        products: list[SSAValue] = [op.d for op in ops if isinstance(op, ttng.WarpGroupDotOp)]
        self.accumulators = set(reached(products, self._links.receivers))
        """Tensors that may be the result of an asynchronous dot."""
        self.acting = {op for op in ops if self._acts(op)}
        if self.acting:
            self.acting.update(op for op in ops if isinstance(op, MAY_NEED_SCRATCH))
        for op in ops:
            if op in self.acting:
                self._keep(op)
            if isinstance(op, SYNCHRONIZING):
                self._mark_synchronizing(op)
        self._slice()
        self.size = len(self._kept)

    @cached_property
    def views(self) -> Views:
        return Views(self.function)

    def ops_of(self, block: Block) -> list[Operation]:
        if block not in self._blocks:
            self._blocks[block] = [op for op in block.ops if op in self._kept and op is not block.last_op]
        return self._blocks[block]

    def _acts(self, op: Operation) -> bool:
        if isinstance(op, SYNCHRONIZING) or len(op.successors) > 1:
            return True
        values = (*op.operands, *op.results)
        if any(value.type.__class__ is MemDescType or value in self.accumulators for value in values):
            return True
        return not op.regions and effects_of(op) is None and may_synchronize(op)

    def _keep(self, op: Operation | None) -> None:
        """Keeps it and the ops around it, with the values that decide whether and where it runs."""
        while op is not None and op is not self.function and op not in self._kept:
            self._kept.add(op)
            tile = self._constant(op.step) if isinstance(op, scf.ForOp) else 1
            self._steering += ((value, tile) for value in steering_operands(op))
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
            if tiles.get(value, 0) >= (tile := min(tile, _LARGEST_TILE)) or not is_scalar(value):
                continue
            tiles[value], owner = tile, value.owner
            if givers := self._links.givers(value):
                self._steering += ((giver, tile) for giver in givers)
                for op in _handing_to(value):
                    self._keep(op)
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

    def _constant(self, value: SSAValue) -> int:
        """A positive constant, also where a partition has captured it; otherwise 1."""
        given = self._links.givers(value) or [value]
        return max(1, int(arith.constant_value(given[0]) or 1))


def may_synchronize(op: Operation) -> bool:
    """Of an op with unknown effects: it may wait for asynchronous work, start some, or signal a barrier."""
    if isinstance(op, tt.ElementwiseInlineAsmOp):
        return _SYNCHRONIZING_PTX.search(op.asm_string.data.removeprefix(_WAIT_FOR_GLOBAL)) is not None
    return not isinstance(
        op, tt.ExternElementwiseOp | tt.GridDependencyWaitOp | tt.GridDependencyLaunchDependentsOp
    )


def steering_operands(op: Operation) -> Sequence[SSAValue]:
    if isinstance(op, ttg.MemDescSubviewOp):
        return op.offsets
    if isinstance(op, scf.WhileOp):
        return [last.condition] if isinstance(last := op.before.block.last_op, scf.ConditionOp) else []
    fields = schema_of(op.__class__).split(op) if isinstance(op, TritonOp) else {}
    return [value for name in _STEERING_FIELDS for value in fields.get(name, ())]


def _handing_to(value: SSAValue) -> list[Operation | None]:
    """The op that has the value as its result or argument, or the branches that give it."""
    if isinstance(owner := value.owner, Operation):
        return [owner]
    return [block.last_op for block in owner.predecessors()] or [owner.parent_op()]
