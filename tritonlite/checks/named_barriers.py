"""The numbers of named barriers. Triton takes some for itself, and does not look at the kernel's."""

from __future__ import annotations

from xdsl.ir import Operation, SSAValue

from tritonlite.checks.rule import Rule
from tritonlite.dialects import arith, tt, ttg
from tritonlite.dialects.events import NamedRendezvous
from tritonlite.dialects.traits import events_of
from tritonlite.graphs import reached
from tritonlite.ir.flow import handed_from
from tritonlite.ir.nesting import team_of
from tritonlite.ir.target import warp_size, warps_at
from tritonlite.syntax.rules import ints_of

NAME = Rule("barrier-name", "use a number that Triton leaves free, counting down from 15")
_NAMES = range(16)
_DISPATCH, _FIRST_PARTITION = 1, 2


def check(function: tt.FuncOp) -> None:
    for op in function.walk():
        for event in events_of(op):
            if isinstance(event, NamedRendezvous) and (name := _constant(event.name)) is not None:
                if name not in _NAMES:
                    NAME.report(op, f"a CTA has the barriers 0 to {_NAMES[-1]}, and not {name}")
                elif (use := _own_use(op, name)) and not _is_that_use(op, event, name):
                    NAME.report(op, f"Triton uses barrier {name} {use}", certain=False)


def _constant(value: SSAValue) -> int | None:
    """Also where a partition has captured it."""
    *_, source = sources = reached([value], handed_from)
    number = arith.constant_value(source) if len(sources) <= 2 else None
    return number if isinstance(number, int) else None


def _own_use(op: Operation, name: int) -> str | None:
    team = team_of(op)[0]
    if name == 0:
        return "for the default warps"
    if not isinstance(team, ttg.WarpSpecializeOp):
        return None
    if name == _DISPATCH:
        return "to start and end the partitions"
    warps = ints_of(team.partition_num_warps)
    place = name - _FIRST_PARTITION
    return f"for the warps of partition {place}" if place < len(warps) and warps[place] > 1 else None


def _is_that_use(op: Operation, event: NamedRendezvous, name: int) -> bool:
    """All the warps that own the barrier wait on it, as Triton's own code does."""
    team, region = team_of(op)
    is_worker = team is not None and region is not team.default_region
    own = _FIRST_PARTITION + team.partition_regions.index(region) if team and is_worker else 0
    return name == own and event.waits and _constant(event.threads) == warps_at(op) * warp_size(op)
