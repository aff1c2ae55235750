"""How the values of a loop change from trip to trip."""

from __future__ import annotations

from functools import cached_property

from xdsl.ir import BlockArgument, Operation, SSAValue

from tritonlite.dialects import arith, scf, tt
from tritonlite.dialects.traits import is_pure


class Trips:
    def __init__(self, loop: scf.ForOp) -> None:
        self.loop = loop

    @cached_property
    def changing(self) -> set[SSAValue]:
        """The values of the body that may differ between trips."""
        found = set[SSAValue](self.loop.body.block.args)
        for op in self.loop.body.block.ops:
            if op.regions or not is_pure(op) or not found.isdisjoint(op.operands):
                found.update(op.results)
        return found

    def first(self, carried: BlockArgument) -> SSAValue:
        return self.loop.init_args[carried.index - 1]

    def following(self, carried: BlockArgument) -> SSAValue:
        return self.loop.terminator.operands[carried.index - 1]

    def steps(self, carried: BlockArgument) -> list[Operation] | None:
        """The ops that add the same amounts to `carried` on every trip, if that is all that happens to it."""
        value, found = self.following(carried), list[Operation]()
        while value is not carried:
            op = value.owner
            if not isinstance(op, arith.AddIOp | arith.SubIOp | tt.AddPtrOp):
                return None
            moving = [index for index, operand in enumerate(op.operands) if operand in self.changing]
            if moving != [0] and not (moving == [1] and isinstance(op, arith.AddIOp)):
                return None
            found.append(op)
            value = op.operands[moving[0]]
        return found

    def amount(self, step: Operation) -> SSAValue:
        return next(operand for operand in step.operands if operand not in self.changing)
