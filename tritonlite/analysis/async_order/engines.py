"""What performs an access, and which MMAs the threads wait for with no wait in the text."""

from __future__ import annotations

from collections.abc import Iterable

from xdsl.ir import Operation

from tritonlite.dialects import ttng
from tritonlite.dialects.events import Engine
from tritonlite.release.synchronization import FENCES_ASYNC_READS, FENCES_REFILLS, MMA_WAITS_PRECEDE_DUMP
from tritonlite.syntax.rules import is_set
from tritonlite.syntax.source import release_of, surely_supports

_READS_BY_PROXY = (Engine.TMA_STORE, Engine.WGMMA, Engine.TCGEN05)
ASYNC_PROXY = (Engine.TMA_LOAD, *_READS_BY_PROXY)


def fenced_by_triton(op: Operation) -> list[Engine]:
    """The engines before whose work every release that `op` may be for adds a proxy fence, as it lowers."""
    refills = [Engine.TMA_LOAD] if surely_supports(op, FENCES_REFILLS) else []
    return [*refills, *(_READS_BY_PROXY if surely_supports(op, FENCES_ASYNC_READS) else ())]


def commits_by_hand(ops: Iterable[Operation]) -> bool:
    return any(isinstance(op, ttng.TCGen5CommitOp) for op in ops)


def is_synchronous(mma: ttng.AnyGen5MMA, by_hand: bool) -> bool:
    """Gluon leaves `is_async` off an MMA that is committed `by_hand`, and nothing then adds a wait for it."""
    left_in_flight = by_hand and release_of(mma).has(MMA_WAITS_PRECEDE_DUMP)
    return not mma.barriers and not is_set(mma.is_async) and not left_in_flight
