"""Hooked kernels keep stock Triton's bits where a barrier, luck or a fused product decides them."""

import pytest
import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

from support import hazard_kernels, rounding_kernels
from tritonlite import hook

pytestmark = pytest.mark.filterwarnings("error::tritonlite.hook.HookWarning")


@pytest.fixture(autouse=True)
def unhook():
    torch.manual_seed(0)
    yield
    hook.disable()


def wrong_launches(launch, expected, count):
    hook.enable()
    return sum(not torch.equal(launch(), expected) for _ in range(count))


@pytest.mark.parametrize("stages", [1, 3])
def test_scales_that_a_barrier_orders(stages):
    rows, k = 65536, 1024
    w = torch.randint(-8, 8, (rows, k), dtype=torch.int8, device="cuda")
    x = torch.randint(-2, 3, (64, k), device="cuda").bfloat16()
    s = torch.randint(1, 4, (rows,), device="cuda").float()
    scales = s[:, None] + torch.arange(k, device="cuda") // 64

    def launch():
        scratch, out = torch.zeros(rows * 17, device="cuda"), torch.empty(rows, 64, device="cuda")
        hazard_kernels.staged_scales[(rows // 128,)](w, x, s, scratch, out, k, num_warps=8, num_stages=stages)
        return out

    assert wrong_launches(launch, ((w * scales).double() @ x.double().T).float(), 20) == 0


def test_an_epilogue_that_takes_the_memory_of_a_running_dot():
    triton.set_allocator(lambda size, *_: torch.empty(size, dtype=torch.int8, device="cuda"))
    w, x = torch.randn(4096, 4096, device="cuda"), torch.randn(4096, 4096, device="cuda").bfloat16()
    s = torch.randn(4096, device="cuda").bfloat16() / 10

    def launch(stages=2):
        both = torch.zeros(2, 4096, 4096, device="cuda")
        hazard_kernels.chained[(512,)](w, x, s, both[0], both[1], 4096, 4096, num_stages=stages)
        return both

    assert wrong_launches(launch, launch(1), 500) == 0


def test_tiles_that_a_consumer_reads_and_hands_back():
    q = TensorDescriptor.from_tensor(torch.randn(4096, 4096, device="cuda").half(), [64, 256])
    cache = torch.randint(-128, 128, (2048, 4096), device="cuda", dtype=torch.int8)
    kv = TensorDescriptor.from_tensor(cache, [32, 256])

    def launch(specialize=True, stages=2):
        out = torch.zeros(4096, 4096, device="cuda")
        hazard_kernels.specialized_attention[(512,)](q, kv, out, 4096, 2048, specialize, num_stages=stages)
        return out

    assert wrong_launches(launch, launch(False, 1), 100) == 0


@pytest.mark.parametrize("form", ["w*s+z", "w*s-z*s", "w-z*s", "w*s+f32", "w*g+g"])
@pytest.mark.parametrize("math", [tl.float16, tl.float32], ids=str)
def test_products_are_fused_as_in_stock_triton(form, math):
    w = torch.randint(-128, 128, (64, 512), dtype=torch.int8, device="cuda")
    x, s = torch.randn(32, 512, device="cuda").half(), torch.randn(4096, device="cuda").half()
    start = torch.randn(8192, device="cuda")

    def launch():
        out = start.clone()
        rounding_kernels.gemm[(1,)](w, x, s, out, 512, form, "int4", math, num_stages=1)
        return out

    assert wrong_launches(launch, launch(), 1) == 0
