"""Conversions across CTAs on a Hopper card, where a wrong address or a missing barrier shows as wrong data."""

from math import prod

import pytest
import torch
import triton

import tritonlite
from support.cluster_kernels import matmul_and_transposes, transpose
from support.clusters import (
    BY_COLUMNS,
    BY_ROWS,
    SHARED_LIMIT,
    copy_kernel,
    loop_kernel,
    loop_result,
    random_pair,
    specialized_kernel,
)
from tritonlite import hook

LAUNCHES = 100
PROGRAMS = 300
FORCED = "cta-convert{force-dsmem=true}"
ELEMENTS = {
    "i8": torch.int8,
    "f16": torch.float16,
    "i32": torch.int32,
    "f64": torch.float64,
    "i1": torch.int32,
    "ptr": torch.int32,
}


@pytest.fixture
def hooked():
    hook.enable(["optimize", FORCED] if triton.__version__ >= "3.8" else "optimize")
    yield
    hook.disable()


def whole_numbers(shape, dtype, limit=100):
    return torch.randint(-limit, limit, shape, device="cuda").to(dtype)


def remote_reads(kernel):
    return kernel.asm["ttgir"].count("ld.shared::cluster")


@pytest.mark.parametrize("dtype", [torch.int8, torch.float16, torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize("ctas", [2, 4, 8])
def test_transpose(hooked, ctas, dtype):
    rows, columns = 4096, 2048
    for _ in range(LAUNCHES):
        source = whole_numbers((rows, columns), dtype)
        target = torch.full((columns, rows), 111, dtype=dtype, device="cuda")
        grid = (rows // 128, columns // 64)
        kernel = transpose[grid](source, target, rows, columns, 128, 64, num_ctas=ctas)
        assert torch.equal(target, source.T)
    assert (
        remote_reads(kernel) or triton.__version__ >= "3.8"
    )  # which keeps a plain transpose inside each CTA


@pytest.mark.parametrize("ctas", [2, 4])
def test_transposes_beside_a_pipelined_dot(hooked, ctas):
    side, step, depth = 128, 64, 512
    for _ in range(LAUNCHES):
        a = whole_numbers((PROGRAMS, side, depth), torch.float16, 4)
        b = whole_numbers((depth, side), torch.float16, 4)
        tiles = whole_numbers((PROGRAMS * depth // step, step, step), torch.float16)
        c = torch.full((PROGRAMS, side, side), torch.nan, device="cuda")
        mixed = torch.full_like(tiles, torch.nan)
        launch = matmul_and_transposes[PROGRAMS,]
        kernel = launch(a, b, c, tiles, mixed, depth, side, step, num_ctas=ctas, num_stages=3)
        product = a.float() @ b.float()
        assert torch.equal(c, product + 2 * product.mT)
        assert torch.equal(mixed, tiles + 2 * tiles.mT)
    assert remote_reads(kernel) >= 2 and "ttg.async_copy_global_to_local" in kernel.asm["ttgir"]


def check(folder, text, shape, ctas, dtype, expect, pipeline=FORCED, release=triton.__version__, trips=0):
    path = folder / "convert.ttgir"
    path.write_text(tritonlite.optimize(text, pipeline, release))
    kernel = triton.compile(str(path), options={"num_ctas": ctas})
    for _ in range(10):
        source = whole_numbers((PROGRAMS, prod(shape)), dtype, 100 if dtype.itemsize < 4 else 2**20)
        target = torch.full_like(source, 111)
        kernel[PROGRAMS, 1, 1](source, target, trips)
        assert torch.equal(target, expect(source))
    return kernel


@pytest.mark.parametrize("seed", range(96))
def test_generated_pairs(tmp_path, seed):
    """Odd seeds name no release, and so get the barrier that every release takes."""
    shape, ctas, source, target = random_pair(seed, most_bits=13)
    element = list(ELEMENTS)[seed // 2 % len(ELEMENTS)]
    text = copy_kernel(shape, ctas, source, target, element, reserved=16384 * (seed % 3))
    expect = torch.relu if element == "i1" else torch.clone
    pipeline, release = (
        "cta-convert{force-dsmem=true explicit=true}",
        None if seed % 2 else triton.__version__,
    )
    check(tmp_path, text, shape, ctas, ELEMENTS[element], expect, pipeline, release)


@pytest.mark.parametrize("seed", range(12))
def test_loops_and_conditionals(tmp_path, seed):
    shape, ctas, source, target = random_pair(1000 + seed, ctas=2 << seed % 4, most_bits=13)
    text = loop_kernel(shape, ctas, source, target, reserved=8192)
    check(tmp_path, text, shape, ctas, torch.int32, lambda data: loop_result(data, 7), trips=7)


@pytest.mark.parametrize("workers", [(1,), (4, 2, 1)], ids=str)
def test_beside_idle_workers(tmp_path, workers):
    check(tmp_path, specialized_kernel(workers), (64, 64), 2, torch.int32, torch.clone)


@pytest.mark.parametrize(("free", "sign"), [(12 * 1024, "setp.eq"), (2 * 1024, "global_scratch_alloc")])
def test_little_free_shared_memory(tmp_path, free, sign):
    triton.set_allocator(lambda size, *_: torch.empty(size, dtype=torch.int8, device="cuda"))
    text = loop_kernel((128, 128), 2, BY_ROWS, BY_COLUMNS, reserved=SHARED_LIMIT - free)
    kernel = check(tmp_path, text, (128, 128), 2, torch.int32, lambda data: loop_result(data, 3), trips=3)
    assert sign in kernel.asm["ttgir"]
