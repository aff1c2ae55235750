"""A problem's random data on the card: how to launch on it, what PyTorch makes of it, and the rivals."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Sequence
from typing import Any, Protocol

from tritonlite.hardware.alignment import ceil_div
from tritonlite.tools.bench_hopper.build import constants_of
from tritonlite.tools.bench_hopper.problems import K_PARTS, Config, HopperProblem

torch: Any = importlib.import_module("torch")
TensorDescriptor: Any = importlib.import_module("triton.tools.tensor_descriptor").TensorDescriptor

Launch = Callable[[int], object]
"""Takes the number of the launch, which picks the copy of the weights."""

_BEYOND_L2_BYTES = 200_000_000
_FEW_TOKENS = 256


class Workload(Protocol):
    output: Any

    def launcher(self, kernel: Any, config: Config) -> Launch: ...
    def expected(self, config: Config) -> Any: ...
    def rivals(self) -> dict[str, Launch]: ...


def workload(problem: HopperProblem) -> Workload:
    torch.manual_seed(0)
    if problem.kernel == "block_scaled":
        return BlockScaled(problem)
    return Attention(problem) if problem.is_attention else Gemm(problem)


class Gemm:
    def __init__(self, problem: HopperProblem) -> None:
        self.problem = problem
        m, n, k = problem.m, problem.n, problem.k
        dtype = torch.float16 if problem.kernel == "zero_points" else torch.bfloat16
        if problem.weights == "fp8":
            weights = torch.randn(m, k, device="cuda").to(torch.float8_e4m3fn)
        else:
            weights = torch.randint(0, 256, (m, k // problem.pack), device="cuda", dtype=torch.uint8)
            weights = weights if problem.weights == "uint4" else weights.view(torch.int8)
        self.weights = self._copies(weights)
        self.x = torch.randn(n, k, device="cuda").to(dtype)
        self.scales = (torch.rand(ceil_div(k, 128), m, device="cuda") + 0.5).to(dtype)
        self.zeros = torch.randint(0, 16, self.scales.shape, device="cuda", dtype=torch.uint8)
        split = problem.kernel == "split_k"
        self.output = torch.empty(m, n, device="cuda", dtype=torch.float32 if split else dtype)
        self.planes = self.output.new_empty(K_PARTS, m, n) if split else None

    def _copies(self, weights: Any) -> list[Any]:
        """With few tokens, one copy would be timed out of the L2 cache."""
        count = min(ceil_div(_BEYOND_L2_BYTES, weights.nbytes), 32) if self.problem.n <= _FEW_TOKENS else 1
        return [weights.clone() for _ in range(count)]

    def _grid(self, config: Config) -> tuple[int, int, int]:
        rows, columns = ceil_div(self.problem.m, config.bm), ceil_div(self.problem.n, config.bn)
        if self.problem.kernel == "gemm":
            return rows * columns, 1, 1
        if self.problem.kernel == "persistent":
            return min(rows * columns, torch.cuda.get_device_properties(0).multi_processor_count), 1, 1
        return rows, columns, 1 if self.planes is None else K_PARTS

    def launcher(self, kernel: Any, config: Config) -> Launch:
        problem, weights, x = self.problem, self.weights, self.x
        if config.tma:
            weights = [
                TensorDescriptor.from_tensor(w, [config.bm, config.bk // problem.pack]) for w in weights
            ]
            x = TensorDescriptor.from_tensor(x, [config.bn, config.bk])
        run = kernel[self._grid(config)]
        result = self.output if self.planes is None else self.planes
        rest = (x, self.scales, self.zeros, result, problem.m, problem.n, problem.k)
        rest += tuple(constants_of(problem, config).values())

        def launch(number: int) -> None:
            run(weights[number % len(weights)], *rest)
            if self.planes is not None:
                torch.sum(self.planes, 0, out=self.output)

        return launch

    def _dequantized(self, group: int) -> Any:
        problem, packed = self.problem, self.weights[0]
        if problem.pack == 1:
            return packed.float() * (self.scales[0, :, None] if problem.kernel == "persistent" else 1)

        def per_column(values: Any) -> Any:
            return values[: ceil_div(problem.k, group)].T.repeat_interleave(group, 1)[:, : problem.k]

        nibbles = torch.stack([(packed << 4) >> 4, packed >> 4], 2).flatten(1).float()
        if problem.weights == "uint4":
            nibbles -= per_column(self.zeros) if problem.kernel == "zero_points" else 8
        return nibbles * per_column(self.scales)

    def expected(self, config: Config) -> Any:
        return self._dequantized(self.problem.group(config)) @ self.x.float().T

    def rivals(self) -> dict[str, Launch]:
        problem, x = self.problem, self.x.bfloat16()
        wide = self._copies(self._dequantized(128).bfloat16())
        product = x.new_empty(problem.m, problem.n)
        rivals: dict[str, Launch] = {"cublas": lambda i: torch.mm(wide[i % len(wide)], x.T, out=product)}
        if problem.pack == 2 and problem.n <= _FEW_TOKENS and problem.m % 8 == problem.k % 128 == 0:
            packed = self._copies(torch._convert_weight_to_int4pack(self.weights[0].view(torch.uint8), 8))
            scales = torch.stack([self.scales, torch.zeros_like(self.scales)], 2).bfloat16()
            rivals["int4pack"] = lambda i: torch._weight_int4pack_mm(x, packed[i % len(packed)], 128, scales)
        return rivals


class Attention:
    def __init__(self, problem: HopperProblem) -> None:
        self.problem = problem
        shape = (problem.m * problem.n, problem.k)
        self.inputs = [torch.randn(shape, device="cuda").bfloat16() for _ in "qkv"]
        self.output = torch.empty_like(self.inputs[0])

    def launcher(self, kernel: Any, config: Config) -> Launch:
        problem = self.problem
        tiles = [
            TensorDescriptor.from_tensor(values, [rows, problem.k])
            for values, rows in zip(self.inputs, (config.bm, config.bn, config.bn))
        ]
        run = kernel[problem.n // config.bm, problem.m, 1]
        return lambda _: run(*tiles, self.output, problem.n, *constants_of(problem, config).values())

    def expected(self, config: Config) -> Any:
        heads = zip(*(values.view(self.problem.m, self.problem.n, -1).float() for values in self.inputs))
        bias = torch.full((self.problem.n,) * 2, -torch.inf if self.problem.is_causal else 0.0, device="cuda")
        bias, root = bias.triu(1), self.problem.k**0.5
        return torch.cat([torch.softmax(q @ k.T / root + bias, 1) @ v for q, k, v in heads])

    def rivals(self) -> dict[str, Launch]:
        heads = [values.view(1, self.problem.m, self.problem.n, -1) for values in self.inputs]
        return {"cudnn": lambda _: cudnn_attention(heads, self.problem.is_causal)}


def cudnn_attention(inputs: Sequence[Any], is_causal: bool) -> Any:
    attention = importlib.import_module("torch.nn.attention")
    with attention.sdpa_kernel(attention.SDPBackend.CUDNN_ATTENTION):
        return torch.nn.functional.scaled_dot_product_attention(*inputs, is_causal=is_causal)


class BlockScaled:
    def __init__(self, problem: HopperProblem) -> None:
        self.problem = problem
        m, n, k = problem.m, problem.n, problem.k
        self.operands = [torch.randn(rows, k, device="cuda").to(torch.float8_e4m3fn) for rows in (m, n)]
        self.scales = [torch.rand(rows, k // 128, device="cuda") for rows in (m, n // 128)]
        self.output = torch.empty(m, n, device="cuda", dtype=torch.bfloat16)

    def launcher(self, kernel: Any, config: Config) -> Launch:
        problem, operands = self.problem, self.operands
        if config.tma:
            blocks = ([config.bm, config.bk], [config.bn, config.bk])
            operands = [TensorDescriptor.from_tensor(*each) for each in zip(operands, blocks)]
        run = kernel[problem.m // config.bm * (problem.n // config.bn), 1, 1]
        rest = (self.output, problem.m, problem.n, problem.k, *constants_of(problem, config).values())
        return lambda _: run(*operands, *self.scales, *rest)

    def expected(self, config: Config) -> Any:
        by_row = (self.scales[0], self.scales[1].repeat_interleave(128, 0))
        a, b = (x.float() * scales.repeat_interleave(128, 1) for x, scales in zip(self.operands, by_row))
        return a @ b.T

    def rivals(self) -> dict[str, Launch]:
        return {}
