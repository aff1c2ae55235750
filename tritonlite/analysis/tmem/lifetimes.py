"""When each TMEM buffer needs its columns.

A buffer is live where an op touches it, where it holds something that is read later, and while an
asynchronous op on it is in flight. So its life starts at the first write and not at the allocation, and it
pauses between the last read and the next whole write, which is what lets attention's P take the columns of S.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from xdsl.ir import Operation

from tritonlite.analysis.tmem.problem import members, union
from tritonlite.analysis.tmem.steps import TmemActor, TmemStep, earliest_reachable
from tritonlite.sync.paths import solve
from tritonlite.sync.running_mmas import NO_SYNC, Sync, TmemInFlight


class Clobber(NamedTuple):
    """`op` writes one buffer over another that is still in use."""

    op: Operation
    writer: int
    victim: int
    in_flight: bool
    """The victim is in use by an asynchronous op, rather than read later."""
    certain: bool = True


class Lifetimes(NamedTuple):
    """Each tuple has one set of buffers per step."""

    steps: tuple[TmemStep, ...]
    holding: tuple[int, ...]
    """Written by the end of the step, and read after it."""
    unfinished: tuple[int, ...]
    """Not proven free of asynchronous ops."""
    in_flight: tuple[int, ...]
    """In use by an asynchronous op that nothing can have waited for."""

    @property
    def in_use(self) -> list[int]:
        return [step.reads | step.writes | holding for step, holding in zip(self.steps, self.holding)]

    @property
    def may_be_live(self) -> list[int]:
        return [in_use | unfinished for in_use, unfinished in zip(self.in_use, self.unfinished)]

    def live(self, overlaps: Sequence[int]) -> list[int]:
        """In a given placement, where an op in flight counts until its columns go to another buffer."""
        found = self.in_use
        for step, in_flight in enumerate(self.in_flight):
            for index in members(in_flight):
                found[step] |= 0 if overlaps[index] & found[step] else 1 << index
        return found

    def clobbers(self, overlaps: Sequence[int]) -> Iterator[Clobber]:
        """The first harm that each pair of overlapping buffers comes to."""
        reported = [0] * len(overlaps)
        for step, holding, in_flight in zip(self.steps, self.holding, self.in_flight):
            if step.actor is TmemActor.NOBODY:
                continue
            # The tensor core works in order, so only the warps can overtake an op in flight.
            busy = in_flight if step.actor is TmemActor.WARPS else 0
            needed = holding | step.reads
            for writer in members(step.writes):
                for victim in members(overlaps[writer] & (needed | busy) & ~reported[writer]):
                    reported[writer] |= 1 << victim
                    reported[victim] |= 1 << writer
                    yield Clobber(step.op, writer, victim, not needed >> victim & 1)


def lifetimes(steps: Sequence[TmemStep]) -> Lifetimes:
    written = solve(steps, 0, lambda step, before: before & ~step.allocates | step.writes, int.__or__)
    needed = solve(
        steps,
        0,
        lambda step, later: later & ~(step.overwrites | step.allocates) | step.reads,
        int.__or__,
        backward=True,
    )
    holding = (filled & union(needed[s] for s in step.successors) for step, filled in zip(steps, written))
    unfinished = _in_flight(steps, lambda step: step.proven)
    return Lifetimes(tuple(steps), tuple(holding), unfinished, _in_flight(steps, lambda step: step.presumed))


def _in_flight(steps: Sequence[TmemStep], sync_of: Callable[[TmemStep], Sync]) -> tuple[int, ...]:
    """It drops the signals that nothing can await any more, or a long function would pile them up."""
    last_await = {signal.source: at for at, step in enumerate(steps) for signal in sync_of(step).awaits}
    earliest = dict(zip(steps, earliest_reachable(steps)))

    def transfer(step: TmemStep, state: TmemInFlight) -> TmemInFlight:
        if (sync := sync_of(step)) is NO_SYNC:
            return state
        return state.after(sync, lambda source: last_await.get(source, -1) >= earliest[step])

    return tuple(state.buffers for state in solve(steps, TmemInFlight(), transfer, TmemInFlight.__or__))


def missing_barriers(steps: Sequence[TmemStep], overlaps: Sequence[int]) -> list[Operation]:
    """The ops that write columns which some warp may still be loading or storing as another buffer."""
    guarded: dict[TmemStep, None] = {}

    def transfer(step: TmemStep, unfenced: int) -> int:
        if step.actor is TmemActor.NOBODY:
            return unfenced
        if any(overlaps[writer] & unfenced for writer in members(step.writes)):
            guarded[step] = None
        if step.actor is TmemActor.BARRIER or step in guarded:
            unfenced = 0
        return unfenced | step.reads | step.writes if step.actor is TmemActor.WARPS else unfenced

    solve(steps, 0, transfer, int.__or__)
    return [step.op for step in guarded]
