"""Registers that are touched while an asynchronous wgmma may still use them."""

from __future__ import annotations

from xdsl.ir import Operation

from tritonlite.analysis.wgmma.races import RaceKind, races
from tritonlite.checks.rule import Rule
from tritonlite.dialects import tt
from tritonlite.release.wgmma import GUARDS_REGISTER_OPERANDS
from tritonlite.syntax.source import surely_supports

REGISTER_RACE = Rule(
    "wgmma-register-race",
    "use the hook or --optimize; in Gluon, call warpgroup_mma_wait(0) before the next A is computed",
)
"""A loop computes the next A operand while a wgmma of the trip before may still read those registers.
The assembler of Triton 3.8 and earlier can let this happen, and the kernel then returns wrong numbers."""


def check(function: tt.FuncOp) -> None:
    if surely_supports(function, GUARDS_REGISTER_OPERANDS):
        return
    reported = set[Operation]()
    for race in (race for race in races(function) if race.kind is RaceKind.OPERAND):
        # Triton's split dots share one conversion, which is one cause.
        if reported.isdisjoint((race.op, race.dot)):
            REGISTER_RACE.report(
                race.dot,
                "register race: this wgmma may still be reading A when the next trip overwrites it",
                certain=False,
                notes=[(race.op, "the registers are overwritten here")],
            )
        reported.update((race.op, race.dot))
