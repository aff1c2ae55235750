"""Round figures for what one SM does in a cycle. They rank costs, and predict no time.

Source: the peak rates in NVIDIA's architecture whitepapers, divided by SMs and clock, and the CUDA C++
Programming Guide's "Arithmetic Instructions". The latencies and the L2 rate are our own round guesses.
"""

from __future__ import annotations

SCHEDULERS = 4
"""Each issues one warp's instruction in a cycle."""
SECTOR_BYTES = 32
"""Global memory moves in whole sectors."""
DRAM_BYTES = 16
L2_BYTES = 64
REQUEST_CYCLES = 4
"""A warp's load or store of global memory holds the L1 cache this long, however little it moves."""

MEMORY_LATENCY = 600
BARRIER_LATENCY = 40
WGMMA_LATENCY = 128
"""From a wgmma's last product until the next one, which was not yet issued, is under way."""

_F16_PRODUCTS = {80: 1024, 90: 4096, 100: 8192, 101: 8192, 103: 8192, 107: 8192, 110: 8192}
_MMA_SYNC_PRODUCTS = 2560
"""From sm_90 on, `mma.sync` reaches only a part of the tensor cores' rate."""
_FULL_F64_TARGETS = frozenset({70, 80, 90, 100})


def tensor_products(capability: int, element_bits: int, *, mma_sync: bool = False) -> float:
    """Multiply-adds in a cycle."""
    peak = _F16_PRODUCTS.get(capability, 512)
    if element_bits == 64:
        return 256 / f64_slowdown(capability)
    return (min(peak, _MMA_SYNC_PRODUCTS) if mma_sync else peak) * 16 / element_bits


def f64_slowdown(capability: int) -> int:
    """Of an addition or a product, against f32."""
    return 2 if capability in _FULL_F64_TARGETS else 64
