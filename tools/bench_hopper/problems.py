"""What is benchmarked: the shapes, and the configs that stock Triton and tritonlite both search."""

from __future__ import annotations

import re
from dataclasses import dataclass

REFERENCE = "wgmma-subtile{k=0}"
"""One un-split, fully waited dot. Stock Triton is no reference, because it races."""

K_PARTS = 4


@dataclass(frozen=True)
class Config:
    bm: int
    bn: int
    bk: int
    warps: int
    stages: int
    tma: bool = True

    def __str__(self) -> str:
        return f"{self.bm}x{self.bn}x{self.bk} w{self.warps} s{self.stages}{'' if self.tma else ' ptr'}"


@dataclass(frozen=True)
class HopperProblem:
    """For attention, `m` counts heads, `n` is the sequence length and `k` the head size."""

    kernel: str
    weights: str
    m: int
    n: int
    k: int
    configs: tuple[Config, ...]

    def __str__(self) -> str:
        return f"{self.kernel} {self.weights} {self.m}x{self.n}x{self.k}"

    @property
    def is_attention(self) -> bool:
        return self.kernel.endswith("attention")

    @property
    def is_causal(self) -> bool:
        return self.kernel.startswith("causal")

    @property
    def pack(self) -> int:
        return 2 if self.weights.endswith("int4") else 1

    @property
    def flops(self) -> int:
        product = 2 * self.m * self.n * self.k
        return product * self.n * (1 if self.is_causal else 2) if self.is_attention else product

    @property
    def bytes_moved(self) -> int:
        """Each operand and the result once. Scales are left out."""
        if self.is_attention:
            return 8 * self.m * self.n * self.k
        return self.m * self.k // self.pack + 2 * self.n * (self.k + self.m)

    def group(self, config: Config) -> int:
        """Columns per scale, or keys per softmax step: configs that agree on it give the same bits."""
        if self.is_attention:
            return config.bn
        return max(config.bk, 128) if self.pack == 2 else self.k

    def reference_configs(self) -> dict[int, Config]:
        return {self.group(config): config for config in reversed(self.configs)}


@dataclass(frozen=True)
class Contender:
    config: Config
    pipeline: str | None
    """None is stock Triton."""

    @property
    def keeps_bits(self) -> bool:
        return not reorders(self.pipeline or "")


def reorders(pipeline: str) -> bool:
    return bool(re.search(r"reorder(?!=false)|merge-scales", pipeline))


_SQUARE = (
    Config(128, 256, 128, 8, 3),
    Config(128, 256, 64, 8, 4),
    Config(64, 256, 64, 4, 3),
    Config(256, 128, 64, 8, 4),
    Config(128, 256, 64, 8, 3, tma=False),
)
_16_TOKENS = (
    Config(64, 16, 512, 4, 4),
    Config(64, 16, 256, 4, 5),
    Config(64, 16, 256, 4, 3),
    Config(128, 16, 256, 8, 4),
    Config(128, 16, 128, 4, 4),
    Config(64, 16, 256, 4, 5, tma=False),
)
_64_TOKENS = (Config(64, 64, 256, 4, 4), Config(64, 64, 128, 4, 6), Config(64, 64, 256, 4, 4, tma=False))
_256_TOKENS = (
    Config(64, 128, 128, 4, 3),
    Config(64, 256, 128, 4, 3),
    Config(128, 128, 128, 8, 4),
    Config(64, 256, 64, 4, 5),
    Config(64, 64, 32, 4, 3),
)
_PERSISTENT = (Config(128, 256, 64, 8, 4), Config(128, 128, 128, 8, 4), Config(256, 128, 64, 8, 4))
_SPLIT = (Config(64, 16, 256, 4, 3), Config(128, 16, 256, 8, 4), Config(128, 16, 128, 4, 4))
_MASKED = (Config(64, 64, 128, 4, 4, tma=False), Config(128, 128, 64, 8, 4, tma=False))
_TRANSPOSED = (Config(128, 128, 64, 4, 3), Config(256, 128, 64, 8, 3), Config(128, 256, 64, 8, 3))
_BLOCK_SCALED = (
    Config(128, 128, 128, 8, 4),
    Config(64, 128, 128, 4, 4),
    Config(128, 128, 128, 8, 4, tma=False),
    Config(64, 128, 128, 4, 4, tma=False),
)

_GEMM_SHAPES = (
    (4096, 4096, 4096, _SQUARE),
    (8192, 8192, 8192, _SQUARE),
    (8192, 16, 8192, _16_TOKENS),
    (28672, 16, 8192, _16_TOKENS),
    (8192, 64, 8192, _64_TOKENS),
    (8192, 256, 8192, _256_TOKENS),
)


def _attention_configs(head_size: int) -> tuple[Config, ...]:
    tiles = ((128, 128, 8, 3), (128, 64, 8, 3), (64, 64, 4, 3), (64, 128, 4, 2))
    return tuple(Config(rows, keys, head_size, warps, stages) for rows, keys, warps, stages in tiles)


PROBLEMS = (
    *(
        HopperProblem("gemm", weights, *shape)
        for shape in _GEMM_SHAPES
        for weights in ("int8", "fp8", "int4")
    ),
    *(
        HopperProblem(kernel, "bf16", 64, 4096, size, _attention_configs(size))
        for kernel in ("attention", "causal_attention")
        for size in (128, 64)
    ),
    HopperProblem("block_scaled", "fp8", 4096, 7168, 16384, _BLOCK_SCALED),
    HopperProblem("persistent", "int8", 4096, 4096, 4096, _PERSISTENT),
    HopperProblem("split_k", "uint4", 8192, 16, 8192, _SPLIT),
    HopperProblem("zero_points", "uint4", 8192, 64, 8192, _MASKED),
    HopperProblem("weights_as_b", "int8", 4096, 4096, 4096, _TRANSPOSED),
    HopperProblem("weights_as_b", "fp8", 4096, 4096, 4096, _TRANSPOSED),
    # Ragged in every dimension; then loops of fewer trips than stages.
    HopperProblem("persistent", "int8", 4000, 1008, 4112, _PERSISTENT),
    HopperProblem("zero_points", "uint4", 4001, 100, 4128, _MASKED),
    HopperProblem("gemm", "int8", 8192, 256, 128, _256_TOKENS),
    HopperProblem("gemm", "int4", 8192, 256, 256, _256_TOKENS),
)
