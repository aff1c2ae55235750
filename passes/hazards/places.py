"""Where a wait or a fence must go, to come between two ops."""

from __future__ import annotations

from xdsl.ir import Operation

from tritonlite.dialects.events import Arrive, NamedRendezvous
from tritonlite.dialects.traits import effects_of, events_of
from tritonlite.ir.nesting import LOOP, ancestors, team_of
from tritonlite.ir.order import ops_from


def place_between(first: Operation, second: Operation) -> Operation:
    """The last op before which the warps that ran `first` can still hold `second` back."""
    (own_team, own), (other_team, other) = team_of(first), team_of(second)
    if own is other:
        return _outside_loops(second, first)
    if own is None:
        assert other_team is not None
        return _outside_loops(other_team, first)
    if other_team is own_team:
        return _next_signal(first)
    end = own.blocks[-1].last_op
    assert end is not None
    return end


def share_a_loop(first: Operation, second: Operation) -> bool:
    return any(isinstance(parent, LOOP) and parent.is_ancestor(second) for parent in ancestors(first))


def _outside_loops(op: Operation, first: Operation) -> Operation:
    """`op`, or the outermost loop around it that `first` is not in."""
    loops = [parent for parent in ancestors(op) if isinstance(parent, LOOP) and not parent.is_ancestor(first)]
    return loops[-1] if loops else op


def _next_signal(op: Operation) -> Operation:
    """After `op` and on every path from it, the last place before its partition may signal another."""
    region = team_of(op)[1]
    while True:
        later, parent = ops_from(op.next_op), op.parent_op()
        if signal := next(filter(_may_signal, later), None):
            return signal
        if op.parent_region() is region or parent is None or _may_signal(parent):
            return later[-1]
        op = parent


def _may_signal(op: Operation) -> bool:
    events = (event for inner in op.walk() for event in events_of(inner))
    return effects_of(op) is None or any(isinstance(event, Arrive | NamedRendezvous) for event in events)
