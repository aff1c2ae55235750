"""The least and greatest value that an integer tensor can hold, read off the ops that make it."""

from __future__ import annotations

from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from tritonlite.analysis.hoisting import untethered
from tritonlite.dialects import arith, tt, ttg
from tritonlite.dialects.types import bits_of

MAX_DEPTH = 24
"""How far back a chain is followed. Unpacking takes a handful of ops."""

REARRANGING = (tt.ReshapeOp, tt.TransOp, tt.BroadcastOp, tt.ExpandDimsOp, tt.SplatOp, ttg.ConvertLayoutOp)


class Range(NamedTuple):
    least: int
    greatest: int

    @staticmethod
    def signed(bits: int) -> Range:
        return Range(-(1 << bits - 1), (1 << bits - 1) - 1)

    def within(self, other: Range) -> bool:
        return other.least <= self.least and self.greatest <= other.greatest

    def minus(self, other: Range) -> Range:
        return Range(self.least - other.greatest, self.greatest - other.least)


class Ranges:
    def __init__(self) -> None:
        self._known: dict[SSAValue, Range] = {}

    def signed(self, value: SSAValue, depth: int = 0) -> Range:
        if (value := untethered(value)) not in self._known:
            whole, constant, op = Range.signed(bits_of(value.type)), arith.constant_value(value), value.owner
            found = None
            if isinstance(constant, int):
                found = Range(constant, constant)
            elif isinstance(op, Operation) and depth < MAX_DEPTH:
                found = self._before_wrapping(op, depth + 1)
            self._known[value] = found if found is not None and found.within(whole) else whole
        return self._known[value]

    def unsigned(self, value: SSAValue, depth: int = 0) -> Range:
        found = self.signed(value, depth)
        return found if found.least >= 0 else Range(0, (1 << bits_of(value.type)) - 1)

    def _before_wrapping(self, op: Operation, depth: int) -> Range | None:
        if isinstance(op, (*REARRANGING, tt.SplitOp, arith.ExtSIOp, arith.TruncIOp)):
            return self.signed(op.operands[0], depth)
        if isinstance(op, arith.ExtUIOp):
            return self.unsigned(op.src, depth)
        if not isinstance(op, tt.JoinOp | arith.IntegerBinaryOp):
            return None
        left, right = self.signed(op.lhs, depth), self.signed(op.rhs, depth)
        match op:
            case tt.JoinOp():
                return Range(min(left.least, right.least), max(left.greatest, right.greatest))
            case arith.AddIOp():
                return Range(left.least + right.least, left.greatest + right.greatest)
            case arith.SubIOp():
                return left.minus(right)
            case arith.AndIOp() if masks := [side.greatest for side in (left, right) if side.least >= 0]:
                return Range(0, min(masks))
            case arith.ShRSIOp() | arith.ShRUIOp() if right.least >= 0:
                least, greatest = left if isinstance(op, arith.ShRSIOp) else self.unsigned(op.lhs, depth)
                return Range(min(least >> right.least, 0), max(greatest >> right.least, 0))
            case _:
                return None
