"""Mends what Triton's own passes got wrong. A kernel that was right keeps its bits."""

from __future__ import annotations

from dataclasses import replace
from typing import cast

from xdsl.ir import Operation

from tritonlite.analysis.miscompiles import overlong_run, unsigned_trip_count
from tritonlite.diagnostics import remark
from tritonlite.dialects import arith, scf, tt, ttg
from tritonlite.dialects.types import bits_of, element_of, encoding_of, shape_of, tensor_type
from tritonlite.layout.encodings import DotOperand
from tritonlite.passes.editing import Builder


def mendable(root: Operation) -> list[arith.DivUIOp | tt.DotOp]:
    counts = (unsigned_trip_count(op) for op in root.walk() if isinstance(op, scf.ForOp))
    dots = (op for op in root.walk() if isinstance(op, tt.DotOp) and overlong_run(op))
    return [*dict.fromkeys(filter(None, counts)), *dots]


def mend_miscompiles(root: Operation) -> None:
    for op in mendable(root):
        if isinstance(op, tt.DotOp):
            remark(op, "mended: this dot added some products more than once")
            _take_one_word_at_a_time(op)
        else:
            remark(op, "mended: once unrolled, this loop could run a trip of an empty range")
            op.operands[0] = Builder(op).binary(arith.MaxSIOp, op.lhs, 0)


def _take_one_word_at_a_time(dot: tt.DotOp) -> None:
    for index, tile in enumerate((dot.a, dot.b)):
        held = replace(cast(DotOperand, encoding_of(tile.type)), k_width=max(32 // bits_of(tile.type), 1))
        type = tensor_type(shape_of(tile.type), element_of(tile.type), held)
        dot.operands[index] = Builder(dot).make(ttg.ConvertLayoutOp, src=tile, result=type)
