"""Runs a plan: each problem is measured once its kernels are compiled."""

from __future__ import annotations

import importlib
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing

from tritonlite import hook
from tritonlite.tools.bench_hopper.build import build
from tritonlite.tools.bench_hopper.problems import REFERENCE, Contender, HopperProblem
from tritonlite.tools.bench_hopper.processes import CardProcess, Compiles
from tritonlite.tools.bench_hopper.results import Row
from tritonlite.tools.children import ChildFailure

Plan = Mapping[HopperProblem, Sequence[Contender]]

_SILENCE_SECONDS = 20


def run(plan: Plan, launches: int) -> Iterator[Row]:
    hook.enable(None)
    importlib.import_module("triton.runtime.cache").triton_key()
    jobs = {problem: _jobs(problem, candidates) for problem, candidates in plan.items()}
    compiles = Compiles(_compile, (job for problem in plan for job in jobs[problem]))
    with closing(CardProcess(_measure, _SILENCE_SECONDS)) as card:
        for problem, candidates in plan.items():
            failures = {job[1]: failure for job in jobs[problem] if (failure := compiles.finish(job))}
            while True:
                remaining = [candidate for candidate in candidates if candidate not in failures]
                row = card.run((problem, remaining, launches), compiles.advance)
                if not isinstance(row, ChildFailure):
                    break
                if card.last_step is None or len(failures) > 2:
                    row = Row(problem, failures=[f"given up: {row.reason}"])
                    break
                failures[card.last_step] = row
            row.failures += [f"{c.config} {c.pipeline}: {why.reason}" for c, why in failures.items()]
            yield row


def _jobs(problem: HopperProblem, candidates: Sequence[Contender]) -> list[tuple[HopperProblem, Contender]]:
    references = [Contender(config, REFERENCE) for config in problem.reference_configs().values()]
    return [(problem, candidate) for candidate in [*references, *candidates]]


def _compile(job: tuple[HopperProblem, Contender]) -> None:
    warnings.simplefilter("error", hook.HookWarning)
    build(*job)


def _measure(job: tuple[HopperProblem, list[Contender], int], announce: Callable[[Contender], None]) -> Row:
    from tritonlite.tools.bench_hopper.measure import measure

    try:
        return measure(*job, announce)
    except ArithmeticError as error:
        return Row(job[0], failures=[str(error)])
