"""Finds the card, and times launches on it. Importing this needs neither PyTorch nor a GPU."""

from __future__ import annotations

import importlib
import random
import shutil
import statistics
import subprocess
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any


def hopper_name() -> str:
    """Empty without a Hopper card. It leaves CUDA uninitialised, so the caller may still fork."""
    if shutil.which("nvidia-smi") is None:
        return ""
    query = ["nvidia-smi", "--id=0", "--query-gpu=name,compute_cap", "--format=csv,noheader"]
    name, _, capability = subprocess.run(query, capture_output=True, text=True).stdout.strip().partition(", ")
    return name if capability == "9.0" else ""


class LaunchGraph:
    """A CUDA graph of `launch(0)` to `launch(launches - 1)`."""

    def __init__(self, launch: Callable[[int], object], launches: int) -> None:
        self._launches = launches
        self._graph = _cuda().CUDAGraph()
        _cuda().synchronize()
        with _cuda().stream(_capture_stream()):
            launch(0)
            _cuda().synchronize()
            self._graph.capture_begin()
            for number in range(launches):
                launch(number)
            self._graph.capture_end()

    def microseconds(self) -> float:
        start, end = (_cuda().Event(enable_timing=True) for _ in range(2))
        self._graph.replay()  # keeps the card busy while the timed replay is queued
        start.record()
        self._graph.replay()
        end.record()
        end.synchronize()
        return start.elapsed_time(end) * 1000 / self._launches


def median_microseconds(graphs: Sequence[LaunchGraph], rounds: int) -> list[float]:
    return shuffled_medians([graph.microseconds for graph in graphs], rounds)


def shuffled_medians(timers: Sequence[Callable[[], float]], rounds: int) -> list[float]:
    """Rounds are shuffled, because the card's clock follows its power draw."""
    samples: list[list[float]] = [[] for _ in timers]
    shuffler = random.Random(0)
    for _ in range(rounds):
        for index in shuffler.sample(range(len(timers)), len(timers)):
            samples[index].append(timers[index]())
    return [statistics.median(times) for times in samples]


def _cuda() -> Any:
    return importlib.import_module("torch").cuda


@cache
def _capture_stream() -> Any:
    return _cuda().Stream()
