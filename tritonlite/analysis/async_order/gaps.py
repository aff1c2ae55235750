"""Where a trace gives up."""

from __future__ import annotations

from typing import NamedTuple

from xdsl.ir import Operation

from tritonlite.sync.hazards import Incident

NO_STEP = "this loop's step is not positive in the traced launch"


class Gap(NamedTuple):
    """A place from which a trace may miss hazards."""

    op: Operation
    why: str


class TraceEnds(Exception):
    """Nothing that follows could be trusted: it gave up, or the kernel has hit a fault that stops it."""

    def __init__(self, cause: Gap | Incident) -> None:
        self.cause = cause
