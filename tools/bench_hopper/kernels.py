"""The benchmarked kernels: ordinary Triton that knows nothing of tritonlite.

Each GEMM computes C[M, N] = dequantize(W[M, K]) @ X[N, K]^T, where N counts tokens. In all but one the
narrow weights are wgmma's A operand.
All but `block_scaled` share one argument list: S holds scales and Z zero points.
"""

import importlib
from typing import Any, TypeAlias

triton: Any = importlib.import_module("triton")
tl: Any = importlib.import_module("triton.language")
# Triton reads a quoted annotation by its name, and a type checker by its meaning.
constexpr: TypeAlias = Any


@triton.jit
def gemm(
    W: "Any", X: "Any", S: "Any", Z: "Any", C: "Any", M: "Any", N: "Any", K: "Any",
    BM: "constexpr", BN: "constexpr", BK: "constexpr", PACK: "constexpr", TMA: "constexpr",
) -> None:  # fmt: skip
    """Whole tiles only. With PACK = 2: signed nibbles, one scale per row and max(BK, 128) columns."""
    program = tl.program_id(0)
    band = 8 * (N // BN)
    top = (program // band * 8 + program % 8) * BM
    left = program % band // 8 * BN
    rows = top + tl.arange(0, BM)
    tokens = left + tl.arange(0, BN)
    w_next, x_next = W, X
    if not TMA:
        w_next = W + rows[:, None] * (K // PACK // 16 * 16) + tl.arange(0, BK // PACK)[None, :]
        x_next = X + tokens[:, None] * K + tl.arange(0, BK)[None, :]
    acc = tl.zeros((BM, BN), tl.float32)
    for k in range(K // BK):
        if TMA:
            w = W.load([top, k * (BK // PACK)])
            x = X.load([left, k * BK])
        else:
            w = tl.load(w_next)
            x = tl.load(x_next)
            w_next += BK // PACK
            x_next += BK
        if PACK == 2:
            scale = tl.load(S + k * BK // (BK if BK > 128 else 128) * M + rows)
            a = tl.join((w << 4) >> 4, w >> 4).reshape(BM, BK).to(tl.bfloat16) * scale[:, None]
        else:
            a = w.to(tl.bfloat16)
        acc = tl.dot(a, x.T, acc)
    tl.store(C + rows[:, None] * N + tokens[None, :], acc.to(tl.bfloat16))


@triton.jit
def persistent(
    W: "Any", X: "Any", S: "Any", Z: "Any", C: "Any", M: "Any", N: "Any", K: "Any",
    BM: "constexpr", BN: "constexpr", BK: "constexpr", PACK: "constexpr", TMA: "constexpr",
) -> None:  # fmt: skip
    """One program per SM walks the tiles in a flattened loop. Any shape; one scale per row."""
    tiles_m = tl.cdiv(M, BM)
    for tile in tl.range(tl.program_id(0), tiles_m * tl.cdiv(N, BN), tl.num_programs(0), flatten=True):
        top = tile % tiles_m * BM
        left = tile // tiles_m * BN
        acc = tl.zeros((BM, BN), tl.float32)
        for k in range(tl.cdiv(K, BK)):
            acc = tl.dot(W.load([top, k * BK]).to(tl.bfloat16), X.load([left, k * BK]).T, acc)
        rows = top + tl.arange(0, BM)
        tokens = left + tl.arange(0, BN)
        acc *= tl.load(S + rows, rows < M).to(tl.float32)[:, None]
        inside = (rows[:, None] < M) & (tokens[None, :] < N)
        tl.store(C + rows[:, None] * N + tokens[None, :], acc.to(tl.bfloat16), inside)


@triton.jit
def split_k(
    W: "Any", X: "Any", S: "Any", Z: "Any", C: "Any", M: "Any", N: "Any", K: "Any",
    BM: "constexpr", BN: "constexpr", BK: "constexpr", PACK: "constexpr", TMA: "constexpr",
) -> None:  # fmt: skip
    """Unsigned nibbles biased by 8. Each part of K writes its own f32 plane of C."""
    top, left, part = tl.program_id(0) * BM, tl.program_id(1) * BN, tl.program_id(2)
    rows = top + tl.arange(0, BM)
    span = K // tl.num_programs(2)
    acc = tl.zeros((BM, BN), tl.float32)
    for start in range(part * span, (part + 1) * span, BK):
        packed = W.load([top, start // 2])
        scale = tl.load(S + start // (BK if BK > 128 else 128) * M + rows)
        weights = tl.interleave(packed & 15, packed >> 4).to(tl.bfloat16) - 8
        acc += tl.dot(scale[:, None] * weights, tl.trans(X.load([left, start])))
    tl.store(C + (part * M + rows[:, None]) * N + left + tl.arange(0, BN)[None, :], acc)


@triton.jit
def zero_points(
    W: "Any", X: "Any", S: "Any", Z: "Any", C: "Any", M: "Any", N: "Any", K: "Any",
    BM: "constexpr", BN: "constexpr", BK: "constexpr", PACK: "constexpr", TMA: "constexpr",
) -> None:  # fmt: skip
    """Masked pointer loads, any shape, f16. Unsigned nibbles, a zero point and a scale per 128 columns."""
    rows = tl.program_id(0) * BM + tl.arange(0, BM)
    tokens = tl.program_id(1) * BN + tl.arange(0, BN)
    row_bytes = tl.multiple_of(K // 32 * 16, 16)
    acc = tl.zeros((BM, BN), tl.float32)
    for k in range(tl.cdiv(K, BK)):
        bytes_ = k * (BK // 2) + tl.arange(0, BK // 2)
        columns = k * BK + tl.arange(0, BK)
        w_inside = (rows[:, None] < M) & (bytes_[None, :] < row_bytes)
        x_inside = (tokens[None, :] < N) & (columns[:, None] < K)
        packed = tl.load(W + rows[:, None] * row_bytes + bytes_[None, :], w_inside, other=0)
        x = tl.load(X + tokens[None, :] * K + columns[:, None], x_inside, other=0.0)
        group = k * BK // 128 * M + rows
        zero = tl.load(Z + group, rows < M, other=0).to(tl.int32)
        scale = tl.load(S + group, rows < M, other=0.0)
        wide = packed.to(tl.int32)
        nibbles = tl.join(wide & 0xF, (wide >> 4) & 0xF).reshape(BM, BK)
        acc = tl.dot((nibbles - zero[:, None]).to(tl.float16) * scale[:, None], x, acc)
    inside = (rows[:, None] < M) & (tokens[None, :] < N)
    tl.store(C + rows[:, None] * N + tokens[None, :], acc.to(tl.float16), inside)


@triton.jit
def weights_as_b(
    W: "Any", X: "Any", S: "Any", Z: "Any", C: "Any", M: "Any", N: "Any", K: "Any",
    BM: "constexpr", BN: "constexpr", BK: "constexpr", PACK: "constexpr", TMA: "constexpr",
) -> None:  # fmt: skip
    """The transposed product, x @ w^T, in which the converted weights go back through shared memory."""
    top, left = tl.program_id(0) * BM, tl.program_id(1) * BN
    acc = tl.zeros((BN, BM), tl.float32)
    for start in range(0, K, BK):
        acc = tl.dot(X.load([left, start]), W.load([top, start]).to(tl.bfloat16).T, acc)
    offsets = (top + tl.arange(0, BM))[None, :] * N + left + tl.arange(0, BN)[:, None]
    tl.store(C + offsets, acc.to(tl.bfloat16))


@triton.jit
def attention(
    Q: "Any", K: "Any", V: "Any", Out: "Any", length: "Any",
    BM: "constexpr", BN: "constexpr", D: "constexpr",
) -> None:  # fmt: skip
    """Non-causal forward pass; the heads are stacked along the rows."""
    log2e_over_root_d = 1.4426950408889634 / (D**0.5)
    head = tl.program_id(1) * length
    top = head + tl.program_id(0) * BM
    q = Q.load([top, 0])
    peak = tl.full((BM,), -float("inf"), tl.float32)
    total = tl.zeros((BM,), tl.float32)
    acc = tl.zeros((BM, D), tl.float32)
    for start in range(0, length, BN):
        scores = tl.dot(q, K.load([head + start, 0]).T)
        new_peak = tl.maximum(peak, tl.max(scores, 1) * log2e_over_root_d)
        p = tl.math.exp2(scores * log2e_over_root_d - new_peak[:, None])
        decay = tl.math.exp2(peak - new_peak)
        total = total * decay + tl.sum(p, 1)
        acc = acc * decay[:, None]
        acc = tl.dot(p.to(tl.bfloat16), V.load([head + start, 0]), acc)
        peak = new_peak
    offsets = (top + tl.arange(0, BM))[:, None] * D + tl.arange(0, D)[None, :]
    tl.store(Out + offsets, (acc / total[:, None]).to(tl.bfloat16))


@triton.jit
def _attend(
    q: "Any", K: "Any", V: "Any", state: "Any", head: "Any", first: "Any", end: "Any", rows: "Any",
    BN: "constexpr", MASKED: "constexpr",
) -> Any:  # fmt: skip
    log2e_over_root_d = 1.4426950408889634 / (q.shape[1] ** 0.5)
    peak, total, acc = state
    for start in range(first, end, BN):
        scores = tl.dot(q, K.load([head + start, 0]).T)
        if MASKED:
            scores = tl.where(rows[:, None] >= start + tl.arange(0, BN)[None, :], scores, -float("inf"))
        new_peak = tl.maximum(peak, tl.max(scores, 1) * log2e_over_root_d)
        p = tl.math.exp2(scores * log2e_over_root_d - new_peak[:, None])
        decay = tl.math.exp2(peak - new_peak)
        total = total * decay + tl.sum(p, 1)
        acc = tl.dot(p.to(tl.bfloat16), V.load([head + start, 0]), acc * decay[:, None])
        peak = new_peak
    return peak, total, acc


@triton.jit
def causal_attention(
    Q: "Any", K: "Any", V: "Any", Out: "Any", length: "Any",
    BM: "constexpr", BN: "constexpr", D: "constexpr",
) -> None:  # fmt: skip
    """Two loops: the tiles below the diagonal, and those on it. The longest programs start first."""
    head = tl.program_id(1) * length
    top = (tl.num_programs(0) - 1 - tl.program_id(0)) * BM
    rows, q = top + tl.arange(0, BM), Q.load([head + top, 0])
    state = (
        tl.full((BM,), -float("inf"), tl.float32),
        tl.zeros((BM,), tl.float32),
        tl.zeros((BM, D), tl.float32),
    )
    state = _attend(q, K, V, state, head, 0, top // BN * BN, rows, BN, False)
    _, total, acc = _attend(q, K, V, state, head, top // BN * BN, top + BM, rows, BN, True)
    offsets = (head + rows)[:, None] * D + tl.arange(0, D)[None, :]
    tl.store(Out + offsets, (acc / total[:, None]).to(tl.bfloat16))


@triton.jit
def block_scaled(
    A: "Any", B: "Any", SA: "Any", SB: "Any", C: "Any", M: "Any", N: "Any", K: "Any",
    BM: "constexpr", BN: "constexpr", TMA: "constexpr",
) -> None:  # fmt: skip
    """fp8 x fp8, with a scale for each 128 columns of a row of A, and for each 128x128 block of B."""
    band = 8 * (N // BN)
    top = (tl.program_id(0) // band * 8 + tl.program_id(0) % 8) * BM
    left = tl.program_id(0) % band // 8 * BN
    rows, columns = top + tl.arange(0, BM), left + tl.arange(0, BN)
    acc = tl.zeros((BM, BN), tl.float32)
    for k in range(K // 128):
        if TMA:
            a, b = A.load([top, k * 128]), B.load([left, k * 128]).T
        else:
            depth = k * 128 + tl.arange(0, 128)
            a = tl.load(A + rows[:, None] * K + depth[None, :])
            b = tl.load(B + columns[None, :] * K + depth[:, None])
        by_row = tl.dot(a, b) * tl.load(SA + rows * (K // 128) + k)[:, None]
        acc += by_row * tl.load(SB + columns // 128 * (K // 128) + k)[None, :]
    tl.store(C + rows[:, None] * N + columns[None, :], acc.to(tl.bfloat16))


@triton.jit
def silu(X: "Any", count: "Any") -> None:
    """Nothing to rewrite: it shows what the hook costs a small kernel."""
    index = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    x = tl.load(X + index, index < count).to(tl.float32)
    tl.store(X + index, x / (1 + tl.exp(-x)), index < count)
