"""How much shared memory one CTA may have, and what an mbarrier can count."""

from __future__ import annotations

_KIB_PER_CTA = {
    70: 96,
    72: 96,
    75: 64,
    80: 163,
    86: 99,
    87: 163,
    89: 99,
    90: 227,
    100: 227,
    101: 227,
    103: 227,
    110: 227,
    120: 99,
    121: 99,
}
"""CUDA C++ Programming Guide, "Compute Capabilities": maximum shared memory per thread block."""

LARGEST_KNOWN_LIMIT = max(_KIB_PER_CTA.values()) * 1024

MBARRIER_MAX_COUNT = 2**20 - 1
"""PTX, "Contents of the mbarrier object": the limit of both the arrival count and the tx-count."""


def shared_memory_limit(capability: int) -> int | None:
    """Bytes per CTA, or None for a target that we have no figure for."""
    kib = _KIB_PER_CTA.get(capability)
    return None if kib is None else kib * 1024
