"""Ordinary launches through the hook, on a Hopper card."""

import pytest
import torch
import triton
from triton.tools.tensor_descriptor import TensorDescriptor

from tritonlite import hook
from tritonlite.tools.bench_hopper.kernels import gemm
from tritonlite.tools.bench_hopper.problems import REFERENCE

pytestmark = pytest.mark.filterwarnings("error::tritonlite.hook.HookWarning")

M, N, K = 8192, 256, 8192
BF16_ERROR = 2e-3
CONSTANTS = {"BM": 64, "BN": 128, "BK": 128, "PACK": 1, "TMA": True}


@pytest.fixture(autouse=True)
def unhook():
    yield
    hook.disable()


@pytest.fixture(scope="module")
def operands():
    torch.manual_seed(0)
    weights = torch.randint(-128, 128, (M, K), device="cuda", dtype=torch.int8)
    return weights, torch.randn(N, K, device="cuda").bfloat16()


def multiply(operands, k=K, kernel=gemm, **options):
    tiles = (TensorDescriptor.from_tensor(values, [rows, 128]) for values, rows in zip(operands, (64, 128)))
    product = torch.full((M, N), float("nan"), device="cuda", dtype=torch.bfloat16)
    launch = kernel[(M // 64 * N // 128,)]
    return product, launch(*tiles, None, None, product, M, N, k, **CONSTANTS, **options)


def error(product, operands, k=K):
    expected = operands[0][:, :k].double() @ operands[1][:, :k].double().T
    return float((product - expected).norm() / expected.norm().clamp(min=1))


def test_the_config_that_races_in_stock_triton_is_right_in_200_launches(operands):
    def wrong_launches():
        return sum(
            not torch.equal(multiply(operands, num_warps=4, num_stages=3)[0], reference) for _ in range(200)
        )

    hook.enable(REFERENCE)
    reference, _ = multiply(operands, num_warps=4, num_stages=3)
    assert error(reference, operands) < BF16_ERROR
    hook.disable()
    print(f"stock Triton {triton.__version__}: {wrong_launches()} of 200 launches wrong")
    hook.enable()
    assert multiply(operands, num_warps=4, num_stages=3)[1].asm["ttgir"].count("ttg.local_load") > 1
    assert wrong_launches() == 0


@pytest.mark.parametrize("pipeline", hook.REWRITES)
def test_loops_of_zero_one_and_fewer_trips_than_stages(operands, pipeline):
    hook.enable(pipeline)
    for k in range(0, 6 * 128, 128):
        assert error(multiply(operands, k, num_stages=4)[0], operands, k) < BF16_ERROR


def test_the_autotuner_times_each_rewrite(operands):
    hook.enable()
    tuned = triton.autotune(hook.configs([triton.Config({}, num_stages=4)]), key=["K"])(gemm)
    assert error(multiply(operands, kernel=tuned)[0], operands) < BF16_ERROR
    assert len(tuned.configs_timings) == len(hook.REWRITES)
