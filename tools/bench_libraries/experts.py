"""Arguments and references of the mixture-of-experts GEMMs. Each expert's weights are [N, K]."""

from __future__ import annotations

import importlib
import itertools
from collections.abc import Callable
from typing import Any

from tritonlite.hardware.alignment import ceil_div
from tritonlite.tools.bench_libraries.cases import GROUP_SIZE, LibraryCase
from tritonlite.tools.bench_libraries.operands import (
    Launchable,
    TensorMaker,
    TorchTensor,
    repeated,
    scaled_activations,
    tl,
    torch,
    unpacked,
)

TensorDescriptor: Any = importlib.import_module("triton.tools.tensor_descriptor").TensorDescriptor


def rows_by_expert(case: LibraryCase) -> list[list[int]]:
    """A token has one row of the output for each expert that it picks, at random."""
    preferences = torch.rand(case.tokens, case.experts, generator=torch.Generator().manual_seed(0))
    picks: list[int] = preferences.topk(case.experts_per_token).indices.flatten().tolist()
    rows: list[list[int]] = [[] for _ in range(case.experts)]
    for row, expert in enumerate(picks):
        rows[expert].append(row)
    return rows


class _Routed:
    """What the launches of all these kernels have in common."""

    def __init__(self, case: LibraryCase, make: TensorMaker, dtype: Any, *weights: TorchTensor) -> None:
        self.case, self.make = case, make
        self.rows = rows_by_expert(case)
        self.row_count = case.tokens * case.experts_per_token
        self.x = make.normal(dtype, case.tokens, case.k)
        self.x_scales: TorchTensor | None = None
        self.out = make.empty(torch.bfloat16, self.row_count, case.n)
        self.copies = make.copies(case.tokens, *weights, share_read=sum(map(bool, self.rows)) / case.experts)

    def launchable(self, launch: Callable[..., None], dequantized: Callable[..., TorchTensor]) -> Launchable:
        """`launch` takes one copy of the weights, and `dequantized` one expert's part of that."""

        def expected() -> TorchTensor:
            x = scaled_activations(self.x, self.x_scales)
            out = self.make.empty(torch.float64, *self.out.shape)
            for expert, rows in enumerate(self.rows):
                index = self.make.table(rows, torch.int64)
                weights = dequantized(*(tensor[expert] for tensor in self.copies[0]))
                out[index] = x[index // self.case.experts_per_token] @ weights.t()
            return out

        return Launchable(
            lambda number: launch(*self.copies[number % len(self.copies)]),
            self.out,
            expected,
            len(self.copies),
        )


class _Blocks:
    """vLLM's and SGLang's routing: each expert's rows, padded to whole tiles, in tables of the worst size."""

    def __init__(self, gemm: _Routed) -> None:
        case, tile, padding = gemm.case, gemm.case.tile, gemm.row_count
        self.capacity = min(gemm.row_count * tile.m, gemm.row_count + case.experts * (tile.m - 1))
        rows = [row for own in gemm.rows for row in own + [padding] * (-len(own) % tile.m)]
        experts = [expert for expert, own in enumerate(gemm.rows) for _ in range(0, len(own), tile.m)]
        blocks = ceil_div(self.capacity, tile.m)
        self.tables = (
            gemm.make.table(rows + [padding] * (self.capacity - len(rows))),
            gemm.make.table(experts + [-1] * (blocks - len(experts))),
            gemm.make.table([len(rows)]),
        )
        self.grid = (blocks * ceil_div(case.n, tile.n),)
        self.constants: dict[str, Any] = {
            "BLOCK_SIZE_M": tile.m,
            "BLOCK_SIZE_N": tile.n,
            "BLOCK_SIZE_K": tile.k,
            "GROUP_SIZE_M": tile.group_m,
            "MUL_ROUTED_WEIGHT": False,
            "top_k": case.experts_per_token,
            "compute_type": tl.bfloat16,
            **tile.options,
        }


def _strides_e_k_n(tensor: TorchTensor) -> tuple[int, int, int]:
    return tensor.stride(0), tensor.stride(2), tensor.stride(1)


def vllm_moe_int4(case: LibraryCase, make: TensorMaker, module: Any) -> Launchable:
    e, n, k = case.experts, case.n, case.k
    weights = make.random_bits(torch.uint8, e, n, k // 2), make.scales(torch.bfloat16, e, n, k // GROUP_SIZE)
    gemm = _Routed(case, make, torch.bfloat16, *weights)
    blocks = _Blocks(gemm)

    def launch(pairs: TorchTensor, scales: TorchTensor) -> None:
        module.fused_moe_kernel_gptq_awq[blocks.grid](
            gemm.x, pairs, gemm.out, scales, None, None, *blocks.tables,
            n, k, blocks.capacity, gemm.row_count,
            *gemm.x.stride(), *_strides_e_k_n(pairs), *gemm.out.stride(), *_strides_e_k_n(scales), 0, 0, 0,
            block_k_diviable=True, group_size=GROUP_SIZE, has_zp=False, SPLIT_K=1,
            use_int4_w4a16=True, use_int8_w8a16=False, **blocks.constants,
        )  # fmt: skip

    def dequantized(pairs: TorchTensor, scales: TorchTensor) -> TorchTensor:
        return (unpacked(pairs, 1) - 8) * repeated(scales, 1)

    return gemm.launchable(launch, dequantized)


def vllm_moe(case: LibraryCase, make: TensorMaker, module: Any) -> Launchable:
    """fp8 has scales by block, on both operands; int8 has one for each column."""
    e, n, k, tile, groups = case.experts, case.n, case.k, case.tile, case.k // GROUP_SIZE
    is_fp8, fp8 = case.weights == "fp8", torch.float8_e4m3fn
    if is_fp8:
        block_scales = make.scales(torch.float32, e, n // GROUP_SIZE, groups)
        gemm = _Routed(case, make, fp8, make.normal(fp8, e, n, k), block_scales)
        gemm.x_scales = make.scales(torch.float32, case.tokens, groups)
        scale_strides, scale_block = (groups, 1, *_strides_e_k_n(block_scales)), GROUP_SIZE
    else:
        codes = make.random_bits(torch.int8, e, n, k)
        gemm = _Routed(case, make, torch.bfloat16, codes, make.scales(torch.float32, e, n))
        scale_strides, scale_block = (0, 0, n, 0, 1), 0
    blocks = _Blocks(gemm)

    def launch(weights: TorchTensor, scales: TorchTensor) -> None:
        descriptor = TensorDescriptor.from_tensor(weights, [1, tile.n, tile.k]) if is_fp8 else None
        module.fused_moe_kernel[blocks.grid](
            gemm.x, weights, descriptor, gemm.out, None, gemm.x_scales, scales, None, *blocks.tables, None,
            n, k, blocks.capacity, gemm.row_count, *gemm.x.stride(), *_strides_e_k_n(weights),
            *gemm.out.stride(), *scale_strides, 0, 0, scale_block, scale_block,
            naive_block_assignment=False, use_fp8_w8a8=is_fp8, use_int8_w8a8=False, use_int8_w8a16=not is_fp8,
            per_channel_quant=False, per_out_ch_quant=False, HAS_BIAS=False, SPLIT_K=1,
            SWAP_AB=is_fp8 and tile.m < 64 <= tile.n, USE_TMA_B=is_fp8, **blocks.constants,
        )  # fmt: skip

    def dequantized(weights: TorchTensor, scales: TorchTensor) -> TorchTensor:
        return weights.double() * (repeated(repeated(scales), 1) if is_fp8 else scales.double()[:, None])

    return gemm.launchable(launch, dequantized)


def sglang_moe(case: LibraryCase, make: TensorMaker, module: Any) -> Launchable:
    e, n, k, bits, groups = case.experts, case.n, case.k, case.bits, case.k // GROUP_SIZE
    weights = (
        make.random_bits(torch.uint8, e, n, k * bits // 8),
        make.scales(torch.bfloat16, e, n, groups),
        make.random_bits(torch.uint8, e, n * bits // 8, groups),
    )
    gemm = _Routed(case, make, torch.bfloat16, *weights)
    blocks = _Blocks(gemm)

    def launch(codes: TorchTensor, scales: TorchTensor, zeros: TorchTensor) -> None:
        module.fused_moe_kernel_gptq_awq[blocks.grid](
            gemm.x, codes, gemm.out, scales, zeros, None, *blocks.tables,
            n, k, blocks.capacity, gemm.row_count,
            *gemm.x.stride(), *_strides_e_k_n(codes), *gemm.out.stride(),
            *_strides_e_k_n(scales), *_strides_e_k_n(zeros),
            group_size=GROUP_SIZE, has_zp=True, even_Ks=True,
            use_int4_w4a16=bits == 4, use_int8_w8a16=bits == 8, **blocks.constants,
        )  # fmt: skip

    def dequantized(codes: TorchTensor, scales: TorchTensor, zeros: TorchTensor) -> TorchTensor:
        return (unpacked(codes, 1, bits) - repeated(unpacked(zeros, 0, bits), 1)) * repeated(scales, 1)

    return gemm.launchable(launch, dequantized)


def lmdeploy_moe(case: LibraryCase, make: TensorMaker, module: Any) -> Launchable:
    e, n, k, tile, group_size = case.experts, case.n, case.k, case.tile, 32
    weights = make.random_bits(torch.int32, e, n, k // 8), make.scales(torch.bfloat16, e, n, k // group_size)
    gemm = _Routed(case, make, torch.bfloat16, *weights)
    bounds = [0, *itertools.accumulate(map(len, gemm.rows))]
    tables = [make.table(values) for values in ([*itertools.chain(*gemm.rows)], bounds[:-1], bounds[1:])]
    grid = (ceil_div(case.tokens, tile.m) * ceil_div(n, tile.n), e)

    def launch(words: TorchTensor, scales: TorchTensor) -> None:
        module._fused_moe_w4a16_kernel[grid](
            gemm.x, words, scales, gemm.out, *tables, n, k,
            *gemm.x.stride(), *words.stride(), *scales.stride(), *gemm.out.stride(), tile.m, tile.n, tile.k,
            M_NP2=case.tokens, NUM_BITS=4, GROUP_SIZE=group_size, top_k=case.experts_per_token,
            reindex_a=True, reindex_c=True, **tile.options,
        )  # fmt: skip

    def dequantized(words: TorchTensor, scales: TorchTensor) -> TorchTensor:
        return (unpacked(words, 1) - 8) * repeated(scales, 1, group_size)

    return gemm.launchable(launch, dequantized)
