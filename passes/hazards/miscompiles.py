"""Mends what Triton's own passes got wrong. A kernel that was right keeps its bits."""

from __future__ import annotations

import dataclasses
from typing import cast

from xdsl.ir import Operation, SSAValue

from tritonlite.analysis.miscompiles import (
    early_starts,
    inexact_empty_test,
    overlong_run,
    unpacked_layout,
)
from tritonlite.diagnostics import remark
from tritonlite.dialects import arith, scf, tt, ttg
from tritonlite.dialects.enums import CmpIPredicate
from tritonlite.dialects.types import bits_of, element_of, encoding_of, shape_of, tensor_type
from tritonlite.ir.target import has_layouts
from tritonlite.layout.distributed import as_encoding
from tritonlite.layout.encodings import DotOperand
from tritonlite.layout.linear import LinearLayout
from tritonlite.passes.editing import Builder, replace, set_operands, set_properties, set_type


def mendable(root: Operation) -> list[Operation]:
    return list(dict.fromkeys(filter(None, map(_fault_at, root.walk()))))


def _fault_at(op: Operation) -> Operation | None:
    match op:
        case arith.DivUIOp() if any(early_starts(op)):
            return op
        case scf.IfOp():
            return inexact_empty_test(op)
        case tt.DotOp() if overlong_run(op):
            return op
        case ttg.Fp4ToFpOp() if unpacked_layout(op):
            return op
        case _:
            return None


def mend_miscompiles(root: Operation) -> None:
    for op in mendable(root):
        if isinstance(op, tt.DotOp):
            remark(op, "mended: this dot added some products more than once")
            _take_one_word_at_a_time(op)
        elif isinstance(op, ttg.Fp4ToFpOp):
            remark(op, "mended: these weights were unpacked out of order")
            _unpack_in_order(op)
        elif isinstance(op, arith.CmpIOp):
            remark(op, "mended: once flattened, this loop could run a trip of an empty range")
            set_properties(op, predicate=CmpIPredicate.SLE)
        elif isinstance(op, arith.DivUIOp):
            remark(op, "mended: once unrolled, this loop could run a trip of an empty range")
            _skip_empty_ranges(op)


def _skip_empty_ranges(count: arith.DivUIOp) -> None:
    """A clamped count shows the passes on TTIR that no index is negative.

    Later, the unrolled loop keeps its bounds if it can: with others, ptxas often takes more registers for it.
    """
    users = [(user, each.first) for each in early_starts(count) for user in each.users]
    loops = [(user, first) for user, first in users if isinstance(user, scf.ForOp)]
    if has_layouts(count) and loops == users:
        for loop, first in loops:
            _guard_the_end(loop, first)
    else:
        count.operands[0] = Builder(count).binary(arith.MaxSIOp, count.lhs, 0)


def _guard_the_end(loop: scf.ForOp, first: SSAValue | None) -> None:
    builder, end = Builder(loop), loop.upper_bound
    first = first or builder.constant(0, end.type)
    has_trips = builder.make(arith.CmpIOp, predicate=CmpIPredicate.SLT, lhs=first, rhs=end)
    guarded = builder.make(arith.SelectOp, condition=has_trips, true_value=end, false_value=loop.lower_bound)
    set_operands(loop, upper_bound=guarded)


def _unpack_in_order(op: ttg.Fp4ToFpOp) -> None:
    stated, held, builder = op.result.type, as_encoding(cast(LinearLayout, unpacked_layout(op))), Builder(op)
    unpacked = builder.copy(op, [op.src], [tensor_type(shape_of(stated), element_of(stated), held)])
    replace(op, builder.make(ttg.ConvertLayoutOp, src=unpacked.results[0], result=stated))


def _take_one_word_at_a_time(dot: tt.DotOp) -> None:
    for index, tile in enumerate((dot.a, dot.b)):
        held = dataclasses.replace(
            cast(DotOperand, encoding_of(tile.type)), k_width=max(32 // bits_of(tile.type), 1)
        )
        type = tensor_type(shape_of(tile.type), element_of(tile.type), held)
        if isinstance(tile.owner, ttg.LocalLoadOp) and tile.has_one_use():
            set_type(tile, type)  # it reads into any layout, which spares an exchange between threads
        else:
            dot.operands[index] = Builder(dot).make(ttg.ConvertLayoutOp, src=tile, result=type)
