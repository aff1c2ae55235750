"""Checks and times the candidates of one problem on the card."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Sequence
from typing import Any

from tritonlite.tools.bench_hopper.build import build
from tritonlite.tools.bench_hopper.card import LaunchGraph, median_microseconds
from tritonlite.tools.bench_hopper.problems import REFERENCE, Contender, HopperProblem
from tritonlite.tools.bench_hopper.results import Row, Timing
from tritonlite.tools.bench_hopper.workloads import Launch, Workload, workload

torch: Any = importlib.import_module("torch")
OutOfResources: type[Exception] = importlib.import_module("triton").OutOfResources

_SEARCH_ROUNDS = 11
_FINAL_ROUNDS = 21
_REFERENCE_TOLERANCE = 1e-2
_OTHER_ROUNDING = 1e-3


def measure(
    problem: HopperProblem,
    candidates: Sequence[Contender],
    launches: int,
    announce: Callable[[Contender], object],
) -> Row:
    """`announce` hears of each kernel before its first launch, so that a crash or a hang has a name."""
    data, row = workload(problem), Row(problem)
    references: dict[int, Any] = {}
    graphs: list[LaunchGraph] = []
    for candidate in candidates:
        announce(candidate)
        kernel, group = build(problem, candidate), problem.group(candidate.config)
        try:
            launch = data.launcher(kernel, candidate.config)
        except OutOfResources:
            continue
        if group not in references:
            references[group] = reference_output(problem, data, group)
        wrong = wrong_launches(launch, data.output, references[group], launches, candidate.keeps_bits)
        row.timings.append(Timing(candidate, wrong, kernel.n_regs, kernel.n_spills))
        graphs.append(_graph(launch, problem))
    for timing, microseconds in zip(row.timings, median_microseconds(graphs, _SEARCH_ROUNDS)):
        timing.microseconds = microseconds

    winners = (row.best_stock(), row.best_rewritten(), row.best_rewritten(keeps_bits=False))
    finalists = [timing for timing in winners if timing]
    rivals = data.rivals()
    final = [graphs[row.timings.index(timing)] for timing in finalists]
    medians = median_microseconds(
        final + [_graph(launch, problem) for launch in rivals.values()], _FINAL_ROUNDS
    )
    for timing, microseconds in zip(finalists, medians):
        timing.retimed = microseconds
    row.rivals = dict(zip(rivals, medians[len(finalists) :]))
    return row


def reference_output(problem: HopperProblem, data: Workload, group: int) -> Any:
    """The un-split, fully waited kernel's result, itself held to PyTorch's in float32."""
    config = problem.reference_configs()[group]
    data.output.fill_(float("nan"))
    data.launcher(build(problem, Contender(config, REFERENCE)), config)(0)
    expected = data.expected(config)
    error = float((data.output.float() - expected).norm() / expected.norm())
    if not error < _REFERENCE_TOLERANCE:
        raise ArithmeticError(f"the reference kernel at {config} is {error:.2g} away from PyTorch")
    return data.output.clone()


def wrong_launches(launch: Launch, output: Any, reference: Any, launches: int, keeps_bits: bool) -> int:
    wrong = torch.zeros((), device="cuda", dtype=torch.int32)
    for number in range(launches):
        output.fill_(float("nan"))
        launch(number)
        if keeps_bits:
            wrong += (output != reference).any()
        else:
            wrong += ~((output.float() - reference).norm() < _OTHER_ROUNDING * reference.float().norm())
    return int(wrong)


def _graph(launch: Launch, problem: HopperProblem) -> LaunchGraph:
    """Enough launches to run for a millisecond or more."""
    return LaunchGraph(launch, max(2, min(42, 10**12 // problem.flops)))
