"""A card of each target, for programs that ask what they run on."""

from __future__ import annotations

from typing import NamedTuple

REGISTERS_PER_SM = 65536
MOST_THREADS_PER_CTA = 1024
LARGEST_GRID = (2**31 - 1, 65535, 65535)
"""CUDA C++ Programming Guide, "Technical Specifications per Compute Capability"."""


class Card(NamedTuple):
    name: str
    capability: int
    sms: int
    memory_gib: int
    l2_mib: int


CARDS = {
    card.capability: card
    for card in (
        Card("NVIDIA A100", 80, 108, 80, 40),
        Card("NVIDIA A10", 86, 72, 24, 6),
        Card("NVIDIA L40S", 89, 142, 48, 96),
        Card("NVIDIA H100", 90, 132, 80, 50),
        Card("NVIDIA B200", 100, 148, 180, 126),
        Card("NVIDIA GeForce RTX 5090", 120, 170, 32, 96),
    )
}
