"""Local simplifications that are safe on TTGIR."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from tritonlite.diagnostics import remark
from tritonlite.dialects import arith, scf, tt, ttg
from tritonlite.dialects.types import as_tensor
from tritonlite.ir.flow import functions
from tritonlite.passes.base import TritonPass
from tritonlite.passes.cleanup import folding
from tritonlite.passes.cleanup.dce import eliminate_dead_code
from tritonlite.passes.cleanup.folding import signed_constant
from tritonlite.passes.editing import erase, insert_before, replace
from tritonlite.syntax.constants import SplatAttr
from tritonlite.syntax.nesting import parents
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
            count = 0
            # Operands come before their users, so the second sweep rarely finds anything.
            while changed := sum(_simplify(op) for op in list(function.walk()) if _is_inside(op, function)):
                count += changed
            if count := count + eliminate_dead_code(function):
                remark(function, f"simplified or removed {counted(count, 'op')}")


def _is_inside(op: Operation, function: Operation) -> bool:
    """An op in a branch that was folded away is still in the list."""
    return function in parents(op)


def _simplify(op: Operation) -> bool:
    if isinstance(op, scf.IfOp | scf.ForOp):
        return _fold_control(op)
    if isinstance(op, tt.LoadOp | tt.StoreOp):
        return _fold_mask(op)
    folded = _fold(op)
    if folded is None:
        return False
    if isinstance(folded, int):
        folded = arith.ConstantOp.of(folded, op.results[0].type, op)
    if isinstance(folded, arith.ConstantOp):
        folded = insert_before(op, folded).result  # keeps a constant's own name
    replace(op, [folded] if isinstance(folded, SSAValue) else folded)
    return True


def _fold(op: Operation) -> folding.Folded | Operation:
    match op:
        case arith.IntegerBinaryOp():
            return folding.fold_binary(op)
        case arith.CmpIOp():
            return folding.fold_comparison(op)
        case arith.ExtSIOp() | arith.ExtUIOp() | arith.TruncIOp():
            return folding.fold_cast(op)
        case arith.SelectOp():
            return folding.fold_select(op)
        case tt.AddPtrOp():
            return op.ptr if signed_constant(op.offset) == 0 else None
        case tt.SplatOp():
            return _constant_like(op, op.src)
        case tt.BroadcastOp() | tt.ExpandDimsOp() | tt.ReshapeOp() | tt.TransOp() | ttg.ConvertLayoutOp():
            return _fold_rearrangement(op, op.src)
        case _:
            return None


def _constant_like(op: Operation, source: SSAValue) -> Operation | None:
    if not isinstance(source.owner, arith.ConstantOp):
        return None
    value, type = source.owner.value, op.results[0].type
    if as_tensor(source.type) is not None and not isinstance(value, SplatAttr):
        return None
    splat = SplatAttr(value.element if isinstance(value, SplatAttr) else value, type)
    constant = arith.ConstantOp.make(op, value=splat, result=type)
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


def _fold_mask(op: tt.LoadOp | tt.StoreOp) -> bool:
    mask = None if op.mask is None else signed_constant(op.mask)
    if mask is None:
        return False
    if isinstance(op, tt.StoreOp):
        if mask:
            op.operands = [op.ptr, op.value]
        else:
            erase(op)
        return True
    if mask:
        unmasked = tt.LoadOp.make(op, ptr=op.ptr)
        unmasked.properties = op.properties | unmasked.properties
        unmasked.attributes = op.attributes
        replace(op, unmasked)
    elif op.other is not None and not is_set(op.is_volatile):
        replace(op, [op.other])
    return op.parent is None


def _fold_control(op: scf.IfOp | scf.ForOp) -> bool:
    if isinstance(op, scf.ForOp):
        lower, upper = signed_constant(op.lower_bound), signed_constant(op.upper_bound)
        if never_runs := lower is not None and upper is not None and lower >= upper and op.unsigned is None:
            replace(op, op.init_args)
        return never_runs
    if (condition := signed_constant(op.condition)) is None:
        return False
    results: list[SSAValue] = []
    for block in op.regions[0 if condition else 1].blocks:
        *body, last = block.ops
        results += last.operands
        for inner in body:
            inner.detach()
            insert_before(op, inner)
    replace(op, results)
    return True
