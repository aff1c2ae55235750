"""Faults of the kernel that a run finds, and reads that become faults only if their data matters."""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum

import numpy as np
from xdsl.ir import Operation

from tritonlite.diagnostics import Diagnostic, Severity
from tritonlite.execute.numerics import Array

# Taint marks are bytes, and the larger of two wins. So undefined data hides data that merely raced.
_FIRST_RACED = 1
FIRST_UNDEFINED = 128
UNWRITTEN = 255


class FaultKind(StrEnum):
    READ_BEFORE_WAIT = "read-before-wait"
    OVERWRITE_IN_FLIGHT = "overwrite-in-flight"
    REGISTER_IN_FLIGHT = "register-in-flight"
    UNSYNCHRONISED = "unsynchronised"
    MISSING_FENCE = "missing-fence"
    GLOBAL_RACE = "global-race"
    UNINITIALISED = "uninitialised"
    OUT_OF_BOUNDS = "out-of-bounds"
    MISALIGNED = "misaligned"
    DEADLOCK = "deadlock"
    BARRIER_MISUSE = "barrier-misuse"
    BOX_MISMATCH = "box-mismatch"
    ASSERTION = "assertion"
    WRAPPED_OFFSET = "wrapped-offset"
    # Only a launch on the caller's own memory looks for these.
    READ_ONLY = "read-only"
    OUTSIDE_VIEW = "outside-view"
    FALSE_HINT = "false-hint"
    DIVISION_BY_ZERO = "division-by-zero"
    NON_FINITE = "non-finite"


@dataclass(frozen=True)
class Fault:
    kind: FaultKind
    op: Operation
    message: str
    other: Operation | None = None
    """The op that `op` conflicts with."""
    note: str = ""
    """What `other` has to do with it."""
    severity: Severity = Severity.ERROR
    """A warning is undefined in PTX, but the release's assembler is known to make it harmless."""

    @property
    def diagnostic(self) -> Diagnostic:
        notes = [] if self.other is None else [(self.other, self.note)]
        return Diagnostic.at(self.op, self.severity, self.message, rule=self.kind.value, notes=notes)

    def __str__(self) -> str:
        return str(self.diagnostic)


class Halt(Exception):
    """A fault after which the kernel has no meaning."""

    def __init__(self, fault: Fault) -> None:
        super().__init__(fault.message)
        self.fault = fault


class FaultLog:
    """Keeps the first fault of each kind for each pair of ops.

    Pipelined kernels read slots that hold nothing yet and then drop the result. So a bad read only gives
    its data a mark, which arithmetic carries along, and the fault is logged when a mark reaches an effect.
    """

    def __init__(self) -> None:
        self._faults: dict[tuple[FaultKind, Operation, Operation | None], Fault] = {}
        self._races: dict[tuple[Operation, Operation | None], int] = {}
        self._undefined: dict[Operation, int] = {}
        self._causes: dict[int, Fault | Operation] = {}

    @property
    def faults(self) -> tuple[Fault, ...]:
        return tuple(self._faults.values())

    def report(self, fault: Fault) -> None:
        self._faults.setdefault((fault.kind, fault.op, fault.other), fault)

    def mark_race(self, fault: Fault) -> int:
        mark = self._races.setdefault((fault.op, fault.other), _FIRST_RACED + len(self._races))
        if mark >= FIRST_UNDEFINED:
            self.report(fault)
            return 0
        self._causes.setdefault(mark, fault)
        return mark

    def mark_undefined(self, source: Operation) -> int:
        mark = min(self._undefined.setdefault(source, FIRST_UNDEFINED + len(self._undefined)), UNWRITTEN - 1)
        self._causes.setdefault(mark, source)
        return mark

    def observe(self, op: Operation, taint: Array | None, role: str) -> None:
        """Data with these marks decides what `op` does. `role` completes 'uninitialised data ...'."""
        if taint is None or not taint.any():
            return
        for mark in np.unique(taint[taint != 0]).tolist():
            cause = self._causes[mark]
            if isinstance(cause, Operation):
                note = "it comes from here, where nothing had been written"
                cause = Fault(FaultKind.UNINITIALISED, op, f"uninitialised data {role}", cause, note)
            self.report(cause)
