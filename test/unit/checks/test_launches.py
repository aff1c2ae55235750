"""`check` finds launches that reach code which equal sizes do not."""

import pytest

import tritonlite
from support.checking import findings
from tritonlite.analysis.async_order.findings import find_hazards
from tritonlite.ir.flow import functions

WAIT = "%done = ttg.async_wait {num = 0 : i32}"
KERNEL = """
#blocked = #ttg.blocked<{{sizePerThread = [1, 8], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}}>
#sw = #ttg.nvmma_shared<{{swizzlingByteWidth = 128, transposed = false, elementBitWidth = 16}}>
!tile = !ttg.memdesc<64x64xf16, #sw, #ttg.shared_memory, mutable>
!pointers = tensor<64x64x!tt.ptr<f16>, #blocked>
module attributes {{"ttg.num-warps" = 4 : i32, ttg.target = "cuda:90"}} {{
  tt.func public @kernel(%ptrs: !pointers, %at: !tt.ptr<i32>, %length: i32, %flag: i1) {{
    %c0 = arith.constant 0 : i32
    %c64 = arith.constant 64 : i32
    %program = tt.get_program_id x : i32
    %offset = arith.muli %program, %c64 : i32
    %q_start = tt.load %at : !tt.ptr<i32>
    %q_end = tt.load %at : !tt.ptr<i32>
    %queries = arith.subi %q_end, %q_start : i32
    %k_start = tt.load %at : !tt.ptr<i32>
    %k_end = tt.load %at : !tt.ptr<i32>
    %keys = arith.subi %k_end, %k_start : i32
    %tiles = arith.divsi %keys, %c64 : i32
    %whole = arith.muli %tiles, %c64 : i32
    %tile = ttg.local_alloc : () -> !tile
    %has_work = arith.cmpi slt, %offset, {rows} : i32
    scf.if %has_work {{
      scf.for %k = {bounds} step %c64 : i32 {{
        %copy = ttg.async_copy_global_to_local %ptrs, %tile : !pointers -> !tile
        %group = ttg.async_commit_group
        {wait}
        %read = ttg.local_load %tile : !tile -> tensor<64x64xf16, #blocked>
      }}
    }}
    tt.return
  }}
}}
"""


@pytest.mark.parametrize(
    ("rows", "bounds"),
    [("%queries", "%c0 to %keys"), ("%queries", "%whole to %keys"), ("%length", "%c0 to %offset")],
    ids=["packed sequences", "their last tile", "the tiles before the program's own"],
)
def test_a_missing_wait_is_found_behind_a_test_of_the_length(rows, bounds):
    def found(wait):
        return findings(KERNEL.format(rows=rows, bounds=bounds, wait=wait), "3.6")

    assert any(each.endswith("async-read-before-wait") for each in found(""))
    assert not found(WAIT)


@pytest.mark.parametrize(
    "condition",
    [
        "%waits = arith.andi %flag, %flag : i1",
        "%c256 = arith.constant 256 : i32\n%waits = arith.cmpi slt, %k, %c256 : i32",
    ],
    ids=["a flag", "late trips"],
)
def test_packed_sequences_get_the_usual_flags_and_trips(condition):
    wait = f"{condition}\nscf.if %waits {{ {WAIT} }}"
    found = findings(KERNEL.format(rows="%queries", bounds="%c0 to %keys", wait=wait), "3.6")
    assert any(each.endswith("async-read-before-wait") for each in found)


@pytest.mark.parametrize("bounds", ["%c0 to %keys", "%length to %c64"], ids=["packed", "one size of zero"])
def test_a_gap_counts_that_only_a_further_launch_reaches(bounds):
    text = 'tt.elementwise_inline_asm "cp.async.wait_group 1;" {constraints = "=r", packed_element = 1 : i32, pure = false}'
    kernel = KERNEL.format(rows="%c64", bounds=bounds, wait=f"%unknown = {text} -> i32")
    (function,) = functions(tritonlite.parse(kernel, "3.6"))
    assert any("may wait or signal" in gap.why for gap in find_hazards(function).gaps)
