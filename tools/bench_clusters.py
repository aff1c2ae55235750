"""Times a 256 MiB copy whose tiles change CTAs on the way, beside the same copy with no conversion.

Run `python -m tritonlite.tools.bench_clusters` on a Hopper card, with PyTorch and Triton 3.6 or later.
"""

import importlib
from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

from tritonlite import hook
from tritonlite.tools.bench_hopper.card import shuffled_medians

gluon: Any = importlib.import_module("triton.experimental.gluon")
gl: Any = importlib.import_module("triton.experimental.gluon.language")
constexpr: TypeAlias = Any  # Triton reads the quoted annotation by its name

SIDE = 128
WARPS = 8
ELEMENTS = 64 * 2**20
PIPELINE = "cta-convert{force-dsmem=true}"
_ROUNDS = 11
_LAUNCHES = 20


@gluon.jit
def copy(source: "Any", target: "Any", SIDE: "constexpr", READ: "constexpr", WRITE: "constexpr") -> None:
    start = gl.program_id(0) * SIDE * SIDE
    rows = gl.arange(0, SIDE, layout=gl.SliceLayout(1, READ))
    columns = gl.arange(0, SIDE, layout=gl.SliceLayout(0, READ))
    tile = gl.convert_layout(gl.load(source + start + rows[:, None] * SIDE + columns[None, :]), WRITE)
    i = gl.arange(0, SIDE, layout=gl.SliceLayout(1, WRITE))
    j = gl.arange(0, SIDE, layout=gl.SliceLayout(0, WRITE))
    gl.store(target + start + i[:, None] * SIDE + j[None, :], tile)


def layouts(ctas: int) -> tuple[Any, Any]:
    """One that divides a tile among the CTAs by rows, and one that divides it by columns."""
    steps = [1 << bit for bit in range(ctas.bit_length() - 1)]
    by_rows = gl.BlockedLayout([1, 4], [1, 32], [WARPS, 1], [1, 0], cga_layout=[[step, 0] for step in steps])
    by_columns = gl.BlockedLayout(
        [1, 4], [4, 8], [WARPS, 1], [1, 0], cga_layout=[[0, step] for step in steps]
    )
    return by_rows, by_columns


def _microseconds(cuda: Any, launch: Callable[[], object]) -> float:
    start, end = (cuda.Event(enable_timing=True) for _ in range(2))
    launch()  # keeps the card busy while the timed launches are queued
    start.record()
    for _ in range(_LAUNCHES):
        launch()
    end.record()
    end.synchronize()
    return start.elapsed_time(end) * 1000 / _LAUNCHES


def main() -> None:
    torch: Any = importlib.import_module("torch")
    hook.enable(PIPELINE)
    source = torch.randn(ELEMENTS, device="cuda")
    target = torch.empty_like(source)
    print(f"{torch.cuda.get_device_name()}, Triton {importlib.import_module('triton').__version__}")
    print(f"256 MiB of f32 in {SIDE}x{SIDE} tiles; microseconds, median of {_ROUNDS} shuffled rounds\n")
    print("| CTAs | plain | plain again | across CTAs | across / plain |\n|---|---|---|---|---|")
    for ctas in (2, 4):
        by_rows, by_columns = layouts(ctas)
        run = partial(copy[(ELEMENTS // SIDE**2,)], source, target, SIDE, num_warps=WARPS, num_ctas=ctas)
        launches = [partial(run, by_rows, written) for written in (by_rows, by_rows, by_columns)]
        for launch in launches:
            target.fill_(float("nan"))
            launch()
            if not torch.equal(source, target):
                raise SystemExit(f"error: the copy with {ctas} CTAs is wrong")
        timers = [partial(_microseconds, torch.cuda, launch) for launch in launches]
        plain, again, across = shuffled_medians(timers, _ROUNDS)
        print(f"| {ctas} | {plain:.1f} | {again:.1f} | {across:.1f} | {across / plain:.3f} |")


if __name__ == "__main__":
    main()
