"""The tuner on a real card, under the command."""

import json
import os
import subprocess
import sys

SCRIPT = """
import torch
from support.hooked_kernels import accumulate, gemm
from tritonlite import hook

torch.manual_seed(0)
w = torch.randint(-128, 128, (128, 4096), device="cuda", dtype=torch.int8)
x = torch.randn(64, 4096, device="cuda").bfloat16()

def results():
    product, total = torch.empty(128, 64, device="cuda"), torch.ones(64, 16, device="cuda")
    gemm[(1,)](w, x, product, 4096, 128, 64)
    accumulate[(1,)](w, x, total, 4096, "atomically")
    return product, total

tuned, graph = results(), torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    captured = results()
    gemm[(1,)](w, x, torch.empty(128, 64, device="cuda"), 1024, 128, 64)  # new shapes: nothing may be timed
graph.replay()
hook.enable("optimize{rewrites=none}")
assert all(map(torch.equal, tuned + captured, results() * 2))
"""


def test_tuning_keeps_stocks_bits_and_a_second_process_times_nothing(tmp_path):
    (script := tmp_path / "script.py").write_text(SCRIPT)
    summary = tmp_path / "summary.json"
    command = [
        sys.executable,
        "-m",
        "tritonlite.tools.hook",
        "--tune",
        "--tune-seconds=4",
        "--summary",
        summary,
    ]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "TRITON_CACHE_DIR": str(tmp_path)}
    for source in "timed", "store":
        subprocess.run([*command, "--", sys.executable, script], env=environment, check=True, timeout=120)
        tunings = [each for kernel in json.loads(summary.read_text())["kernels"] for each in kernel["tuning"]]
        assert [each["source"] for each in tunings] == [source] * 2
        assert all(0 < each["chosen_us"] <= each["stock_us"] for each in tunings)
