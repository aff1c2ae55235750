"""What a card takes on trust, and only real arguments can break: hints, divisors and TMA's alignment.

The executor would compute some result regardless, and so hide what fails on a card.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from xdsl.dialects.builtin import AnyFloat
from xdsl.ir import Operation, SSAValue

from tritonlite.analysis.values.integers import promised_divisor
from tritonlite.diagnostics import Severity
from tritonlite.dialects import arith, llvm, ttng
from tritonlite.dialects.types import PointerType, shape_of
from tritonlite.execute.faults import Fault, FaultKind
from tritonlite.execute.ir_types import dtype_of
from tritonlite.execute.op_checks.offsets import mark_lanes
from tritonlite.execute.state import Partition
from tritonlite.execute.values import Value
from tritonlite.hardware.tma import GLOBAL_ALIGNMENT_BYTES
from tritonlite.syntax.names import source_name

OpCheck = Callable[[Any, Partition], None]
TileCopy = ttng.AsyncTMACopyGlobalToLocalOp | ttng.AsyncTMACopyLocalToGlobalOp | ttng.AsyncTMAReduceOp


def check_after(op: Operation) -> OpCheck | None:
    if isinstance(op, llvm.AssumeOp):
        return _assumption
    if isinstance(op, ttng.TensormapCreateOp):
        return _tensor_map
    if isinstance(op, TileCopy):
        return _tile_start
    if isinstance(op, arith.DivSIOp | arith.DivUIOp | arith.RemSIOp | arith.RemUIOp):
        return None if arith.constant_value(op.operands[1]) else _divisor
    # On a tensor the hint is often false in lanes that are masked off, and meant so.
    is_hinted = len(op.results) == 1 and promised_divisor(op.results[0]) > 1
    return _multiple_of if is_hinted and not shape_of(op.results[0].type) else None


def _known(partition: Partition, name: SSAValue) -> int | None:
    """None for a float, and for what a pipelined loop computes from nothing, and drops."""
    value = partition.bindings[name]
    if (
        not isinstance(value, Value)
        or value.marks().any()
        or value.data.ndim
        or isinstance(name.type, AnyFloat)
    ):
        return None
    is_pointer = isinstance(name.type, PointerType)
    return int(partition.program.memory.as_integers(value.data) if is_pointer else value.data)


def _broken(op: Operation, partition: Partition, message: str) -> None:
    partition.log.report(Fault(FaultKind.FALSE_HINT, op, message, severity=Severity.WARNING))


def _assumption(op: llvm.AssumeOp, partition: Partition) -> None:
    if _known(partition, op.operands[0]) == 0:
        _broken(op, partition, "this assumption is false, so a card may compute anything")


def _multiple_of(op: Operation, partition: Partition) -> None:
    number, divisor = _known(partition, op.results[0]), promised_divisor(op.results[0])
    if number and number % divisor:
        _broken(op, partition, f"{number} is said to be a multiple of {divisor}, which a card relies on")


def _divisor(op: Operation, partition: Partition) -> None:
    if (is_zero := partition.value(op.operands[1]).data == 0).any():
        fault = Fault(
            FaultKind.DIVISION_BY_ZERO, op, "an integer is divided by zero", severity=Severity.WARNING
        )
        mark_lanes(partition, fault, is_zero)


def check_specialization(kernel: Operation, partition: Partition) -> None:
    """A compiled kernel can be launched with other arguments than those that it was compiled for."""
    for name in kernel.regions[0].blocks[0].args:
        if (number := _known(partition, name)) and number % (divisor := promised_divisor(name)):
            what = "the address of " if isinstance(name.type, PointerType) else ""
            message = f"the kernel was compiled for {what}{source_name(name)} to be a multiple of {divisor}"
            partition.log.report(Fault(FaultKind.MISALIGNED, kernel, f"{message}, and it is {number}"))


def _require_aligned(op: Operation, partition: Partition, number: int | None, what: str) -> None:
    if number and number % GLOBAL_ALIGNMENT_BYTES:
        message = f"{what}, and TMA needs a multiple of {GLOBAL_ALIGNMENT_BYTES} bytes"
        partition.log.report(Fault(FaultKind.MISALIGNED, op, message))


def _tensor_map(op: ttng.TensormapCreateOp, partition: Partition) -> None:
    address = _known(partition, op.global_address)
    _require_aligned(op, partition, address, f"the descriptor's base is at {address or 0:#x}")
    for name in op.global_stride:
        stride = _known(partition, name)
        _require_aligned(op, partition, stride, f"the descriptor has a stride of {stride} bytes")


def _tile_start(op: TileCopy, partition: Partition) -> None:
    is_load = isinstance(op, ttng.AsyncTMACopyGlobalToLocalOp)
    if (start := _known(partition, op.coord[-1])) and (not is_load or _known(partition, op.pred)):
        offset = start * dtype_of((op.dst if is_load else op.src).type).itemsize
        _require_aligned(
            op, partition, offset, f"the tile starts at element {start} of a row, {offset} bytes in"
        )
