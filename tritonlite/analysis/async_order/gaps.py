"""Where a trace gives up."""

from __future__ import annotations

from typing import NamedTuple

from xdsl.ir import Operation


class Gap(NamedTuple):
    """A place from which a trace may miss hazards."""

    op: Operation
    why: str


class TraceEnds(Exception):
    """Nothing that follows could be trusted. With no gap, the kernel has hit a fault that stops it."""

    def __init__(self, gap: Gap | None = None) -> None:
        self.gap = gap
