"""Traces a stored NaN or infinity to the op that made it.

Most never reach memory: masked lanes divide zero by zero, and a softmax starts from minus infinity. So a
launch that stored one is run again, with the marks that otherwise follow bad reads given to the elements
that are not finite. A mark names its origin, and is dropped where its element is finite again.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from xdsl.ir import Operation, OpResult, SSAValue

from tritonlite.diagnostics import Severity
from tritonlite.dialects import arith, tt, ttg, ttng
from tritonlite.execute.faults import Fault, FaultKind, FaultLog
from tritonlite.execute.numerics import Array, as_numbers, is_float
from tritonlite.execute.state import Partition
from tritonlite.execute.values import Value
from tritonlite.ir.nesting import op_of

_MARKS_PER_KIND = 63
_ONLY_PASS_ON = (arith.ConstantOp, arith.BitcastOp, tt.BitcastOp, ttg.LocalLoadOp)
_ADD_TO_MEMORY = (tt.AtomicRMWOp, ttng.AsyncTMAReduceOp)


class _Kind(IntEnum):
    """Where marks meet, the largest wins. So a NaN hides an infinity, and a given NaN excuses the kernel."""

    GIVEN_INFINITY = 0
    MADE_INFINITY = 1
    MADE_NAN = 2
    GIVEN_NAN = 3


@dataclass(frozen=True)
class _Origin:
    kind: _Kind
    op: Operation
    operands: str = ""
    infinity: _Origin | None = None
    """That from which a NaN was made."""


def non_finite_lanes(value: Value, mask: Array | None) -> Array:
    if not is_float(value.data.dtype):
        return np.zeros(0, np.int64)
    return np.flatnonzero(~np.isfinite(value.data) & (True if mask is None else mask))


class SilentLog(FaultLog):
    """The first run has reported the faults, and the marks are now another's."""

    def mark_race(self, fault: Fault) -> int:
        return 0

    def mark_undefined(self, source: Operation) -> int:
        return 0

    def observe(self, op: Operation, taint: Array | None, role: str) -> None:
        return


class Tracer:
    def __init__(self) -> None:
        self._marks: dict[tuple[_Kind, Operation], int] = {}
        self._origins: dict[int, _Origin] = {}

    def _mark(self, origin: _Origin) -> int:
        """Within a kind, the earliest is the largest."""
        if (origin.kind, origin.op) not in self._marks:
            earlier = sum(kind is origin.kind for kind, _ in self._marks)
            mark = origin.kind * _MARKS_PER_KIND + max(1, _MARKS_PER_KIND - earlier)
            self._marks[origin.kind, origin.op] = mark
            self._origins.setdefault(mark, origin)
        return self._marks[origin.kind, origin.op]

    def bound(self, partition: Partition, names: Sequence[SSAValue]) -> None:
        for name in names:
            value = partition.bindings[name]
            if isinstance(value, Value):
                op = op_of(name)
                if isinstance(name, OpResult) and not isinstance(op, _ONLY_PASS_ON):
                    self.follow(op, value, partition.passed_on(op.operands))
                else:
                    self.follow(op, value, None)

    def follow(self, op: Operation, value: Value, operands: Sequence[object] | None) -> None:
        """Brings the marks of what `op` gives up to date. With no `operands`, it computed nothing."""
        data = value.data
        if not is_float(data.dtype):
            # An integer may hold a float's bits.
            value.taint = None if data.dtype.kind == "b" else value.taint
            return
        if np.isfinite(data).all():
            value.taint = None
            return
        marks, is_nan = np.where(np.isfinite(data), np.uint8(0), value.marks()), np.isnan(data)
        for new, made, given in (
            (is_nan & (marks <= _Kind.MADE_NAN * _MARKS_PER_KIND), _Kind.MADE_NAN, _Kind.GIVEN_NAN),
            (np.isinf(data) & (marks == 0), _Kind.MADE_INFINITY, _Kind.GIVEN_INFINITY),
        ):
            if new.any():
                lane = int(np.flatnonzero(new)[0])
                origin = _Origin(given, op)
                if operands is not None:
                    infinity = self._origins.get(int(marks.flat[lane]))
                    origin = _Origin(made, op, _operands_at(op, operands, data, lane), infinity)
                marks = np.where(new, np.uint8(self._mark(origin)), marks)
        value.taint = marks

    def explain(self, store: Operation, value: Value, lanes: Array) -> tuple[int, list[Fault]] | None:
        """The first of these lanes that the kernel is to blame for, and the steps that led to it."""
        self.follow(store, value, () if isinstance(store, _ADD_TO_MEMORY) else None)
        kinds = (value.marks().ravel()[lanes].astype(int) - 1) // _MARKS_PER_KIND
        blamed = lanes[(kinds == _Kind.MADE_INFINITY) | (kinds == _Kind.MADE_NAN)]
        if not blamed.size:
            return None
        origin = self._origins[int(value.marks().flat[blamed[0]])]
        return int(blamed[0]), [_told(step) for step in (origin, origin.infinity) if step]


def _operands_at(op: Operation, operands: Sequence[object], result: Array, lane: int) -> str:
    """Empty where an element of the result has more than one of each."""
    numbers = [operand.data for operand in operands if isinstance(operand, Value)]
    if op.regions or "dot" in op.name or any(data.shape not in ((), result.shape) for data in numbers):
        return ""
    return " and ".join(
        f"{as_numbers(np.asarray(np.broadcast_to(data, result.shape).flat[lane])):g}" for data in numbers
    )


def _told(origin: _Origin) -> Fault:
    what = "a NaN" if origin.kind is _Kind.MADE_NAN else "an infinity"
    message = f"{origin.op.name} makes {what}" + (f" from {origin.operands}" if origin.operands else "")
    if origin.kind is _Kind.GIVEN_INFINITY:
        message = "the infinity comes from here"
    return Fault(FaultKind.NON_FINITE, origin.op, message, severity=Severity.WARNING)
