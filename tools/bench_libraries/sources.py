"""Where each kernel comes from. Only names are kept here: the code stays in its makers' packages."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class KernelSource:
    requirement: str
    files: tuple[str, ...]
    entry_points: tuple[str, ...]
    bindings: tuple[str, ...] = ()
    """Assignments that stand in for the module's own, after the functions."""


HUMMING_REQUIREMENT = "humming-kernels==0.1.21.post1"

_VLLM = "vllm==0.35.0"
_GEMLITE = "gemlite==0.6.0.post2"
_SGLANG = "sglang==1.0.1"
_LMDEPLOY = "lmdeploy==0.18.0"


def _vllm(file: str, *entry_points: str) -> KernelSource:
    return KernelSource(_VLLM, (f"vllm/model_executor/{file}",), entry_points)


def _vllm_attention(entry_point: str, *files: str) -> KernelSource:
    return KernelSource(_VLLM, tuple(f"vllm/v1/attention/ops/{file}" for file in files), (entry_point,))


def _gemlite(file: str, entry_point: str) -> KernelSource:
    files = (f"gemlite/triton_kernels/{file}", "gemlite/triton_kernels/utils.py")
    return KernelSource(
        _GEMLITE, files, (entry_point, "swizzle_tile_v1"), ("swizzle_tile = swizzle_tile_v1",)
    )


def _single(requirement: str, file: str, entry_point: str) -> KernelSource:
    return KernelSource(requirement, (file,), (entry_point,))


SOURCES = {
    "vllm_awq": _vllm("layers/quantization/awq_triton.py", "awq_gemm_kernel"),
    "vllm_w4a16": _vllm("kernels/linear/mixed_precision/triton_w4a16.py", "triton_w4a16_gemm_kernel"),
    "vllm_moe": _vllm("layers/fused_moe/fused_moe.py", "fused_moe_kernel"),
    "vllm_moe_int4": _vllm("layers/fused_moe/fused_moe.py", "fused_moe_kernel_gptq_awq"),
    "vllm_blockfp8": _vllm("layers/quantization/utils/fp8_utils.py", "_w8a8_triton_block_scaled_mm"),
    "vllm_unified": _vllm_attention(
        "unified_attention", "triton_unified_attention.py", "triton_attention_helpers.py"
    ),
    "vllm_prefill": _vllm_attention("context_attention_fwd", "triton_prefill_attention.py"),
    "gemlite_gemm": _gemlite("gemm_kernels.py", "gemm_INT_kernel"),
    "gemlite_splitk": _gemlite("gemm_splitK_kernels.py", "gemm_splitK_INT_kernel"),
    "autogptq": _single(
        "auto-gptq==0.7.1", "auto_gptq/nn_modules/triton_utils/kernels.py", "quant_matmul_248_kernel"
    ),
    "torchao_hqq": _single("torchao==0.18.0", "torchao/prototype/hqq/kernels.py", "_mixed_mm_kernel"),
    "sglang_gptq": _single(
        _SGLANG, "sglang/kernels/ops/quantization/gptq_triton.py", "_gptq_w4a16_skinny_gemm_kernel"
    ),
    "sglang_moe": _single(
        _SGLANG, "sglang/kernels/ops/moe/fused_moe_triton_kernels.py", "fused_moe_kernel_gptq_awq"
    ),
    "lmdeploy_awq": _single(_LMDEPLOY, "lmdeploy/pytorch/kernels/cuda/awq_kernels.py", "awq_linear_kernel"),
    "lmdeploy_moe": _single(
        _LMDEPLOY, "lmdeploy/pytorch/kernels/cuda/compressed_tensors_w4a16.py", "_fused_moe_w4a16_kernel"
    ),
}
