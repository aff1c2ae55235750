"""What each group of warps knows to be finished, and the faults that follow from not knowing.

Every access to memory gets one bit. An agent (the warps of a function or of a partition) holds the bits
that it has seen finish: its own plain accesses at once, asynchronous ones when a wait covers them, and
another agent's through an mbarrier. Two accesses conflict if they overlap, one writes, and the agent of
the later lacks the earlier's bit. So the verdict does not depend on how fast anything runs.
"""

from __future__ import annotations

from collections import defaultdict, deque
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from tritonlite.analysis.async_order.engines import Engine
from tritonlite.analysis.async_order.regions import Region

_ASYNC_PROXY_READERS = (Engine.TMA_STORE, Engine.WGMMA, Engine.TCGEN05)


class Hazard(Enum):
    EARLY_READ = auto()
    EARLY_WRITE = auto()
    EARLY_FREE = auto()
    REUSED = auto()
    USE_AFTER_FREE = auto()
    EARLY_EXIT = auto()
    EARLY_ACCUMULATOR = auto()
    PARTITION_RACE = auto()
    MISSING_FENCE = auto()
    UNINITIALIZED = auto()
    NEVER_COMPLETES = auto()
    EXTRA_ARRIVAL = auto()
    WRONG_BYTES = auto()


@dataclass(frozen=True)
class Fault:
    hazard: Hazard
    op: Operation
    other: Operation | None = None
    """The earlier op that `op` conflicts with."""
    engine: Engine = Engine.THREADS
    """What performs `other`."""
    detail: str = ""
    timing: bool = False
    """Whether it happens only if the asynchronous work runs at some speeds."""


@dataclass(eq=False)
class Agent:
    threads: int
    known: int = 0
    issued: defaultdict[Engine, int] = field(default_factory=lambda: defaultdict(int))
    """Everything that it has started, by engine."""
    groups: defaultdict[Engine, deque[int]] = field(default_factory=lambda: defaultdict(deque))
    """Committed groups not yet waited for, oldest first. A group holds the ones before it."""

    def commit(self, engine: Engine) -> None:
        self.groups[engine].append(self.issued[engine])

    def wait(self, engine: Engine, pending: int) -> None:
        groups = self.groups[engine]
        while len(groups) > max(0, pending):
            self.known |= groups.popleft()


class Task(NamedTuple):
    """One execution of an op that touches memory."""

    op: Operation
    agent: Agent
    engine: Engine
    bit: int


class _Access(NamedTuple):
    task: Task
    region: Region
    writes: bool


class Memory:
    """The accesses that a later one could still conflict with."""

    def __init__(self, faults: list[Fault]) -> None:
        self._faults = faults
        self._next_bit = 1
        self._unfenced = 0
        """Plain writes to shared memory. The bit above each says that a proxy fence has followed it."""
        self._accesses: defaultdict[SSAValue, dict[object, _Access]] = defaultdict(dict)
        self._in_flight: dict[SSAValue, None] = {}
        """The allocations that asynchronous work may be using, in order."""

    def start(self, op: Operation, agent: Agent, engine: Engine) -> Task:
        bit, self._next_bit = self._next_bit, self._next_bit << 2
        if engine is Engine.THREADS:
            agent.known |= bit
        else:
            agent.issued[engine] |= bit
        return Task(op, agent, engine, bit)

    def fence(self, agent: Agent) -> None:
        agent.known |= (agent.known & self._unfenced) << 1

    def touch(self, task: Task, region: Region, *, writes: bool, needs_fence: bool = False) -> None:
        accesses = self._accesses[region.root]
        for earlier in accesses.values():
            if (writes or earlier.writes) and region.surely_overlaps(earlier.region):
                self._order(earlier, task, writes)
        if needs_fence:
            self._unfenced |= task.bit
        if task.engine is not Engine.THREADS:
            self._in_flight[region.root] = None
        # Each engine finishes one agent's reads in order, so the newest stands for the ones before it.
        key = region.place if writes else (region.place, task.agent, task.engine)
        accesses[key] = _Access(task, region, writes)

    def _order(self, earlier: _Access, task: Task, writes: bool) -> None:
        first = earlier.task
        if first.bit & task.agent.known:
            unfenced = first.bit & self._unfenced and not first.bit << 1 & task.agent.known
            if unfenced and task.engine in _ASYNC_PROXY_READERS:
                self._faults.append(Fault(Hazard.MISSING_FENCE, task.op, first.op, task.engine))
        elif first.engine is Engine.THREADS:
            self._faults.append(Fault(Hazard.PARTITION_RACE, task.op, first.op))
        elif first.engine is task.engine is Engine.TCGEN05 and first.agent is task.agent:
            pass  # One thread's tcgen05 copies and MMAs form a pipeline.
        else:
            hazard = Hazard.EARLY_WRITE if writes else Hazard.EARLY_READ
            verb = "writing" if earlier.writes else "reading"
            self._faults.append(Fault(hazard, task.op, first.op, first.engine, verb))

    def unfinished(self, agent: Agent, root: SSAValue) -> list[Task]:
        tasks = (access.task for access in self._accesses[root].values())
        return [task for task in tasks if task.engine is not Engine.THREADS and not task.bit & agent.known]

    def busy_allocations(self, agent: Agent) -> list[SSAValue]:
        self._in_flight = {root: None for root in self._in_flight if self.unfinished(agent, root)}
        return list(self._in_flight)

    def forget(self, root: SSAValue) -> None:
        self._accesses.pop(root, None)
