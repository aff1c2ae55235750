"""Kernels whose dots take A from registers: attention, and GEMMs that dequantize in several ways."""

import triton
import triton.language as tl
from triton.compiler import ASTSource


@triton.jit
def by_pointers(W, X, S, C, M, N, K, HOW: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    rm = tl.program_id(0) * BM + tl.arange(0, BM)
    rn = tl.program_id(1) * BN + tl.arange(0, BN)
    acc = tl.zeros((BM, BN), tl.float32)
    other = tl.zeros((BM, BN), tl.float32)
    sums = tl.zeros((BM,), tl.float32)
    for trip in range(0, tl.cdiv(K, BK)):
        rk = trip * BK + tl.arange(0, BK)
        x = tl.load(X + rn[None, :] * K + rk[:, None], mask=rk[:, None] < K, other=0.0)
        if HOW == "transposed":
            w = tl.load(W + rm[None, :] + rk[:, None] * M, mask=rk[:, None] < K, other=0)
            a = (w.to(tl.bfloat16) * tl.load(S + trip * M + rm)[None, :]).T
        elif HOW == "shift per element":
            w = tl.load(W + rm[:, None] * K + (rk // 2)[None, :])
            a = ((w >> (rk % 2 * 4).to(tl.int8)[None, :]) & 15).to(tl.bfloat16)
        elif HOW == "broadcast nibbles":
            w = tl.load(W + rm[:, None] * K + (trip * (BK // 2) + tl.arange(0, BK // 2))[None, :])
            shifts = (tl.arange(0, 2) * 4).to(tl.int8)
            a = ((w[:, :, None] >> shifts[None, None, :]) & 15).reshape(BM, BK).to(tl.bfloat16)
        elif HOW == "f32 scale":
            w = tl.load(W + rm[:, None] * K + rk[None, :], mask=rk[None, :] < K, other=0)
            a = (w.to(tl.float32) * (tl.load(S + rm).to(tl.float32) * 1.1)[:, None]).to(tl.bfloat16)
        elif HOW == "also summed":
            a = tl.load(S + rm[:, None] * K + rk[None, :], mask=rk[None, :] < K, other=0.0)
            sums += tl.sum(a.to(tl.float32), 1)
        elif HOW == "scaled halves":
            a = tl.load(X + rm[:, None] * K + rk[None, :], mask=rk[None, :] < K, other=0.0)
            a *= tl.load(S + rm)[:, None]
        else:
            a = tl.load(W + rm[:, None] * K + rk[None, :], mask=rk[None, :] < K, other=0).to(tl.bfloat16)
        if HOW == "groups":
            groups = trip * (BK // 32) + tl.arange(0, BK // 32)
            scales = tl.load(S + rm[:, None] * tl.cdiv(K, 32) + groups[None, :])
            a = (a.reshape(BM, BK // 32, 32) * scales[:, :, None]).reshape(BM, BK)
        if HOW == "columns":
            a *= tl.load(S + rk, mask=rk < K, other=0.0)[None, :]
        acc = tl.dot(a, x, acc)
        if HOW == "two dots":
            other = tl.dot(
                a, tl.load(S + rn[None, :] * K + rk[:, None], mask=rk[:, None] < K, other=0.0), other
            )
    tl.store(C + rm[:, None] * N + rn[None, :], (acc + other + sums[:, None]).to(tl.bfloat16))


@triton.jit
def persistent(W, X, S, C, M, N, K, HOW: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    weights = tl.make_tensor_descriptor(W, [M, K], [K, 1], [BM, BK])
    tokens = tl.make_tensor_descriptor(X, [N, K], [K, 1], [BN, BK])
    across = tl.cdiv(N, BN)
    for tile in tl.range(
        tl.program_id(0), tl.cdiv(M, BM) * across, tl.num_programs(0), flatten=HOW == "flat"
    ):
        row, column = tile // across * BM, tile % across * BN
        rm, rn = row + tl.arange(0, BM), column + tl.arange(0, BN)
        acc = tl.zeros((BM, BN), tl.float32)
        for trip in tl.range(0, tl.cdiv(K, BK), warp_specialize=HOW == "specialized"):
            a = weights.load([row, trip * BK]).to(tl.bfloat16)
            if HOW != "specialized":
                a *= tl.load(S + trip * M + rm)[:, None]
            acc = tl.dot(a, tokens.load([column, trip * BK]).T, acc)
        tl.store(C + rm[:, None] * N + rn[None, :], acc.to(tl.bfloat16))


@triton.jit
def attention(Q, K, V, OUT, L, BM: tl.constexpr, BN: tl.constexpr, D: tl.constexpr, RESCALE: tl.constexpr):
    keys = tl.make_tensor_descriptor(K, [L, D], [D, 1], [BN, D])
    values = tl.make_tensor_descriptor(V, [L, D], [D, 1], [BN, D])
    q = tl.make_tensor_descriptor(Q, [L, D], [D, 1], [BM, D]).load([tl.program_id(0) * BM, 0])
    peak = tl.full((BM,), -float("inf"), tl.float32)
    total = tl.zeros((BM,), tl.float32)
    acc = tl.zeros((BM, D), tl.float32)
    for start in range(0, L, BN):
        scores = tl.dot(q, keys.load([start, 0]).T) * 0.125
        higher = tl.maximum(peak, tl.max(scores, 1))
        p, decay = tl.exp2(scores - higher[:, None]), tl.exp2(peak - higher)
        total = total * decay + tl.sum(p, 1)
        acc = tl.dot(p.to(tl.bfloat16), values.load([start, 0]), acc * decay[:, None] if RESCALE else acc)
        peak = higher
    out = tl.make_tensor_descriptor(OUT, [L, D], [D, 1], [BM, D])
    out.store([tl.program_id(0) * BM, 0], (acc / total[:, None]).to(tl.bfloat16))


def attention_source(m, n, d, rescale):
    signature = {**dict.fromkeys(("Q", "K", "V", "OUT"), "*bf16"), "L": "i32"}
    return _source(attention, signature, {"BM": m, "BN": n, "D": d, "RESCALE": rescale})


def source(kernel, how, m, n, k):
    signature = {"W": "*i8", **dict.fromkeys("XSC", "*bf16"), **dict.fromkeys("MNK", "i32")}
    return _source(kernel, signature, {"HOW": how, "BM": m, "BN": n, "BK": k})


def _source(kernel, signature, constants):
    hints = {(place,): [["tt.divisibility", 16]] for place in range(len(signature))}
    return ASTSource(kernel, signature | dict.fromkeys(constants, "constexpr"), constants, hints)
