"""Multiplies two scales with each other before a tile is multiplied by them."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import permutations

from xdsl.dialects.builtin import ModuleOp, f32
from xdsl.ir import BlockArgument, Operation, SSAValue

from tritonlite.analysis.values.analysis import Values
from tritonlite.analysis.values.trips import Trips
from tritonlite.analysis.wgmma.chains import dot_loops
from tritonlite.diagnostics import remark
from tritonlite.dialects import arith, scf, tt, ttg
from tritonlite.dialects.traits import Elementwise, class_has, is_pure
from tritonlite.dialects.types import as_tensor, element_of
from tritonlite.graphs import reached
from tritonlite.ir.flow import functions
from tritonlite.passes.base import TritonPass
from tritonlite.passes.cleanup.dce import eliminate_dead_code
from tritonlite.passes.editing import Builder, add_carried, replace
from tritonlite.sync.running_dots import Dot, InFlight, Wait
from tritonlite.syntax.rules import int_of, is_set

_KEEPS_THE_FIRST = tt.SplatOp | tt.BroadcastOp | tt.ExpandDimsOp | ttg.ConvertLayoutOp


@dataclass(frozen=True)
class MergeScalesPass(TritonPass):
    """Makes `dot * (a * b)[:, None]` of `dot * a[:, None] * b[None, :]`, where all of `b` is one number.

    That halves the arithmetic of a block-scaled loop. It rounds as often as before but not the same way, so
    `optimize` runs it only with `reorder`.
    """

    name = "merge-scales"
    reorder = True  # for --validate

    def run(self, module: ModuleOp) -> None:
        for function in functions(module):
            merge_scales(function)


def merge_scales(function: tt.FuncOp) -> None:
    loops, values = dot_loops(InFlight(function).dots), Values()
    products = [op for loop in loops for op in loop.body.block.ops if isinstance(op, arith.MulFOp)]
    if sum(_merge(op, values) for op in products if element_of(op.result.type) == f32):
        eliminate_dead_code(function)


def _merge(outer: arith.MulFOp, values: Values) -> bool:
    for scaled, second in permutations(outer.operands):
        if not isinstance(inner := scaled.owner, arith.MulFOp) or not scaled.has_one_use():
            continue
        for tile, first in permutations(inner.operands):
            for spread, uniform in permutations((first, second)):
                by_row = spread.owner
                if not isinstance(tile.owner, Dot | Wait) or not isinstance(by_row, tt.BroadcastOp):
                    continue
                if values.of(uniform).varies or not _has_first_element(uniform):
                    continue
                builder = Builder(outer)
                number = builder.make(tt.SplatOp, src=_FirstElements().of(uniform), result=by_row.src.type)
                both = builder.make(arith.MulFOp, "scale", lhs=by_row.src, rhs=number)
                scale = builder.copy(by_row, [both], [spread.type]).results[0]
                remark(outer, "multiplied two scales with each other first")
                replace(outer, builder.op(arith.MulFOp, lhs=tile, rhs=scale))
                return True
    return False


def _sources(value: SSAValue) -> list[SSAValue] | None:
    """Those whose first elements give that of `value`. None if there are no such."""
    op = value.owner
    if as_tensor(value.type) is None or arith.constant_value(value) is not None:
        return []
    if not isinstance(op, Operation):
        loop = op.parent_op()
        if not isinstance(loop, scf.ForOp) or not isinstance(value, BlockArgument):
            return None
        return [Trips(loop).first(value), Trips(loop).following(value)]
    is_arithmetic = class_has(type(op), Elementwise) and is_pure(op) and op.name.startswith("arith.")
    is_load = isinstance(op, tt.LoadOp) and not is_set(op.is_volatile) and as_tensor(op.ptr.type) is not None
    is_plain = is_arithmetic or is_load or isinstance(op, _KEEPS_THE_FIRST | tt.AddPtrOp | tt.MakeRangeOp)
    return list(op.operands) if is_plain and len(op.results) == 1 else None


def _has_first_element(value: SSAValue) -> bool:
    return all(_sources(each) is not None for each in reached([value], lambda each: _sources(each) or ()))


class _FirstElements:
    """Computes them with scalars, each where its tensor is computed."""

    def __init__(self) -> None:
        self._made: dict[SSAValue, SSAValue] = {}

    def of(self, value: SSAValue) -> SSAValue:
        if as_tensor(value.type) is None:
            return value
        if value not in self._made:
            self._made[value] = self._scalar(value)
        return self._made[value]

    def _scalar(self, value: SSAValue) -> SSAValue:
        op, element, sources = value.owner, element_of(value.type), _sources(value) or []
        if not isinstance(op, Operation):
            loop = op.parent_op()
            assert isinstance(loop, scf.ForOp)
            carried = add_carried(loop, self.of(sources[0]))
            self._made[value] = carried.argument
            carried.set_next(self.of(sources[1]))
            return carried.argument
        number = int_of(op.start) if isinstance(op, tt.MakeRangeOp) else arith.constant_value(value)
        if number is not None:
            return Builder(op).constant(number, element)
        scalars = list(map(self.of, sources))
        return (
            scalars[0]
            if isinstance(op, _KEEPS_THE_FIRST)
            else Builder(op).copy(op, scalars, [element]).results[0]
        )
