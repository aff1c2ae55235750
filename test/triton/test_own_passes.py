"""The manual's example passes, through the hook."""

import numpy as np
import pytest
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

import tritonlite
from support.dumps import ROOT
from support.hooking import fresh_hook
from tritonlite import hook

pytestmark = pytest.mark.usefixtures(fresh_hook.__name__)
EXAMPLES = ROOT / "docs" / "examples" / "own_pass"


@triton.jit
def persistent(a, b, c, N, ON_DEVICE: tl.constexpr):
    if ON_DEVICE:
        c = tl.make_tensor_descriptor(c, [64, N], [N, 1], [64, 128])
    for column in range(0, N, 128):
        c.store([0, column], tl.dot(a.load([0, 0]), b.load([0, column])).to(tl.float16))


@triton.jit
def sum_of_squares(x, out, n):
    total = tl.zeros((512,), tl.float32)
    for start in range(0, n, 512):
        at = start + tl.arange(0, 512)
        values = tl.load(x + at, at < n, 0.0)
        total += values * values
    tl.store(out, tl.sum(total))


@pytest.mark.parametrize(("target", "on_device"), [("sm_90", False), ("sm_100", True)])
def test_a_subtiled_epilogue_needs_less_shared_memory(target, on_device):
    triton.set_allocator(lambda size, alignment, stream: np.zeros(size, np.uint8))
    rng = np.random.default_rng(0)
    a, b = (rng.integers(-4, 4, shape).astype(np.float16) for shape in [(64, 32), (32, 160)])

    def shared_bytes():
        c = np.zeros((64, 160), np.float16)  # the last tile's right half is out of bounds
        with tritonlite.simulate(target) as simulation:
            blocks = map(TensorDescriptor.from_tensor, (a, b, c), ([64, 32], [32, 128], [64, 128]))
            a_desc, b_desc, c_desc = blocks
            persistent[(1,)](a_desc, b_desc, c if on_device else c_desc, 160, on_device)
        assert (c == a @ b).all()
        return simulation.kernels[0].compiled.metadata

    stock = shared_bytes()
    hook.enable([kind() for kind in tritonlite.load_passes(EXAMPLES / "subtile_epilogue.py")])
    ours = shared_bytes()
    assert ours.shared < stock.shared
    assert on_device or list(ours.tensordesc_meta[2]["block_size"]) == [64, 64]


def test_marked_loads_are_pipelined():
    def ptx():
        out = np.zeros(1, np.float32)
        with tritonlite.simulate("sm_90") as simulation:
            sum_of_squares[(1,)](np.full(2000, 2, np.float32), out, 2000)
        assert out[0] == 8000
        return simulation.kernels[0].compiled.asm["ptx"]

    assert "cp.async" not in ptx()
    tritonlite.load_passes(EXAMPLES / "pipeline_streams.py")
    hook.enable("pipeline-streams", at="before:tritongpu-assign-latencies")
    assert "cp.async" in ptx()
