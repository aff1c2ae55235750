"""Which buffers an asynchronous MMA or copy may still be using.

The tensor core runs its operations in order, and a commit covers all that were issued before it. So the
state is the set of buffers in flight and, for each signal, the part of that set that it does not cover.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import NamedTuple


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

    def after(self, sync: Sync) -> TmemInFlight:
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
        return _trimmed(left | sync.starts, uncovered, unawaited)

    def keeping(self, matters: Callable[[Hashable], bool]) -> TmemInFlight:
        """Forgets the signals whose source no longer `matters`."""
        uncovered = {signal: mask for signal, mask in self.uncovered.items() if matters(signal.source)}
        return TmemInFlight(self.buffers, uncovered, frozenset(filter(matters, self.unawaited)))

    def __or__(self, other: TmemInFlight) -> TmemInFlight:
        uncovered = {
            signal: self.uncovered.get(signal, self.buffers) | other.uncovered.get(signal, other.buffers)
            for signal in self.uncovered | other.uncovered
        }
        return _trimmed(self.buffers | other.buffers, uncovered, self.unawaited | other.unawaited)


def _trimmed(buffers: int, uncovered: dict[Signal, int], unawaited: frozenset[Hashable]) -> TmemInFlight:
    covering = {signal: mask for signal, mask in uncovered.items() if mask != buffers}
    return TmemInFlight(buffers, covering, unawaited)
