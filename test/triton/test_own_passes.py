"""The manual's example passes, through the hook."""

import runpy

import numpy as np
import pytest
import triton
import triton.language as tl

import tritonlite
from support.dumps import ROOT
from support.hooking import fresh_hook
from tritonlite import hook

pytestmark = pytest.mark.usefixtures(fresh_hook.__name__)
EXAMPLES = ROOT / "docs" / "examples" / "own_pass"


@triton.jit
def sum_of_squares(x, out, n):
    total = tl.zeros((512,), tl.float32)
    for start in range(0, n, 512):
        at = start + tl.arange(0, 512)
        values = tl.load(x + at, at < n, 0.0)
        total += values * values
    tl.store(out, tl.sum(total))


@pytest.mark.parametrize("target", ["sm_90", "sm_100"])
def test_a_subtiled_epilogue_needs_less_shared_memory(target):
    launch = runpy.run_path(str(EXAMPLES / "matmul.py"))["launch"]  # which checks the product
    stock = launch(target).metadata
    hook.enable([kind() for kind in tritonlite.load_passes(EXAMPLES / "subtile_epilogue.py")])
    ours = launch(target).metadata
    assert ours.shared < stock.shared and list(ours.tensordesc_meta[2]["block_size"]) == [64, 64]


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
