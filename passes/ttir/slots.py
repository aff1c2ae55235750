"""Where an operand of a loop, a branch or their terminators ends up."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import Operation, SSAValue

from tritonlite.dialects import scf


def handed_to(op: Operation, index: int) -> Sequence[SSAValue]:
    """The values that must have the type of this operand."""
    parent = op.parent_op()
    match op:
        case scf.ForOp() if index >= 3:
            return op.iter_args[index - 3], op.results[index - 3]
        case scf.YieldOp() if isinstance(parent, scf.ForOp):
            return parent.iter_args[index], parent.results[index]
        case scf.YieldOp() if isinstance(parent, scf.IfOp):
            return [parent.results[index]]
        case scf.YieldOp() if isinstance(parent, scf.WhileOp):
            return [parent.before.block.args[index]]
        case scf.WhileOp():
            return [op.before.block.args[index]]
        case scf.ConditionOp() if index and isinstance(parent, scf.WhileOp):
            return parent.after.block.args[index - 1], parent.results[index - 1]
        case _:
            return ()
