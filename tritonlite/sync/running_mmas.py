"""Which buffers an asynchronous MMA or copy may still be using.

The tensor core runs its operations in order, and a commit covers all that were issued before it. So the
state is the set of buffers in flight and, for each signal, the part of that set that it does not cover.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from xdsl.ir import Operation

from tritonlite.dialects import ttng
from tritonlite.dialects.events import Engine, Wait
from tritonlite.ir.nesting import team_of
from tritonlite.ir.target import module_attribute
from tritonlite.release.synchronization import MMA_WAITS_PRECEDE_DUMP
from tritonlite.syntax.source import candidates_of, surely_supports


def unwaited_mmas(function: Operation, ops: Iterable[Operation]) -> dict[Operation, bool]:
    """The MMAs without `is_async` that Triton may add no wait for, each with whether that is sure.

    Gluon skips the pass that adds those waits. Its MMAs give a token and take none. Plain Triton's take one,
    until a pass removes both: from there to the waits, its text reads like a kernel that commits by hand.
    """
    ops = [op for op in ops if isinstance(op, ttng.AnyGen5MMA | ttng.TCGen5CommitOp)]
    mmas = [op for op in ops if isinstance(op, ttng.AnyGen5MMA)]
    if not candidates_of(function) & MMA_WAITS_PRECEDE_DUMP.releases or any(op.acc_dep for op in mmas):
        return {}
    committing = {team_of(op)[1] for op in ops if isinstance(op, ttng.TCGen5CommitOp)}
    is_gluon = any(op.token for op in mmas) and module_attribute(function, "tlx.has_tlx_ops") is None
    if not (is_gluon or committing or any(op.barriers for op in mmas)):
        return {}
    is_sure = is_gluon and surely_supports(function, MMA_WAITS_PRECEDE_DUMP)
    return {
        op: is_sure or team_of(op)[1] in committing for op in mmas if Wait(Engine.TCGEN05) in op.completion()
    }


class Signal(NamedTuple):
    """Something whose arrival shows that earlier operations are complete."""

    source: Hashable
    condition: Hashable = None
    phased: bool = False
    """An mbarrier: signalled twice, it takes two waits, and the first says nothing of the second commit."""
    loops: tuple[Hashable, ...] = ()
    """Each iteration of these computes anew a value that names the signal."""


class Sync(NamedTuple):
    """What one step does to the operations in flight, in this order."""

    awaits: tuple[Signal, ...] = ()
    drains: bool = False
    starts: int = 0
    covers_all: tuple[Signal, ...] = ()
    covers_own: tuple[Signal, ...] = ()
    """Signals of a predicated operation: if it did not run, they say nothing of those before it."""
    iterates: Hashable = None
    """The loop that starts an iteration here."""


NO_SYNC = Sync()


@dataclass(frozen=True)
class TmemInFlight:
    buffers: int = 0
    uncovered: dict[Signal, int] = field(default_factory=dict[Signal, int])
    """What is still in flight once the signal arrives. A signal that is not listed covers nothing."""
    unawaited: frozenset[Hashable] = frozenset()

    def after(self, sync: Sync, matters: Callable[[Hashable], bool]) -> TmemInFlight:
        """It forgets the signals whose source no longer `matters`."""
        left = 0 if sync.drains else self.buffers
        for signal in sync.awaits:
            left &= self.uncovered.get(signal, left)
        unawaited = self.unawaited - {signal.source for signal in sync.awaits}
        uncovered = {
            signal: mask & left | sync.starts
            for signal, mask in self.uncovered.items()
            if sync.iterates not in signal.loops
        }
        for signal in sync.covers_own:
            if signal.source not in unawaited:
                uncovered[signal] = self.uncovered.get(signal, left) & left
        for signal in sync.covers_all:
            if signal.source not in unawaited:
                uncovered[signal] = 0
        unawaited |= {signal.source for signal in sync.covers_all + sync.covers_own if signal.phased}
        uncovered = {signal: mask for signal, mask in uncovered.items() if matters(signal.source)}
        return _trimmed(left | sync.starts, uncovered, frozenset(filter(matters, unawaited)))

    def __or__(self, other: TmemInFlight) -> TmemInFlight:
        uncovered = {
            signal: self.uncovered.get(signal, self.buffers) | other.uncovered.get(signal, other.buffers)
            for signal in self.uncovered | other.uncovered
        }
        return _trimmed(self.buffers | other.buffers, uncovered, self.unawaited | other.unawaited)


def _trimmed(buffers: int, uncovered: dict[Signal, int], unawaited: frozenset[Hashable]) -> TmemInFlight:
    covering = {signal: mask for signal, mask in uncovered.items() if mask != buffers}
    return TmemInFlight(buffers, covering, unawaited)
