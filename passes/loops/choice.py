"""Which schedule `optimize` gives a kernel's loops. docs/schedules.md has the measurements behind it."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tritonlite.dialects import tt

if TYPE_CHECKING:
    from tritonlite.passes.optimize import ScheduleKind


def paying_schedule(function: tt.FuncOp) -> ScheduleKind:
    return "none"
