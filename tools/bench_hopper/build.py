"""Compiles one candidate through the hook. Needs Triton, but neither a GPU nor PyTorch."""

from __future__ import annotations

import importlib
from typing import Any

from tritonlite import hook
from tritonlite.tools.bench_hopper import kernels
from tritonlite.tools.bench_hopper.problems import Config, Contender, HopperProblem

triton: Any = importlib.import_module("triton")

_WEIGHT_TYPES = {"int8": "i8", "fp8": "fp8e4nv", "int4": "i8", "uint4": "u8"}


def build(problem: HopperProblem, candidate: Contender) -> Any:
    """The hook must be on; the candidate's pipeline overrides its default."""
    config = candidate.config
    types, sizes, constants = _arguments(problem, config)
    signature = types | dict.fromkeys(sizes, "i32") | dict.fromkeys(constants, "constexpr")
    # What a launch would find out: pointers, and sizes that are multiples of 16, are known to be aligned.
    aligned = [kind.startswith("*") for kind in types.values()] + [size % 16 == 0 for size in sizes.values()]
    hints = {(index,): [["tt.divisibility", 16]] for index, holds in enumerate(aligned) if holds}
    source = triton.compiler.ASTSource(getattr(kernels, problem.kernel), signature, constants, hints)
    options = {
        "num_warps": config.warps,
        "num_stages": config.stages,
        "ir_override": hook.choice(candidate.pipeline),
    }
    return triton.compile(source, triton.backends.compiler.GPUTarget("cuda", 90, 32), options)


def constants_of(problem: HopperProblem, config: Config) -> dict[str, int]:
    if problem.is_attention:
        return {"BM": config.bm, "BN": config.bn, "D": problem.k}
    if problem.kernel == "block_scaled":
        return {"BM": config.bm, "BN": config.bn, "TMA": config.tma}
    return {"BM": config.bm, "BN": config.bn, "BK": config.bk, "PACK": problem.pack, "TMA": config.tma}


def _arguments(
    problem: HopperProblem, config: Config
) -> tuple[dict[str, str], dict[str, int], dict[str, int]]:
    def tile(element: str, rows: int, columns: int) -> str:
        return f"tensordesc<{element}[{rows}, {columns}]>" if config.tma else f"*{element}"

    if problem.is_attention:
        keys = tile("bf16", config.bn, problem.k)
        types = {"Q": tile("bf16", config.bm, problem.k), "K": keys, "V": keys, "Out": "*bf16"}
        return types, {"length": problem.n}, constants_of(problem, config)
    sizes = {"M": problem.m, "N": problem.n, "K": problem.k}
    if problem.kernel == "block_scaled":
        tiles = {name: tile("fp8e4nv", rows, config.bk) for name, rows in zip("AB", (config.bm, config.bn))}
        return tiles | {"SA": "*fp32", "SB": "*fp32", "C": "*bf16"}, sizes, constants_of(problem, config)
    activation = "fp16" if problem.kernel == "zero_points" else "bf16"
    types = {
        "W": tile(_WEIGHT_TYPES[problem.weights], config.bm, config.bk // problem.pack),
        "X": tile(activation, config.bn, config.bk),
        "S": f"*{activation}",
        "Z": "*u8",
        "C": "*fp32" if problem.kernel == "split_k" else f"*{activation}",
    }
    return types, sizes, constants_of(problem, config)
