"""`run` finds what a card would not compute as the IR says: wrapped offsets and misaligned TMA copies."""

import pytest

import tritonlite
from support.dumps import DATA
from support.target_kernels import kernel
from tritonlite.execute import FaultKind, run

ROW = kernel(
    """%slot = tt.load %slots : !tt.ptr<i32>
    %start = arith.muli %slot, %stride : i32
    %at = tt.addptr %cache, %start : !tt.ptr<f32>, i32
    %x = tt.load %at : !tt.ptr<f32>
    tt.store %out, %x : !tt.ptr<f32>""",
    "%slots: !tt.ptr<i32>, %cache: !tt.ptr<f32>, %out: !tt.ptr<f32>, %stride: i32",
)


@pytest.mark.parametrize(
    ("slot", "kinds"),
    [
        (500_000, []),
        (600_000, [FaultKind.WRAPPED_OFFSET, FaultKind.OUT_OF_BOUNDS]),
        (1_100_000, [FaultKind.WRAPPED_OFFSET]),
    ],
)
def test_a_wrapped_product_is_named_wherever_it_lands(slot, kinds):
    result = run(tritonlite.parse(ROW), {"slots": slot, "stride": 4096}, grid=1)
    assert [fault.kind for fault in result.faults] == kinds


@pytest.mark.parametrize(("column", "kinds"), [(8, set()), (4, {FaultKind.MISALIGNED})])
def test_a_tma_copy_starts_at_a_multiple_of_16_bytes(column, kinds):
    lines = (DATA / "triton-3.6.0/matmul_device_desc_sm90.ttgir").read_text().splitlines()
    first = next(at for at, line in enumerate(lines) if "async_tma_copy_global_to_local" in line)
    lines[first] = f"%column = arith.constant {column} : i32\n" + lines[first].replace("%c0_i32]", "%column]")
    assert {fault.kind for fault in run(tritonlite.parse("\n".join(lines)), grid=1).faults} == kinds
