"""Real dumps compute what their kernels' formulas say."""

import numpy as np
import pytest

import tritonlite
from support.arrays import normal, whole, wide
from support.dumps import dump_id, dumps
from tritonlite.execute import FaultKind, run
from tritonlite.execute.numerics import BF16, E2M1, E4M3, F16, F32

FORMULAS = {}


def formula(*prefixes):
    """The function takes a launcher and the dump's name, and returns what it got and what it expects."""

    def register(function):
        FORMULAS.update(dict.fromkeys(prefixes, function))
        return function

    return register


def nibbles(packed):
    return np.stack([packed & 15, packed >> 4], -1).reshape(len(packed), -1)


@formula("matmul_sm")
def ragged_matmul(launch, name):
    a, b = normal(F16, 208, 400), normal(F16, 400, 272)
    got = launch([a, b, np.zeros((208, 272), F16), 208, 272, 400, 400, 272, 272], (4, 3))
    return got[2], wide(a) @ wide(b)


@formula("matmul_device_desc")
def ragged_matmul_with_tensor_maps(launch, name):
    dtype = E4M3 if "fp8" in name else BF16
    a, b = normal(dtype, 144, 400), normal(dtype, 176, 400)
    return launch([a, b, np.zeros((144, 176), BF16), 144, 176, 400], (2, 2))[2], wide(a) @ wide(b).T


@formula("matmul_persistent_tma")
def persistent_matmul(launch, name):
    a, b = normal(F16, 304, 208), normal(F16, 256, 208)
    return launch([a, b, np.zeros((304, 256), F16), 304, 256, 208], 2)[2], wide(a) @ wide(b).T


@formula("gluon_sliced_epilogue")
def matmul_with_sliced_accumulator(launch, name):
    a, b = normal(F16, 128, 192), normal(F16, 192, 256)
    return launch([a, b, np.zeros((128, 256), F16), 192], (2, 2))[2], wide(a) @ wide(b)


@formula("gluon_specialized_matmul")
def matmul_in_three_partitions(launch, name):
    a, b = normal(F16, 128, 320), normal(F16, 256, 320)
    return launch([a, b, np.zeros((128, 256), F16), 5], (1, 2))[2], wide(a) @ wide(b).T


@formula("gluon_pair_mma")
def matmul_on_a_pair_of_ctas(launch, name):
    a, b = normal(F16, 256, 192), normal(F16, 192, 128)
    return launch([a, b, np.zeros((256, 128), F16), 3], 1)[2], wide(a) @ wide(b)


@formula("three_layer_mlp")
def chained_matmuls(launch, name):
    x, *weights = (normal(BF16, 128, 128, seed=seed) for seed in range(4))
    hidden = np.maximum(np.maximum(wide(x) @ wide(weights[0]), 0) @ wide(weights[1]), 0)
    return launch([x, *weights, np.zeros_like(x)], 1)[4], hidden @ wide(weights[2])


@formula("mixed_rowscale")
def eight_bit_weights(launch, name):
    a = normal(E4M3, 128, 640) if "fp8" in name else whole(np.uint8, 0, 256, 128, 640).view(np.int8)
    b, scale = normal(BF16, 256, 640), normal(F32, 128)
    rows, columns, _ = map(int, name.split("_")[-2].split("x"))
    got = launch([a, b, scale, np.zeros((128, 256), BF16), 256, 640], (128 // rows, 256 // columns))
    return got[3], wide(a) @ wide(b).T * scale[:, None]


@formula("mixed_int4_groupscale")
def four_bit_weights(launch, name):
    rows, columns, group = map(int, name.split("_")[-2].split("x"))
    a, b, scale = whole(np.uint8, 0, 256, 128, 320), normal(BF16, 640, 128), normal(BF16, 640 // group, 128)
    got = launch([a, b, scale, np.zeros((128, 128), BF16), 128, 128, 640], (128 // rows, 128 // columns))
    return got[3], (wide(nibbles(a)) - 8) * wide(scale).T.repeat(group, 1) @ wide(b)


@formula("mixed_fp8_tma")
def fp8_weights(launch, name):
    a, b = normal(E4M3, 128, 640), normal(BF16, 128, 640)
    return launch([a, b, np.zeros((128, 128), BF16), 0.25, 640], 1)[2], wide(a) @ wide(b).T / 4


@formula("attention_fwd")
def attention(launch, name):
    dtype, depth = BF16 if "tma" in name else F16, 64 if "sm80" in name else 128
    q, k, v = (normal(dtype, 384, depth, seed=seed) for seed in range(3))
    outputs = [np.zeros_like(q)] if "tma" in name else [np.zeros_like(q), np.zeros(384, F32)]
    weights = np.exp2(wide(q) @ wide(k).T / 8)
    weights = np.tril(weights) if "causal" in name else weights
    return launch([q, k, v, *outputs, 0.125, 384], 3)[3], weights @ wide(v) / weights.sum(1, keepdims=True)


def block_scaled(rows, depth, is_fp4, group):
    """Packed values, their scales, and the numbers that they stand for."""
    packed = whole(np.uint8, 0, 256, rows, depth // 2) if is_fp4 else normal(E4M3, rows, depth)
    values = wide(nibbles(packed).view(E2M1) if is_fp4 else packed)
    if group == 16:
        scales = abs(normal(F32, rows, depth // group)).astype(E4M3)
        return packed, scales, values * wide(scales).repeat(group, 1)
    scales = whole(np.uint8, 124, 130, rows, depth // group)
    return packed, scales, values * np.exp2(wide(scales) - 127).repeat(group, 1)


@formula("scaled_matmul_sm")
def block_scaled_matmul(launch, name):
    (a, a_scale, x), (b, b_scale, y) = (block_scaled(rows, 1024, "fp4" in name, 32) for rows in (128, 256))
    got = launch([a, b, a_scale, b_scale, np.zeros((128, 256), BF16), 256, a.shape[1], 32], (1, 2))
    return got[4], x @ y.T


@formula("scaled_matmul_tma")
def block_scaled_matmul_with_blocked_scales(launch, name):
    nvfp4 = "nvfp4" in name
    a, a_scale, x = block_scaled(128, 1024, nvfp4, 16 if nvfp4 else 32)
    b, b_scale, y = block_scaled(256, 1024, True, 16 if nvfp4 else 32)

    def in_blocks(scales):
        tall = len(scales) // 128
        return scales.reshape(tall, 4, 32, -1, 4).transpose(0, 3, 2, 1, 4).reshape(1, tall, -1, 2, 256)

    args = [a, b, in_blocks(a_scale), in_blocks(b_scale), np.zeros((128, 256), F16), 4 if nvfp4 else 8]
    return launch(args, 1)[4], x @ y.T


@formula("transpose")
def transpose_across_ctas(launch, name):
    source = normal(F32 if "sm100" in name else F16, 256, 128)
    grid = (2, 1 if "sm100" in name else 2)
    return launch([source, np.zeros((128, 256), source.dtype), 256, 128], grid)[1], wide(source).T


@formula("gluon_multicast_load")
def multicast_copy(launch, name):
    source = normal(F16, 64, 64)
    return launch([source, np.zeros_like(source)], 1)[1], wide(source)


@formula("tma_copy_3d_sm90_f16")
def ragged_copy(launch, name):
    source = normal(F16, 6, 16, 304)
    return launch([source, np.zeros_like(source), 6, 16, 304], 2)[1], 2 * wide(source)


@formula("layernorm")
def layer_norm(launch, name):
    x, gain, bias = normal(BF16, 2, 1008), normal(F32, 1008), normal(F32, 1008, seed=1)
    got = launch([x, gain, bias, np.zeros_like(x), np.zeros(4, F32), 0.0, 1008], 2)[3]
    return got, (wide(x) - wide(x).mean(1, keepdims=True)) / wide(x).std(1, keepdims=True) * gain + bias


@formula("locked_histogram")
def histogram_under_a_lock(launch, name):
    keys, table = whole(np.uint8, 0, 64, 1008).astype(np.int32), normal(F32, 64)
    zeros = np.zeros(64, np.int32), np.zeros(1, np.int32), np.zeros(1, F32)
    got = launch([keys, *zeros, table, np.zeros(64, F32), 1008], 3)
    return got[5], np.bincount(keys) * table


@formula("tlx_subtile_groups")
def halves_in_shared_columns(launch, name):
    source = normal(F32, 256, 128)
    left, right = np.split(wide(source), 2, 1)
    return launch([source, np.zeros((256, 128), F16)], 2)[1], np.hstack([left + right, left - right])


CASES = [(path, FORMULAS[key]) for path in dumps() for key in FORMULAS if path.name.startswith(key)]


@pytest.mark.parametrize(("path", "function"), CASES, ids=[dump_id(path) for path, _ in CASES])
def test_dump_matches_its_formula(path, function):
    module = tritonlite.parse(path.read_text(), path.parent.name)

    def launch(args, grid):
        result = run(module, args, grid)
        # Triton's own split of a dot with a register operand races. Nothing else may be reported.
        allowed = {FaultKind.REGISTER_IN_FLIGHT} if path.name.startswith("mixed") else set()
        assert result.finished and {fault.kind for fault in result.faults} <= allowed, result.describe()
        return list(result.arrays.values())

    got, expected = function(launch, path.stem)

    tolerance = {F32: 1e-5, F16: 1e-3, BF16: 1e-2}[got.dtype]
    assert np.abs(wide(got) - expected).max() <= tolerance * np.abs(expected).max()
