"""What a kernel's caller counts on beside its results: the CTAs that an SM holds, and the size of a block."""

import re

import pytest
import triton
import triton.language as tl
from triton.backends.nvidia.driver import ty_to_cpp
from triton.runtime import driver
from triton.runtime.jit import MockTensor
from triton.tools.compile import CompileArgs, compile_kernel

from support.hooking import fresh_hook, kept
from tritonlite import hook

pytestmark = pytest.mark.usefixtures(fresh_hook.__name__)
POLL = tl.constexpr("{ .reg .pred p; L: ld.acquire.gpu.b32 $0, [$1]; setp.eq.s32 p, $0, 0; @p bra L; }")


@tl.core.extern
def thread_number(_semantic=None):
    kinds = {(): ("llvm.nvvm.read.ptx.sreg.tid.x", tl.int32)}
    return tl.core.extern_elementwise("", "", [], kinds, is_pure=True, _semantic=_semantic)


@triton.jit
def layer(X, W, OUT, FLAG, K, ENDING: tl.constexpr):
    rows, columns = tl.arange(0, 16), tl.arange(0, 128)
    acc = tl.zeros((16, 128), tl.float32)
    for start in range(0, K, 32):
        k = start + tl.arange(0, 32)
        words = tl.load(W + (k // 8)[:, None] * 128 + columns[None, :])
        weights = ((words >> (k % 8 * 4)[:, None]) & 15) - 8
        acc = tl.dot(tl.load(X + rows[:, None] * K + k[None, :]), weights.to(tl.float16), acc)
    if ENDING == 1:
        while tl.atomic_add(FLAG, 0, sem="acquire") < tl.num_programs(0):
            pass
    elif ENDING == 2:
        is_set = False
        while not is_set:
            tl.debug_barrier()
            if tl.load(FLAG, cache_modifier=".cv") > 0:
                is_set = True
    elif ENDING == 3:
        tl.inline_asm_elementwise(POLL, "=r,l", [FLAG], tl.int32, is_pure=False, pack=1)
    elif ENDING == 4:
        count = 0
        while count < K:
            tl.atomic_add(FLAG + count, 1)
            count += 1024
    elif ENDING == 5:
        low, high = 0, K
        while low < high:
            middle = (low + high) // 2
            if tl.load(FLAG + middle) <= tl.program_id(0):
                low = middle + 1
            else:
                high = middle
        acc += low
    elif ENDING == 6:
        acc += thread_number()
    elif ENDING == 7:
        earlier = tl.program_id(0)
        while earlier > 0:
            tl.atomic_add(FLAG, 0, sem="acquire")
            earlier -= tl.load(FLAG + earlier)
    tl.store(OUT + rows[:, None] * 128 + columns[None, :], acc)


@pytest.mark.parametrize(
    ("ending", "waits"),
    [(1, True), (2, True), (3, True), (4, False), (5, False), (7, True)],
    ids=["an atomic", "a load", "assembly", "a loop that waits for nothing", "a search", "a look-back"],
)
def test_programs_that_wait_for_each_other_stay_resident(ending, waits):
    hook.enable()
    tensors = map(MockTensor, (tl.float16, tl.int32, tl.float32, tl.int32))
    kernel = layer.warmup(*tensors, 4096, ending, grid=(1,), num_stages=2)
    report = kernel.metadata.tritonlite_report
    stock = report["candidates"][report["baseline"]]
    assert (kept(kernel)["resources"]["resident_ctas"] >= stock["resources"]["resident_ctas"]) == waits


def test_a_kernel_that_calls_for_its_thread_number_keeps_its_warps():
    hook.enable()
    tensors = map(MockTensor, (tl.float16, tl.int32, tl.float32, tl.int32))
    kernel = layer.warmup(*tensors, 4096, 6, grid=(1,), num_warps=2)
    assert kernel.metadata.num_warps == 2 and "swap-operands" not in kept(kernel)["ttir_passes"]


def test_a_launcher_in_c_starts_the_threads_that_its_kernel_needs(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(driver.active, "map_python_to_cpp_type", ty_to_cpp, raising=False)
    signature = "*fp16:16, *i32:16, *fp32:16, *i32:16, i32:16, 0"
    hook.enable()
    compile_kernel(
        CompileArgs(__file__, "layer", signature, "1,1,1", num_warps=2, out_path=tmp_path / "layer")
    )
    (ptx,) = (tmp_path / "cache").glob("*/layer.ptx")
    assert re.search(r"\.reqntid (\d+)", ptx.read_text())[1] == "64"
    assert "left to stock Triton" in caplog.text
    tensors = map(MockTensor, (tl.float16, tl.int32, tl.float32, tl.int32))
    assert layer.warmup(*tensors, 4096, 0, grid=(1,), num_warps=2).metadata.num_warps != 2
