"""Reads what a kernel takes from its machine code. Needs no GPU."""

from __future__ import annotations

import importlib
import re
import subprocess
import tempfile

from tritonlite.hardware.occupancy import resident_ctas
from tritonlite.hook.policy import Resources

_WAIT_FOR_EVERY_WGMMA = (0x0000_0000_8000_0000_79C5).to_bytes(10, "little")
"""sm_90's `WARPGROUP.DEPBAR.LE gsb0, 0x0`, up to its count of pending groups."""


def resources_of(cubin: bytes, ptx: str, *, capability: int, warps: int, shared_bytes: int) -> Resources:
    tool: str = importlib.import_module("triton").knobs.nvidia.cuobjdump.path
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(cubin)
        file.flush()
        usage = subprocess.check_output([tool, "-res-usage", file.name], text=True)
    functions = re.findall(r"REG:(\d+) STACK:(\d+)", usage)
    registers, stack_bytes = (max(map(int, column)) for column in zip(*functions))
    ctas = resident_ctas(capability, warps, registers, shared_bytes)
    return Resources(registers, stack_bytes, shared_bytes, warps, ctas, _is_serialized(cubin, ptx))


def _is_serialized(cubin: bytes, ptx: str) -> bool:
    """ptxas says so only in a log that Triton deletes, but it leaves a full wait after each wgmma."""
    asked_for = len(re.findall(r"wgmma\.wait_group\.sync\.aligned 0", ptx))
    return cubin.count(_WAIT_FOR_EVERY_WGMMA) >= ptx.count("wgmma.mma_async") > asked_for
