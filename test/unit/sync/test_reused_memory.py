"""Whatever first writes the memory of a dead buffer must come after all of that buffer's readers."""

import re

import pytest

import tritonlite
from support.racing_kernels import RacingKernel, after_a_dot
from tritonlite.analysis.async_order.findings import Hazards, find_hazards
from tritonlite.ir.flow import functions
from tritonlite.sync.hazards import Hazard

EMPTY = "%new = ttg.local_alloc : () -> !a\n"
STORE = "ttg.local_store %a_ones, %new : tensor<128x16xf16, #mma> -> !a\n"
NEW_BARRIER = "%signal = ttg.local_alloc : () -> !bar\n«gpu.barrier»\nttng.init_barrier %signal, 1 : !bar\n"
LINE = "#ttg.slice<{dim = 1, parent = #eight}>"
INTS = f"tensor<256xi32, {LINE}>"
INDICES = f"%range = tt.make_range {{start = 0 : i32, end = 256 : i32}} : {INTS}\n«gpu.barrier»\n"
WRITERS = {
    "ttg.local_store": f"{EMPTY}«gpu.barrier»\n{STORE}",
    "ttg.async_copy_global_to_local": f"""{EMPTY}«gpu.barrier»
        %sources = tt.splat %data : !tt.ptr<f16> -> tensor<128x16x!tt.ptr<f16>, #eight>
        %copy = ttg.async_copy_global_to_local %sources, %new : tensor<128x16x!tt.ptr<f16>, #eight> -> !a
        ttg.async_commit_group
        ttg.async_wait {{num = 0 : i32}}""",
    "ttng.init_barrier": NEW_BARRIER,
    "tt.histogram": f"{INDICES}%counts = tt.histogram %range : {INTS} -> {INTS}",
    "tt.gather": f"{INDICES}%got = tt.gather %range[%range] {{axis = 0 : i32}} : ({INTS}, {INTS}) -> {INTS}",
    "tt.atomic_rmw": """«gpu.barrier»
        %ticket = tt.atomic_rmw add, relaxed, gpu, %words, %c1, %true : (!ptr, i32, i1) -> i32
        tt.store %words, %ticket : !ptr""",
    "ttng.tensormap_create": """%pitch = arith.constant 32 : i64
        %map = ttg.global_scratch_alloc {alignment = 128 : i32, nbytes = 128 : i32} : !map
        «gpu.barrier»
        ttng.tensormap_create %map, %data, [%c16, %c16], [%c16, %c16], [%pitch], [%c1, %c1]
          {elem_type = 6 : i32, fill_mode = 0 : i32, interleave_layout = 0 : i32, swizzle_mode = 1 : i32}
          : (!map, !tt.ptr<f16>, i32, i32, i32, i32, i64, i32, i32) -> ()""",
    "ttg.warp_specialize": """«gpu.barrier»
        ttg.warp_specialize(%words) default { ttg.warp_yield }
        partition0(%own: !ptr) num_warps(4) {
          %seven = arith.constant 7 : i32
          tt.store %own, %seven : !ptr
          ttg.warp_return
        } : (!ptr) -> ()""",
}


def hazards(text, release="3.6"):
    return find_hazards(functions(tritonlite.parse(text, release))[0])


def found(text, release="3.6"):
    return [(each.incident.hazard, each.incident.op.name) for each in hazards(text, release).findings]


@pytest.mark.parametrize("writer", WRITERS)
def test_a_writer_races_until_a_barrier_comes_first(writer):
    kernel = after_a_dot(WRITERS[writer])
    racing = kernel.text(sound=False)
    assert found(racing) == [(Hazard.REUSED_BY_WARPS, writer)]
    assert hazards(kernel.text(sound=True)) == Hazards()
    assert hazards(tritonlite.optimize(racing, "repair-hazards", "3.6")) == Hazards()


def test_the_barrier_that_triton_adds_serves():
    text = after_a_dot(EMPTY + STORE).text(sound=False)
    assert (
        found(
            re.sub(r"(?m)^(!\w*desc = ).*", r"\1i32", text).replace("gpu.barrier", "ttg.barrier local"), "3.9"
        )
        == []
    )
    # With no barrier after the dot, Triton's search still knows of it at the store.
    assert found(text.replace("gpu.barrier", "")) == []


def test_a_buffer_that_nothing_fills_races_with_nothing():
    assert found(after_a_dot(EMPTY + "ttg.local_dealloc %new : !a").text(sound=False)) == []


def test_buffers_that_are_live_together_share_no_memory():
    loop = f"""%a_ones = arith.constant dense<1.0> : tensor<128x16xf16, #mma>
        %b_ones = arith.constant dense<1.0> : tensor<16x16xf16, #mma>
        %zero = arith.constant dense<0.0> : !sums
        %a = ttg.local_alloc %a_ones : (tensor<128x16xf16, #mma>) -> !a
        scf.for %trip = %c0 to %c2 step %c1 : i32 {{
          {EMPTY}{STORE}gpu.barrier
          %late = ttg.local_alloc %b_ones : (tensor<16x16xf16, #mma>) -> !b
          ttng.fence_async_shared {{bCluster = false}}
          %dot = ttng.warp_group_dot %a, %late, %zero {{isAsync = true}} : !a * !b -> !sums
          gpu.barrier
          %sums = ttng.warp_group_dot_wait %dot {{pendings = 0 : i32}} : !sums
          «ttg.local_dealloc %new : !a»
        }}"""
    kernel = RacingKernel(Hazard.REUSED_BY_WARPS, loop, warps=8)
    assert found(kernel.text(sound=True)) == []
    assert found(kernel.text(sound=False)) == [(kernel.hazard, "ttg.local_store")]


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (NEW_BARRIER, []),
        (
            "%new = ttg.local_alloc : () -> !b\nttg.local_store %ones, %new : !tile -> !b",
            [(Hazard.REUSED_BY_WARPS, "ttg.local_store")],
        ),
    ],
)
def test_only_the_thread_that_waited_for_a_tma_store_may_go_on(body, expected):
    """3.3 puts no barrier after that wait."""
    stored = """%ones = arith.constant dense<1.0> : !tile
        ttg.local_store %ones, %b : !tile -> !b
        ttng.fence_async_shared {bCluster = false}
        %map = tt.bitcast %data : !tt.ptr<f16> -> !map
        ttng.async_tma_copy_local_to_global %map[%c0, %c0] %b : !map, !b
        gpu.barrier
        ttng.async_tma_store_wait {pendings = 0 : i32}
        """
    text = RacingKernel(Hazard.REUSED_BY_WARPS, stored + body, "3.3").text(sound=False)
    assert found(text.replace("colStride = 1", "unpacked = true"), "3.3") == expected


NARROWED = """%wide = arith.constant dense<1.0> : tensor<128x16xf32, #split>
    %old = ttng.tmem_alloc %wide : (tensor<128x16xf32, #split>) -> !d
    %x = ttng.tmem_load %old : !d -> tensor<128x16xf32, #split>
    %y = arith.truncf %x : tensor<128x16xf32, #split> to tensor<128x16xf16, #split>
    «gpu.barrier»
    %new = ttng.tmem_alloc %y : (tensor<128x16xf16, #split>) -> !narrow_d
    """


def test_warps_race_on_the_columns_of_a_dead_buffer():
    kernel = RacingKernel(Hazard.REUSED_BY_WARPS, NARROWED, warps=8)
    racing = kernel.text(sound=False)
    assert found(racing) == [(kernel.hazard, "ttng.tmem_alloc")]
    assert found(kernel.text(sound=True)) == []
    assert found(tritonlite.optimize(racing, "repair-hazards", "3.6")) == []


@pytest.mark.parametrize(
    "body",
    [
        NARROWED + "%z = ttng.tmem_load %old : !d -> tensor<128x16xf32, #split>",
        NARROWED.replace(
            "%y : (tensor<128x16xf16, #split>) -> !narrow_d", "%x : (tensor<128x16xf32, #split>) -> !d"
        ),
    ],
    ids=["the old buffer lives on", "each warp overwrites its own"],
)
def test_warps_that_share_no_column_do_not(body):
    assert found(RacingKernel(Hazard.REUSED_BY_WARPS, body, warps=8).text(sound=False)) == []


def two_multicasts(second, beside="", end=""):
    aliases = """
        #both = #ttg.nvmma_shared<{swizzlingByteWidth = 32, transposed = false, elementBitWidth = 16, CGALayout = [[0, 0]]}>
        #each = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0], CGALayout = [[1]]}>
        !tile = !ttg.memdesc<16x16xf16, #both, #ttg.shared_memory, mutable>
        !bar = !ttg.memdesc<2xi64, #each, #ttg.shared_memory, mutable>
        !desc = !tt.tensordesc<16x16xf16, #both>"""
    load = """ttng.barrier_expect %bar, 512, %true : !bar
        ttng.async_tma_copy_global_to_local %in[%c0, %c0] {0}, %bar, %true {{multicast}} : !desc, !bar -> !tile
        ttng.wait_barrier %bar, {1} deps {0} : !bar, !tile"""
    return f"""{aliases}
        module attributes {{"ttg.num-ctas" = 2 : i32, "ttg.num-warps" = 4 : i32, ttg.target = "cuda:90"}} {{
        tt.func public @f(%in: !desc) {{
          %c0 = arith.constant 0 : i32
          %c1 = arith.constant 1 : i32
          %true = arith.constant true
          %bar = ttg.local_alloc : () -> !bar
          ttng.init_barrier %bar, 1 : !bar
          %first = ttg.local_alloc : () -> !tile
          {load.format("%first", "%c0")}
          {beside}
          %fresh = ttg.local_alloc : () -> !tile
          {load.format(second, "%c1")}
          {end}
          tt.return
        }}}}"""


def test_a_cluster_meets_before_it_multicasts_into_a_dead_buffers_memory():
    assert hazards(two_multicasts("%fresh"), "3.9") == Hazards()
    assert found(two_multicasts("%first"), "3.9") != []
    taken = "%other = ttg.local_alloc : () -> !tile", "ttg.local_dealloc %other : !tile"
    assert found(two_multicasts("%fresh", *taken), "3.9") != []
