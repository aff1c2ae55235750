"""Observes and times compiled kernels on a card, through Triton's own launcher. It runs in one worker."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from typing import Any

import numpy as np

from tritonlite.tools.bench_hopper.card import LaunchGraph, median_microseconds
from tritonlite.tools.differential.build import Built, source_of
from tritonlite.tools.differential.contents import flat_array, period, relative_error, without_padding
from tritonlite.tools.differential.grammar import subject_of
from tritonlite.tools.differential.grammar.subject import (
    BUFFERS,
    NUMBER_TYPES,
    OUTPUTS,
    SCALARS,
    Contents,
    Matrix,
    Subject,
    SubjectInputs,
)
from tritonlite.tools.differential.verdict import Observation

_POOL_BYTES = 384 << 20
"""Of each kind of contents. Timed launches take their weights from different parts, to stay out of L2."""
_SCRATCH_BYTES = 64 << 20
_LARGE_LAUNCHES, _SMALL_LAUNCHES = 24, 3
_GRAPH_LAUNCHES = 6
_GUARD_ROWS = 4
"""Beyond an output, to catch a store that a mask should have stopped."""
_WARM_UP_SEEDS = 8
_DIGEST_MODULUS = 1_000_003


def _torch() -> Any:
    return importlib.import_module("torch")


def start() -> None:
    torch, triton = _torch(), importlib.import_module("triton")
    torch.set_default_device("cuda")
    scratch = torch.empty(_SCRATCH_BYTES, dtype=torch.int8)

    def allocate(size: int, alignment: int, stream: object) -> Any:
        return scratch

    triton.set_allocator(allocate)
    triton.runtime.driver.active.get_current_target()
    for seed in range(_WARM_UP_SEEDS):  # PyTorch loads its own kernels late, which must not count as a hang
        _cases(subject_of(seed))
    torch.cuda.synchronize()


def _uploaded(array: Any, type: str) -> Any:
    torch = _torch()
    return torch.tensor(array.view(np.uint8)).view(getattr(torch, NUMBER_TYPES[type].in_arrays))


@cache
def _pool(type: str, contents: Contents) -> Any:
    one = _uploaded(period(type, contents), type)
    return one.view(_torch().uint8).repeat(_POOL_BYTES // one.nbytes).view(one.dtype)


def _input(matrix: Matrix, copy: int = 0) -> Any:
    if matrix.contents == "order":
        return _uploaded(flat_array(matrix), matrix.type)
    pool, span = _pool(matrix.type, matrix.contents), -(-matrix.size // 256) * 256
    start = copy % (len(pool) // span) * span
    return pool[start : start + matrix.size]


class _CardArguments:
    def __init__(self, workload: SubjectInputs) -> None:
        self.workload, matrices = workload, workload.matrices
        self.flat = {name: _input(matrices[name]) for name in BUFFERS if name not in OUTPUTS}
        self.bytes: list[Any] = []
        for name in OUTPUTS:
            matrix, torch = matrices[name], _torch()
            number = NUMBER_TYPES[matrix.type]
            size = (matrix.size + _GUARD_ROWS * matrix.stride) * number.bytes
            self.bytes.append(torch.empty(size, dtype=torch.uint8))
            self.flat[name] = self.bytes[-1].view(getattr(torch, number.in_arrays))

    def reset(self) -> None:
        for name, raw in zip(OUTPUTS, self.bytes):
            raw.fill_(255 if self.workload.matrices[name].contents == "poison" else 0)

    def words(self) -> list[Any]:
        return [raw.view(_torch().int32) for raw in self.bytes]

    def read(self, name: str) -> Any:
        values = without_padding(self.flat[name], self.workload.matrices[name])
        return values.double() if values.is_floating_point() else values.long()

    def launcher(self, kernel: Any, weights_copy: int = 0) -> Callable[[], object]:
        descriptor = importlib.import_module("triton.tools.tensor_descriptor").TensorDescriptor
        flat = self.flat | {"W": _input(self.workload.matrices["W"], weights_copy)}
        arguments: list[Any] = []
        for name in BUFFERS:
            matrix = self.workload.matrices[name]
            shape, strides = [matrix.rows, matrix.columns], [matrix.stride, 1]
            arguments.append(
                descriptor(flat[name], shape, strides, list(matrix.block)) if matrix.block else flat[name]
            )
        arguments += [self.workload.scalars[name] for name in SCALARS]
        launch = kernel[self.workload.grid]
        return lambda: launch(*arguments)


@lru_cache(maxsize=2)
def _cases(subject: Subject) -> list[tuple[_CardArguments, Any]]:
    """Each workload's arguments and its result in float64, the large one first."""
    every = [_CardArguments(workload) for workload in (subject.large(), *subject.small())]
    return [(each, subject.expected(each.workload, each.read, _torch())) for each in every]


_loaded: dict[str, Any] = {}


def _kernel(built: Built) -> Any:
    if built.key not in _loaded:
        compiler = importlib.import_module("triton.compiler")
        _loaded[built.key] = compiler.CompiledKernel(source_of(built.subject), built.files, built.key)
    return _loaded[built.key]


def observe(built: Built) -> Observation:
    torch, kernel = _torch(), _kernel(built)
    digest, errors, faults = list[int](), list[float](), list[str]()
    for number, (arguments, expected) in enumerate(_cases(built.subject.plain())):
        launch, launches = arguments.launcher(kernel), _SMALL_LAUNCHES if number else _LARGE_LAUNCHES
        arguments.reset()
        launch()
        first = [words.clone() for words in arguments.words()]
        errors.append(relative_error(arguments.read("O"), expected))
        digest += [int((words * (torch.arange(len(words)) % _DIGEST_MODULUS + 1)).sum()) for words in first]
        unlike: list[Any] = []
        for _ in range(launches - 1):
            arguments.reset()
            launch()
            output, second = ((now != then).any() for now, then in zip(arguments.words(), first))
            unlike.append(output | second)
        if count := int(torch.stack(unlike).sum()):
            faults.append(f"{count} of {launches} launches differ from the first")
    return Observation(tuple(digest), max(errors), faults[0] if faults else None)


def microseconds(builds: Sequence[Built], rounds: int) -> list[float]:
    arguments, _ = _cases(builds[0].subject.plain())[0]

    def graph(built: Built) -> LaunchGraph:
        launches = [arguments.launcher(_kernel(built), copy) for copy in range(_GRAPH_LAUNCHES)]
        return LaunchGraph(lambda copy: launches[copy](), _GRAPH_LAUNCHES)

    return [round(time, 2) for time in median_microseconds([graph(built) for built in builds], rounds)]
