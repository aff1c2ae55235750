"""How many CTAs of a kernel one SM holds at a time.

Source: CUDA C++ Programming Guide, "Technical Specifications per Compute Capability", and the
allocation units in the toolkit's cuda_occupancy.h.
"""

from __future__ import annotations

from tritonlite.hardware.alignment import align_up
from tritonlite.hardware.cards import REGISTERS_PER_SM
from tritonlite.hardware.shared_memory import shared_memory_limit
from tritonlite.hardware.throughput import SCHEDULERS

MOST_REGISTERS = 255
"""Of one thread."""
MOST_CTAS_IN_CLUSTER = 16
"""Triton asks the driver for this size, which is twice the portable one."""

_REGISTERS_PER_SCHEDULER = REGISTERS_PER_SM // SCHEDULERS
_REGISTER_UNIT = 8
_SHARED_UNIT_BYTES = 128
_SMALL_SMS = {75: (32, 16), 86: (48, 16), 87: (48, 16), 89: (48, 24), 120: (48, 24), 121: (48, 24)}
"""Resident warps and CTAs, where they are not 64 and 32."""


def allocated_registers(registers: int) -> int:
    """What a thread that uses so many is given."""
    return align_up(max(registers, 1), _REGISTER_UNIT)


def resident_ctas(capability: int, warps: int, registers: int, shared_bytes: int) -> int:
    """`registers` are those of one thread."""
    most_warps, most_ctas = _SMALL_SMS.get(capability, (64, 32))
    per_warp = 32 * allocated_registers(registers)
    limits = [most_ctas, most_warps // warps, _REGISTERS_PER_SCHEDULER // per_warp * SCHEDULERS // warps]
    if shared_bytes and (limit := shared_memory_limit(capability)):
        reserved = _reserved_bytes(capability)
        limits.append((limit + reserved) // align_up(shared_bytes + reserved, _SHARED_UNIT_BYTES))
    return min(limits)


def shared_bytes_for(capability: int, ctas: int) -> int:
    """The most that each may take if that many CTAs are to share an SM."""
    reserved = _reserved_bytes(capability)
    return ((shared_memory_limit(capability) or 0) + reserved) // ctas - reserved


def _reserved_bytes(capability: int) -> int:
    return 1024 if capability >= 80 else 0
