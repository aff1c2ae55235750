"""The source of slow_gemm.ttgir: compiled for f16 with num_warps=4, num_stages=1 and an N of 4104."""

import triton
import triton.language as tl


@triton.jit
def gemm(a: tl.tensor, b: tl.tensor, c: tl.tensor, N: tl.tensor, K: tl.tensor) -> None:
    m = tl.program_id(0) * 256 + tl.arange(0, 256)
    n = tl.program_id(1) * 128 + tl.arange(0, 128)
    acc = tl.zeros((256, 128), tl.float32)
    for start in range(0, K, 64):
        k = start + tl.arange(0, 64)
        left = tl.load(a + m[:, None] * K + k[None, :])
        right = tl.load(b + k[:, None] * N + n[None, :])
        acc = tl.dot(left, right, acc)
    tl.store(c + m[:, None] * N + n[None, :], acc.to(tl.float16))
