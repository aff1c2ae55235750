"""Times FlexAttention's forward pass under `torch.compile`, with stock Triton and through the hook."""

from __future__ import annotations

import argparse
import importlib
import multiprocessing
import os
import sys
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Any

from tritonlite import hook
from tritonlite.tools.bench_hopper.card import LaunchGraph, hopper_name, median_microseconds
from tritonlite.tools.bench_hopper.results import markdown_table

_HEADS, _LENGTH, _WINDOW, _ROUNDS = 32, 4096, 1024, 11
_CASES = (("full", 128), ("causal", 128), ("causal", 64), ("alibi", 128), ("softcap window", 128))


def _causal(batch: Any, head: Any, query: Any, key: Any) -> Any:
    return query >= key


def _window(batch: Any, head: Any, query: Any, key: Any) -> Any:
    return (query >= key) & (query - key < _WINDOW)


def _alibi(score: Any, batch: Any, head: Any, query: Any, key: Any) -> Any:
    return score + (key - query) * (-(head + 1) * 8.0 / _HEADS).exp2()


def _softcap(score: Any, batch: Any, head: Any, query: Any, key: Any) -> Any:
    return (score / 30).tanh() * 30


def _row(case: tuple[str, int], pipelines: Sequence[str], all_compiled: Any, card: Any) -> list[str]:
    """The cases compile side by side, and then take turns on the card."""
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
    torch: Any = importlib.import_module("torch")
    flex: Any = importlib.import_module("torch.nn.attention.flex_attention")
    kind, size = case
    mask = {"full": None, "softcap window": _window}.get(kind, _causal)
    blocks = mask and flex.create_block_mask(mask, None, None, _LENGTH, _LENGTH, "cuda")
    modifier = {"alibi": _alibi, "softcap window": _softcap}.get(kind)
    shapes = [(1, heads, _LENGTH, size) for heads in (_HEADS, _HEADS // 4, _HEADS // 4)]
    inputs = [torch.randn(shape, device="cuda", dtype=torch.bfloat16) for shape in shapes]
    outputs, graphs = list[Any](), list[LaunchGraph]()
    try:
        for pipeline in (None, *pipelines):
            hook.enable(pipeline)
            torch.compiler.reset()
            run = partial(torch.compile(flex.flex_attention), *inputs, modifier, blocks, enable_gqa=True)
            outputs.append(run())
            graphs.append(LaunchGraph(lambda _, run=run: run(), 4))
    finally:
        all_compiled.wait()
    with card:
        stock, *others = median_microseconds(graphs, _ROUNDS)
    verdicts = ("" if torch.equal(output, outputs[0]) else ", other bits" for output in outputs[1:])
    cells = (f"{us:.0f} ({stock / us:.2f}x{verdict})" for us, verdict in zip(others, verdicts))
    return [f"{kind}, head size {size}", f"{stock:.0f}", *cells]


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tritonlite.tools.bench_hopper.flex", description=__doc__)
    parser.add_argument("pipelines", nargs="*", default=["optimize"], metavar="PIPELINE")
    pipelines: list[str] = parser.parse_args().pipelines
    if not (card := hopper_name()):
        parser.error("this benchmark needs a Hopper GPU, PyTorch and Triton")
    fork = multiprocessing.get_context("fork")
    with fork.Manager() as manager, ProcessPoolExecutor(len(_CASES), fork) as pool:
        measure = partial(
            _row, pipelines=pipelines, all_compiled=manager.Barrier(len(_CASES)), card=manager.Lock()
        )
        rows = list(pool.map(measure, _CASES))
    print(card, markdown_table(["FlexAttention", "Stock us", *pipelines], rows), sep="\n\n")
    return int(any("other bits" in cell for row in rows for cell in row))


if __name__ == "__main__":
    sys.exit(main())
