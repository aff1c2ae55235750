"""What a compiled kernel takes of an SM. Needs no GPU."""

from __future__ import annotations

from typing import Any

from tritonlite.hardware.cubin import read_cubin
from tritonlite.hardware.main_loop import main_loop_cost
from tritonlite.hardware.mma import HOPPER
from tritonlite.hardware.occupancy import resident_ctas
from tritonlite.hardware.outer_cost import outer_cost
from tritonlite.hardware.sass import spills_in_loops
from tritonlite.hook.policy import Resources


def resources_of(cubin: bytes, ptx: str, *, capability: int, warps: int, shared_bytes: int) -> Resources:
    code = read_cubin(cubin, ptx)
    ctas = resident_ctas(capability, warps, code.registers, shared_bytes)
    main = max(code.functions.values(), key=len) if capability == HOPPER else b""
    costs = main_loop_cost(main), outer_cost(main), spills_in_loops(main) if code.stack_bytes else 0
    return Resources(
        code.registers, code.stack_bytes, shared_bytes, warps, ctas, bool(code.serialized), *costs
    )


def resources_of_kernel(compiled: Any) -> Resources:
    asm, metadata = compiled.asm, compiled.metadata
    return resources_of(
        asm["cubin"],
        asm["ptx"],
        capability=metadata.target.arch,
        warps=metadata.num_warps,
        shared_bytes=metadata.shared,
    )
