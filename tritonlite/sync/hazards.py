"""What can go wrong, in terms that `check` and the executor share."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum, auto

from xdsl.ir import Operation

from tritonlite.dialects.events import Engine


class Hazard(Enum):
    EARLY_READ = auto()
    EARLY_WRITE = auto()
    EARLY_FREE = auto()
    EARLY_INITIALIZATION = auto()
    REUSED = auto()
    REUSED_BY_WARPS = auto()
    REUSED_BY_CTA = auto()
    USE_AFTER_FREE = auto()
    EARLY_EXIT = auto()
    EARLY_ACCUMULATOR = auto()
    WARP_RACE = auto()
    PARTITION_RACE = auto()
    CTA_RACE = auto()
    CTA_NOT_READY = auto()
    CTA_GONE = auto()
    MISSING_FENCE = auto()
    UNFENCED_REFILL = auto()
    MAP_REWRITTEN = auto()
    UNFENCED_MAP = auto()
    UNINITIALIZED = auto()
    NEVER_COMPLETES = auto()
    EXTRA_ARRIVAL = auto()
    EARLY_ARRIVAL = auto()
    WRONG_BYTES = auto()


@dataclass(frozen=True)
class Incident:
    """One occurrence of a hazard."""

    hazard: Hazard
    op: Operation
    other: Operation | None = None
    """The earlier op that `op` conflicts with."""
    engine: Engine = Engine.THREADS
    """What performs `other`; for a missing fence, `op`."""
    detail: str = ""
    timing: bool = False
    """Whether it happens only if the asynchronous work runs at some speeds."""
    younger: int | None = None
    """How many groups of the engine were committed after that of `other`. None if it is in none."""
    is_started: bool = True
    """Something orders `op` after the start of `other`, so only a wait for its end is missing."""
