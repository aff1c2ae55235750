"""Run `python -m tritonlite.tools.bench_advice [RULE]...` on a Hopper card, with PyTorch and Triton.

It fails if a twin's result differs from the slow kernel's, or if a twin is not the faster.
"""

from __future__ import annotations

import argparse
import importlib
import multiprocessing
from pathlib import Path
from typing import Any

from tritonlite.hook.advice import advise_file
from tritonlite.tools.bench_advice.pairs import PAIRS, AdvisedLaunch, MatrixArgument
from tritonlite.tools.bench_hopper.card import LaunchGraph, hopper_name, median_microseconds

_TYPES = {"fp32": "float32", "fp16": "float16", "fp8e4nv": "float8_e4m3fn", "i32": "int32", "i8": "int8"}
_LAUNCHES, _ROUNDS, _TOLERANCE = 3, 9, 1e-2


def estimate(rule: str) -> float | None:
    """The gain that `advise` expects of the fix. Compiling both kernels also fills Triton's cache."""
    kernel, _ = (launch.compiled() for launch in PAIRS[rule])
    path = next(path for name, path in kernel.metadata_group.items() if name.endswith(".ttgir"))
    share = sum(advice.share for advice in advise_file(Path(path)) if advice.rule == rule.partition(":")[0])
    return 1 / (1 - share) if share else None


def _filled(torch: Any, matrix: MatrixArgument, seed: int) -> Any:
    generator = torch.Generator("cuda").manual_seed(seed)
    numbers = torch.randn(matrix.rows, matrix.columns, device="cuda", generator=generator)
    numbers = numbers.T.contiguous() if matrix.by_columns else numbers
    spread = {"i32": 1 << 28, "i8": 8}.get(matrix.element, 1)
    return (numbers * spread).to(getattr(torch, _TYPES[matrix.element]))


def _captured(torch: Any, launch: AdvisedLaunch) -> tuple[LaunchGraph, dict[str, Any]]:
    """The graph, which has run, and the arguments, which must outlive it."""
    arguments = {
        name: _filled(torch, value, seed) if isinstance(value, MatrixArgument) else value
        for seed, (name, value) in enumerate(launch.arguments.items())
    }
    run = launch.compiled()[launch.grid]
    return LaunchGraph(lambda _: run(*arguments.values()), _LAUNCHES), arguments


def measure(rule: str) -> tuple[float, float, bool]:
    """The microseconds of both kernels, and whether their results agree."""
    torch: Any = importlib.import_module("torch")
    graphs, arguments = zip(*(_captured(torch, launch) for launch in PAIRS[rule]))
    slow, fixed = median_microseconds(graphs, _ROUNDS)
    ours, theirs = (each["out"].float() for each in arguments)
    return slow, fixed, bool((ours - theirs).norm() <= _TOLERANCE * theirs.norm())


def main() -> int:
    parser = argparse.ArgumentParser("python -m tritonlite.tools.bench_advice", description=__doc__)
    parser.add_argument("rules", nargs="*", metavar="RULE", help="default: all")
    parser.add_argument("--estimates", action="store_true", help="time nothing, and need no card")
    given = parser.parse_args()
    rules: list[str] = given.rules or list(PAIRS)
    if unknown := [rule for rule in rules if rule not in PAIRS]:
        parser.error(f"no rule is called {unknown[0]}; there are {', '.join(PAIRS)}")
    if not given.estimates and not hopper_name():
        parser.error("found no Hopper card; --estimates needs none")
    with multiprocessing.get_context("fork").Pool() as pool:
        estimates = pool.map(estimate, rules, 1)
    print(f"{hopper_name() or 'No card'}, Triton {importlib.import_module('triton').__version__}\n")
    print("| Rule | Estimated gain | Slow, us | Fixed, us | Measured gain |\n|---|---|---|---|---|")
    failed = None in estimates
    for rule, gain in zip(rules, estimates):
        cells = [f"`{rule}`", f"{gain:.2f}x" if gain else "no finding", "", "", ""]
        if not given.estimates:
            slow, fixed, agree = measure(rule)
            cells[2:] = f"{slow:.1f}", f"{fixed:.1f}", f"{slow / fixed:.2f}x" if agree else "results differ"
            failed |= not agree or fixed >= slow
        print(f"| {' | '.join(cells)} |", flush=True)
    return int(failed)


if __name__ == "__main__":
    raise SystemExit(main())
