"""Says now and then how far a long launch has come."""

from __future__ import annotations

import sys
from math import prod
from time import monotonic

from xdsl.ir import Operation

from tritonlite.diagnostics import python_line
from tritonlite.layout.encodings import Shape

FIRST_SECONDS = 2.0
_LONGEST_PAUSE_SECONDS = 30.0


class ProgressLines:
    """Whole lines, ever further apart, which read as well in a log as on a terminal."""

    def __init__(self, kernel: str, grid: Shape) -> None:
        self._kernel, self._grid = kernel, grid
        self._start, self._due = monotonic(), FIRST_SECONDS

    def __call__(self, program: Shape, op: Operation) -> None:
        if (seconds := monotonic() - self._start) < self._due:
            return
        self._due = seconds + min(seconds, _LONGEST_PAUSE_SECONDS)
        done, total = sum(at * prod(self._grid[:axis]) for axis, at in enumerate(program)), prod(self._grid)
        place = python_line(op.location)
        where = f", at line {place.line}" if place else ""
        left = f"; about {seconds * (total - done) / done:.0f} s left" if done else ""
        line = f"tritonlite: {self._kernel}: program {done + 1} of {total} after {seconds:.0f} s{where}{left}"
        print(line, file=sys.stderr, flush=True)
