"""Kernels that are right under stock Triton only by a barrier, by luck, or by a few bytes."""

import triton
import triton.language as tl


@triton.jit
def staged_scales(W, X, S, Scratch, Out, K):
    """Each trip's row scales are stored by other threads than load them, with a barrier between."""
    rows, columns, ks = tl.arange(0, 128), tl.arange(0, 64), tl.arange(0, 64)
    first = tl.program_id(0) * 128
    own, flipped = Scratch + first * (K // 64 + 1), 127 - rows
    tl.store(own + flipped, tl.load(S + first + flipped))
    total = tl.zeros((128, 64), tl.float32)
    for trip in range(K // 64):
        tl.debug_barrier()
        scales = tl.load(own + trip * 128 + rows).to(tl.bfloat16)
        w = tl.load(W + (first + rows)[:, None] * K + trip * 64 + ks[None, :]).to(tl.bfloat16)
        total = tl.dot(
            w * scales[:, None], tl.load(X + columns[:, None] * K + trip * 64 + ks[None, :]).T, total
        )
        tl.store(own + (trip + 1) * 128 + flipped, tl.load(S + first + flipped) + trip + 1)
    tl.store(Out + (first + rows)[:, None] * 64 + columns[None, :], total)


@triton.jit
def chained(W, X, S, First, Second, N, K):
    """The tile of the TMA store may get the memory of `mixer`, which the last dot still reads."""
    out = tl.make_tensor_descriptor(First, [4096, 4096], [4096, 1], [128, 32])
    top, left = tl.program_id(0) % (N // 128) * 128, tl.program_id(0) // (N // 128) * 32
    rows, columns, ks = top + tl.arange(0, 128), left + tl.arange(0, 32), tl.arange(0, 128)
    first, second = tl.zeros((128, 32), tl.float32), tl.zeros((128, 32), tl.float32)
    scales = tl.load(S + rows)
    mixer = tl.load(S + tl.arange(0, 32)[:, None] * 32 + tl.arange(0, 32)[None, :])
    for k in range(0, K, 128):
        at = (k // 128 * 128 + ks)[None, :]
        w = tl.load(W + rows[:, None] * 4096 + at).to(tl.bfloat16) * scales[:, None]
        first = tl.dot(w, tl.load(X + columns[:, None] * 4096 + at).T, first)
        second = tl.dot(first.to(tl.bfloat16), mixer, second)
    tl.store(Second + rows[:, None] * 4096 + columns[None, :], second)
    out.store([top, left], first)


@triton.jit
def specialized_attention(Q, KV, Out, N, L, SPECIALIZE: tl.constexpr):
    """The consumers read int8 tiles into registers, and at once hand them back for the next TMA load."""
    top, left = tl.program_id(0) % (N // 64) * 64, tl.program_id(0) // (N // 64) * 256
    rows = top + tl.arange(0, 64)
    q = Q.load([top, left])
    total = tl.zeros((64, 256), tl.float32)
    peak, weight = tl.full((64,), -1e30, tl.float32), tl.zeros((64,), tl.float32)
    for start in tl.range(0, tl.minimum(L, top + 64), 32, warp_specialize=SPECIALIZE):
        scores = tl.dot(q, (KV.load([start, left]).to(tl.float16) * 0.01).T) * 0.125
        scores = tl.where(rows[:, None] >= (start + tl.arange(0, 32))[None, :], scores, float("-inf"))
        higher = tl.maximum(peak, tl.max(scores, 1))
        p, decay = tl.exp2(scores - higher[:, None]), tl.exp2(peak - higher)
        weight, peak = weight * decay + tl.sum(p, 1), higher
        total = total * decay[:, None]
        v = KV.load([start, left + 2048]).to(tl.float16) * 0.01
        total = tl.dot(p.to(tl.float16), v, total)
    tl.store(Out + rows[:, None] * 4096 + left + tl.arange(0, 256)[None, :], total / weight[:, None])


@triton.jit
def scaled_dot(W, X, S, Out, K):
    """With two CTAs, Triton 3.6 divides B along K, and is saved only by a conversion that it cannot lower."""
    rows, columns, ks = tl.arange(0, 128), tl.arange(0, 32), tl.arange(0, 128)
    total = tl.zeros((128, 32), tl.float32)
    for trip in tl.range(tl.cdiv(K, 128), num_stages=2):
        x = tl.load(X + columns[:, None] * 4096 + (trip * 128 + ks)[None, :])
        w = tl.load(W + (trip * 128 + ks)[None, :] * 4096 + rows[:, None])
        scales = tl.load(S + rows[:, None] * 256 + trip * 4 + tl.arange(0, 4)[None, :])
        total = tl.dot_scaled(w, scales, "e4m3", x.T, None, "bf16", total)
    tl.store(Out + rows[:, None] * 4096 + columns[None, :], total)


@triton.jit
def transposed_weights(W, X, S, Out, M, K):
    """With seven stages, stock Triton leaves 256 bytes of an H100's shared memory."""
    rows, columns, ks = tl.program_id(0) * 64 + tl.arange(0, 64), tl.arange(0, 128), tl.arange(0, 128)
    total = tl.zeros((64, 128), tl.float32)
    for trip in range(K // 128):
        w = tl.load(W + (trip * 128 + ks[:, None]) * M + rows[None, :])
        a = (w.to(tl.bfloat16) * tl.load(S + trip * M + rows)[None, :]).T
        total = tl.dot(a, tl.load(X + columns[None, :] * K + trip * 128 + ks[:, None]), total)
    tl.store(Out + rows[:, None] * 128 + columns[None, :], total.to(tl.bfloat16))


def source(kernel, *types, **constants):
    """`types` are those of the arguments before the constants."""
    signature = dict(zip(kernel.arg_names, (*types, *["constexpr"] * len(constants)), strict=True))
    aligned = {(at,): [["tt.divisibility", 16]] for at, type in enumerate(types) if "tensordesc" not in type}
    return triton.compiler.ASTSource(kernel, signature, constants, aligned)
