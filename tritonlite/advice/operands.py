"""Which dots a tile becomes an operand of."""

from __future__ import annotations

from collections.abc import Iterator

from xdsl.ir import Operation, SSAValue

from tritonlite.advice.profile import AnyDot
from tritonlite.analysis.memory.views import view_root
from tritonlite.dialects import scf, ttg, ttng
from tritonlite.dialects.traits import GLOBAL, memory_of
from tritonlite.graphs import reached
from tritonlite.ir.nesting import LOOP, loop_of, op_of


def operands_fed_by(tile: SSAValue) -> list[tuple[AnyDot, SSAValue]]:
    """Each dot, with its A or B, that needs `tile` in the trip that makes it."""
    loop = loop_of(op_of(tile))

    def users(value: SSAValue) -> Iterator[Operation]:
        return (use.operation for use in value.uses if loop_of(use.operation) is loop)

    def made_from(value: SSAValue) -> Iterator[SSAValue]:
        for use in value.uses:
            op, parent = use.operation, use.operation.parent_op()
            if isinstance(op, scf.YieldOp) and isinstance(parent, scf.IfOp):
                yield parent.results[use.index]
            elif isinstance(op, ttg.LocalStoreOp | ttng.TMEMStoreOp):
                yield view_root(op.dst)
            elif loop_of(op) is loop and not isinstance(op, AnyDot | LOOP):
                yield from (result for result in op.results if memory_of(result.type) != GLOBAL)

    return [
        (op, value)
        for value in reached([tile], made_from)
        for op in users(value)
        if isinstance(op, AnyDot) and value in (op.a, op.b)
    ]
