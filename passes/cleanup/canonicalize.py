"""Local simplifications that are safe on TTGIR."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from tritonlite.diagnostics import remark
from tritonlite.dialects import arith, scf, tt, ttg
from tritonlite.dialects.types import as_tensor
from tritonlite.ir.flow import functions
from tritonlite.passes.base import TritonPass
from tritonlite.passes.cleanup.dce import eliminate_dead_code
from tritonlite.passes.cleanup.folding import Folded, fold_integers, signed_constant
from tritonlite.passes.editing import move_before, set_operands
from tritonlite.passes.patterns import apply_patterns
from tritonlite.syntax.constants import SplatAttr
from tritonlite.syntax.rules import ints_of, is_set
from tritonlite.wording import counted


@dataclass(frozen=True)
class CanonicalizePass(TritonPass):
    """Folds integer constants, identities, splats, constant masks and branches, then removes dead code.

    Every result keeps its type and encoding, and no float arithmetic is touched.
    """

    name = "canonicalize"

    def run(self, module: ModuleOp) -> None:
        for function in functions(module):
            count = apply_patterns(
                function, _FoldLoop(), _FoldBranch(), _FoldLoad(), _FoldStore(), _FoldValue()
            )
            if count := count + eliminate_dead_code(function):
                remark(function, f"simplified or removed {counted(count, 'op')}")


class _FoldValue(RewritePattern):
    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter) -> None:
        if isinstance(folded := _fold(op), int):
            folded = arith.ConstantOp.of(folded, op.results[0].type, op)
        if isinstance(folded, SSAValue):
            rewriter.replace(op, [], [folded])
        elif folded is not None:
            rewriter.replace(op, folded)


def _fold(op: Operation) -> Folded | Operation:
    match op:
        case tt.SplatOp():
            return _constant_like(op, op.src)
        case tt.BroadcastOp() | tt.ExpandDimsOp() | tt.ReshapeOp() | tt.TransOp() | ttg.ConvertLayoutOp():
            return _fold_rearrangement(op, op.src)
        case _:
            return fold_integers(op)


def _constant_like(op: Operation, source: SSAValue) -> Operation | None:
    if not isinstance(source.owner, arith.ConstantOp):
        return None
    value, type = source.owner.value, op.results[0].type
    if as_tensor(source.type) is not None and not isinstance(value, SplatAttr):
        return None
    splat = SplatAttr(value.element if isinstance(value, SplatAttr) else value, type)
    constant = arith.ConstantOp.make(op, value=splat)
    constant.result.name_hint = "cst"
    return constant


def _fold_rearrangement(op: Operation, source: SSAValue) -> SSAValue | Operation | None:
    type, producer = op.results[0].type, source.owner
    order = list(ints_of(op.order)) if isinstance(op, tt.TransOp) else []
    if source.type == type and order == sorted(order):
        return source
    if isinstance(producer, tt.SplatOp):
        return tt.SplatOp.make(op, src=producer.src, result=type)
    if isinstance(op, ttg.ConvertLayoutOp) and isinstance(producer, ttg.ConvertLayoutOp):
        if producer.src.type == type:
            return producer.src
        if source.has_one_use() and not (op.properties or producer.properties):
            return ttg.ConvertLayoutOp.make(op, src=producer.src, result=type)
    return _constant_like(op, source)


class _FoldStore(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: tt.StoreOp, rewriter: PatternRewriter) -> None:
        if mask := op.mask and signed_constant(op.mask):
            set_operands(op, mask=None)
            rewriter.notify_op_modified(op)
        elif mask == 0:
            rewriter.erase(op)


class _FoldLoad(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: tt.LoadOp, rewriter: PatternRewriter) -> None:
        if mask := op.mask and signed_constant(op.mask):
            set_operands(op, mask=None, other=None)
            rewriter.notify_op_modified(op)
        elif mask == 0 and op.other is not None and not is_set(op.is_volatile):
            rewriter.replace(op, [], [op.other])


class _FoldLoop(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: scf.ForOp, rewriter: PatternRewriter) -> None:
        lower, upper = signed_constant(op.lower_bound), signed_constant(op.upper_bound)
        if lower is not None and upper is not None and lower >= upper and op.unsigned is None:
            rewriter.replace(op, [], op.init_args)


class _FoldBranch(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: scf.IfOp, rewriter: PatternRewriter) -> None:
        if (condition := signed_constant(op.condition)) is None:
            return
        results: list[SSAValue] = []
        for block in op.regions[0 if condition else 1].blocks:
            *body, last = block.ops
            results += last.operands
            for inner in body:
                move_before(op, inner)
        rewriter.replace(op, [], results)
