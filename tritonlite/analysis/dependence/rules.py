"""Which acts must keep their order. Any two that no rule names may change places."""

from __future__ import annotations

from collections.abc import Set
from enum import Enum, IntEnum, auto
from typing import NamedTuple


class EdgeKind(Enum):
    VALUE = auto()
    """The second op uses a result of the first."""
    MEMORY = auto()
    """Both may touch the same memory, and one of them writes."""
    ORDER = auto()
    """One of them synchronizes."""
    COUNT = auto()
    """They may change places if the waits of their queue are counted anew."""


class Act(IntEnum):
    LOAD = auto()
    """Reads global memory."""
    READ = auto()
    WRITE = auto()
    MBARRIER = auto()
    END_READ = auto()
    """Waits until an asynchronous read is over."""
    END_WRITE = auto()
    ENQUEUE = auto()
    """Joins the group that the next commit closes."""
    COMMIT = auto()
    WAIT = auto()
    ASYNC_PROXY = auto()
    FENCE = auto()
    FENCE_READS = auto()
    ACQUIRE = auto()
    """Waits for other warps, or for work that is not known."""
    RELEASE = auto()
    SIGNAL = auto()
    """Starts a copy, or a phase, that another partition or CTA may be waiting for."""
    PIN = auto()
    ASSUME = auto()


class OrderRule(NamedTuple):
    firsts: Set[Act]
    seconds: Set[Act]
    kind: EdgeKind
    why: str
    needs_overlap: bool = True
    """It holds only between acts on the same memory, mbarrier or queue."""


_ALL, _READS, _WRITES = set(Act), {Act.LOAD, Act.READ}, {Act.WRITE}
_WRITTEN = {Act.WRITE, Act.END_WRITE}
_MEMORY, _ORDER, _COUNT = EdgeKind.MEMORY, EdgeKind.ORDER, EdgeKind.COUNT

RULES = (
    OrderRule({Act.PIN}, _ALL, _ORDER, "which orders all memory", False),
    OrderRule(_ALL, {Act.PIN}, _ORDER, "as it orders all memory", False),
    OrderRule({Act.ACQUIRE}, _ALL, _ORDER, "which may wait for what it needs", False),
    OrderRule(_ALL, {Act.RELEASE}, _ORDER, "as it tells others that this is done", False),
    OrderRule({Act.RELEASE, Act.SIGNAL}, _ALL - {Act.LOAD}, _ORDER, "which others may be waiting for", False),
    OrderRule({*_WRITTEN, Act.FENCE}, {Act.SIGNAL}, _ORDER, "as it may publish what was written", False),
    OrderRule(_WRITTEN, {Act.FENCE}, _ORDER, "whose data it fences", False),
    OrderRule({Act.READ}, {Act.FENCE_READS}, _ORDER, "whose read it fences", False),
    OrderRule({Act.FENCE}, {Act.ASYNC_PROXY}, _ORDER, "which fences it", False),
    OrderRule({Act.END_WRITE}, _READS | _WRITES, _ORDER, "which waits for a write to that memory"),
    OrderRule({Act.END_READ}, _WRITES, _ORDER, "which waits for a read of that memory"),
    OrderRule({Act.ENQUEUE, Act.COMMIT}, {Act.ENQUEUE}, _ORDER, "to stay in its group of copies"),
    OrderRule({Act.ENQUEUE}, {Act.COMMIT}, _ORDER, "which is in its group of copies"),
    OrderRule(_WRITES, _READS, _MEMORY, "which may change what it reads"),
    OrderRule(_READS, _WRITES, _MEMORY, "which may read what it overwrites"),
    OrderRule(_WRITES, {Act.WRITE, Act.MBARRIER}, _MEMORY, "which may write the same memory"),
    OrderRule({Act.MBARRIER}, {Act.WRITE, Act.MBARRIER}, _MEMORY, "which may use the same mbarrier"),
    OrderRule({Act.COMMIT}, {Act.COMMIT, Act.WAIT}, _COUNT, "whose group is counted"),
    OrderRule({Act.WAIT}, {Act.COMMIT}, _COUNT, "which counts the groups before it"),
)
"""Each `why` goes on from "the second must stay after the first"."""
