"""Worker processes whose crash or hang costs one call."""

from __future__ import annotations

import os
from collections.abc import Callable, Generator
from contextlib import contextmanager
from functools import partial
from queue import SimpleQueue
from typing import Any, ParamSpec, TypeVar

from tritonlite.tools.children import START_SECONDS, Child, ChildFailure

_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")


class CallFailed(Exception):
    """The call raised, killed its process or ran out of time. The next call gets a new process."""


class WorkerCannotStart(Exception):
    """No kernel is to blame, and no later call would work."""


class Worker:
    def __init__(self, seconds: float, start: Callable[[], object]) -> None:
        self._seconds, self._start = seconds, start
        self._child: Child | None = None
        self._is_closed = False

    def call(
        self, function: Callable[_Parameters, _Result], *args: _Parameters.args, **kwargs: _Parameters.kwargs
    ) -> _Result:
        return self._ask(self.ensure_started(), self._seconds, partial(function, *args, **kwargs))

    def ensure_started(self) -> Child:
        if self._is_closed:
            raise CallFailed("the run has ended")
        if (child := self._child) is None:
            child = self._child = Child("forkserver", _call)
            try:
                self._ask(child, START_SECONDS, partial(_start_quietly, self._start))
            except CallFailed as failure:
                raise WorkerCannotStart(failure) from None
        return child

    def close(self) -> None:
        self._is_closed = True
        if child := self._child:
            child.kill()

    def _ask(self, child: Child, seconds: float, call: Callable[[], object]) -> Any:
        child.send(call)
        if isinstance(answer := child.received(seconds), ChildFailure):
            child.kill()  # a CUDA error outlives the call that met it
            self._child = None
            raise CallFailed(answer.trace or f"the process {answer.reason}")
        return answer


def _call(call: Callable[[], object], _: object) -> object:
    return call()


def _start_quietly(start: Callable[[], object]) -> None:
    # Triton's C++ prints whole modules when a pass fails.
    for stream in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    start()


class WorkerPool:
    def __init__(self, count: int, seconds: float, start: Callable[[], object]) -> None:
        """Each call may take `seconds`. `start` runs first in each new process."""
        self._workers = [Worker(seconds, start) for _ in range(count)]
        self._idle: SimpleQueue[Worker] = SimpleQueue()
        for worker in self._workers:
            self._idle.put(worker)

    @contextmanager
    def borrowed(self) -> Generator[Worker]:
        worker = self._idle.get()
        try:
            yield worker
        finally:
            self._idle.put(worker)

    def close(self) -> None:
        for worker in self._workers:
            worker.close()
