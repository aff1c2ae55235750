"""What the hook adds to a cold compile: `python -m tritonlite.tools.bench_compile`. Needs no GPU."""

from __future__ import annotations

import argparse
import importlib
import importlib.util
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from tritonlite import hook
from tritonlite.tools.bench_hopper.problems import PROBLEMS, Contender


def _cpu_seconds() -> float:
    """With the children's, for ptxas. The driver's clock would load xDSL into the stock process."""
    times = os.times()
    return time.process_time() + times.children_user + times.children_system


def _timed(action: Callable[[], object]) -> float:
    with tempfile.TemporaryDirectory() as empty_cache:
        os.environ["TRITON_CACHE_DIR"] = empty_cache
        start = _cpu_seconds()
        action()
        return _cpu_seconds() - start


def _compilers() -> dict[str, Callable[[str | None], object]]:
    from tritonlite.tools.bench_hopper import kernels
    from tritonlite.tools.bench_hopper.build import build

    triton: Any = importlib.import_module("triton")

    def pointwise(pipeline: str | None) -> object:
        source = triton.compiler.ASTSource(kernels.silu, {"X": "*bf16", "count": "i32"})
        target = triton.backends.compiler.GPUTarget("cuda", 90, 32)
        return triton.compile(source, target, {"ir_override": hook.choice(pipeline)})

    compilers: dict[str, Callable[[str | None], object]] = {"pointwise": pointwise}
    for problem in PROBLEMS:
        config = problem.configs[0]
        if problem.kernel != "gemm" or problem.m == problem.n == 4096:
            compilers.setdefault(
                f"{problem.kernel} {problem.weights} {config}",
                lambda pipeline, p=problem, c=config: build(p, Contender(c, pipeline)),
            )
    return compilers


def compile_first(name: str, pipeline: str) -> None:
    """All that a new process does for its first kernel. An empty pipeline leaves the hook off."""
    if pipeline:
        hook.enable(pipeline)
    _compilers()[name](pipeline or None)


def _in_new_process(name: str, pipeline: str | None) -> None:
    script = "import sys, tritonlite.tools.bench_compile as bench; bench.compile_first(*sys.argv[1:])"
    subprocess.run([sys.executable, "-c", script, name, pipeline or ""], check=True)


def _compared(compile_with: Callable[[str | None], object], pipeline: str, rounds: int) -> str:
    both = [partial(compile_with, chosen) for chosen in (None, pipeline)]
    times = [[_timed(action) for action in both] for _ in range(rounds)]
    stock, hooked = map(statistics.median, zip(*times))
    return f"{stock:.2f} | {hooked:.2f} | {statistics.median(second / first for first, second in times):.2f}"


def main() -> None:
    parser = argparse.ArgumentParser(description="Time cold Triton compiles with and without the hook.")
    parser.add_argument("--pipeline", default="optimize")
    parser.add_argument("--rounds", type=int, choices=range(1, 100), metavar="N", default=7)
    parser.add_argument(
        "--new-process", action="store_true", help="time a whole process that compiles just the one kernel"
    )
    options = parser.parse_args()
    if importlib.util.find_spec("triton") is None:
        parser.error("this benchmark needs Triton")
    try:
        hook.enable(options.pipeline)
    except ValueError as error:
        parser.error(str(error))
    print("| Kernel | Stock s | Hooked s | Ratio |\n|---|---|---|---|")
    for name, compile_here in _compilers().items():
        compile_with = partial(_in_new_process, name) if options.new_process else compile_here
        print(f"| {name} | {_compared(compile_with, options.pipeline, options.rounds)} |", flush=True)


if __name__ == "__main__":
    main()
