"""`swap-operands`: `x @ w` becomes `(w.T @ x.T).T`, since only a wgmma's A can stay in registers."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import AnyFloat
from xdsl.ir import Operation, SSAValue

from tritonlite.analysis.values.analysis import Values
from tritonlite.diagnostics import remark
from tritonlite.dialects import tt
from tritonlite.dialects.types import bits_of, element_of, shape_of, with_shape
from tritonlite.graphs import reached
from tritonlite.hardware.mma import WARPS_PER_GROUP
from tritonlite.ir.flow import handed_to
from tritonlite.layout.positions import transposed_bits
from tritonlite.passes.editing import set_type
from tritonlite.passes.ttir.base import DotPass
from tritonlite.passes.ttir.exactness import unsettled_after_dots
from tritonlite.passes.ttir.hints import drop_hints
from tritonlite.passes.ttir.operands import holds_converted_weights, is_wgmma, unlike_a_wgmma
from tritonlite.passes.ttir.reindex import Reindexer, Selection, Skipped, is_lane_free
from tritonlite.passes.ttir.writer import Writer
from tritonlite.syntax.nesting import enclosing


@dataclass(frozen=True)
class SwapOperandsPass(DotPass[tt.DotOp]):
    """Computes the transposed product where converted weights are a dot's second operand.

    The transpose is carried through the accumulator, the epilogue, and its stores and atomics.
    """

    name = "swap-operands"

    num_warps: int = 4
    """Of the launch, which decides what instruction Triton would have used."""

    def unsettled(self, function: tt.FuncOp) -> str | None:
        return super().unsettled(function) or unsettled_after_dots(function)

    def rewrite(self, dot: tt.DotOp) -> bool:
        if not holds_converted_weights(dot.b) or holds_converted_weights(dot.a):
            return False
        turned = set(reached([dot.d], _turned_with))
        dots = [value.owner for value in turned if isinstance(value.owner, tt.DotOp)]
        for other in dots:
            self.require_gain(other)
        if any(
            isinstance(use.operation, tt.DotOp) and use.index < 2 for value in turned for use in value.uses
        ):
            raise Skipped("its result is an operand of another dot")
        function = enclosing(dot, tt.FuncOp)
        assert function is not None
        _turn(function, turned)
        remark(dot, "computes the transposed product, so the converted weights stay in registers")
        return True

    def require_gain(self, dot: tt.DotOp) -> None:
        tokens, columns = shape_of(dot.d.type)
        if holds_converted_weights(dot.a):
            raise Skipped("its accumulator is shared with a dot whose converted weights are A already")
        if bits_of(dot.a.type) != 16 and isinstance(element_of(dot.a.type), AnyFloat):
            raise Skipped("its operands are neither 16-bit floats nor integers")
        if not is_wgmma(columns, tokens, max(self.num_warps, WARPS_PER_GROUP)):
            raise Skipped("a wgmma needs a tile of at least 64 weight columns and 16 tokens")
        if not self.reorder and (how := unlike_a_wgmma(dot, self.num_warps)):
            raise Skipped(f"Triton's mma.sync {how} than a wgmma; `reorder` allows the change")


def _turned_with(value: SSAValue) -> list[SSAValue]:
    return [receiver for use in value.uses for receiver in _receivers(use.operation, use.index)]


def _receivers(op: Operation, index: int) -> Sequence[SSAValue]:
    """The values that are transposed if this operand is."""
    if isinstance(op, tt.DotOp):
        return op.results if index == 2 else ()
    return op.results if is_lane_free(op) or isinstance(op, tt.AtomicRMWOp) else handed_to(op, index)


def _turn(function: tt.FuncOp, turned: set[SSAValue]) -> None:
    """Gives each value of `turned` the transposed type, and each op the operands that it then needs."""

    def is_wanted_turned(op: Operation, index: int) -> bool:
        if isinstance(op, tt.StoreOp):
            return op.value in turned and shape_of(op.ptr.type) == shape_of(op.value.type)
        return not turned.isdisjoint(_receivers(op, index))

    values, settled = Values(), set[tuple[Operation, int]]()
    # Nothing is changed until every new operand is built, since those are computed from the old ones.
    fresh: dict[tuple[Operation, int], SSAValue] = {}
    for op in list(function.walk()):
        writer = Writer(op)
        for index, operand in enumerate(op.operands):
            if not is_wanted_turned(op, index):
                continue
            if operand in turned:
                settled.add((op, index))
            elif shape := shape_of(operand.type):
                selection = Selection.of(shape[::-1], transposed_bits(shape, (1, 0)))
                fresh[op, index] = Reindexer(writer, values).whole(operand, selection)
    for (op, index), operand in fresh.items():
        op.operands[index] = operand
    for op in list(function.walk()):
        writer = Writer(op)
        if isinstance(op, tt.DotOp) and op.d in turned:
            op.operands = [writer.transpose(op.b), writer.transpose(op.a), op.c]
    for value in turned:
        set_type(value, with_shape(value.type, shape_of(value.type)[::-1]))
        if isinstance(value.owner, Operation):
            drop_hints(value.owner)
    for op in list(function.walk()):
        for index, operand in enumerate(op.operands):
            if operand in turned and (op, index) not in settled:
                op.operands[index] = Writer(op).transpose(operand)
