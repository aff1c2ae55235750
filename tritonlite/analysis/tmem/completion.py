"""What each op shows about the completion of asynchronous MMAs and copies.

A *proven* completion is a wait on the very barrier that the op signals, under the same predicate, or a load
of the accumulator, which a kernel without a race makes only after waiting. A *presumed* one is any wait that
might be on that barrier. Pipelined loops rotate their barriers, so for them most waits are only presumed.
"""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import Operation, SSAValue

from tritonlite.analysis.memory.parts import narrowing
from tritonlite.analysis.memory.views import view_root
from tritonlite.analysis.tmem.buffers import Buffers
from tritonlite.analysis.tmem.problem import union
from tritonlite.dialects import tt, ttg
from tritonlite.dialects.arith import constant_value
from tritonlite.dialects.events import Access, Arrive, AwaitPhase, Engine, Event, Wait
from tritonlite.ir.nesting import LOOP, ancestors, block_of, team_of
from tritonlite.layout.encodings import Shape
from tritonlite.sync.running_mmas import NO_SYNC, Signal, Sync, unwaited_mmas

_ANY_SLOT, _UNKNOWN_SLOT = "any", "unknown"


def condition(predicate: SSAValue | None) -> SSAValue | None:
    """None where the predicate always holds."""
    return None if predicate is None or constant_value(predicate) == 1 else predicate


def commits_among(events: Sequence[Event]) -> list[Arrive]:
    return [event for event in events if isinstance(event, Arrive) and event.after is Engine.TCGEN05]


class Completion:
    """Takes the ops in program order. Each method returns the proven and the presumed effect."""

    def __init__(self, buffers: Buffers) -> None:
        self._buffers = buffers
        self._waited: set[SSAValue] = set()
        self._unwaited = unwaited_mmas(buffers.function, buffers.ops)

    def of(self, op: Operation, events: Sequence[Event], accesses: Sequence[Access]) -> tuple[Sync, Sync]:
        """`accesses` are those of its events that are to tensor memory."""
        predicate = condition(getattr(op, "pred", None))
        for event in events:
            match event:
                case AwaitPhase():
                    return self._wait(op, event, predicate)
                case Wait(Engine.TCGEN05) if op not in self._unwaited:
                    return (NO_SYNC, NO_SYNC) if predicate else (Sync(drains=True), Sync(drains=True))
                case Access(buffer, _, Engine.THREADS) if event in accesses:
                    presumed = Sync(awaits=(Signal(self._buffers.mask(buffer)),))
                    return NO_SYNC if predicate else presumed, presumed
                case _:
                    pass
        return self._issue(accesses, predicate, commits_among(events))

    def _issue(
        self, accesses: Sequence[Access], predicate: SSAValue | None, commits: Sequence[Arrive]
    ) -> tuple[Sync, Sync]:
        """An MMA, a copy or a bare commit."""
        touched = union(self._buffers.mask(access.buffer) for access in accesses)
        wholes = (self._buffers.whole(access.buffer) for access in accesses if access.writes)
        own = [Signal(whole) for whole in wholes if whole]
        covers_all, plausible = list[Signal](), list(own)
        for commit in commits:
            plausible += self._plausible(commit.barrier, _UNKNOWN_SLOT, _ANY_SLOT)
            if (only_if := condition(commit.pred)) in (None, predicate):
                own.append(_barrier_signal(commit.barrier, None))
                covers_all += [_barrier_signal(commit.barrier, predicate)] if predicate else []
            elif predicate is None:
                covers_all.append(_barrier_signal(commit.barrier, only_if))
        if predicate is None:
            proven = Sync(starts=touched, covers_all=(*own, *covers_all))
        else:
            proven = Sync(starts=touched, covers_all=tuple(covers_all), covers_own=tuple(own))
        # A pipeliner predicates the MMAs that may not run and never waits for those that did not.
        guarded = predicate is not None and any(_slot(commit.barrier) is not None for commit in commits)
        return proven, Sync(starts=0 if guarded else touched, covers_all=tuple(plausible))

    def _wait(self, op: Operation, wait: AwaitPhase, predicate: SSAValue | None) -> tuple[Sync, Sync]:
        root = view_root(wait.barrier)
        fresh = isinstance(root.owner, ttg.LocalAllocOp) and root.owner.parent is op.parent
        stale = fresh and root not in self._waited and (constant_value(wait.parity) or 0) % 2 == 1
        self._waited.update(self._buffers.views.buffers_of(wait.barrier))
        if stale or (predicate is not None and constant_value(predicate) == 0):
            return NO_SYNC, NO_SYNC  # It returns at once.
        proven = Sync(awaits=(_barrier_signal(wait.barrier, predicate),))
        # Another partition may have waited, and passed the news on through any barrier.
        relayed = team_of(op)[0] is not None
        return proven, Sync(
            awaits=tuple(self._plausible(wait.barrier, _ANY_SLOT, _UNKNOWN_SLOT)), drains=relayed
        )

    def _plausible(self, barrier: SSAValue, if_dynamic: str, always: str) -> list[Signal]:
        slot = _slot(barrier)
        named = slot if isinstance(slot, tuple) else if_dynamic
        return [
            Signal((root, key)) for root in self._buffers.views.buffers_of(barrier) for key in (named, always)
        ]


def _slot(barrier: SSAValue) -> Shape | SSAValue | None:
    """None for a whole allocation, the offsets of a constant slot of one, and else the value itself."""
    if isinstance(barrier.owner, ttg.LocalAllocOp):
        return None
    taken = narrowing(barrier.owner)
    return taken and isinstance(taken.source.owner, ttg.LocalAllocOp) and taken.corner or barrier


def _barrier_signal(barrier: SSAValue, predicate: SSAValue | None) -> Signal:
    slot = _slot(barrier)
    named_by = view_root(barrier) if isinstance(slot, tuple) else barrier
    loops = (_loop_defining(value) for value in (named_by, predicate) if value is not None)
    return Signal((named_by, slot), predicate, True, tuple(loop for loop in loops if loop is not None))


def _loop_defining(value: SSAValue) -> Operation | None:
    """The function stands for any loop that its own blocks form."""
    block = block_of(value)
    parent = block.parent_op()
    assert parent is not None
    around = [] if isinstance(parent, tt.FuncOp) else [parent, *ancestors(parent)]
    loop = next((op for op in around if isinstance(op, LOOP)), None)
    return loop or (around[-1].parent_op() if around else parent)
