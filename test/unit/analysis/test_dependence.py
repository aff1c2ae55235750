"""The dependence graph: pair by pair, round a ring, and against the executor."""

import random

import pytest

import tritonlite
from support.dumps import DATA
from support.shuffling import shuffle
from support.wgmma_kernels import Gemm
from tritonlite.dialects import scf
from tritonlite.execute import compare
from tritonlite.passes.editing import insert_before
from tritonlite.passes.queries import Dependences, EdgeKind, functions

VALUE, MEMORY, ORDER, COUNT = EdgeKind
KERNEL = """
#rows = #ttg.blocked<{sizePerThread = [1, 8], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#mma = #ttg.nvidia_mma<{versionMajor = 3, versionMinor = 0, warpsPerCTA = [4, 1], instrShape = [16, 64, 16]}>
#tiled = #ttg.nvmma_shared<{swizzlingByteWidth = 128, transposed = false, elementBitWidth = 16}>
#flat = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}>
#smem = #ttg.shared_memory
!tile = !ttg.memdesc<64x64xf16, #tiled, #smem, mutable>
!ring = !ttg.memdesc<3x64x64xf16, #tiled, #smem, mutable>
!bar = !ttg.memdesc<1xi64, #flat, #smem, mutable>
!bars = !ttg.memdesc<3x1xi64, #flat, #smem, mutable>
!data = tensor<64x64xf16, #rows>
!pointers = tensor<64x64x!tt.ptr<f16>, #rows>
!sum = tensor<64x64xf32, #mma>
!desc = !tt.tensordesc<tensor<64x64xf16, #tiled>>
module attributes {"ttg.num-warps" = 4 : i32, "ttg.num-ctas" = 1 : i32, ttg.target = "cuda:90"} {
tt.func @kernel(%p: !pointers, %data: !data, %sum: !sum, %desc: !desc, %given: !tile, %n: i32, %yes: i1) {
  %0 = arith.constant 0 : i32
  %1 = arith.constant 1 : i32
  %3 = arith.constant 3 : i32
  %ring = ttg.local_alloc : () -> !ring
  %other = ttg.local_alloc : () -> !tile
  %bars = ttg.local_alloc : () -> !bars
  %free = ttg.local_alloc : () -> !bar
  %last = scf.for %trip = %0 to %n step %1 iter_args(%slot = %0) -> i32 : i32 {
    %more = arith.addi %slot, %1 : i32
    %after = arith.remsi %more, %3 : i32
    %now = ttg.memdesc_index %ring[%slot] : !ring -> !tile
    %next = ttg.memdesc_index %ring[%after] : !ring -> !tile
    %any = ttg.memdesc_index %ring[%n] : !ring -> !tile
    %now_bar = ttg.memdesc_index %bars[%slot] : !bars -> !bar
    %next_bar = ttg.memdesc_index %bars[%after] : !bars -> !bar
    BODY
    scf.yield %after : i32
  }
  PARTNERS
  tt.return
}}
"""
PARTITION = "ttg.warp_specialize() default { ttg.warp_yield } : () -> ()"
OPS = {
    "read": "ttg.local_load %{} : !tile -> !data",
    "write": "ttg.local_store %data, %{} : !data -> !tile",
    "load": "tt.load %p : !pointers",
    "store": "tt.store %p, %data : !pointers",
    "copy": "ttg.async_copy_global_to_local %p, %{} : !pointers -> !tile",
    "commit": "ttg.async_commit_group",
    "commit-if": "scf.if %yes {{\nttg.async_commit_group\n}}",
    "copies-done": "ttg.async_wait {{num = 0 : i32}}",
    "fill": "ttng.async_tma_copy_global_to_local %desc[%0, %0] %{0}, %{0}_bar, %yes : !desc, !bar -> !tile",
    "fill-crosswise": "ttng.async_tma_copy_global_to_local %desc[%0, %0] %next, %now_bar, %yes : !desc, !bar -> !tile",
    "drain": "ttng.async_tma_copy_local_to_global %desc[%0, %0] %{} : !desc, !tile",
    "drains-done": "ttng.async_tma_store_wait {{pendings = 0 : i32}}",
    "expect": "ttng.barrier_expect %{}, 8192, %yes : !bar",
    "await": "ttng.wait_barrier %{}, %0 : !bar",
    "arrive": "ttng.arrive_barrier %{}, 1 : !bar",
    "dot": "ttng.warp_group_dot %{0}, %{0}, %sum {{isAsync = true}} : !tile * !tile -> !sum",
    "dots-done": "ttng.warp_group_dot_wait %sum {{pendings = {} : i32}} : !sum",
    "fence": "ttng.fence_async_shared {{bCluster = false}}",
    "barrier": "gpu.barrier",
    "assume": "llvm.intr.assume %yes : i1",
}


def loop_of(steps, partners=False):
    """The graph, and the ops that `steps` names."""
    lines = [OPS[name].format(*operands) for name, *operands in map(str.split, steps.split(", "))]
    text = KERNEL.replace("BODY", "\n".join(lines)).replace("PARTNERS", PARTITION * partners)
    [function] = functions(tritonlite.parse(text, "3.6"))
    [loop] = [op for op in function.walk() if isinstance(op, scf.ForOp)]
    return Dependences(function), list(loop.body.block.ops)[-1 - len(lines) : -1]


def kind_between_last_two(steps, partners=False):
    graph, (*_, first, second) = loop_of(steps, partners)
    up, down = graph.why_not_before(second, [first]), graph.why_not_after(first, [second])
    assert up == down == graph.edge(first, second)
    return up and up.kind


@pytest.mark.parametrize(
    ("steps", "kind"),
    [
        ("read now, read now", None),
        ("write now, read now", MEMORY),
        ("read now, write now", MEMORY),
        ("write now, write now", MEMORY),
        ("write other, read now", None),
        ("write next, read now", None),
        ("write any, read now", MEMORY),
        ("write given, read other", MEMORY),
        ("store, load", MEMORY),
        ("store, read now", None),
        ("store, fill next", MEMORY),
        ("load, barrier", ORDER),
        ("barrier, load", ORDER),
        ("assume, load", None),
        ("barrier, assume", ORDER),
        ("copy now, commit", ORDER),
        ("commit, copy now", ORDER),
        ("commit, copies-done", COUNT),
        ("copies-done, commit", COUNT),
        ("commit-if, copies-done", ORDER),
        ("copies-done, read now", ORDER),
        ("copies-done, load", None),
        ("read now, copies-done", None),
        ("drain now, drains-done", COUNT),
        ("drains-done, write other", ORDER),
        ("drains-done, load", ORDER),
        ("drains-done, read now", None),
        ("write now, fence", ORDER),
        ("fence, dot now", ORDER),
        ("fence, read now", None),
        ("read now, fence", None),
        ("fill now, await now_bar", MEMORY),
        ("fill next, await now_bar", None),
        ("fill next, await now_bar, read now", ORDER),
        ("fill next, await now_bar, read next", None),
        ("fill next, await now_bar, load", None),
        ("fill next, await now_bar, store", ORDER),
        ("fill-crosswise, await now_bar, read next", ORDER),
        ("fill next, arrive next_bar, await now_bar, load", ORDER),
        ("await free, load", ORDER),
        ("read now, arrive free", ORDER),
        ("arrive free, await now_bar", ORDER),
        ("arrive free, load", None),
        ("write other, expect next_bar", None),
        ("expect next_bar, read now", None),
        ("dot now, dot other", COUNT),
        ("dot now, fill now", MEMORY),
        ("dot now, fill next", None),
        ("dot now, dots-done 0, fill now", ORDER),
        ("dot now, dots-done 0, fill next", None),
        ("dot now, dots-done 0, read now", None),
        # This wait ends the dot of the trip before, whose slot is not the one that `now` names.
        ("dot now, dots-done 1, fill next", ORDER),
        ("dot now, dots-done 1, write other", None),
    ],
)
def test_a_pair(steps, kind):
    assert kind_between_last_two(steps) is kind


@pytest.mark.parametrize(
    "steps", ["read now, fence", "write other, expect next_bar", "expect next_bar, read now"]
)
def test_more_is_ordered_where_others_may_be_waiting(steps):
    assert kind_between_last_two(steps, partners=True) is ORDER


def test_a_ring_has_its_distances():
    graph, (fill, read) = loop_of("fill next, read now")
    assert [trips for trips in range(8) if graph.edge(fill, read, trips)] == [1, 4, 7]
    assert [trips for trips in range(8) if graph.edge(read, fill, trips)] == [2, 5]
    [edge] = [edge for edge in graph.edges_into(fill, 3) if edge.first is read]
    assert edge.reason == (
        "'ttng.async_tma_copy_global_to_local' must stay after the 'ttg.local_load' of 2 trips before, "
        "which may read what it overwrites"
    )


def test_a_wait_that_is_newer_than_the_graph_may_end_any_dot():
    graph, (_, wait, write) = loop_of("dot now, dots-done 0, write other")
    assert graph.edge(wait, write) is None
    assert graph.edge(insert_before(write, wait.clone()), write).kind is ORDER


def test_the_nearest_obstacle_is_named():
    graph, ops = loop_of("barrier, write now, read now, write now, barrier")
    assert graph.why_not_before(ops[2], ops[:2]).first is ops[1]
    assert graph.why_not_after(ops[2], ops[3:]).second is ops[3]


def test_a_commit_only_changes_what_a_wait_counts():
    graph, (barrier, commit, wait) = loop_of("barrier, commit, copies-done")
    assert graph.edge(commit, wait).kind is EdgeKind.COUNT and graph.edge(barrier, wait).kind is ORDER


@pytest.mark.parametrize("seed", range(4))
def test_a_schedule_breaks_just_the_edges_that_it_turns_round(seed):
    graph, ops = loop_of(
        "await now_bar, read now, dot now, dots-done 0, expect next_bar, fill next, load, store"
    )
    loop, dice = ops[0].parent_op(), random.Random(seed)
    body = list(loop.body.block.ops)[:-1]
    assert list(graph.broken_edges(loop, {})) == []
    places = {op: (dice.randint(-1, 1), dice.random()) for op in body}
    expected = {
        (edge.first, op)
        for op in body
        for edge in graph.edges_into(op, 2)
        if places[edge.first] > (places[op][0] + edge.trips, places[op][1])
    }
    assert expected and {(edge.first, edge.second) for edge in graph.broken_edges(loop, places)} == expected


def test_a_carried_value_comes_from_the_trip_before():
    graph, [read] = loop_of("read now")
    [edge] = graph.edges_into(read.src.owner)
    assert (edge.first.name, edge.trips, edge.kind) == ("arith.remsi", 1, VALUE)


KERNELS = {
    "tma": Gemm(factors=("row",), store="always", ahead=3),
    "cp.async": Gemm(tma=False, dots=2),
    "tcgen05": DATA / "triton-3.6.0" / "gluon_specialized_matmul_sm100.ttgir",
}


def survives(kernel, pick, obeys=lambda edge: True):
    is_gemm = isinstance(kernel, Gemm)
    before, after = (
        tritonlite.parse(kernel.text() if is_gemm else kernel.read_text(), "3.6") for _ in range(2)
    )
    shuffle(after, pick, obeys)
    outcome = compare(before, after, kernel.arguments(4 * kernel.k) if is_gemm else {}, grid=1)
    return outcome.equal and outcome.after.ok


@pytest.mark.parametrize("name", KERNELS)
def test_any_order_that_keeps_the_edges_gives_the_same_result(name):
    assert survives(KERNELS[name], lambda ready: ready[-1])


@pytest.mark.parametrize(("name", "kind"), [("tma", MEMORY), ("tma", ORDER), ("cp.async", ORDER)])
def test_each_kind_of_edge_is_needed(name, kind):
    assert not survives(KERNELS[name], lambda ready: ready[-1], lambda edge: edge.kind is not kind)
