"""Finds 32-bit arithmetic that wraps on its way to an address.

Only sums and products that lead straight to an offset count: a hash wraps on purpose, and is then reduced.
"""

from __future__ import annotations

import numpy as np
from xdsl.dialects.builtin import ModuleOp, i32
from xdsl.ir import Operation, OpResult, SSAValue

from tritonlite.diagnostics import Severity
from tritonlite.dialects import arith, tt, ttg
from tritonlite.dialects.types import element_of
from tritonlite.execute.faults import Fault, FaultKind
from tritonlite.execute.numerics import Array, Function
from tritonlite.execute.state import Partition
from tritonlite.graphs import reached
from tritonlite.ir.flow import Links


def _shifted(number: Array, count: Array) -> Array:
    return number << np.clip(count, 0, 32)


def _itself(number: Array) -> Array:
    return number


_ARITHMETIC: dict[type[Operation], tuple[str, Function]] = {
    arith.AddIOp: ("{} + {}", np.add),
    arith.SubIOp: ("{} - {}", np.subtract),
    arith.MulIOp: ("{} * {}", np.multiply),
    arith.ShLIOp: ("{} << {}", _shifted),
    arith.TruncIOp: ("{}", _itself),
}
_KEEP_NUMBERS = (
    arith.ExtSIOp,
    tt.SplatOp,
    tt.BroadcastOp,
    tt.ExpandDimsOp,
    tt.ReshapeOp,
    tt.TransOp,
    ttg.ConvertLayoutOp,
)


def offset_arithmetic(module: ModuleOp) -> frozenset[Operation]:
    links = Links(module.walk())

    def sources(value: SSAValue) -> list[SSAValue]:
        if isinstance(value.owner, (*_ARITHMETIC, *_KEEP_NUMBERS)):
            return list(value.owner.operands)
        return list(links.givers(value))

    offsets = [op.offset for op in module.walk() if isinstance(op, tt.AddPtrOp)]
    return frozenset(
        value.op
        for value in reached(offsets, sources)
        if isinstance(value, OpResult) and type(value.op) in _ARITHMETIC and element_of(value.type) == i32
    )


def mark_wrapped(op: Operation, partition: Partition) -> None:
    form, function = _ARITHMETIC[type(op)]
    operands = [partition.value(operand).data for operand in op.operands]
    result = partition.value(op.results[0])
    wrapped = function(*(operand.astype(np.int64) for operand in operands)) != result.data
    if wrapped.any():
        first = int(np.flatnonzero(wrapped)[0])
        written = form.format(*(operand.flat[first] for operand in operands))
        message = f"an offset wraps: {written} does not fit in 32 bits, and becomes {result.data.flat[first]}"
        mark_lanes(
            partition, Fault(FaultKind.WRAPPED_OFFSET, op, message, severity=Severity.WARNING), wrapped
        )


def mark_lanes(partition: Partition, fault: Fault, lanes: Array) -> None:
    """Like a bad read, it is reported only if these lanes of its op's result come to matter."""
    result, mark = partition.value(fault.op.results[0]), np.uint8(partition.log.mark_race(fault))
    result.taint = np.asarray(np.maximum(result.marks(), lanes * mark))
