"""A function reduced to what it does with tensor memory: a graph of steps, in program order."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from heapq import heappop, heappush
from itertools import accumulate
from typing import Protocol, Self, TypeVar

from xdsl.ir import Operation

from tritonlite.sync.running_mmas import NO_SYNC, Sync


class TmemActor(Enum):
    NOBODY = auto()
    WARPS = auto()
    """A load or store, which each warp does in its own time."""
    TENSOR_CORE = auto()
    BARRIER = auto()
    """All warps meet here."""


@dataclass(eq=False)
class TmemStep:
    """Sets of buffers are bit masks."""

    op: Operation
    actor: TmemActor = TmemActor.NOBODY
    allocates: int = 0
    mentions: int = 0
    """What the op's descriptors may refer to, whether it touches the memory or not."""
    reads: int = 0
    writes: int = 0
    overwrites: int = 0
    """Certain to be written whole, so that the earlier contents are dead."""
    proven: Sync = NO_SYNC
    """Completes an asynchronous op only where that is certain. We place buffers by this."""
    presumed: Sync = NO_SYNC
    """Completes it wherever that is plausible. We find fault with Triton's placement by this."""
    successors: list[int] = field(default_factory=list[int])
    predecessors: list[int] = field(default_factory=list[int])


def earliest_reachable(steps: Sequence[TmemStep]) -> list[int]:
    """For each step, an index below which no path from it leads."""
    targets = [min([index, *step.successors]) for index, step in enumerate(steps)]
    found = list(accumulate(reversed(targets), min))[::-1]
    for index, target in enumerate(found):
        found[index] = found[target]
    return found


class Joinable(Protocol):
    def __or__(self, other: Self, /) -> Self: ...


State = TypeVar("State", bound=Joinable)


def solve(
    steps: Sequence[TmemStep],
    empty: State,
    transfer: Callable[[TmemStep, State], State],
    *,
    backward: bool = False,
) -> list[State]:
    """The state on the far side of each step, joined over all paths to it."""
    sign = -1 if backward else 1
    states: dict[int, State] = {}
    queue = sorted(sign * index for index in range(len(steps)))
    queued = set(range(len(steps)))
    while queue:
        index = sign * heappop(queue)
        queued.remove(index)
        step = steps[index]
        sources, targets = (step.successors, step.predecessors)[::-sign]
        arriving = [states[source] for source in sources if source in states] or [empty]
        state = arriving[0]
        for other in arriving[1:]:
            state |= other
        state = transfer(step, state)
        if index in states:
            state |= states[index]
            if state == states[index]:
                continue
        states[index] = state
        for target in targets:
            if target not in queued:
                queued.add(target)
                heappush(queue, sign * target)
    return [states[index] for index in range(len(steps))]
