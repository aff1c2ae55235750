"""Ops that tell lanes, warps and threads apart, and the rarer arithmetic of Blackwell kernels."""

import numpy as np
import pytest

from support.snippets import arrays, executed, kernel, pointers
from tritonlite.execute.numerics import BF16

LANE = np.arange(128) % 32
WARP = np.arange(128) // 32
DATA = np.random.default_rng(0).integers(-1000, 1000, 128).astype(np.int32)
BY_WARP = DATA.reshape(4, 32)


def mapped(body, data=DATA):
    """The body makes `%y` of `%x`."""
    text = f"{pointers('%p', '%io')} %x = tt.load %p : !ptrs\n{body}\ntt.store %p, %y : !ptrs"
    return kernel("%io: !ptr", text), [data]


def asm(text, operand="%x", type="!ints", result="%y"):
    properties = '{constraints = "=r,r", packed_element = 1 : i32, pure = true}'
    return f'{result} = tt.elementwise_inline_asm "{text}" {properties} {operand} : {type} -> {type}\n'


NEGATIVE = "setp.lt.s32 p, $1, 0;"
BALLOTS = ((BY_WARP < 0) << np.arange(32)).sum(axis=1).astype(np.int32)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("redux.sync.add.s32 $0, $1, 0xffffffff;", BY_WARP.sum(axis=1)[WARP]),
        ("redux.sync.min.s32 $0, $1, -1;", BY_WARP.min(axis=1)[WARP]),
        ("redux.sync.max.u32 $0, $1, -1;", BY_WARP.view(np.uint32).max(axis=1).view(np.int32)[WARP]),
        (
            "and.b32 h, %laneid, 16; shl.b32 m, 0xffff, h; redux.sync.add.s32 $0, $1, m;",
            DATA.reshape(8, 16).sum(axis=1).repeat(16),
        ),
        (
            "cvt.rn.f32.s32 f, $1; redux.sync.max.abs.f32 f, f, -1; cvt.rzi.s32.f32 $0, f;",
            np.abs(BY_WARP).max(axis=1)[WARP],
        ),
        ("shfl.sync.bfly.b32 $0, $1, 5, 31, -1;", BY_WARP[WARP, LANE ^ 5]),
        ("shfl.sync.up.b32 $0, $1, 3, 0, -1;", BY_WARP[WARP, np.where(LANE < 3, LANE, LANE - 3)]),
        ("shfl.sync.idx.b32 $0, $1, 2, 0x181f, -1;", BY_WARP[WARP, LANE // 8 * 8 + 2]),
        (
            "shfl.sync.down.b32 t|p, $1, 4, 31, -1; selp.b32 $0, t, 7, p;",
            np.where(LANE < 28, np.roll(DATA, -4), 7),
        ),
        (f"{NEGATIVE} vote.sync.ballot.b32 $0, p, -1;", BALLOTS[WARP]),
        (f"{NEGATIVE} vote.sync.all.pred q, p, -1; selp.b32 $0, 1, 0, q;", np.zeros(128)),
        (f"{NEGATIVE} vote.sync.any.pred q, !p, -1; selp.b32 $0, 1, 0, q;", np.ones(128)),
    ],
)
def test_ptx_across_the_lanes_of_a_warp(text, expected):
    assert arrays(*mapped(asm(text)))["io"].tolist() == expected.tolist()


def test_every_lane_holds_a_scalar():
    body = asm("redux.sync.add.s32 $0, $1, -1;", "%c2", "i32", "%sum") + "%y = tt.splat %sum : i32 -> !ints"
    assert set(arrays(*mapped(body))["io"]) == {64}


def test_a_ballot_of_a_tensor_goes_to_all_of_the_warp():
    body = """
        %zero = arith.constant dense<0> : !ints
        %all = arith.constant -1 : i32
        %negative = arith.cmpi slt, %x, %zero : !ints
        %y = ttng.vote_ballot_sync %all, %negative : !flags -> !ints"""
    assert arrays(*mapped(body))["io"].tolist() == BALLOTS[WARP].tolist()


THREAD = "%index = gpu.thread_id x\n%tid = arith.index_cast %index : index to i32\n"


def test_a_splat_takes_each_element_from_its_thread():
    body = f"{THREAD}%w = ttg.warp_id\n%s = arith.muli %tid, %w : i32\n%y = tt.splat %s : i32 -> !ints"
    assert arrays(*mapped(body))["io"].tolist() == (np.arange(128) * WARP).tolist()


def test_only_the_threads_in_a_branch_store():
    body = f"""{THREAD}{pointers("%p", "%out")}
        %odd = arith.trunci %tid : i32 to i1
        scf.if %odd {{
          tt.store %p, %i : !ptrs
          tt.store %one, %c2 : !ptr
        }} else {{
          %mine = arith.addi %tid, %c1 : i32
          tt.store %one, %mine : !ptr
        }}"""
    found = arrays(kernel("%out: !ptr, %one: !ptr", body), [np.zeros(128, np.int32), np.zeros(1, np.int32)])
    assert found["out"].tolist() == [each * (each % 2) for each in range(128)] and found["one"] == 1


@pytest.mark.parametrize(
    "use", ["scf.if %odd { gpu.barrier }", "scf.for %k = %c0 to %tid step %c1 : i32 { gpu.barrier }"]
)
def test_what_threads_cannot_do_apart_is_refused(use):
    result = executed(kernel("", f"{THREAD}%odd = arith.trunci %tid : i32 to i1\n{use}"))
    assert "thread" in result.unsupported.message


def test_stochastic_rounding_goes_up_as_often_as_the_fraction_says():
    body = """
        %value = arith.constant dense<-1.001953125> : !floats
        %narrow = tt.fp_to_fp %value, rbits = %x : !ints, rounding = rs : !floats -> tensor<128xbf16, #row>
        %wide = arith.extf %narrow : tensor<128xbf16, #row> to !floats
        %y = tt.bitcast %wide : !floats -> !ints"""
    evenly = (np.arange(128) << 25).astype(np.int32)
    rounded = arrays(*mapped(body, evenly))["io"].view(np.float32)
    assert rounded.tolist() == [-1.0] * 96 + [-1 - 2.0**-7] * 32


def test_packed_arithmetic_rounds_once():
    body = """
        %f = tt.bitcast %x : !ints -> !floats
        %tiny = arith.constant dense<0x2B800000> : !floats
        %one = arith.constant dense<1.0> : !floats
        %narrow = ttng.packed_arith fma %f, %one, %tiny : (!floats, !floats, !floats) -> tensor<128xbf16, #row>
        %wide = ttng.packed_arith sub %narrow, %one : (tensor<128xbf16, #row>, !floats) -> !floats
        %y = tt.bitcast %wide : !floats -> !ints"""
    tie = np.full(128, 1 + 2.0**-8, np.float32)
    assert tie.astype(BF16)[0] == 1
    assert set(arrays(*mapped(body, tie.view(np.int32)))["io"].view(np.float32)) == {2.0**-7}


def test_a_reduction_may_make_tensors_of_its_scalars():
    body = """
        %sum = "tt.reduce"(%x) <{axis = 0 : i32}> ({
        ^bb0(%a: i32, %b: i32):
          %left = tt.splat %a : i32 -> tensor<1xi32>
          %right = tt.splat %b : i32 -> tensor<1xi32>
          %pair = tt.join %left, %right : tensor<1xi32> -> tensor<1x2xi32>
          %turned = tt.trans %pair {order = array<i32: 1, 0>} : tensor<1x2xi32> -> tensor<2x1xi32>
          %again = tt.reshape %turned : tensor<2x1xi32> -> tensor<1x2xi32>
          %l, %r = tt.split %again : tensor<1x2xi32> -> tensor<1xi32>
          %both = arith.addi %l, %r : tensor<1xi32>
          %scalar = tt.unsplat %both : tensor<1xi32>
          tt.reduce.return %scalar : i32
        }) : (!ints) -> i32
        %y = tt.splat %sum : i32 -> !ints"""
    assert set(arrays(*mapped(body))["io"]) == {DATA.sum()}


def test_a_packed_map_takes_each_source_in_turn():
    body = """
        %y = "tt.map_elementwise"(%x, %i) <{pack = 2 : i32}> ({
        ^bb0(%x0: i32, %x1: i32, %i0: i32, %i1: i32):
          %y0 = arith.subi %x0, %i0 : i32
          %y1 = arith.subi %x1, %i1 : i32
          tt.map_elementwise.return %y0, %y1 : i32, i32
        }) : (!ints, !ints) -> !ints"""
    assert arrays(*mapped(body))["io"].tolist() == (DATA - np.arange(128)).tolist()


def test_each_element_of_a_map_takes_its_own_branches():
    body = """
        %y = "tt.map_elementwise"(%x, %i) <{pack = 1 : i32}> ({
        ^bb0(%a: i32, %b: i32):
          %below = arith.cmpi slt, %a, %c0 : i32
          cf.cond_br %below, ^done(%b : i32), ^rest
        ^rest:
          %large = arith.cmpi sgt, %a, %c128 : i32
          cf.cond_br %large, ^halve, ^done(%c1 : i32)
        ^halve:
          %half = arith.divsi %a, %c2 : i32
          cf.br ^done(%half : i32)
        ^done(%r: i32):
          tt.map_elementwise.return %r : i32
        }) : (!ints, !ints) -> !ints"""
    expected = np.select([DATA < 0, DATA > 128], [np.arange(128), DATA // 2], 1)
    assert 1 in expected and arrays(*mapped(body))["io"].tolist() == expected.tolist()


def test_ptx_loads_and_stores_global_memory_where_its_guard_holds():
    text = """setp.lt.s32 p, $3, 100; mov.b32 $0, 0; @p ld.global.nc.L1::no_allocate.b32 $0, [$1+4];
        @p st.global.cs.b32 [$2], $0;""".replace("\n", "")
    body = f"""{pointers("%r", "%src")}{pointers("%w", "%dst")}
        %y = tt.elementwise_inline_asm "{text}"
          {{constraints = "=r,l,l,r", packed_element = 1 : i32, pure = false}}
          %r, %w, %i : !ptrs, !ptrs, !ints -> !ints"""
    copy, zeros = kernel("%src: !ptr, %dst: !ptr", body), np.zeros(128, np.int32)
    assert arrays(copy, [DATA[:101], zeros])["dst"].tolist() == [*DATA[1:101], *[0] * 28]
    assert [fault.kind for fault in executed(copy, [DATA[:100], zeros]).faults] == ["out-of-bounds"]


def test_atomics_in_shared_memory_take_turns():
    body = """
        %zero = arith.constant dense<0> : !ints
        %one = arith.constant dense<1> : !ints
        %bins = ttg.local_alloc %zero : (!ints) -> !buffer
        %valid = arith.cmpi sge, %x, %zero : !ints
        %old = ttg.local_atomic_scatter_rmw add, %bins[%x], %one, %valid {axis = 0 : i32}
          : (!buffer, !ints, !ints, !flags) -> !ints
        %y = ttg.local_load %bins : !buffer -> !ints"""
    keys = DATA // 100
    assert arrays(*mapped(body, keys))["io"].tolist() == np.bincount(keys[keys >= 0], minlength=128).tolist()
