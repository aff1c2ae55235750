"""Real Triton compiles what `cta-convert` writes, and keeps the barriers and the buffer where they belong."""

import re

import pytest
import triton

import tritonlite
from support.cluster_kernels import compile_for_hopper, matmul_and_transposes, transpose
from support.clusters import (
    BY_COLUMNS,
    BY_ROWS,
    SHARED_LIMIT,
    Kernel,
    copy_kernel,
    loop_kernel,
    random_pair,
    random_shared_kernel,
    specialized_kernel,
)
from support.real_triton import RELEASE, compile_text
from tritonlite import hook
from tritonlite.layout.encodings import Blocked, Slice

EVERYTHING = "cta-convert{explicit=true force-dsmem=true}"
ELEMENTS = ("i8", "f16", "f32", "f64", "i1", "ptr", "bf16", "f8E4M3FN")


def build(text, ctas, pipeline=EVERYTHING, release=RELEASE):
    return compile_text(tritonlite.optimize(text, pipeline, release), num_ctas=ctas)


@pytest.fixture
def hooked():
    hook.enable(["optimize", "cta-convert{force-dsmem=true}"])
    yield
    hook.disable()


@pytest.mark.parametrize("seed", range(24))
def test_generated_pairs_compile(seed):
    """A third of them name no release, and so must suit every one that their text fits."""
    shape, ctas, source, target = random_pair(seed)
    text = copy_kernel(shape, ctas, source, target, ELEMENTS[seed % len(ELEMENTS)])
    kernel = build(text, ctas, EVERYTHING, RELEASE) if seed % 3 else build(text, ctas, "optimize", None)
    assert kernel.asm["cubin"]


@pytest.mark.parametrize("release", [RELEASE, None])
def test_the_buffer_lies_beside_another_and_between_barriers(release):
    kernel = build(copy_kernel((64, 64), 2, BY_ROWS, BY_COLUMNS, reserved=16384), 2, release=release)
    assert kernel.metadata.shared == 16384 + 8192
    assert re.search(r"@global_smem, i\d+ 16384", kernel.asm["llir"])
    steps = re.findall(r"st\.shared|ld\.shared::cluster|cluster\.arrive|cluster\.wait", kernel.asm["ptx"])
    order = [step for step, before in zip(steps, [None, *steps]) if step != before]
    barrier = ["cluster.arrive", "cluster.wait"]
    assert order[:6] == ["st.shared", *barrier, "ld.shared::cluster", *barrier]


def test_a_shuffle_after_a_reduction_across_ctas():
    """Nothing leaves a warp, yet Triton 3.6 aborts on it."""
    source, target = (Slice(0, Blocked((1, run), (1, 32), (4, 1), (1, 0), cga=((1, 0),))) for run in (1, 2))
    assert build(copy_kernel((64,), 2, source, target), 2, "optimize").asm["cubin"]


def test_a_conversion_in_a_called_function():
    kernel = Kernel((64, 64), 2)
    source, target = kernel.tensor(BY_ROWS), kernel.tensor(BY_COLUMNS)
    kernel.store(kernel.emit(f"tt.call @f({kernel.load(BY_ROWS)}) : ({source}) -> {target}"), BY_COLUMNS)
    callee = f"""tt.func private @f(%x: {source}) -> {target} attributes {{noinline = true}} {{
      %y = ttg.convert_layout %x : {source} -> {target}
      tt.return %y : {target}
    }}"""
    assert build(kernel.text().removesuffix("}\n") + callee + "}", 2).metadata.shared == 8192


@pytest.mark.parametrize(("release", "workers", "groups"), [(RELEASE, (1, 2), 1), (None, (4, 2, 1), 2)])
def test_every_warp_of_a_specialized_kernel_joins_the_barriers(release, workers, groups):
    kernel = build(specialized_kernel(workers), 2, release=release)
    assert kernel.metadata.num_warps == 4 + 4 * groups
    # The default warps reach both barriers, and so do the workers, whose equal blocks LLVM may merge.
    assert kernel.asm["ptx"].count("cluster.arrive") >= 3


@pytest.mark.parametrize("seed", range(4))
def test_shared_accesses_across_ctas_compile(seed):
    _, ctas, text = random_shared_kernel(seed)
    assert build(text, ctas, "optimize", None).asm["cubin"]


def test_conversions_share_their_bytes():
    assert build(loop_kernel((64, 64), 2, BY_ROWS, BY_COLUMNS), 2).metadata.shared == 8192


@pytest.mark.parametrize(("free", "scratch"), [(5 * 1024, False), (1024, True)])
def test_a_nearly_full_cta_stays_within_its_shared_memory(free, scratch):
    kernel = build(copy_kernel((64, 64), 2, BY_ROWS, BY_COLUMNS, reserved=SHARED_LIMIT - free), 2)
    assert SHARED_LIMIT - free < kernel.metadata.shared <= SHARED_LIMIT
    assert kernel.metadata.global_scratch_size == (64 * 64 * 4 if scratch else 0)


@pytest.mark.skipif(
    triton.__version__ >= "3.8", reason="it lays a plain transpose out so that nothing crosses"
)
@pytest.mark.parametrize("ctas", [2, 8])
def test_a_transpose_through_the_hook(hooked, ctas):
    kernel = compile_for_hopper(
        transpose, ["*fp16", "*fp16", "i32", "i32"], {"BM": 128, "BN": 64}, num_ctas=ctas
    )
    assert "ld.shared::cluster" in kernel.asm["ttgir"]


def test_transposes_beside_a_pipelined_dot(hooked):
    types, sizes = ["*fp16", "*fp16", "*fp32", "*fp16", "*fp16", "i32"], {"B": 128, "BK": 64}
    kernel = compile_for_hopper(matmul_and_transposes, types, sizes, num_ctas=2, num_stages=3)
    assert "ld.shared::cluster" in kernel.asm["ttgir"] and "wgmma" in kernel.asm["ptx"]
