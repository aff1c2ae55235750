"""The integer ops that decide a kernel's masks, branches and trips, and the inputs behind each."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from math import prod

from xdsl.dialects.builtin import AnyFloat
from xdsl.ir import Block, Operation, SSAValue

from tritonlite.analysis.values.integers import HINTS
from tritonlite.dialects import arith, cf, llvm, scf, tt, ttg, ttng
from tritonlite.dialects.enums import CmpIPredicate
from tritonlite.dialects.traits import is_pure
from tritonlite.dialects.tt.descriptors import CreateTensormapOp
from tritonlite.dialects.types import DescriptorType, MemDescType, bits_of, element_of, shape_of
from tritonlite.execute.comparing.unreached import STORES
from tritonlite.execute.ops.tma import TileCopy
from tritonlite.graphs import reached
from tritonlite.ir.flow import Links
from tritonlite.syntax.rules import int_of

COMPARISONS = (arith.CmpIOp, arith.MinSIOp, arith.MaxSIOp, arith.MinUIOp, arith.MaxUIOp)
DIVISIONS = (
    arith.DivSIOp,
    arith.DivUIOp,
    arith.RemSIOp,
    arith.RemUIOp,
    arith.CeilDivSIOp,
    arith.CeilDivUIOp,
    arith.FloorDivSIOp,
)
SHIFTS = (arith.ShLIOp, arith.ShRSIOp, arith.ShRUIOp)
CLAIMS = (llvm.AssumeOp, tt.AssertOp)
CONTROL = (scf.ForOp, scf.WhileOp, scf.IfOp, ttg.WarpSpecializeOp, tt.CallOp)
_DOTS = (tt.DotOp, tt.DotScaledOp, ttng.WarpGroupDotOp, ttng.TCGen5MMAOp, ttng.TCGen5MMAScaledOp)
_FREE = (
    arith.ConstantOp,
    tt.SplatOp,
    tt.BroadcastOp,
    tt.ExpandDimsOp,
    ttg.ConvertLayoutOp,
    ttg.MemDescIndexOp,
)
# Roughly the nanoseconds that the executor takes.
_COST_OF_OP, _COST_OF_ELEMENT, _COST_OF_ACCESS = 8000, 3, 20


def _holds_integers(value: SSAValue) -> bool:
    """Or pointers, or a descriptor."""
    type = value.type
    return isinstance(type, DescriptorType) or not (
        isinstance(type, MemDescType) or isinstance(element_of(type), AnyFloat)
    )


def _can_rehearse(op: Operation) -> bool:
    if op.regions or not all(map(_holds_integers, (*op.operands, *op.results))):
        return False
    if isinstance(op, tt.LoadOp):  # of a row of indices, and not of a tile of data
        return bits_of(op.result.type) >= 32 and sum(side > 1 for side in shape_of(op.result.type)) <= 1
    if isinstance(op, tt.MakeTensorDescOp | ttg.GlobalScratchAllocOp):
        return True
    return is_pure(op) and not isinstance(op, (tt.ElementwiseInlineAsmOp, *_DOTS))


def _watched(op: Operation) -> Sequence[SSAValue]:
    """The values that a rehearsal looks at when it comes to `op`."""
    hinted = op.results if any(key in op.attributes for key in HINTS) else ()
    if isinstance(op, (*COMPARISONS, *DIVISIONS, *CLAIMS, CreateTensormapOp)):
        return (*op.operands, *hinted)
    if isinstance(op, SHIFTS):
        return (op.rhs, *hinted)
    if isinstance(op, scf.ForOp):
        return op.lower_bound, op.upper_bound, op.step
    if isinstance(op, scf.IfOp | scf.ConditionOp | cf.CondBranchOp):
        return (op.condition,)
    if isinstance(op, TileCopy):
        return [
            value for value in op.operands if _holds_integers(value) and value is not getattr(op, "src", None)
        ]
    mask = getattr(op, "mask", None) if isinstance(op, STORES) else None
    return hinted if mask is None else (mask,)


def _cost(op: Operation) -> int:
    if op.regions and not isinstance(op, tt.ReduceOp | tt.ScanOp) or isinstance(op, _FREE):
        return _COST_OF_OP
    size = max((prod(shape_of(value.type)) for value in (*op.operands, *op.results)), default=1)
    if isinstance(op, _DOTS):
        (*_, rows, depth), (*_, columns) = shape_of(op.a.type), shape_of(op.b.type)
        return _COST_OF_ACCESS * size + rows * depth * columns // 2
    return _COST_OF_OP + size * (_COST_OF_ELEMENT if is_pure(op) and not op.regions else _COST_OF_ACCESS)


class SteeringOps:
    def __init__(self, kernel: tt.FuncOp, functions: Mapping[str, tt.FuncOp]) -> None:
        self.kernel, self.functions = kernel, functions
        ops = [op for function in self._called() for op in function.walk()]
        self._links = Links(ops)
        self._passed: dict[SSAValue, list[SSAValue]] = defaultdict(list)
        self._maps: dict[SSAValue, list[SSAValue]] = defaultdict(list)
        for op in ops:
            self._link(op)
        self.inputs: dict[Operation, list[SSAValue]] = {}
        """For each op that a rehearsal watches: the arguments, program ids and grid sides behind it."""
        for op in ops:
            if watched := _watched(op):
                inputs = [value for value in reached(watched, self._causes) if self._is_input(value)]
                if inputs or not isinstance(op, (*COMPARISONS, *DIVISIONS, *SHIFTS)):
                    self.inputs[op] = inputs
        needed = set(reached((value for op in self.inputs for value in _watched(op)), self._sources))
        self.computed = {
            op
            for op in ops
            if isinstance(op, CreateTensormapOp) or (not needed.isdisjoint(op.results) and _can_rehearse(op))
        }
        self.scripts: dict[Block, list[Operation]] = defaultdict(list)
        self.costs: dict[Block, int] = defaultdict(int)
        """Of executing a block's own ops once, in full."""
        for op in ops:
            if op.parent is not None and not isinstance(op, tt.FuncOp):
                self.costs[op.parent] += _cost(op)
                if op in self.inputs or op in self.computed or isinstance(op, (*CONTROL, *STORES)):
                    self.scripts[op.parent].append(op)
        self.storing_loops = {
            op
            for op in ops
            if isinstance(op, scf.ForOp) and any(isinstance(inner, STORES) for inner in op.walk())
        }

    def sentinels(self) -> Iterator[tuple[SSAValue, int]]:
        """Each input behind a test for a negative number, which marks a table's unused entries."""
        for op, inputs in self.inputs.items():
            if isinstance(op, arith.CmpIOp) and (number := arith.constant_value(op.rhs)) is not None:
                below_zero = CmpIPredicate(int_of(op.predicate)) in (CmpIPredicate.SLT, CmpIPredicate.SGE)
                if number < 0 or (number == 0 and below_zero):
                    yield from ((value, int(number) or -1) for value in inputs)

    def _called(self) -> list[tt.FuncOp]:
        def callees(function: tt.FuncOp) -> Iterable[tt.FuncOp]:
            names = (op.callee.string_value() for op in function.walk() if isinstance(op, tt.CallOp))
            return (self.functions[name] for name in names if name in self.functions)

        return reached([self.kernel], callees)

    def _link(self, op: Operation) -> None:
        if isinstance(op, tt.CallOp) and (callee := self.functions.get(op.callee.string_value())):
            exits = [last for block in callee.body.blocks if (last := block.last_op) and not last.successors]
            for given, names in (
                (op.arguments, callee.arguments),
                *((last.operands, op.results) for last in exits),
            ):
                for giver, name in zip(given, names):
                    self._passed[name].append(giver)
        elif isinstance(op, scf.ForOp):
            self._passed[op.body.block.args[0]] += op.lower_bound, op.step
        elif isinstance(op, scf.IfOp):
            for result in op.results:
                self._passed[result].append(op.condition)
        elif isinstance(op, CreateTensormapOp):
            self._maps[op.desc_ptr] += op.global_dim

    def _sources(self, value: SSAValue) -> list[SSAValue]:
        op = value.owner
        own = op.operands if isinstance(op, Operation) and _can_rehearse(op) else ()
        return [*own, *self._links.givers(value), *self._passed.get(value, ())]

    def _causes(self, value: SSAValue) -> Sequence[SSAValue]:
        """As `_sources`, but a descriptor stands for its shape alone."""
        if isinstance(value.owner, tt.MakeTensorDescOp):
            return value.owner.shape
        return self._maps.get(value) or self._sources(value)

    def _is_input(self, value: SSAValue) -> bool:
        owner = value.owner
        return owner is self.kernel.body.blocks[0] or isinstance(
            owner, tt.GetProgramIdOp | tt.GetNumProgramsOp
        )
