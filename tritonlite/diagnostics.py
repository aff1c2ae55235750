"""Located errors, warnings and remarks, and the sink that collects them."""

from __future__ import annotations

import re
import warnings
from bisect import bisect_right
from collections.abc import Generator, Iterable, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property
from itertools import accumulate
from typing import Any, NamedTuple

from xdsl.dialects.builtin import ArrayAttr, CallSiteLoc, FileLineColLoc, FusedLoc, NameLoc
from xdsl.ir import Attribute, Operation

_EXCERPT_WIDTH = 160
_LIBRARY = re.compile(r"triton/(experimental/gluon/)?language/")


class Severity(Enum):
    ERROR = "error"
    WARNING = "warning"
    REMARK = "remark"
    NOTE = "note"


@dataclass(frozen=True, eq=False)
class SourceFile:
    name: str
    text: str
    first_line: int = 1
    """Where `text` starts in the file, when it is one piece of a longer one."""
    origin: str | None = None
    """For a module of a log: which one it is, and the pass that made it."""

    @cached_property
    def line_starts(self) -> list[int]:
        return [0, *accumulate(len(line) + 1 for line in self.text.split("\n"))]


class Position(NamedTuple):
    """A place in TTGIR text."""

    file: SourceFile
    offset: int

    @property
    def _row(self) -> int:
        return bisect_right(self.file.line_starts, min(self.offset, len(self.file.text))) - 1

    @property
    def line(self) -> int:
        return self._row + self.file.first_line

    @property
    def column(self) -> int:
        return self.offset - self.file.line_starts[self._row] + 1

    def excerpt(self) -> str:
        """The source line, cut to fit a terminal, with a caret under this place."""
        starts, row = self.file.line_starts, self._row
        line = self.file.text[starts[row] : starts[row + 1] - 1]
        first = max(0, self.column - 1 - _EXCERPT_WIDTH // 2) if self.column > _EXCERPT_WIDTH else 0
        shown = "".join(c if c.isprintable() else " " for c in line[first : first + _EXCERPT_WIDTH])
        more = "..." if first + _EXCERPT_WIDTH < len(line) else ""
        return f"{shown}{more}\n{' ' * (self.column - 1 - first)}^"

    def __str__(self) -> str:
        return f"{self.file.name}:{self.line}:{self.column}"


class PythonLine(NamedTuple):
    """A place in the kernel's own source."""

    file: str
    line: int
    column: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}"


def position_of(op: Operation) -> Position | None:
    """Where `op` was read; for an op that a pass made, where its cause or its parent was."""
    current: Operation | None = op
    while current is not None:
        if position := vars(current).get("position"):
            return position
        current = current.parent_op()
    return None


def offset_of(op: Operation) -> int:
    """Orders ops as the input does, and finds one again in a copy of the module. -1 if it has no place."""
    position = position_of(op)
    return position.offset if position else -1


def inherit_location(op: Operation, cause: Operation) -> None:
    op.location = cause.location
    vars(op)["position"] = position_of(cause)


def python_line(location: Attribute) -> PythonLine | None:
    return next(iter(python_calls(location)), None)


def python_calls(location: Attribute) -> list[PythonLine]:
    """The lines of a `loc` that are the user's, not those of Triton's own library. The innermost is first."""
    lines = list(_python_lines(location))
    return [line for line in lines if not _LIBRARY.search(line.file.replace("\\", "/"))] or lines


def _python_lines(location: Any) -> Iterable[PythonLine]:
    pending: list[Any] = [location]
    seen = set[int]()
    while pending:
        current = pending.pop()
        if id(current) in seen:
            continue
        seen.add(id(current))
        if isinstance(current, FileLineColLoc):
            yield PythonLine(current.filename.data, current.line.data, current.column.data)
        elif isinstance(current, NameLoc):
            pending.append(current.location)
        elif isinstance(current, CallSiteLoc):
            pending += [current.caller, current.callee]
        elif isinstance(current, FusedLoc):
            parts: ArrayAttr[Attribute] = vars(current)["locations"]
            pending += reversed(parts.data)


@dataclass(frozen=True)
class Diagnostic:
    severity: Severity
    message: str
    position: Position | None = None
    python_line: PythonLine | None = None
    fix: str | None = None
    rule: str | None = None
    notes: tuple[Diagnostic, ...] = ()

    @staticmethod
    def at(
        op: Operation,
        severity: Severity,
        message: str,
        *,
        fix: str | None = None,
        rule: str | None = None,
        notes: Sequence[tuple[Operation, str]] = (),
    ) -> Diagnostic:
        attached = tuple(Diagnostic.at(other, Severity.NOTE, text) for other, text in notes)
        return Diagnostic(severity, message, position_of(op), python_line(op.location), fix, rule, attached)

    def __str__(self) -> str:
        place = f"{self.position}: " if self.position else ""
        lines = [f"{place}{self.severity.value}: {self.message}" + (f" [{self.rule}]" if self.rule else "")]
        if self.position:
            lines.append(self.position.excerpt())
        if self.python_line and not (self.position and self.position.file.name == self.python_line.file):
            lines.append(f"  from {self.python_line}")
        if self.position and self.position.file.origin and self.severity is not Severity.NOTE:
            lines.append(f"  in {self.position.file.origin}")
        if self.fix:
            lines.append(f"  fix: {self.fix}")
        return "\n".join([*lines, *map(str, self.notes)])

    def to_json(self) -> dict[str, object]:
        position, python = self.position, self.python_line
        return {
            "severity": self.severity.value,
            "rule": self.rule,
            "message": self.message,
            "fix": self.fix,
            "file": position and position.file.name,
            "line": position and position.line,
            "column": position and position.column,
            "python": python and python._asdict(),
            "notes": [note.to_json() for note in self.notes],
            **({"origin": position.file.origin} if position and position.file.origin else {}),
        }


class TritonliteError(Exception):
    """The input has an error. `diagnostics` holds every one that was found."""

    def __init__(self, *diagnostics: Diagnostic) -> None:
        super().__init__(*diagnostics)
        self.diagnostics = diagnostics

    @staticmethod
    def at(file: SourceFile, offset: int, message: str, fix: str | None = None) -> TritonliteError:
        return TritonliteError(Diagnostic(Severity.ERROR, message, Position(file, offset), fix=fix))

    def __str__(self) -> str:
        return "\n".join(map(str, self.diagnostics))


class TritonliteWarning(UserWarning):
    """A warning that no sink collected."""


@dataclass
class Sink:
    diagnostics: list[Diagnostic] = field(default_factory=list[Diagnostic])
    records: list[tuple[Operation, object]] = field(default_factory=list[tuple[Operation, object]])

    @property
    def errors(self) -> list[Diagnostic]:
        return [found for found in self.diagnostics if found.severity is Severity.ERROR]

    def pass_on(self) -> None:
        """Gives all that it holds to the sink around it."""
        for found in self.diagnostics:
            emit(found)
        for op, result in self.records:
            record(op, result)


_SINK = ContextVar[Sink | None]("tritonlite_sink", default=None)


@contextmanager
def collecting() -> Generator[Sink]:
    """Gathers what is emitted inside, in place of raising, warning or dropping it."""
    sink = Sink()
    token = _SINK.set(sink)
    try:
        yield sink
    finally:
        _SINK.reset(token)


@contextmanager
def failing_on_errors() -> Generator[None]:
    """Lets the body run to its end, then raises all of its errors at once. The rest is passed on."""
    sink = Sink()
    try:
        with collecting() as sink:
            try:
                yield
            except TritonliteError as failure:
                sink.diagnostics += failure.diagnostics
    finally:
        for found in sink.diagnostics:
            if found.severity is not Severity.ERROR:
                emit(found)
        for op, result in sink.records:
            record(op, result)
    if sink.errors:
        raise TritonliteError(*sink.errors)


def emit(diagnostic: Diagnostic) -> None:
    if sink := _SINK.get():
        sink.diagnostics.append(diagnostic)
    elif diagnostic.severity is Severity.ERROR:
        raise TritonliteError(diagnostic)
    elif diagnostic.severity is Severity.WARNING:
        warnings.warn(str(diagnostic), TritonliteWarning, stacklevel=3)


def record(op: Operation, result: object) -> None:
    """Keeps a frozen result that a pass decided on at `op`, for the report."""
    if sink := _SINK.get():
        sink.records.append((op, result))


def error(
    op: Operation, message: str, *, fix: str | None = None, notes: Sequence[tuple[Operation, str]] = ()
) -> None:
    emit(Diagnostic.at(op, Severity.ERROR, message, fix=fix, notes=notes))


def warning(
    op: Operation, message: str, *, fix: str | None = None, notes: Sequence[tuple[Operation, str]] = ()
) -> None:
    emit(Diagnostic.at(op, Severity.WARNING, message, fix=fix, notes=notes))


def remark(op: Operation, message: str) -> None:
    emit(Diagnostic.at(op, Severity.REMARK, message))
