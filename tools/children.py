"""A process that works through jobs, and whose crash or hang costs only the job at hand."""

from __future__ import annotations

import multiprocessing
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from typing import Any, Literal

START_SECONDS = 120
"""For a new process to import Triton and reach the card."""

Work = Callable[[Any, Callable[[Any], None]], object]
"""Takes a job, and a function that sends the parent a message before the result."""


@dataclass(frozen=True)
class ChildFailure:
    reason: str
    """One line."""
    trace: str = field(default="", compare=False)

    @staticmethod
    def of(error: Exception) -> ChildFailure:
        reason = " ".join(f"{type(error).__name__}: {error}".split())[:400]
        return ChildFailure(reason, "".join(traceback.format_exception(error, limit=-2)))


class Child:
    def __init__(self, method: Literal["fork", "forkserver"], work: Work) -> None:
        """`fork` is for a parent with no threads and no CUDA context. `forkserver` must pickle `work`."""
        context: Any = multiprocessing.get_context(method)
        self.pipe, theirs = multiprocessing.Pipe()
        self._process = context.Process(target=_serve, args=(work, theirs, self.pipe), daemon=True)
        self._process.start()
        theirs.close()

    def send(self, job: object) -> None:
        with suppress(OSError):  # `received` then says that it crashed
            self.pipe.send(job)

    def received(self, seconds: float = 0) -> Any:
        """The next message or result, or a `ChildFailure`."""
        try:
            return self.pipe.recv() if self.pipe.poll(seconds) else ChildFailure("hung")
        except (EOFError, OSError):
            return ChildFailure("crashed")

    def kill(self, *, wait: bool = False) -> None:
        """With `wait`, until it has given up what it held, such as the card's memory."""
        self._process.kill()
        if wait:
            self._process.join()


def _serve(work: Work, pipe: Connection, parents_end: Connection) -> None:
    parents_end.close()  # so that the child ends when the parent is killed
    with suppress(EOFError, KeyboardInterrupt):
        while True:
            job = pipe.recv()
            try:
                pipe.send(work(job, pipe.send))
            except Exception as error:
                pipe.send(ChildFailure.of(error))
