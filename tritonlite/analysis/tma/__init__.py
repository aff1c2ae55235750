"""TMA copies: their boxes and messages, and their descriptors."""

from tritonlite.analysis.tma.copies import DescribedCopy, Legalized, TmaCopy, tma_copies, tma_copy

__all__ = ["DescribedCopy", "Legalized", "TmaCopy", "tma_copies", "tma_copy"]
