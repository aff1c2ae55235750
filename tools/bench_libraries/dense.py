"""Arguments and references of the dense GEMMs: out[M, N] = x[M, K] @ dequantized[K, N]."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tritonlite.hardware.alignment import ceil_div
from tritonlite.tools.bench_libraries.cases import GROUP_SIZE, LibraryCase
from tritonlite.tools.bench_libraries.operands import (
    AWQ_ORDER,
    Launchable,
    TensorMaker,
    TorchTensor,
    repeated,
    scaled_activations,
    tl,
    torch,
    unpacked,
)


class _Dense:
    """What the launches of all these kernels have in common."""

    def __init__(self, case: LibraryCase, make: TensorMaker, dtype: Any, *weights: TorchTensor) -> None:
        self.x = make.normal(dtype, case.tokens, case.k)
        self.x_scales: TorchTensor | None = None
        self.out = make.empty(dtype, case.tokens, case.n)
        self.copies = make.copies(case.tokens, *weights)
        self.grid = (ceil_div(case.tokens, case.tile.m), ceil_div(case.n, case.tile.n))
        self.programs = self.grid[0] * self.grid[1]

    def launchable(
        self, launch: Callable[..., None], dequantized: Callable[..., TorchTensor], **traits: bool
    ) -> Launchable:
        """Both functions take one copy of the weights."""
        return Launchable(
            lambda number: launch(*self.copies[number % len(self.copies)]),
            self.out,
            lambda: scaled_activations(self.x, self.x_scales) @ dequantized(*self.copies[0]),
            len(self.copies),
            **traits,
        )


def _awq_weights(case: LibraryCase, make: TensorMaker) -> tuple[TorchTensor, ...]:
    groups = case.k // GROUP_SIZE
    return (
        make.random_bits(torch.int32, case.k, case.n // 8),
        make.random_bits(torch.int32, groups, case.n // 8),
        make.scales(torch.float16, groups, case.n),
    )


def _awq_dequantized(words: TorchTensor, zeros: TorchTensor, scales: TorchTensor) -> TorchTensor:
    return (unpacked(words, 1, 4, AWQ_ORDER) - repeated(unpacked(zeros, 1, 4, AWQ_ORDER))) * repeated(scales)


def vllm_awq(case: LibraryCase, make: TensorMaker, module: Any) -> Launchable:
    m, n, k, tile = case.tokens, case.n, case.k, case.tile
    gemm = _Dense(case, make, torch.float16, *_awq_weights(case, make))
    gemm.out = make.empty(torch.float16, tile.split_k, m, n)

    def launch(words: TorchTensor, zeros: TorchTensor, scales: TorchTensor) -> None:
        module.awq_gemm_kernel[gemm.programs, tile.split_k](
            gemm.x, words, gemm.out, zeros, scales, m, n, k, GROUP_SIZE,
            tile.m, tile.n, tile.k, tile.split_k, **tile.options,
        )  # fmt: skip

    return gemm.launchable(launch, _awq_dequantized, holds_partial_sums=True)


def lmdeploy_awq(case: LibraryCase, make: TensorMaker, module: Any) -> Launchable:
    m, n, k, tile = case.tokens, case.n, case.k, case.tile
    gemm = _Dense(case, make, torch.float16, *_awq_weights(case, make))

    def launch(words: TorchTensor, zeros: TorchTensor, scales: TorchTensor) -> None:
        module.awq_linear_kernel[gemm.programs, 1](
            gemm.x, words, scales, zeros, gemm.out, m, n, k,
            *gemm.x.stride(), *words.stride(), *scales.stride(), *zeros.stride(), *gemm.out.stride(),
            SPLIT_K=1, NUM_STAGES=tile.stages - 1, GROUP_SIZE_M=tile.group_m,
            BLOCK_SIZE_M=tile.m, BLOCK_SIZE_N=tile.n, BLOCK_SIZE_K=tile.k, **tile.options,
        )  # fmt: skip

    return gemm.launchable(launch, _awq_dequantized)


def vllm_w4a16(case: LibraryCase, make: TensorMaker, module: Any) -> Launchable:
    m, n, k, tile = case.tokens, case.n, case.k, case.tile
    weights = make.random_bits(torch.int32, k, n // 8), make.scales(torch.bfloat16, k // GROUP_SIZE, n)
    gemm = _Dense(case, make, torch.bfloat16, *weights)

    def launch(words: TorchTensor, scales: TorchTensor) -> None:
        has_zeros, zero, bits = False, 8, 4
        module.triton_w4a16_gemm_kernel[gemm.grid](
            gemm.x, words, scales, words, gemm.out, m, n, k,
            *gemm.x.stride(), *words.stride(), *gemm.out.stride(), GROUP_SIZE, has_zeros, zero, bits,
            tile.m, tile.n, tile.k, **tile.options,
        )  # fmt: skip

    def dequantized(words: TorchTensor, scales: TorchTensor) -> TorchTensor:
        return (unpacked(words, 1) - 8) * repeated(scales)

    return gemm.launchable(launch, dequantized)


def gemlite(case: LibraryCase, make: TensorMaker, module: Any) -> Launchable:
    """Packed weights have a scale and an offset for each group; int8 ones a scale for each column."""
    m, n, k, tile, bits = case.tokens, case.n, case.k, case.tile, case.bits
    is_packed, can_split = bits < 8, case.kernel == "gemlite_splitk"
    if is_packed:
        middle = 2 ** (bits - 1)
        weights = (
            make.random_bits(torch.int32, k * bits // 32, n),
            make.scales(torch.float16, k // GROUP_SIZE, n),
            make.uniform(torch.float16, -0.015 * middle, -0.005 * middle, k // GROUP_SIZE, n),
        )
    else:
        weights = (
            make.random_bits(torch.int8, n, k).t(),
            make.scales(torch.float16, 1, n),
            make.scales(torch.float16, 1),
        )
    gemm = _Dense(case, make, torch.float16, *weights)
    kernel = module.gemm_splitK_INT_kernel if can_split else module.gemm_INT_kernel

    def launch(codes: TorchTensor, scales: TorchTensor, offsets: TorchTensor) -> None:
        kernel[gemm.programs, tile.split_k](
            gemm.x, codes, gemm.out, scales, offsets, None, m, n, k, m,
            W_nbits=bits, group_size=GROUP_SIZE if is_packed else k, unpack_mask=2**bits - 1,
            elements_per_sample=32 // bits if is_packed else 1,
            type_id=104, a_sizeof=2, b_sizeof=codes.element_size(),
            stride_am=k, stride_ak=1, stride_bk=codes.stride(0), stride_bn=codes.stride(1),
            stride_cm=n, stride_cn=1,
            stride_meta_a_m=None, stride_meta_a_g=None, stride_meta_g=n, stride_meta_n=1,
            input_dtype=tl.float16, output_dtype=tl.float16, acc_dtype=tl.float32,
            meta_dtype=tl.float16 if is_packed else tl.float32,
            channel_scale_mode=0 if is_packed else 1, W_group_mode=4 if is_packed else 0,
            load_scales_as_block=False, zero_is_scalar=False, data_contiguous=is_packed, use_tma=False,
            BLOCK_SIZE_M=tile.m, BLOCK_SIZE_N=tile.n, BLOCK_SIZE_K=tile.k, GROUP_SIZE_M=tile.group_m,
            NUM_STAGES=tile.stages, A_load_order=tile.load_order,
            EVEN_M=m % tile.m == 0, EVEN_N=True, EVEN_K=True,
            **({"SPLIT_K": tile.split_k} if can_split else {}), **tile.options,
        )  # fmt: skip

    def dequantized(codes: TorchTensor, scales: TorchTensor, offsets: TorchTensor) -> TorchTensor:
        if is_packed:
            return unpacked(codes, 0, bits) * repeated(scales) + repeated(offsets)
        return codes.double() * scales.double()

    return gemm.launchable(launch, dequantized, adds_with_atomics=tile.split_k > 1)


def autogptq(case: LibraryCase, make: TensorMaker, module: Any) -> Launchable:
    m, n, k, tile, bits = case.tokens, case.n, case.k, case.tile, case.bits
    weights = (
        make.random_bits(torch.int32, k * bits // 32, n),
        make.scales(torch.float16, k // GROUP_SIZE, n),
        make.random_bits(torch.int32, k // GROUP_SIZE, n * bits // 32),
    )
    group_of_row = make.table([row // GROUP_SIZE for row in range(k)])
    gemm = _Dense(case, make, torch.float16, *weights)

    def launch(words: TorchTensor, scales: TorchTensor, zeros: TorchTensor) -> None:
        module.quant_matmul_248_kernel[gemm.programs,](
            gemm.x, words, gemm.out, scales, zeros, group_of_row, m, n, k, bits, 2**bits - 1,
            *gemm.x.stride(), *words.stride(), *gemm.out.stride(), scales.stride(0), zeros.stride(0),
            tile.m, tile.n, tile.k, tile.group_m, **tile.options,
        )  # fmt: skip

    def dequantized(words: TorchTensor, scales: TorchTensor, zeros: TorchTensor) -> TorchTensor:
        return (unpacked(words, 0, bits) - repeated(unpacked(zeros, 1, bits) + 1)) * repeated(scales)

    return gemm.launchable(launch, dequantized)


def torchao_hqq(case: LibraryCase, make: TensorMaker, module: Any) -> Launchable:
    """Its offset into the scales is right only where the K step is one group."""
    m, n, k, tile, group_size = case.tokens, case.n, case.k, case.tile, 64
    weights = (
        make.random_bits(torch.uint8, k // 2, n),
        make.scales(torch.bfloat16, k // group_size, n),
        make.uniform(torch.bfloat16, 6, 9, k // group_size, n),
    )
    gemm = _Dense(case, make, torch.bfloat16, *weights)

    def launch(pairs: TorchTensor, scales: TorchTensor, zeros: TorchTensor) -> None:
        module._mixed_mm_kernel[gemm.programs, 1](
            gemm.x, pairs, scales, zeros, gemm.out, m, n, k,
            *gemm.x.stride(), *pairs.stride(), *gemm.out.stride(), *scales.stride(),
            IS_BFLOAT16=True, QGROUP_SIZE=group_size, SPLIT_K=1, EVEN_K=True,
            BLOCK_M=tile.m, BLOCK_N=tile.n, BLOCK_K=tile.k, **tile.options,
        )  # fmt: skip

    def dequantized(pairs: TorchTensor, scales: TorchTensor, zeros: TorchTensor) -> TorchTensor:
        return (unpacked(pairs, 0) - repeated(zeros, 0, group_size)) * repeated(scales, 0, group_size)

    return gemm.launchable(launch, dequantized)


def sglang_gptq(case: LibraryCase, make: TensorMaker, module: Any) -> Launchable:
    m, n, k, tile, groups = case.tokens, case.n, case.k, case.tile, case.k // GROUP_SIZE
    weights = (
        make.random_bits(torch.int32, n, k // 8),
        make.scales(torch.float16, n, groups),
        make.random_bits(torch.int32, n // 8, groups),
    )
    gemm = _Dense(case, make, torch.float16, *weights)

    def launch(words: TorchTensor, scales: TorchTensor, zeros: TorchTensor) -> None:
        module._gptq_w4a16_skinny_gemm_kernel[gemm.grid](
            gemm.x, words, scales, zeros, gemm.out, m, n, k, k // 8, groups, GROUP_SIZE,
            HAS_ZP=True, ZP_BIAS=8, BLOCK_M=tile.m, BLOCK_N=tile.n, BLOCK_K=tile.k, **tile.options,
        )  # fmt: skip

    def dequantized(words: TorchTensor, scales: TorchTensor, zeros: TorchTensor) -> TorchTensor:
        return (
            (unpacked(words, 1, 4, AWQ_ORDER) - repeated(unpacked(zeros, 0), 1)) * repeated(scales, 1)
        ).t()

    return gemm.launchable(launch, dequantized)


def vllm_blockfp8(case: LibraryCase, make: TensorMaker, module: Any) -> Launchable:
    m, n, k, tile, groups = case.tokens, case.n, case.k, case.tile, case.k // GROUP_SIZE
    fp8 = torch.float8_e4m3fn
    gemm = _Dense(
        case, make, fp8, make.normal(fp8, n, k), make.scales(torch.float32, n // GROUP_SIZE, groups)
    )
    gemm.out = make.empty(torch.bfloat16, m, n)
    gemm.x_scales = make.scales(torch.float32, m, groups)

    def launch(weights: TorchTensor, scales: TorchTensor) -> None:
        module._w8a8_triton_block_scaled_mm[gemm.programs,](
            gemm.x, weights, gemm.out, gemm.x_scales, scales, m, n, k, GROUP_SIZE, GROUP_SIZE,
            k, 1, 1, k, n, 1, groups, 1, 1, groups,
            tile.m, tile.n, tile.k, tile.group_m, False, False, False, **tile.options,
        )  # fmt: skip

    def dequantized(weights: TorchTensor, scales: TorchTensor) -> TorchTensor:
        return (weights.double() * repeated(repeated(scales), 1)).t()

    return gemm.launchable(launch, dequantized)
