"""What stops a run before it has a result."""

from __future__ import annotations

from xdsl.ir import Operation


class Unsupported(Exception):
    """The kernel uses something that the executor has no model of. It never guesses."""

    def __init__(self, what: str, op: Operation | None = None, fix: str | None = None) -> None:
        super().__init__(what)
        self.op, self.fix = op, fix


class ArgumentError(ValueError):
    """The arguments, grid or kernel name do not fit the module."""


class ReleaseNeeded(ArgumentError):
    """The text fits several releases of Triton, and the result depends on which it is for."""
