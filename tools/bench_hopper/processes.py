"""Compiles on every core while one process measures. A kernel that crashes or hangs loses only itself."""

from __future__ import annotations

import os
import time
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from typing import Any, Generic, TypeVar

from tritonlite.tools.children import START_SECONDS, Child, ChildFailure

# The parent never touches CUDA or MLIR's thread pool, so forking is safe, and it spares every
# compile the import and the hashing of Triton.
_METHOD = "fork"
_COMPILE_SECONDS = 180

_Job = TypeVar("_Job")
_Step = TypeVar("_Step")
_Result = TypeVar("_Result")


class Compiles(Generic[_Job, _Result]):
    """Fills on-disk caches, one process per job, since a failed C++ assertion aborts."""

    def __init__(self, work: Callable[[_Job], _Result], jobs: Iterable[_Job]) -> None:
        self.results: dict[_Job, _Result | ChildFailure] = {}
        self._work = work
        self._waiting = deque(dict.fromkeys(jobs))
        self._running: dict[_Job, tuple[Child, float]] = {}

    def advance(self, *also: Connection) -> None:
        """Starts what fits, and waits a moment for a job or for one of `also`."""
        while self._waiting and len(self._running) < max(1, len(os.sched_getaffinity(0)) - 1):
            self._start(self._waiting.popleft())
        wait([*also, *(child.pipe for child, _ in self._running.values())], timeout=1)
        for job, (child, deadline) in list(self._running.items()):
            if child.pipe.poll() or time.monotonic() > deadline:
                self.results[job] = child.received()
                del self._running[job]
                child.kill()

    def finish(self, job: _Job) -> _Result | ChildFailure:
        while job not in self.results:
            self.advance()
        return self.results[job]

    def _start(self, job: _Job) -> None:
        child = Child(_METHOD, lambda _job, _tell: self._work(job))  # forked with it, as it may not pickle
        child.send(None)
        self._running[job] = child, time.monotonic() + _COMPILE_SECONDS


@dataclass(frozen=True)
class _Announcement:
    step: Any


class CardProcess(Generic[_Job, _Step, _Result]):
    """The one process that holds the GPU. `work` announces each step, so that a crash has a name."""

    def __init__(
        self, work: Callable[[_Job, Callable[[_Step], None]], _Result], silence_seconds: float
    ) -> None:
        self.last_step: _Step | None = None
        self._work, self._silence_seconds = work, silence_seconds
        self._child = Child(_METHOD, self._announcing)

    def run(self, job: _Job, meanwhile: Callable[[Connection], None]) -> _Result | ChildFailure:
        """After a failure the process is a new one, because a fault spoils CUDA's context."""
        self._child.send(job)
        self.last_step, deadline = None, time.monotonic() + START_SECONDS
        while True:
            while not self._child.pipe.poll() and time.monotonic() < deadline:
                meanwhile(self._child.pipe)
            message = self._child.received()
            if not isinstance(message, _Announcement):
                break
            self.last_step, deadline = message.step, time.monotonic() + self._silence_seconds
        if isinstance(message, ChildFailure):
            self.close()
            self._child = Child(_METHOD, self._announcing)
        return message

    def close(self) -> None:
        self._child.kill(wait=True)

    def _announcing(self, job: _Job, tell: Callable[[object], None]) -> _Result:
        return self._work(job, lambda step: tell(_Announcement(step)))
