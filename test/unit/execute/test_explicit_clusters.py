"""fbtriton's clusters, in which each CTA is a program, and cluster launch control."""

import numpy as np
import pytest

from support.snippets import arrays, executed, findings, kernel, pointers
from tritonlite.execute import ArgumentError

PAIR = '"ttg.cluster-dim-x" = 2 : i32, '
REMOTE_BAR = "!ttg.memdesc<1xi64, #flat, #ttng.shared_cluster_memory, mutable>"
MEET = "ttng.cluster_arrive {relaxed = false}\nttng.cluster_wait\n"
FENCE = "ttng.fence_async_shared {bCluster = false}\n"
START = f"""
    %rank = nvg.cluster_id
    %peer = arith.xori %rank, %c1 : i32
    %first = arith.muli %pid, %c128 : i32
    %firsts = tt.splat %first : i32 -> !ints
    %mine = arith.addi %firsts, %i : !ints
    {pointers("%o", "%out", "%mine")}
    %own = ttg.local_alloc %mine : (!ints) -> !buffer
    %inbox = ttg.local_alloc : () -> !buffer
    %bar = ttg.local_alloc : () -> !bar
    ttng.init_barrier %bar, 1 : !bar
"""
END = "\n%x = ttg.local_load %inbox : !buffer -> !ints\ntt.store %o, %x : !ptrs\n"
EXPECT, WAIT = "ttng.barrier_expect %bar, 512, %true : !bar\n", "\nttng.wait_barrier %bar, %c0 : !bar\n"
STORE = "ttg.remote_shmem_store %mine, rank %peer, %inbox : !ints -> !buffer\n"
SIGNAL = f"""
    %theirs = ttng.map_to_remote_buffer %bar, %peer : !bar -> {REMOTE_BAR}
    ttng.arrive_barrier %theirs, 1 : {REMOTE_BAR}"""
SEND = (
    "ttg.async_remote_shmem_store %mine, rank %peer, %inbox barrier %bar : !ints -> !buffer barrier_ty !bar"
)
COPY = (
    "ttg.async_remote_shmem_copy %own, rank %peer, %inbox barrier %bar : !buffer -> !buffer barrier_ty !bar"
)


def exchanged(body, grid=4):
    text = kernel("%out: !ptr", START + body, attributes=PAIR)
    return executed(text, [np.zeros(512, np.int32)], grid)


@pytest.mark.parametrize(
    "body",
    [
        MEET + STORE + MEET + END,
        STORE + SIGNAL + WAIT + END,
        MEET + EXPECT + SEND + WAIT + END,
        FENCE + MEET + EXPECT + COPY + WAIT + END + MEET,
    ],
    ids=["cluster barrier", "remote arrival", "st.async", "bulk copy"],
)
def test_two_ctas_swap_their_rows(body):
    result = exchanged(body)
    assert result.ok, result.describe()
    assert result.arrays["out"].tolist() == (np.arange(512) ^ 128).tolist()


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (MEET + STORE + END + MEET, ("unsynchronised", "ttg.local_load", "ttg.remote_shmem_store")),
        (STORE + MEET + END, ("unsynchronised", "ttg.remote_shmem_store", None)),
        (SIGNAL, ("unsynchronised", "ttng.arrive_barrier", "tt.return")),
        (MEET + SEND + WAIT, ("deadlock", "ttng.wait_barrier", "ttg.async_remote_shmem_store")),
        (
            SIGNAL.replace("%bar, %peer", "%bar, %c2"),
            ("out-of-bounds", "ttng.arrive_barrier", "ttng.map_to_remote_buffer"),
        ),
    ],
    ids=["no barrier", "peer not started", "peer may have ended", "nothing expected", "no such rank"],
)
def test_mistakes_between_ctas(body, expected):
    assert expected in findings(exchanged(body))


def test_every_partition_must_come_to_the_cluster_barrier():
    def body(in_worker):
        return f"""ttg.warp_specialize() default {{ {MEET} ttg.warp_yield }}
            partition0() num_warps(1) {{ {in_worker} ttg.warp_return }} : () -> ()"""

    assert exchanged(body(MEET)).ok
    assert {kind for kind, _, _ in findings(exchanged(body("")))} == {"deadlock"}


def test_a_grid_holds_whole_clusters():
    with pytest.raises(ArgumentError, match="no multiple of the 2x1x1 cluster"):
        exchanged("", grid=3)


MATRICES = """
#mma = #ttg.nvmma_shared<{swizzlingByteWidth = 32, transposed = false, elementBitWidth = 16}>
#rows = #ttg.linear<{register = [[0, 1], [0, 2], [0, 4], [0, 8]], lane = [[1, 0], [2, 0], [4, 0], [8, 0], [16, 0]], warp = [[32, 0], [0, 16]], block = []}>
#halves = #ttng.tensor_memory_encoding<blockM = 64, blockN = 32, colStride = 1, ctaMode = twocta_rhs>
!a = !ttg.memdesc<64x16xf16, #mma, #smem, mutable>
!b = !ttg.memdesc<16x16xf16, #mma, #smem, mutable>
!d = !ttg.memdesc<64x32xf32, #halves, #ttng.tensor_memory, mutable>
!as = !tt.tensordesc<tensor<64x16xf16, #mma>>
!bs = !tt.tensordesc<tensor<16x16xf16, #mma>>
!ds = !tt.tensordesc<tensor<64x32xf32>>
"""  # noqa: E501
A, B = (np.random.default_rng(0).integers(-4, 4, shape).astype(np.float16) for shape in ((128, 16), (16, 32)))


def paired_product(waits=True):
    """Both CTAs' loads signal the first's barrier, and it multiplies for both."""
    body = f"""
        %rank = nvg.cluster_id
        %leads = arith.cmpi eq, %rank, %c0 : i32
        %c16 = arith.constant 16 : i32
        %c64 = arith.constant 64 : i32
        %false = arith.constant false
        %row = arith.muli %rank, %c64 : i32
        %column = arith.muli %rank, %c16 : i32
        %left = ttg.local_alloc : () -> !a
        %right = ttg.local_alloc : () -> !b
        %full = ttg.local_alloc : () -> !bar
        ttng.init_barrier %full, 1 : !bar
        %leaders = ttng.map_to_remote_buffer %full, %c0 : !bar -> {REMOTE_BAR}
        ttng.barrier_expect %full, 5120, %leads : !bar
        ttng.async_tma_copy_global_to_local %a[%row, %c0] %left, %leaders, %true {{two_cta = true}} : !as, {REMOTE_BAR} -> !a
        ttng.async_tma_copy_global_to_local %b[%c0, %column] %right, %leaders, %true {{two_cta = true}} : !bs, {REMOTE_BAR} -> !b
        %done = ttg.local_alloc : () -> !bar
        ttng.init_barrier %done, 1 : !bar
        %sum = ttng.tmem_alloc : () -> !d
        ttng.wait_barrier %full, %c0, {"%leads" if waits else "%false"} : !bar
        ttng.tc_gen5_mma %left, %right, %sum, %false, %true, %done[%true] {{is_async, two_ctas}} : !a, !b, !d, !bar
        ttng.wait_barrier %done, %c0 : !bar
        %x = ttng.tmem_load %sum : !d -> tensor<64x32xf32, #rows>
        tt.descriptor_store %d[%row, %c0], %x : !ds, tensor<64x32xf32, #rows>"""  # noqa: E501
    attributes = f'{PAIR}tlx.enable_paired_cta_mma = true, "ttng.two-ctas" = true, '
    text = kernel("%a: !as, %b: !bs, %d: !ds", body, aliases=MATRICES, attributes=attributes)
    return executed(text, [A, B, np.zeros((128, 32), np.float32)], 2)


def test_a_pair_shares_the_columns_of_b():
    result = paired_product()
    assert result.ok, result.describe()
    assert result.arrays["d"].tolist() == (A @ B).tolist()
    early = ("read-before-wait", "ttng.tc_gen5_mma", "ttng.async_tma_copy_global_to_local")
    assert early in findings(paired_product(waits=False))


def test_a_multicast_fills_each_cta_of_its_mask():
    body = """
        %rank = nvg.cluster_id
        %leads = arith.cmpi eq, %rank, %c0 : i32
        %both = arith.constant 3 : i32
        %c16 = arith.constant 16 : i32
        %tile = ttg.local_alloc : () -> !b
        %full = ttg.local_alloc : () -> !bar
        ttng.init_barrier %full, 1 : !bar
        ttng.barrier_expect %full, 512, %true : !bar
        ttng.async_tma_copy_global_to_local %b[%c0, %c0] %tile, %full, %leads, %both : !bs, !bar -> !b
        ttng.wait_barrier %full, %c0 : !bar
        %column = arith.muli %rank, %c16 : i32
        ttng.async_tma_copy_local_to_global %out[%c0, %column] %tile : !bs, !b
        ttng.async_tma_store_wait {pendings = 0 : i32}"""
    text = kernel("%b: !bs, %out: !bs", body, aliases=MATRICES, attributes=PAIR)
    assert arrays(text, [B, np.zeros_like(B)], 2)["out"].tolist() == np.tile(B[:, :16], 2).tolist()


@pytest.mark.parametrize(
    ("attributes", "owners"), [("", [0, 0, 0, 0, 4, 4, 4, 4, 8, 8]), (PAIR, [0, 1] * 4 + [8, 9])]
)
def test_launch_control_hands_each_tile_to_one_program(attributes, owners):
    reply = "!ttg.memdesc<1xui128, #flat, #smem, mutable>"
    body = f"""
        %rank = nvg.cluster_id
        %reply = ttg.local_alloc : () -> {reply}
        %bar = ttg.local_alloc : () -> !bar
        ttng.init_barrier %bar, 1 : !bar
        %end:2 = scf.while (%start = %pid, %phase = %c0) : (i32, i32) -> (i32, i32) {{
          %more = arith.cmpi sge, %start, %c0 : i32
          scf.condition(%more) %start, %phase : i32, i32
        }} do {{
        ^bb0(%tile: i32, %phase: i32):
          %at = tt.addptr %out, %tile : !ptr, i32
          tt.store %at, %pid : !ptr
          {FENCE}{MEET}
          ttng.barrier_expect %bar, 16, %true : !bar
          ttng.async_clc_try_cancel %bar, %reply : !bar, {reply}
          ttng.wait_barrier %bar, %phase : !bar
          %x, %y, %z = ttng.clc_query_cancel %reply : ({reply}) -> (i32, i32, i32)
          %none = arith.cmpi slt, %x, %c0 : i32
          %own = arith.addi %x, %rank : i32
          %next = arith.select %none, %x, %own : i32
          %flipped = arith.xori %phase, %c1 : i32
          scf.yield %next, %flipped : i32, i32
        }}"""
    text = kernel("%out: !ptr", body, attributes=attributes)
    assert arrays(text, [np.full(10, -1, np.int32)], 10)["out"].tolist() == owners
