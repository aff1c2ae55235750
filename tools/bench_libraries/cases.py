"""What is benchmarked: each workload's kernel, shape and tile."""

from __future__ import annotations

from dataclasses import dataclass, replace

GROUP_SIZE = 128
"""Weights per scale, along K."""
QUERY_HEADS, KEY_HEADS, HEAD_SIZE = 32, 8, 128


@dataclass(frozen=True)
class LaunchTile:
    m: int
    n: int
    k: int
    warps: int = 4
    stages: int = 3
    split_k: int = 1
    group_m: int = 8
    load_order: int = 0
    """GemLite's place, in the loop, for the load of the activations."""

    def __str__(self) -> str:
        return f"{self.m}x{self.n}x{self.k} w{self.warps} s{self.stages}" if self.m else ""

    @property
    def options(self) -> dict[str, int]:
        return {"num_warps": self.warps, "num_stages": self.stages}


WRAPPER_CHOOSES = LaunchTile(0, 0, 0)


@dataclass(frozen=True)
class LibraryCase:
    """For attention, `tokens` counts a sequence's queries, `n` the sequences and `k` a sequence's keys."""

    name: str
    group: str
    kernel: str
    weights: str
    tokens: int
    n: int
    k: int
    tile: LaunchTile = WRAPPER_CHOOSES
    experts: int = 0
    experts_per_token: int = 1

    def __str__(self) -> str:
        return f"{self.name} {self.tile}".strip()

    @property
    def bits(self) -> int:
        return int(self.weights.lstrip("intbfp"))

    @property
    def is_gemm(self) -> bool:
        return self.group != "attention"

    @property
    def is_dense_int4(self) -> bool:
        return self.weights == "int4" and not self.experts

    @property
    def flops(self) -> int:
        if self.is_gemm:
            return 2 * self.tokens * self.experts_per_token * self.n * self.k
        return (2 if self.tokens > 1 else 4) * self.tokens * self.n * self.k * QUERY_HEADS * HEAD_SIZE


_GATE_UP = (28672, 4096)  # N and K of Llama-3-8B's projections
_DOWN = (4096, 14336)
_MIXTRAL = (14336, 4096)


def _gemms(
    stem: str,
    group: str,
    kernel: str,
    weights: str,
    shape: tuple[int, int],
    tiles_by_tokens: dict[int, LaunchTile],
    routing: tuple[int, int] = (0, 1),
) -> list[LibraryCase]:
    return [
        LibraryCase(f"{stem}.{tokens}", group, kernel, weights, tokens, *shape, tile, *routing)
        for tokens, tile in tiles_by_tokens.items()
    ]


_T = LaunchTile
_SGLANG_MOE_TILES = {8: _T(16, 32, 64, group_m=1), 512: _T(64, 64, 32)}

CASES = (
    *_gemms("gemlite4", "int4", "gemlite_splitk", "int4", _GATE_UP,
            {16: _T(16, 512, 64, 4, 1, split_k=16, load_order=2), 64: _T(64, 64, 64, 4, 1, split_k=8)}),
    *_gemms("gemlite4", "int4", "gemlite_gemm", "int4", _GATE_UP,
            {2048: _T(128, 128, 32, 8, 1, load_order=2)}),
    *_gemms("gemlite4down", "int4", "gemlite_splitk", "int4", _DOWN, {16: _T(16, 64, 64, 4, 1, split_k=16)}),
    *_gemms("moe4", "int4", "vllm_moe_int4", "int4", _MIXTRAL,
            {tokens: _T(min(tokens, 64), 64, 32, group_m=1) for tokens in (32, 64, 2048)}, (8, 2)),
    *_gemms("w4a16", "int4", "vllm_w4a16", "int4", _GATE_UP,
            {16: _T(32, 64, 32), 64: _T(64, 64, 32), 2048: _T(128, 128, 32)}),
    *_gemms("awq", "int4", "vllm_awq", "int4", _GATE_UP, {16: _T(32, 32, 32, split_k=8)}),

    *_gemms("gemlite8", "int8", "gemlite_splitk", "int8", _GATE_UP, {16: _T(16, 64, 128, 4, 4)}),
    *_gemms("gemlite8", "int8", "gemlite_gemm", "int8", _GATE_UP, {2048: _T(128, 128, 64, 4, 4)}),
    *_gemms("moe8", "int8", "vllm_moe", "int8", (7168, 4096),
            {16: _T(16, 64, 256, 4, 2, group_m=16), 2048: _T(128, 128, 64, 4, 4, group_m=1)}, (16, 2)),

    *_gemms("blockfp8", "fp8", "vllm_blockfp8", "fp8", (7168, 16384),
            {16: _T(16, 64, 128, 4, 5, group_m=16), 4096: _T(64, 128, 128, 4, 4, group_m=16)}),
    *_gemms("moefp8", "fp8", "vllm_moe", "fp8", (1536, 2048), {4096: _T(64, 128, 128, group_m=32)}, (128, 8)),

    LibraryCase("unified_bf16.decode", "attention", "vllm_unified", "bf16", 1, 64, 2048),
    LibraryCase("unified_bf16.prefill", "attention", "vllm_unified", "bf16", 4096, 1, 4096),
    LibraryCase("unified_fp8.decode", "attention", "vllm_unified", "fp8", 1, 64, 2048),
    LibraryCase("unified_fp8.prefill", "attention", "vllm_unified", "fp8", 4096, 1, 4096),
    LibraryCase("prefill.4096", "attention", "vllm_prefill", "bf16", 4096, 1, 4096),

    *_gemms("gemlite2", "int2", "gemlite_splitk", "int2", _GATE_UP, {16: _T(16, 128, 64, 4, 1, split_k=8)}),

    *_gemms("autogptq4", "other packages", "autogptq", "int4", _GATE_UP,
            {16: _T(16, 64, 32, 4, 4), 2048: _T(128, 128, 32, 4, 4)}),
    *_gemms("autogptq2", "other packages", "autogptq", "int2", _GATE_UP, {16: _T(16, 64, 32, 4, 4)}),
    *_gemms("hqq4", "other packages", "torchao_hqq", "int4", _GATE_UP,
            {16: _T(16, 128, 64, 4, 4), 2048: _T(128, 128, 64, 4, 4)}),
    *_gemms("sglang4", "other packages", "sglang_gptq", "int4", _GATE_UP,
            {16: _T(32, 32, 128), 2048: _T(128, 64, 64, 8)}),
    *_gemms("sgmoe4", "other packages", "sglang_moe", "int4", _MIXTRAL, _SGLANG_MOE_TILES, (8, 2)),
    *_gemms("sgmoe8", "other packages", "sglang_moe", "int8", _MIXTRAL, _SGLANG_MOE_TILES, (8, 2)),
    *_gemms("lmawq4", "other packages", "lmdeploy_awq", "int4", _GATE_UP,
            {16: _T(16, 64, 128), 2048: _T(128, 128, 128)}),
    *_gemms("lmmoe4", "other packages", "lmdeploy_moe", "int4", _MIXTRAL,
            {32: _T(16, 64, 32, 2), 512: _T(32, 64, 32, 2)}, (8, 2)),
)  # fmt: skip

_DECODE_TILES = (
    (16, 128, 32, 4, 3), (32, 256, 64, 8, 2), (64, 128, 128, 4, 3), (16, 32, 128, 2, 2), (16, 256, 128, 4, 2),
)  # fmt: skip
_PREFILL_TILES = (
    (128, 256, 64, 8, 3), (256, 128, 32, 8, 2), (64, 256, 64, 4, 3), (128, 64, 128, 4, 2), (64, 64, 64, 4, 4),
)  # fmt: skip
_ONE_GROUP_A_TRIP = ("vllm_blockfp8", "torchao_hqq", "lmdeploy_awq", "lmdeploy_moe")


def at_other_tiles(case: LibraryCase) -> list[LibraryCase]:
    """None for attention. A kernel whose K step must be its group of scales keeps that step."""
    tiles = _DECODE_TILES if case.tokens <= 64 else _PREFILL_TILES
    fixed_k = case.tile.k if case.kernel in _ONE_GROUP_A_TRIP else None
    return [
        replace(case, tile=replace(case.tile, m=m, n=n, k=fixed_k or k, warps=warps, stages=stages))
        for m, n, k, warps, stages in (tiles if case.is_gemm else ())
    ]
