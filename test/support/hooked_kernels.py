"""Kernels and a user's pass for the hook's tests. Imported only where Triton is installed."""

from dataclasses import dataclass

import triton
import triton.language as tl
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from xdsl.dialects.builtin import StringAttr
from xdsl.passes import ModulePass

from tritonlite.dialects import arith
from tritonlite.passes.editing import replace


@dataclass(frozen=True)
class Stamp(ModulePass):
    """Leaves its word in the module's attributes."""

    name = "stamp"
    word: str = "stamped"

    def apply(self, ctx, op):
        op.attributes["test.stamp"] = StringAttr(self.word)


@dataclass(frozen=True)
class SubtractInstead(ModulePass):
    """Wrong on purpose, so that a kernel's result shows whether the hook ran."""

    name = "subtract-instead"

    def apply(self, ctx, op):
        for add in [inner for inner in op.walk() if isinstance(inner, arith.AddFOp)]:
            replace(add, arith.SubFOp.make(add, lhs=add.lhs, rhs=add.rhs))


@dataclass(frozen=True)
class Boom(ModulePass):
    name = "boom"

    def apply(self, ctx, op):
        raise RuntimeError("no luck")


@triton.jit
def gemm(
    W,
    X,
    C,
    K,
    BM: tl.constexpr = 64,
    BN: tl.constexpr = 16,
    BK: tl.constexpr = 64,
    STAGES: tl.constexpr = None,
):
    m, n, k = tl.arange(0, BM), tl.arange(0, BN), tl.arange(0, BK)
    acc = tl.zeros((BM, BN), tl.float32)
    for start in tl.range(0, K, BK, num_stages=STAGES):
        w = tl.load(W + m[:, None] * K + start + k[None, :])
        acc = tl.dot(w.to(tl.bfloat16), tl.load(X + n[None, :] * K + start + k[:, None]), acc)
    tl.store(C + m[:, None] * BN + n[None, :], acc)


@triton.jit
def accumulate(W, X, C, K, HOW: tl.constexpr):
    """Adds a 64x16 product to what C holds."""
    m, n, k = tl.arange(0, 64), tl.arange(0, 16), tl.arange(0, 64)
    acc = tl.zeros((64, 16), tl.float32)
    for start in range(0, K, 64):
        w = tl.load(W + m[:, None] * K + start + k[None, :])
        acc = tl.dot(w.to(tl.bfloat16), tl.load(X + n[None, :] * K + start + k[:, None]), acc)
    if HOW == "through an address":
        C = tl.load(C.to(tl.pointer_type(tl.int64))).to(tl.pointer_type(tl.float32))
    if HOW == "behind a lock":
        while tl.atomic_cas(C.to(tl.pointer_type(tl.int32)), 0, 1) == 1:
            pass
    if HOW == "less its column sums":
        acc -= tl.sum(acc, 0)[None, :]
    places = C + m[:, None] * 16 + n[None, :]
    if HOW == "atomically":
        tl.atomic_add(places, acc)
    else:
        tl.store(places, tl.load(places) + acc)


@triton.jit
def widen(source, target):
    index = tl.arange(0, 512)
    tl.store(target + index, tl.load(source + index).to(tl.bfloat16))


@gluon.jit
def gluon_clear(source, target):
    index = gl.arange(0, 512, layout=gl.BlockedLayout([4], [32], [4], [0]))
    gl.store(target + index, 0)


@triton.jit
def copy_tile(source, target):
    target.store([0, 0], source.load([0, 0]))


@triton.jit
def convert(source, target, HOW: tl.constexpr):
    """512 bytes to 512 values, or to 1024 for the ways of unpacking nibbles."""
    w = tl.load(source + tl.arange(0, 512))
    half: tl.constexpr = target.dtype.element_ty
    if HOW == "whole":
        out = w.to(half)
    elif HOW == "biased":
        out = (w.to(tl.int32) - 128).to(half)
    elif HOW == "high":
        out = (w >> 4).to(half)
    elif HOW == "shifts":
        out = tl.join((w << 4) >> 4, w >> 4).reshape(1024).to(half)
    elif HOW == "masks":
        out = tl.interleave(w & 15, (w >> 4) & 15).to(half) - 8
    elif HOW == "high first":
        out = tl.interleave(((w >> 4) & 15).to(half), (w & 15).to(half))
    elif HOW == "selects":
        nibbles = tl.interleave(w & 15, (w >> 4) & 15).to(tl.int32)
        out = tl.where(nibbles > 7, nibbles - 16, nibbles).to(tl.float32).to(half)
    else:
        out = ((w.to(tl.int32) >> (tl.arange(0, 512) // 256 * 4)) & 15).to(half)
    tl.store(target + tl.arange(0, out.shape[0]), out)


@triton.jit
def specialized_gemm(A, B, C, K):
    a = tl.make_tensor_descriptor(A, [4096, K], [K, 1], [128, 64])
    b = tl.make_tensor_descriptor(B, [128, K], [K, 1], [128, 64])
    c = tl.make_tensor_descriptor(C, [4096, 128], [128, 1], [128, 128])
    row = tl.program_id(0) * 128
    acc = tl.zeros((128, 128), tl.float32)
    for start in tl.range(0, K, 64, warp_specialize=True):
        acc = tl.dot(a.load([row, start]), b.load([0, start]).T, acc)
    c.store([row, 0], acc.to(tl.float16))


@triton.jit
def specialized_rows(A, B, C, K):
    a = tl.make_tensor_descriptor(A, [4096, K], [K, 1], [128, 64])
    b = tl.make_tensor_descriptor(B, [128, K], [K, 1], [128, 64])
    row = tl.program_id(0) * 128
    acc = tl.zeros((128, 128), tl.float32)
    for start in tl.range(0, K, 64, warp_specialize=True):
        acc = tl.dot(a.load([row, start]), b.load([0, start]).T, acc)
    tl.store(C + (row + tl.arange(0, 128)[:, None]) * 128 + tl.arange(0, 128)[None, :], acc.to(tl.float16))


@triton.jit
def split_sum(W, X, C, K):
    first, total = tl.program_id(0) * 64, 0.0
    for start in tl.range(first, tl.minimum(K, first + 64), 32, loop_unroll_factor=2):
        total += tl.sum(tl.load(X + start + tl.arange(0, 32)).to(tl.float32))
    tl.atomic_add(C, total)


@triton.jit
def count_trips(N, first, end, inner, FLATTEN: tl.constexpr):
    once, twice = 0, 0
    for _ in tl.range(first, end, 4, loop_unroll_factor=2, flatten=FLATTEN):
        for _ in range(inner):
            once += 1
    for _ in tl.range(first, end, 4, loop_unroll_factor=2):
        twice += 2
    tl.store(N, once)
    tl.store(N + 1, twice)


@triton.jit
def attention_with_state(Q, K, V, Out, First, Last, Spare, T, HOW: tl.constexpr):
    m, n = tl.arange(0, 128), tl.arange(0, 64)
    tile = m[:, None] * 128 + m[None, :]
    q = tl.make_tensor_descriptor(Q, [128, 128], [128, 1], [128, 128]).load([0, 0])
    peak, acc, state = tl.zeros((128,), tl.float32), tl.zeros((128, 128), tl.float32), First + tile
    if HOW == "shared rows":
        state = First + tile % (64 * 128)
    if HOW != "stored twice" and HOW != "projected":
        held = tl.load(state)
        acc = held.to(tl.float32) if HOW == "own rows" or HOW == "shared rows" else tl.dot(q, held)
    for start in range(0, T, 64):
        scores = tl.dot(q, tl.load(K + (start + n)[None, :] * 128 + m[:, None]))
        old, peak = peak, tl.maximum(peak, tl.max(scores, 1))
        values = tl.load(V + (start + n)[:, None] * 128 + m[None, :])
        acc = tl.dot(
            tl.exp2(scores - peak[:, None]).to(tl.float16), values, acc * tl.exp2(old - peak)[:, None]
        )
    tl.store(Out + tile, acc)
    if HOW == "stored twice":
        tl.store(state, tl.zeros((128, 128), tl.float16))
        tl.store(state, acc.T, mask=m[None, :] < T)
    elif HOW == "shared rows":
        tl.store(state, acc, mask=m[:, None] < 64)
    elif HOW == "in place":
        tl.store(state, held * 0.5)
    elif HOW == "two arguments" or HOW == "own rows":
        tl.store(Last + tile, held * 0.5)
    elif HOW == "projected":
        tl.store(Last + tile, tl.dot(acc.to(tl.float16), tl.load(state)))
    elif HOW == "by address":
        again = (Out.to(tl.int64) + 4 * 64 * 128).to(tl.pointer_type(tl.float32))
        tl.store(again + tile, acc, mask=m[:, None] < 64)
    elif HOW == "in a loop":
        for copy in range(T // 32):
            tl.store(Spare + copy * 64 * 128 + tile, acc)
    elif HOW == "release" or HOW == "relaxed":
        tl.atomic_add(Spare + m, peak, sem=HOW)


@triton.jit
def fp8_gemm(W, X, C, K, PERIOD: tl.constexpr, HOW: tl.constexpr):
    m, n, k = tl.arange(0, 64), tl.arange(0, 32), tl.arange(0, 128)
    w, x = W + m[:, None] * 4096 + k[None, :], X + n[None, :] * 4096 + k[:, None]
    acc, start = tl.zeros((64, 32), tl.float32), 0
    if HOW == "while":
        while start < K:
            acc = fp8_step(tl.load(w + start), tl.load(x + start), acc, PERIOD)
            start += 128
    elif HOW == "specialized":
        weights = tl.make_tensor_descriptor(W, [64, K], [4096, 1], [64, 128])
        tokens = tl.make_tensor_descriptor(X, [32, K], [4096, 1], [32, 128])
        for first in tl.range(0, K, 128, warp_specialize=True):
            acc = fp8_step(weights.load([0, first]), tokens.load([0, first]).T, acc, PERIOD)
    else:
        for first in range(0, K, 128):
            acc = fp8_step(tl.load(w + first), tl.load(x + first), acc, PERIOD)
    tl.store(C + m[:, None] * 32 + n[None, :], acc)


@triton.jit
def fp8_step(w, x, acc, PERIOD: tl.constexpr):
    return tl.dot(w.to(tl.float32).to(tl.float8e4nv), x, acc, max_num_imprecise_acc=PERIOD)


@triton.jit
def split_gemm(W, X, C, K):
    m, n, k = tl.arange(0, 64), tl.arange(0, 64), tl.arange(0, 32)
    first, acc = tl.program_id(0) * 64, tl.zeros((64, 64), tl.float32)
    for start in tl.range(first, tl.minimum(K, first + 64), 32, loop_unroll_factor=2):
        w = tl.load(W + (start + k[:, None]) * 64 + n[None, :])
        acc = tl.dot(tl.load(X + m[:, None] * K + start + k[None, :]), w.to(tl.float16), acc)
    tl.atomic_add(C + m[:, None] * 64 + n[None, :], acc)


@triton.jit
def specialized_then_recurrence(A, B, C, K, STAGES: tl.constexpr):
    tiles = tl.make_tensor_descriptor(A, [128, K], [K, 1], [128, 32])
    row, n = tl.program_id(0) * 128, tl.arange(0, 128)
    acc = tl.zeros((128, 128), tl.float32)
    for start in tl.range(0, K, 32, warp_specialize=True, num_stages=STAGES):
        acc = tl.dot(tiles.load([row, start]), tiles.load([0, start]).T, acc)
    tl.store(C + (row + n[:, None]) * 128 + n[None, :], acc)
    for trip in tl.range(0, K // 32, num_stages=2):
        at = B + trip * 512 + tl.arange(0, 512)
        tl.store(at + 512, tl.load(at) + 1)


@triton.jit
def scaled_gemm(X, W, E, C, K, NUMBERS_THREADS: tl.constexpr):
    k, m, n = tl.arange(0, 64), tl.arange(0, 64), tl.arange(0, 256)
    acc = tl.zeros((256, 64), tl.float32)
    for start in range(0, K, 64):
        w = tl.load(W + n[:, None] * K + (start // 2 + tl.arange(0, 32))[None, :])
        e = tl.load(E + n[:, None] * K + (start // 32 + tl.arange(0, 2))[None, :])
        acc += tl.dot_scaled(w, e, "e2m1", tl.load(X + m[None, :] * K + (start + k)[:, None]), None, "bf16")
    if NUMBERS_THREADS:
        acc += tl.inline_asm_elementwise("mov.u32 $0, %tid.x;", "=r", [], tl.int32, True, 1)
    tl.store(C + m[None, :] * 256 + n[:, None], acc)
