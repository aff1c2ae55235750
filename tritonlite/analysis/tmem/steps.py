"""A function reduced to what it does with tensor memory: a graph of steps, in program order."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from itertools import accumulate

from tritonlite.sync.paths import Point
from tritonlite.sync.running_mmas import NO_SYNC, Sync


class TmemActor(Enum):
    NOBODY = auto()
    WARPS = auto()
    """A load or store, which each warp does in its own time."""
    TENSOR_CORE = auto()
    BARRIER = auto()
    """All warps meet here."""


@dataclass(eq=False)
class TmemStep(Point):
    """Sets of buffers are bit masks."""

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


def earliest_reachable(steps: Sequence[TmemStep]) -> list[int]:
    """For each step, an index below which no path from it leads."""
    targets = [min([index, *step.successors]) for index, step in enumerate(steps)]
    found = list(accumulate(reversed(targets), min))[::-1]
    for index, target in enumerate(found):
        found[index] = found[target]
    return found
