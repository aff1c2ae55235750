"""Puts a case's lifted kernel together with its tensors."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tritonlite.tools.bench_libraries import attention, dense, experts
from tritonlite.tools.bench_libraries.cases import LibraryCase
from tritonlite.tools.bench_libraries.operands import Launchable, TensorMaker
from tritonlite.tools.bench_libraries.store import LibraryStore

_BUILDERS: dict[str, Callable[[LibraryCase, TensorMaker, Any], Launchable]] = {
    "vllm_awq": dense.vllm_awq,
    "vllm_w4a16": dense.vllm_w4a16,
    "vllm_blockfp8": dense.vllm_blockfp8,
    "gemlite_gemm": dense.gemlite,
    "gemlite_splitk": dense.gemlite,
    "autogptq": dense.autogptq,
    "torchao_hqq": dense.torchao_hqq,
    "sglang_gptq": dense.sglang_gptq,
    "lmdeploy_awq": dense.lmdeploy_awq,
    "vllm_moe": experts.vllm_moe,
    "vllm_moe_int4": experts.vllm_moe_int4,
    "sglang_moe": experts.sglang_moe,
    "lmdeploy_moe": experts.lmdeploy_moe,
    "vllm_unified": attention.vllm_unified,
    "vllm_prefill": attention.vllm_prefill,
}


def workload(case: LibraryCase, store: LibraryStore, device: str) -> Launchable:
    return _BUILDERS[case.kernel](case, TensorMaker(device), store.kernel_module(case.kernel))
