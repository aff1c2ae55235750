"""Where a fact comes from: a line of the input, and a line of the kernel's Python."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from xdsl.ir import Operation

from tritonlite.diagnostics import Diagnostic, PythonLine, position_of, python_line

_MOST_SOURCE_BYTES = 4 << 20


@dataclass(frozen=True)
class SourcePlace:
    line: int | None
    python: PythonLine | None

    @staticmethod
    def of(origin: Operation | Diagnostic) -> SourcePlace:
        if isinstance(origin, Diagnostic):
            position, python = origin.position, origin.python_line
        else:
            position, python = position_of(origin), python_line(origin.location)
        return SourcePlace(position.line if position else None, python)

    @property
    def python_label(self) -> str:
        if self.python is None:
            return ""
        name = PurePosixPath(self.python.file.replace("\\", "/")).name
        return f"{name}:{self.python.line}"

    def __str__(self) -> str:
        return self.python_label or (f"line {self.line}" if self.line else "")


class KernelSources:
    """The Python files that locations name, where this machine has them."""

    def __init__(self, input_name: str) -> None:
        self._folders = (Path(), Path(input_name).parent)
        self._files: dict[str, list[str]] = {}

    def text_at(self, python: PythonLine) -> str:
        if python.file not in self._files:
            self._files[python.file] = self._read(python.file)
        lines = self._files[python.file]
        return lines[python.line - 1].rstrip() if 0 < python.line <= len(lines) else ""

    def _read(self, name: str) -> list[str]:
        # A report gets passed around, so a location must not be able to pull just any file into it.
        for folder in self._folders:
            try:
                path = (folder / name).resolve()
                if path.suffix == ".py" and path.is_file() and path.stat().st_size <= _MOST_SOURCE_BYTES:
                    return path.read_text(encoding="utf-8", errors="replace").split("\n")
            except (OSError, ValueError, RuntimeError):
                continue
        return []
