"""A GEMM that stores its tiles by TMA. It needs Triton, and no GPU."""

import numpy as np
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

import tritonlite


@triton.jit
def matmul(a: tl.tensor_descriptor, b: tl.tensor_descriptor, c: tl.tensor_descriptor, N: int) -> None:
    for column in range(0, N, 128):
        tile = tl.dot(a.load([0, 0]), b.load([0, column]))
        c.store([0, column], tile.to(tl.float16))


def launch(target: str = "sm_90") -> triton.compiler.CompiledKernel:
    random = np.random.default_rng(0)
    a, b = (random.integers(-4, 4, shape).astype(np.float16) for shape in [(64, 32), (32, 160)])
    c = np.zeros((64, 160), np.float16)
    with tritonlite.simulate(target) as simulation:
        matmul[(1,)](*map(TensorDescriptor.from_tensor, (a, b, c), ([64, 32], [32, 128], [64, 128])), 160)
    assert (c == a @ b).all()
    return simulation.kernels[0].compiled


if __name__ == "__main__":
    print(launch().metadata.shared, "bytes of shared memory")
