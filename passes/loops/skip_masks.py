"""Branches round a mask on the trips where it hides nothing."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial, reduce

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, Region, SSAValue

from tritonlite.analysis.memory.registers import registers_per_thread
from tritonlite.analysis.values.analysis import Values
from tritonlite.analysis.values.contraction import MAY_ROUND_DIFFERENTLY, Sum, ops_between_fused, terms_of
from tritonlite.analysis.wgmma.chains import dot_loops
from tritonlite.diagnostics import remark
from tritonlite.dialects import arith, scf
from tritonlite.dialects.types import as_tensor
from tritonlite.ir.flow import functions
from tritonlite.ir.slices import backward_slice
from tritonlite.passes.base import TritonPass
from tritonlite.passes.editing import Builder, erase_dead
from tritonlite.passes.loops.mask_bounds import MaskBounds, fixed_trips
from tritonlite.passes.loops.schedule import is_cheap
from tritonlite.sync.running_dots import InFlight

_FEWEST_REGISTERS = 16
"""Fewer selects cost no more than the branch."""
_FEWEST_TRIPS = 5
"""A shorter loop is taken to be the one for the tiles on the diagonal."""


@dataclass(frozen=True)
class SkipMasksPass(TritonPass):
    """Applies a causal, window or length mask only on the trips of a wgmma loop where it may hide something.

    A few scalar comparisons of the tile's corners decide. The results keep their bits. Run it after the other
    passes on loops, which do not look into branches.
    """

    name = "skip-masks"

    def run(self, module: ModuleOp) -> None:
        for function in functions(module):
            for loop in dot_loops(InFlight(function).dots):
                skip_masks(loop)


def skip_masks(loop: scf.ForOp) -> None:
    values, between_fused = Values(), ops_between_fused(loop.body.block)
    for select in [op for op in loop.body.block.ops if isinstance(op, arith.SelectOp)]:
        variable = [each for each in select.operands[1:] if arith.constant_value(each) is None]
        if len(variable) != 1 or as_tensor(select.condition.type) is None:
            continue
        if registers_per_thread(select.result) < _FEWEST_REGISTERS:
            continue
        (kept,), bounds = variable, MaskBounds(values, Builder(select))
        tests = bounds.tests_for(select.condition, kept is select.true_value)
        if tests is None:
            remark(select, "mask not skipped: the corners of a tile do not decide it")
        elif reason := _obstacle(loop, select, kept, values, between_fused):
            remark(select, f"mask not skipped: {reason}")
        else:
            conditions = [condition for test in tests for condition in bounds.emit(test)]
            _branch(select, kept, conditions)
            remark(loop, "skipped a mask on the trips where it hides nothing")


def _obstacle(
    loop: scf.ForOp, select: arith.SelectOp, kept: SSAValue, values: Values, between_fused: set[Operation]
) -> str | None:
    """The branch ends a basic block, and LLVM fuses a product and a sum only within one.

    Where it knows the trips, it may also have dropped some of the selects, and fused there. And it moves
    the arithmetic of a select's only user into the select, which it would not into a branch.
    """
    trips = fixed_trips(loop, values)
    if trips is not None and trips < _FEWEST_TRIPS:
        return "the loop has too few trips"
    if isinstance(select.result.get_user_of_unique_use(), arith.FloatBinaryOp | arith.NegFOp):
        return MAY_ROUND_DIFFERENTLY
    users = (use.operation for use in select.result.uses)
    separates = terms_of(kept) and any(isinstance(op, Sum) and op.parent is select.parent for op in users)
    if select in between_fused or (separates and trips is not None):
        return MAY_ROUND_DIFFERENTLY
    return None


def _branch(select: arith.SelectOp, kept: SSAValue, conditions: list[SSAValue]) -> None:
    def is_of_mask(op: Operation) -> bool:
        return is_cheap(op) and all(as_tensor(result.type) is not None for result in op.results)

    assert select.parent is not None
    makers = list(filter(is_of_mask, backward_slice([select.condition], select.parent, is_of_mask)))
    masked, copies = Block(), dict[SSAValue, SSAValue]()
    for op in (*makers, select):
        masked.add_op(op.clone(copies))
    masked.add_op(scf.YieldOp.make(select, values=[copies[select.result]]))
    builder = Builder(select)
    branch = builder.op(
        scf.IfOp,
        select.result,
        condition=reduce(partial(_both, builder), conditions),
        outputs=[select.result.type],
        regions=[Region(Block([scf.YieldOp.make(select, values=[kept])])), Region(masked)],
    )
    select.result.replace_all_uses_with(branch.results[0])
    erase_dead([select])


def _both(builder: Builder, first: SSAValue, second: SSAValue) -> SSAValue:
    return builder.make(arith.AndIOp, "unmasked", lhs=first, rhs=second)
