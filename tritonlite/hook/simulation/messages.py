"""Diagnostics for an author who has Python, and not TTGIR."""

from __future__ import annotations

import inspect
import linecache
import traceback
import warnings
from dataclasses import replace
from itertools import takewhile

from xdsl.ir import Operation

from tritonlite.diagnostics import (
    Diagnostic,
    Position,
    PythonLine,
    Severity,
    SourceFile,
    TritonliteWarning,
    position_of,
    python_calls,
)
from tritonlite.execute.faults import FaultKind
from tritonlite.execute.host.launch import ProgramFault
from tritonlite.syntax.nesting import parents

_FIXES = {
    FaultKind.OUTSIDE_VIEW: "check the mask and the strides, or pass the whole tensor",
    FaultKind.MISSING_FENCE: "call `fence_async_shared()` after the threads' access",
    FaultKind.DIVISION_BY_ZERO: "give masked lanes a divisor of 1, as with `tl.load(..., other=1)`",
    FaultKind.WRAPPED_OFFSET: "widen first, as in `tl.program_id(0).to(tl.int64) * stride`",
    FaultKind.REGISTER_IN_FLIGHT: "wait for the dot first. If the kernel only calls `tl.dot`, the race is "
    "Triton's own, and `tritonlite.hook.enable()` repairs it, here and on the card",
}


def in_python(found: Diagnostic) -> Diagnostic:
    """It quotes the Python line, where that can be read."""
    position = found.python_line and _position(found.python_line)
    return replace(found, position=position or found.position, notes=tuple(map(in_python, found.notes)))


def _position(place: PythonLine) -> Position | None:
    if not (text := linecache.getline(place.file, place.line).rstrip()):
        return None
    # Releases count columns from different places, so the caret goes under the statement.
    return Position(SourceFile(place.file, text, place.line), len(text) - len(text.lstrip()))


def at(op: Operation, severity: Severity, message: str, rule: str | None = None) -> Diagnostic:
    """With the calls that lead to the line. An op with no line of its own takes that of its first user."""
    users = (use.operation for result in op.results for use in result.uses)
    lines = next(filter(None, (python_calls(near.location) for near in (op, *users, *parents(op)))), ())
    first, *callers = list({line[:2]: line for line in lines}.values()) or [None]
    notes = tuple(Diagnostic(Severity.NOTE, "reached from here", None, line) for line in callers)
    return in_python(Diagnostic(severity, message, position_of(op), first, rule=rule, notes=notes))


def of_fault(found: ProgramFault, launch: str) -> Diagnostic:
    fault = found.fault
    # A fault between programs names its own.
    where = "" if "program " in fault.message.partition(":")[0] else f"in program {found.program}, "
    main = at(fault.op, fault.severity, where + fault.message, fault.kind.value)
    others = [(fault.other, fault.note)] if fault.other else []
    notes = [*main.notes, *(at(op, Severity.NOTE, text) for op, text in (*others, *found.notes))]
    notes.append(Diagnostic(Severity.NOTE, f"{launch}; the op is at {position_of(fault.op)}"))
    return replace(main, fix=_FIXES.get(fault.kind), notes=tuple(notes))


def warn(found: Diagnostic) -> None:
    """Python shows it at the line that launched the kernel."""
    packages = (
        frame.f_globals.get("__name__", "").partition(".")[0]
        for frame, _ in traceback.walk_stack(inspect.currentframe())
    )
    ours = sum(1 for _ in takewhile({"triton", "tritonlite"}.__contains__, packages))
    warnings.warn(f"\n{found}", TritonliteWarning, stacklevel=ours + 1)
