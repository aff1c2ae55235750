"""How `simulate`'s time and memory grow with the work: `python -m tritonlite.tools.bench_simulate`.

Needs Triton and no GPU. The kernel is compiled beforehand, so no figure holds a compile.
"""

import argparse
import time
import tracemalloc
from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

import tritonlite
from tritonlite.tools.bench_hopper.kernels import constexpr, tl, triton
from tritonlite.wording import extents

_BASE = (256, 256, 256)
_LARGER = ((256, 256, 2560), (2560, 256, 256), (512, 512, 640))
_BLOCK = 64


@triton.jit
def matmul(a: "Any", b: "Any", c: "Any", n: "Any", k: "Any", BLOCK: "constexpr") -> None:
    rows = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    columns = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    total = tl.zeros((BLOCK, BLOCK), tl.float32)
    for start in range(0, k, BLOCK):
        steps = start + tl.arange(0, BLOCK)
        left = tl.load(a + rows[:, None] * k + steps[None, :])
        total += tl.dot(left, tl.load(b + steps[:, None] * n + columns[None, :]))
    tl.store(c + rows[:, None] * n + columns[None, :], total.to(tl.float16))


def _measure(m: int, n: int, k: int, rounds: int) -> tuple[float, int]:
    """The least CPU seconds of a launch, and the most bytes that it holds at once."""
    random = np.random.default_rng(0)
    a, b, c = (random.standard_normal(shape).astype(np.float16) for shape in ((m, k), (k, n), (m, n)))

    def launch() -> float:
        start = time.process_time()
        matmul[m // _BLOCK, n // _BLOCK](a, b, c, n, k, _BLOCK)
        return time.process_time() - start

    seconds = min(launch() for _ in range(rounds))
    np.testing.assert_allclose(c, a.astype(np.float32) @ b.astype(np.float32), rtol=2e-3, atol=1e-2)
    tracemalloc.start()
    launch()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return seconds, peak


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--targets", nargs="+", default=["sm_80", "sm_90", "sm_100"])
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args(argv)
    print("| Target | Matmul | Work | Time | Memory |\n|---|---|---|---|---|")
    for target in options.targets:
        with tritonlite.simulate(target, progress=False):
            unit = np.zeros(1, np.float16)
            matmul.warmup(unit, unit, unit, _BLOCK, _BLOCK, _BLOCK, grid=(1,))
            first = _measure(*_BASE, rounds=1)[0]
            seconds, peak = _measure(*_BASE, options.rounds)
            times = f"{seconds:.2f} s; {first:.2f} s the first time"
            print(f"| {target} | {extents(_BASE)} | 1 | {times} | {peak / 2**20:.1f} MiB |")
            for size in _LARGER:
                own_seconds, own_peak = _measure(*size, options.rounds)
                ratios = prod(size) / prod(_BASE), own_seconds / seconds, own_peak / peak
                print(f"| | {extents(size)} |", *(f"{ratio:.1f}x |" for ratio in ratios), flush=True)


if __name__ == "__main__":
    main()
