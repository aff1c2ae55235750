"""What each group of warps knows to be finished, and the faults that follow from not knowing.

Every access to memory gets one bit. An agent (the warps of a function or of a partition) holds the bits
that it has seen finish: its own plain accesses at once, asynchronous ones when a wait covers them, and
another agent's through an mbarrier. Two accesses conflict if they overlap, one writes, and the agent of
the later lacks the earlier's bit. So the verdict does not depend on how fast anything runs.
"""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Collection
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from tritonlite.analysis.async_order.engines import ASYNC_PROXY
from tritonlite.analysis.memory.parts import Part
from tritonlite.dialects.events import Engine


class Gap(NamedTuple):
    """A place from which a trace may miss hazards."""

    op: Operation
    why: str


class TraceEnds(Exception):
    """Nothing that follows could be trusted. With no gap, the kernel has hit a fault that stops it."""

    def __init__(self, gap: Gap | None = None) -> None:
        self.gap = gap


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
    UNFENCED_REFILL = auto()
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
    younger: int | None = None
    """How many groups of the engine were committed after that of `other`. None if it is in none."""
    is_started: bool = True
    """Something orders `op` after the start of `other`, so only a wait for its end is missing."""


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

    def groups_after(self, task: Task) -> int | None:
        holding = sum(bool(group & task.bit) for group in self.groups[task.engine])
        return holding - 1 if holding else None


class Task(NamedTuple):
    """One execution of an op that touches memory."""

    op: Operation
    agent: Agent
    engine: Engine
    bit: int
    in_partition: bool

    def fault(
        self, hazard: Hazard, op: Operation, agent: Agent, detail: str = "", timing: bool = False
    ) -> Fault:
        """Of `op`, which `agent` runs while this may be unfinished."""
        younger, is_started = self.agent.groups_after(self), bool(self.bit << 1 & agent.known)
        return Fault(hazard, op, self.op, self.engine, detail, timing, younger, is_started)


class _Access(NamedTuple):
    task: Task
    region: Part
    writes: bool


class Memory:
    """The accesses that a later one could still conflict with."""

    def __init__(self, faults: list[Fault], fenced_by_triton: Collection[Engine]) -> None:
        self._faults = faults
        self._fenced_by_triton = fenced_by_triton
        self._next_bit = 1
        self._unfenced = 0
        """Plain accesses to shared memory. The bit above each says that a proxy fence has followed it."""
        self._accesses: defaultdict[SSAValue, dict[object, _Access]] = defaultdict(dict)
        self._in_flight: dict[SSAValue, None] = {}
        """The allocations that asynchronous work may be using, in order."""

    def start(self, op: Operation, agent: Agent, engine: Engine, in_partition: bool) -> Task:
        """The bit above that of asynchronous work says that it has started."""
        bit, self._next_bit = self._next_bit, self._next_bit << 2
        if engine is Engine.THREADS:
            agent.known |= bit
        else:
            agent.issued[engine] |= bit
            agent.known |= bit << 1
        return Task(op, agent, engine, bit, in_partition)

    def fence(self, agent: Agent) -> None:
        agent.known |= (agent.known & self._unfenced) << 1

    def touch(self, task: Task, region: Part, *, writes: bool, needs_fence: bool = False) -> None:
        accesses = self._accesses[region.root]
        for earlier in accesses.values():
            if (writes or earlier.writes) and region.overlaps(earlier.region):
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
            if unfenced and task.engine in ASYNC_PROXY:
                # Triton follows each partition on its own.
                is_hidden = first.in_partition and task.in_partition and first.agent is not task.agent
                if is_hidden or task.engine not in self._fenced_by_triton:
                    hazard = Hazard.UNFENCED_REFILL if writes else Hazard.MISSING_FENCE
                    self._faults.append(Fault(hazard, task.op, first.op, task.engine))
        elif first.engine is Engine.THREADS:
            self._faults.append(Fault(Hazard.PARTITION_RACE, task.op, first.op))
        elif first.engine is task.engine is Engine.TCGEN05 and first.agent is task.agent:
            pass  # One thread's tcgen05 copies and MMAs form a pipeline.
        else:
            hazard = Hazard.EARLY_WRITE if writes else Hazard.EARLY_READ
            verb = "writing" if earlier.writes else "reading"
            self._faults.append(first.fault(hazard, task.op, task.agent, verb))

    def unfinished(self, agent: Agent, root: SSAValue) -> list[Task]:
        tasks = (access.task for access in self._accesses[root].values())
        return [task for task in tasks if task.engine is not Engine.THREADS and not task.bit & agent.known]

    def busy_allocations(self, agent: Agent) -> list[SSAValue]:
        self._in_flight = {root: None for root in self._in_flight if self.unfinished(agent, root)}
        return list(self._in_flight)

    def forget(self, root: SSAValue) -> None:
        self._accesses.pop(root, None)
