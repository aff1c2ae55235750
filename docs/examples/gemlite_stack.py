"""Decodes through a stack of GemLite's int4 layers, under torch.compile and CUDA graphs, in spawned workers.

It knows nothing of tritonlite. The layers are the feed-forward blocks of an 8B model, with random weights.

    python gemlite_stack.py --save stock.pt
    tritonlite-hook -- python gemlite_stack.py --compare stock.pt
"""

import argparse
import multiprocessing
import statistics
import time
from typing import Any

WIDTH, HIDDEN, GROUP = 4096, 14336, 128
DEVICE = "cuda"


def quantized_linear(inputs: int, outputs: int) -> Any:
    import gemlite
    import torch

    half = gemlite.DType.FP16
    layer = gemlite.GemLiteLinear(4, GROUP, inputs, outputs, input_dtype=half, output_dtype=half)
    weights = torch.randint(16, (outputs, inputs), dtype=torch.uint8, device=DEVICE)
    scales = (0.5 + torch.rand(outputs * inputs // GROUP, 1, device=DEVICE)).half() / (5 * inputs**0.5)
    layer.pack(weights, scales, torch.full_like(scales, 7.5), bias=None)
    return layer


def work(number: int, options: argparse.Namespace, card: Any) -> None:
    import torch

    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    blocks = [
        (quantized_linear(WIDTH, 2 * HIDDEN), quantized_linear(HIDDEN, WIDTH)) for _ in range(options.layers)
    ]
    tokens = torch.randn(options.tokens, WIDTH, device=DEVICE).half()

    @torch.compile(mode="reduce-overhead", fullgraph=True)
    def step(x: Any) -> Any:
        for up, down in blocks:
            gate, value = up(torch.nn.functional.rms_norm(x, [WIDTH])).chunk(2, dim=-1)
            x = x + down(torch.nn.functional.silu(gate) * value)
        return x

    def tokens_per_second(steps: int) -> float:
        start = time.perf_counter()
        for _ in range(steps):
            output = step(tokens)
        output[0, 0].item()
        return steps * options.tokens / (time.perf_counter() - start)

    with card:  # the workers share one, and take turns
        tokens_per_second(5)
        speed = statistics.median(tokens_per_second(options.steps) for _ in range(7))
        output, again = (step(tokens).float().cpu() for _ in range(2))

    def distance(other: Any) -> str:
        return f"{(output - other).norm() / output.norm():.1e}"

    # Split-K adds with atomics, so even stock differs from itself.
    line = f"worker {number}: {speed:.0f} tokens/s; relative error {distance(again)} against itself"
    if options.compare:
        line += f", {distance(torch.load(options.compare))} against {options.compare}"
    if options.save and number == 0:
        torch.save(output, options.save)
    print(line, flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for flag, default in ("--workers", 2), ("--layers", 8), ("--tokens", 16), ("--steps", 50):
        parser.add_argument(flag, type=int, default=default)
    parser.add_argument("--save", metavar="FILE")
    parser.add_argument("--compare", metavar="FILE")
    options = parser.parse_args()
    spawning = multiprocessing.get_context("spawn")
    card = spawning.Lock()
    workers = [
        spawning.Process(target=work, args=(number, options, card)) for number in range(options.workers)
    ]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    raise SystemExit(any(worker.exitcode for worker in workers))
