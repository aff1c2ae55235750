"""Runs many trials at once, so that the compilers work while the card does."""

from __future__ import annotations

import threading
import time
from collections.abc import Generator, Iterator
from contextlib import suppress
from queue import Empty, SimpleQueue

from tritonlite.tools.differential.grammar.subject import Subject
from tritonlite.tools.differential.isolation import WorkerCannotStart, WorkerPool
from tritonlite.tools.differential.trial import Record, Rig, Trial


def records(
    rig: Rig, subjects: Iterator[tuple[int, Subject]], at_once: int, seconds: float | None
) -> Generator[Record]:
    """Each trial's record as it ends. Those still under way when the time is up are dropped."""
    ended: SimpleQueue[Record | Exception | None] = SimpleQueue()
    drawing, is_over = threading.Lock(), threading.Event()

    def work() -> None:
        try:
            while not is_over.is_set():
                with drawing:
                    drawn = next(subjects, None)
                if drawn is None:
                    break
                ended.put(Trial(rig, *drawn).run())
            ended.put(None)
        except Exception as error:
            ended.put(error)

    def warm_up(card: WorkerPool) -> None:
        with card.borrowed() as worker, suppress(WorkerCannotStart):  # the first trial reports it
            worker.ensure_started()

    if rig.card:
        threading.Thread(target=warm_up, args=(rig.card,), daemon=True).start()
    deadline = None if seconds is None else time.monotonic() + seconds
    for _ in range(at_once):
        threading.Thread(target=work, daemon=True).start()
    try:
        while at_once:
            result = ended.get(timeout=None if deadline is None else max(0, deadline - time.monotonic()))
            if isinstance(result, Exception):
                raise result
            if result is None:
                at_once -= 1
            else:
                yield result
    except Empty:
        return
    finally:
        is_over.set()
