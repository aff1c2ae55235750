"""Faults planted in correct kernels are caught, and point at the ops that conflict."""

import re

import numpy as np
import pytest

import tritonlite
from support.dumps import DATA
from tritonlite.diagnostics import Severity, position_of
from tritonlite.execute import FaultKind, Verdict, compare, run
from tritonlite.execute.numerics import F16

CP_ASYNC = "triton-3.6.0/matmul_sm90"
TMA = "triton-3.6.0/matmul_device_desc_sm90"
SPLIT_DOT = "triton-3.6.0/mixed_rowscale_sm90_i8_128x256x64_s3"
STAGING = "triton-3.6.0/gluon_tmem_staging_sm100"
SLICED = "triton-3.9.0/gluon_sliced_epilogue_sm100_m64"
PARTITIONS = "triton-3.6.0/gluon_specialized_matmul_sm100"


def source(name):
    return (DATA / f"{name}.ttgir").read_text() if "\n" not in name else name


def planted(name, pattern, replacement, count=1):
    """Compares a kernel with a copy that has one mistake."""
    text = source(name)
    changed, edits = re.subn(pattern, replacement, text, count=count)
    assert edits
    result = compare(tritonlite.parse(text), tritonlite.parse(changed), grid=1)
    assert result.before.ok or name == SPLIT_DOT, result.before.describe()
    assert not result.ok and result.regressions
    return result


def conflicts(result):
    return {(fault.kind, fault.op.name, fault.other and fault.other.name) for fault in result.faults}


def test_wrong_subslice_offset():
    result = planted(SPLIT_DOT, r"(memdesc_subslice %\w+)\[16, 0\]", r"\1[32, 0]")
    assert result.verdict is Verdict.DIFFERENT


def test_wrong_swizzle_in_a_tensor_map():
    assert planted(TMA, "swizzle_mode = 3", "swizzle_mode = 2").verdict is Verdict.DIFFERENT


def test_wrong_box_in_a_tensor_map():
    result = planted(TMA, r"\[%c64_i32, %c128_i32\]", "[%c64_i32, %c64_i32]")
    assert {fault.kind for fault in result.after.faults} == {FaultKind.BOX_MISMATCH}


def test_wrong_tmem_column_reads_other_data():
    result = planted(SLICED, "offset = 32 ", "offset = 64 ")
    assert (result.difference.argument, result.difference.offset) == ("c", 32)


def test_wrong_tmem_column_overlaps_another_slice():
    assert planted(STAGING, "N = 64 ", "N = 32 ").verdict is Verdict.DIFFERENT


@pytest.mark.parametrize("phase", ["%c0_i32", "%c1_i32"])
def test_wrong_barrier_phase(phase):
    result = planted(TMA, r"(ttng.wait_barrier %\w+), %\w+", rf"\1, {phase}")
    assert conflicts(result.after) == {
        (FaultKind.DEADLOCK, "ttng.wait_barrier", "ttng.async_tma_copy_global_to_local")
    }


@pytest.mark.parametrize(("size", "words"), [(49152, "16384 expected bytes"), (24576, "8192 more bytes")])
def test_wrong_byte_count(size, words):
    (fault,) = planted(TMA, ", 32768,", f", {size},").after.faults
    assert fault.kind is FaultKind.DEADLOCK and words in fault.message


DOT, COPY = "ttng.warp_group_dot", "ttg.async_copy_global_to_local"
TMA_LOAD, TMA_STORE = "ttng.async_tma_copy_global_to_local", "ttng.async_tma_copy_local_to_global"
READ, OVERWRITE = FaultKind.READ_BEFORE_WAIT, FaultKind.OVERWRITE_IN_FLIGHT


@pytest.mark.parametrize(
    ("name", "line", "conflict"),
    [
        (TMA, "ttng.wait_barrier", (READ, DOT, TMA_LOAD)),
        (TMA, "ttng.async_tma_store_wait", (OVERWRITE, "tt.return", TMA_STORE)),
        (SLICED, "ttng.async_tma_store_wait", (OVERWRITE, "ttg.local_store", TMA_STORE)),
        (SLICED, "ttng.wait_barrier %bar_0", (OVERWRITE, TMA_LOAD, "ttng.tc_gen5_mma")),
        (SLICED, "ttng.wait_barrier %bar_0", (READ, "ttng.tmem_load", "ttng.tc_gen5_mma")),
        (PARTITIONS, "ttng.wait_barrier %4, %7", (OVERWRITE, TMA_LOAD, TMA_LOAD)),
        (PARTITIONS, "ttng.tc_gen5_commit", (FaultKind.DEADLOCK, "ttng.wait_barrier", "ttng.init_barrier")),
        (TMA, "ttng.init_barrier", (FaultKind.BARRIER_MISUSE, "ttng.barrier_expect", "ttg.local_alloc")),
        (TMA, "ttng.tensormap_create", (FaultKind.UNINITIALISED, TMA_LOAD, None)),
    ],
)
def test_missing_op(name, line, conflict):
    found = conflicts(planted(name, rf".*{line}.*\n", "").after)
    assert conflict in found


@pytest.mark.parametrize(
    ("name", "count", "conflict"),
    [
        (CP_ASYNC, "num = 2", (READ, DOT, COPY)),
        (CP_ASYNC, "pendings = 1", (OVERWRITE, COPY, DOT)),
        (CP_ASYNC, "pendings = 0", (READ, "arith.truncf", DOT)),
        (TMA, "pendings = 1", (OVERWRITE, TMA_LOAD, DOT)),
        (SLICED, "pendings = 0", (OVERWRITE, "ttg.local_store", TMA_STORE)),
    ],
)
def test_wait_count_one_too_high(name, count, conflict):
    result = planted(name, count, count[:-1] + str(int(count[-1]) + 1))
    assert conflict in conflicts(result.after)
    assert result.equal, "a race must not change the data that a pass is judged on"


def test_register_operand_is_recomputed_in_flight():
    text = source(SPLIT_DOT)
    repaired = re.sub(r"pendings = \d", "pendings = 0", text)

    result = compare(tritonlite.parse(text), tritonlite.parse(repaired), grid=1)

    (fault,) = result.before.faults
    assert (fault.kind, fault.severity) == (FaultKind.REGISTER_IN_FLIGHT, Severity.ERROR)
    lines = [text.splitlines()[position_of(op).line - 1] for op in (fault.op, fault.other)]
    assert "arith.sitofp" in lines[0] and "ttng.warp_group_dot " in lines[1]
    assert result.ok and result.after.ok


def test_the_split_that_ptxas_protects_is_only_a_warning():
    (fault,) = run(tritonlite.parse(source(SPLIT_DOT.replace("3.6.0", "3.9.0"))), grid=1).faults
    assert (fault.kind, fault.severity) == (FaultKind.REGISTER_IN_FLIGHT, Severity.WARNING)


def test_slot_outside_its_ring():
    result = planted(STAGING, r"%second\[%\w+\]", "%second[%c2_i32]")
    assert conflicts(result.after) == {(FaultKind.OUT_OF_BOUNDS, "ttng.tmem_store", "ttg.memdesc_index")}


@pytest.mark.parametrize(("target", "fits"), [(100, False), (107, True)])
def test_tensor_memory_ends_where_the_target_says(target, fits):
    layout = (
        "#ttng.tensor_memory_encoding<blockM = 128, blockN = 64, colStride = 1>, #ttng.tensor_memory, mutable"
    )
    ring, slot = (f"!ttg.memdesc<{slots}128x64xf32, {layout}>" for slots in ("9x", ""))
    tile = "tensor<128x64xf32, #ttg.blocked<{sizePerThread = [1, 64], threadsPerWarp = [32, 1], warpsPerCTA = [4, 1], order = [0, 1]}>>"
    text = f"""module attributes {{"ttg.num-warps" = 4 : i32, ttg.target = "cuda:{target}"}} {{
      tt.func public @last_slot(%x: {tile}) {{
        %true = arith.constant true
        %c8 = arith.constant 8 : i32
        %ring = ttng.tmem_alloc : () -> {ring}
        %slot = ttg.memdesc_index %ring[%c8] : {ring} -> {slot}
        ttng.tmem_store %x, %slot, %true : {tile} -> {slot}
        tt.return
      }}
    }}"""
    assert run(tritonlite.parse(text)).ok == fits


def test_array_that_is_too_small():
    module = tritonlite.parse(source("triton-3.6.0/transpose_sm90_ctas2"))
    result = run(module, [np.zeros((127, 64), F16), np.zeros((64, 128), F16), 128, 64], 1)
    (fault,) = result.faults
    assert fault.message == "tt.load reaches element 8191 of src, which has 8128" and not result.finished


EXCHANGE = """
#rows = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [4], order = [0], CGALayout = [[1]]}>
#bytes = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0], CGALayout = [[1]]}>
!buffer = !ttg.memdesc<256xi32, #bytes, #ttg.shared_memory, mutable>
!numbers = tensor<256xi32, #rows>
!pointers = tensor<256x!tt.ptr<i32>, #rows>
module attributes {"ttg.num-ctas" = 2 : i32, "ttg.num-warps" = 4 : i32, ttg.target = "cuda:90"} {
  tt.func public @swap_halves(%data: !tt.ptr<i32>) {
    %i = tt.make_range {start = 0 : i32, end = 256 : i32} : !numbers
    %base = tt.splat %data : !tt.ptr<i32> -> !pointers
    %at = tt.addptr %base, %i : !pointers, !numbers
    %x = tt.load %at : !pointers
    EXCHANGE
    tt.store %at, %y : !pointers
    tt.return
  }
}
"""
THROUGH_SHARED = EXCHANGE.replace(
    "EXCHANGE",
    """%buffer = ttg.local_alloc %x : (!numbers) -> !buffer
    ttng.cluster_barrier // first
    %y = tt.elementwise_inline_asm "{ .reg .b32 a, r; mov.u32 r, %cluster_ctarank; xor.b32 r, r, 1; and.b32 a, $1, 127; mov.u32 s, global_smem; mad.lo.u32 a, a, 4, s; mapa.shared::cluster.u32 a, a, r; ld.shared::cluster.b32 $0, [a]; }" {constraints = "=r,r", packed_element = 1 : i32, pure = false} %i : !numbers -> !numbers
    ttng.cluster_barrier // second
    ttg.local_dealloc %buffer : !buffer""",
)
THROUGH_SCRATCH = EXCHANGE.replace(
    "EXCHANGE",
    """%scratch = ttg.global_scratch_alloc {alignment = 16 : i32, nbytes = 1024 : i32} : !tt.ptr<i32>
    %spread = tt.splat %scratch : !tt.ptr<i32> -> !pointers
    %half = arith.constant dense<128> : !numbers
    %j = arith.xori %i, %half : !numbers
    %put = tt.addptr %spread, %i : !pointers, !numbers
    %take = tt.addptr %spread, %j : !pointers, !numbers
    tt.store %put, %x : !pointers
    ttng.cluster_barrier // first
    %y = tt.load %take : !pointers""",
)
ASM = "tt.elementwise_inline_asm"


@pytest.mark.parametrize("text", [THROUGH_SHARED, THROUGH_SCRATCH], ids=["shared", "scratch"])
def test_ctas_exchange_data(text):
    result = run(tritonlite.parse(text), [np.arange(256)])
    assert result.ok and (result.arrays["data"] == np.arange(256) ^ 128).all()


@pytest.mark.parametrize(
    ("text", "pattern", "replacement", "ops"),
    [
        (THROUGH_SHARED, ".*// first", "", (ASM, "ttg.local_alloc")),
        (THROUGH_SHARED, "// first", "{relaxed = true}", (ASM, "ttg.local_alloc")),
        (THROUGH_SHARED, ".*// second", "", ("ttg.local_dealloc", ASM)),
        (THROUGH_SHARED, ".*// second\n.*", "", ("tt.return", ASM)),
        (THROUGH_SCRATCH, ".*// first", "", ("tt.load", "tt.store")),
    ],
    ids=["before the read", "relaxed", "before the free", "before the exit", "scratch"],
)
def test_missing_cluster_barrier(text, pattern, replacement, ops):
    assert conflicts(planted(text, pattern, replacement).after) == {(FaultKind.UNSYNCHRONISED, *ops)}


READ_BACK = """
#regs = #ttg.blocked<{sizePerThread = [1, 1], threadsPerWarp = [1, 32], warpsPerCTA = [4, 1], order = [1, 0]}>
#written = #ttg.nvmma_shared<{swizzlingByteWidth = 128, transposed = false, elementBitWidth = 16}>
#read = #ttg.swizzled_shared<{vec = 8, perPhase = 1, maxPhase = 8, order = [1, 0]}>
!tile = tensor<16x64xf16, #regs>
!ring = !ttg.memdesc<2x16x64xf16, #written, #ttg.shared_memory, mutable>
!slot = !ttg.memdesc<16x64xf16, #written, #ttg.shared_memory, mutable>
!view = !ttg.memdesc<16x64xf16, #read, #ttg.shared_memory, mutable>
module attributes {"ttg.num-warps" = 4 : i32, ttg.target = "cuda:90"} {
  tt.func public @read_back(%x: !tile, %keep: tensor<16x64xi1, #regs>) -> !tile {
    %c0 = arith.constant 0 : i32
    %c1 = arith.constant 1 : i32
    %ring = ttg.local_alloc : () -> !ring
    %first = ttg.memdesc_index %ring[%c0] : !ring -> !slot
    %second = ttg.memdesc_index %ring[%c1] : !ring -> !slot
    ttg.local_store %x, %first : !tile -> !slot
    %view = ttg.memdesc_reinterpret %first : !slot -> !view
    %y = ttg.local_load %view : !view -> !tile
    %junk = ttg.local_load %second : !slot -> !tile
    %sum = arith.addf %junk, %y : !tile
    %z = arith.select %keep, %y, %sum : tensor<16x64xi1, #regs>, !tile
    tt.return %z : !tile
  }
}
"""


def test_swizzles_that_agree_byte_for_byte_read_each_other():
    tile = np.arange(1024).reshape(16, 64).astype(F16)
    result = run(tritonlite.parse(READ_BACK), [tile, True])
    assert result.ok and (result.stores["result0"].values == tile.ravel()).all()


def test_wrong_swizzle_in_a_view():
    modules = [tritonlite.parse(READ_BACK.replace("maxPhase = 8", f"maxPhase = {n}")) for n in (8, 4)]
    # Row 4 is the first whose phase differs.
    assert compare(*modules, {"keep": True}).difference.offset == 4 * 64


def test_uninitialised_data_is_a_fault_only_where_it_is_kept():
    keep = np.ones((16, 64), bool)
    keep[3, 5] = False
    result = run(tritonlite.parse(READ_BACK), {"keep": keep})
    assert conflicts(result) == {(FaultKind.UNINITIALISED, "tt.return", "ttg.local_load")}
    assert np.flatnonzero(~result.stores["result0"].defined).tolist() == [3 * 64 + 5]


HANDOVER = """
#regs = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>
#plain = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}>
!buffer = !ttg.memdesc<128xi32, #plain, #ttg.shared_memory, mutable>
!numbers = tensor<128xi32, #regs>
module attributes {"ttg.num-warps" = 4 : i32, ttg.target = "cuda:90"} {
  tt.func public @handover() -> !numbers {
    %buffer = ttg.local_alloc : () -> !buffer
    %got = ttg.warp_specialize(%buffer)
    default {
      %id = arith.constant 9 : i32
      %threads = arith.constant 256 : i32
      ttng.wait_barrier_named %id, %threads : i32, i32
      %x = ttg.local_load %buffer : !buffer -> !numbers
      ttg.warp_yield %x : !numbers
    }
    partition0(%own: !buffer) num_warps(4) {
      %id = arith.constant 9 : i32
      %threads = arith.constant 256 : i32
      %i = tt.make_range {start = 0 : i32, end = 128 : i32} : !numbers
      ttg.local_store %i, %own : !numbers -> !buffer
      ttng.arrive_barrier_named %id, %threads : i32, i32
      ttg.warp_return
    } : (!buffer) -> !numbers
    tt.return %got : !numbers
  }
}
"""


def test_partitions_that_do_not_meet():
    found = conflicts(planted(HANDOVER, ".*wait_barrier_named.*", "").after)
    assert (FaultKind.UNSYNCHRONISED, "ttg.local_store", "ttg.local_load") in found


def test_partition_that_never_arrives():
    (fault,) = planted(HANDOVER, ".*arrive_barrier_named.*", "").after.faults
    assert fault.kind is FaultKind.DEADLOCK and "lacks 128 of 256 arrivals" in fault.message
