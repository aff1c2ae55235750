"""Compiles on every core while one process measures. A kernel that crashes or hangs loses only itself."""

from __future__ import annotations

import multiprocessing
import os
import time
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Any, Generic, TypeVar

# The parent never touches CUDA or MLIR's thread pool, so forking is safe, and it spares every
# compile the import and the hashing of Triton.
_FORK = multiprocessing.get_context("fork")
_START_SECONDS = 120
_COMPILE_SECONDS = 180

_Job = TypeVar("_Job")
_Step = TypeVar("_Step")
_Result = TypeVar("_Result")


@dataclass(frozen=True)
class ChildFailure:
    reason: str

    @staticmethod
    def of(error: Exception) -> ChildFailure:
        return ChildFailure(" ".join(f"{type(error).__name__}: {error}".split())[:400])


class Compiles(Generic[_Job, _Result]):
    """Fills on-disk caches, one process per job, since a failed C++ assertion aborts."""

    def __init__(self, work: Callable[[_Job], _Result], jobs: Iterable[_Job]) -> None:
        self.results: dict[_Job, _Result | ChildFailure] = {}
        self._work = work
        self._waiting = deque(dict.fromkeys(jobs))
        self._running: dict[_Job, tuple[BaseProcess, Connection, float]] = {}

    def advance(self, *also: Connection) -> None:
        """Starts what fits, and waits a moment for a job or for one of `also`."""
        while self._waiting and len(self._running) < max(1, len(os.sched_getaffinity(0)) - 1):
            job = self._waiting.popleft()
            self._running[job] = (*_forked(self._answer, job), time.monotonic() + _COMPILE_SECONDS)
        wait([*also, *(pipe for _, pipe, _ in self._running.values())], timeout=1)
        for job, (process, pipe, deadline) in list(self._running.items()):
            if pipe.poll() or time.monotonic() > deadline:
                self.results[job] = _received(pipe)
                del self._running[job]
                process.kill()

    def finish(self, job: _Job) -> _Result | ChildFailure:
        while job not in self.results:
            self.advance()
        return self.results[job]

    def _answer(self, pipe: Connection, job: _Job) -> None:
        try:
            pipe.send(self._work(job))
        except Exception as error:
            pipe.send(ChildFailure.of(error))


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
        self._process, self._pipe = _forked(self._serve)

    def run(self, job: _Job, meanwhile: Callable[[Connection], None]) -> _Result | ChildFailure:
        """After a failure the process is a new one, because a fault spoils CUDA's context."""
        self._pipe.send(job)
        self.last_step, deadline = None, time.monotonic() + _START_SECONDS
        while True:
            while not self._pipe.poll() and time.monotonic() < deadline:
                meanwhile(self._pipe)
            message = _received(self._pipe)
            if not isinstance(message, _Announcement):
                break
            self.last_step, deadline = message.step, time.monotonic() + self._silence_seconds
        if isinstance(message, ChildFailure):
            self.close()
            self._process, self._pipe = _forked(self._serve)
        return message

    def close(self) -> None:
        self._process.kill()
        self._process.join()

    def _serve(self, pipe: Connection) -> None:
        while True:
            job = pipe.recv()
            try:
                pipe.send(self._work(job, lambda step: pipe.send(_Announcement(step))))
            except Exception as error:
                pipe.send(ChildFailure.of(error))


def _forked(target: Callable[..., None], *arguments: object) -> tuple[BaseProcess, Connection]:
    ours, theirs = _FORK.Pipe()

    def child() -> None:
        ours.close()  # so that the child ends when the parent is killed
        target(theirs, *arguments)

    process = _FORK.Process(target=child, daemon=True)
    process.start()
    theirs.close()
    return process, ours


def _received(pipe: Connection) -> Any:
    try:
        return pipe.recv() if pipe.poll() else ChildFailure("hung")
    except (EOFError, ConnectionError):
        return ChildFailure("crashed")
