"""Worker processes whose crash or hang costs one call."""

from __future__ import annotations

import multiprocessing
import os
import traceback
from collections.abc import Callable, Generator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection
from queue import SimpleQueue
from typing import Any, ParamSpec, TypeVar

_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")
_START_SECONDS = 120


class CallFailed(Exception):
    """The call raised, killed its process or ran out of time. The next call gets a new process."""


class WorkerCannotStart(Exception):
    """No kernel is to blame, and no later call would work."""


class Worker:
    def __init__(self, seconds: float, start: Callable[[], object]) -> None:
        self._seconds, self._start = seconds, start
        self._process: Any = None
        self._pipe: Any = None
        self._is_closed = False

    def call(
        self, function: Callable[_Parameters, _Result], *args: _Parameters.args, **kwargs: _Parameters.kwargs
    ) -> _Result:
        self.ensure_started()
        return self._ask(self._seconds, function, args, kwargs)

    def ensure_started(self) -> None:
        if self._is_closed:
            raise CallFailed("the run has ended")
        if self._process is None:
            context = multiprocessing.get_context("forkserver")
            self._pipe, theirs = context.Pipe()
            process = context.Process(target=_serve, args=(theirs,), daemon=True)
            process.start()
            self._process = process
            theirs.close()
            try:
                self._ask(_START_SECONDS, self._start, (), {})
            except CallFailed as failure:
                raise WorkerCannotStart(failure) from None

    def close(self) -> None:
        self._is_closed = True
        self._kill()

    def _kill(self) -> None:
        process, self._process = self._process, None
        if process is not None:
            process.kill()

    def _ask(self, seconds: float, *request: object) -> Any:
        try:
            self._pipe.send(request)
            failure, result = (
                self._pipe.recv() if self._pipe.poll(seconds) else (f"hung for {seconds} s", None)
            )
        except (EOFError, OSError):
            failure, result = "the process died", None
        if failure:
            self._kill()  # a CUDA error outlives the call that met it
            raise CallFailed(failure)
        return result


def _serve(pipe: Connection) -> None:
    # Triton's C++ prints whole modules when a pass fails.
    for stream in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    with suppress(EOFError, KeyboardInterrupt):
        while True:
            function, args, kwargs = pipe.recv()
            try:
                pipe.send((None, function(*args, **kwargs)))
            except Exception:
                pipe.send((traceback.format_exc(limit=-2), None))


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
