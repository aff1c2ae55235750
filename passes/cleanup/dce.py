"""Dead code elimination."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import BlockArgument, Operation, OpResult, SSAValue
from xdsl.traits import IsTerminator

from tritonlite.diagnostics import remark
from tritonlite.dialects import scf, tt, ttg
from tritonlite.dialects.traits import class_has
from tritonlite.ir.flow import functions
from tritonlite.passes.base import TritonPass
from tritonlite.passes.editing import erase, is_removable, keep_results
from tritonlite.wording import counted


@dataclass(frozen=True)
class DcePass(TritonPass):
    """Removes ops and loop-carried values that nothing observable depends on.

    Writes, waits, barriers, volatile loads, asynchronous dots and unknown ops always stay, and so does
    whatever gives them a token.
    """

    name = "dce"

    def run(self, module: ModuleOp) -> None:
        for function in functions(module):
            if removed := eliminate_dead_code(function):
                remark(function, f"removed {counted(removed, 'dead op')}")


def eliminate_dead_code(function: tt.FuncOp) -> int:
    """Marks from the effects outwards, so that values that only feed each other round a loop die too."""
    ops = list(function.walk())[1:]
    live = _Liveness(function)
    for op in ops:
        if _is_root(op):
            live.keep(op)
    for op in ops:
        if isinstance(op, ttg.LocalDeallocOp) and not live.is_unused_buffer(op.src):
            live.keep(op)
    dead = [op for op in ops if op not in live.ops and not _is_yield(op)]
    for op in reversed(dead):
        erase(op)
    for op in reversed(ops):
        if isinstance(op, scf.ForOp | scf.IfOp) and op in live.ops:
            keep_results(op, [result.index for result in op.results if result in live.values])
    return len(dead)


def _is_yield(op: Operation) -> bool:
    return class_has(op.__class__, IsTerminator)


def _is_root(op: Operation) -> bool:
    if isinstance(op, scf.ForOp | scf.IfOp | ttg.LocalDeallocOp):
        return False
    if _is_yield(op):
        return isinstance(op.parent_op(), tt.FuncOp)
    return not is_removable(op)


def _exits(op: Operation) -> list[Operation]:
    return [block.last_op for region in op.regions for block in region.blocks if block.last_op is not None]


class _Liveness:
    def __init__(self, function: tt.FuncOp) -> None:
        self.ops: set[Operation] = {function}
        self.values: set[SSAValue] = set()

    def is_unused_buffer(self, buffer: SSAValue) -> bool:
        return isinstance(buffer.owner, ttg.LocalAllocOp) and buffer not in self.values

    def keep(self, root: Operation) -> None:
        pending: list[Operation | SSAValue] = [root]
        while pending:
            item = pending.pop()
            if isinstance(item, Operation):
                if item not in self.ops:
                    self.ops.add(item)
                    pending += [*self._needs(item), cast(Operation, item.parent_op())]
            elif item not in self.values:
                self.values.add(item)
                pending += self._sources(item)

    @staticmethod
    def _needs(op: Operation) -> Sequence[Operation | SSAValue]:
        if isinstance(op, scf.ForOp):
            return op.operands[:3]
        return op.operands if isinstance(op, scf.IfOp) else [*op.operands, *_exits(op)]

    @staticmethod
    def _sources(value: SSAValue) -> Sequence[Operation | SSAValue]:
        if isinstance(value, BlockArgument):
            loop = value.block.parent_op()
            return [loop.results[value.index - 1]] if isinstance(loop, scf.ForOp) and value.index else []
        op, index = cast(OpResult, value).op, cast(OpResult, value).index
        if not isinstance(op, scf.ForOp | scf.IfOp):
            return [op]
        initial = [op.init_args[index]] if isinstance(op, scf.ForOp) else []
        return [op, *initial, *(last.operands[index] for last in _exits(op))]
