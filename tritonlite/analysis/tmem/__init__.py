"""Tensor memory: lifetimes, placements, reuse trees and slices."""

from tritonlite.analysis.tmem.placement import PlacedBuffer, TmemOverflow, TmemPlacement

__all__ = ["PlacedBuffer", "TmemOverflow", "TmemPlacement"]
