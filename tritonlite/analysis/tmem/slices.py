"""The slice that a `tmem_subslice` op takes."""

from __future__ import annotations

from tritonlite.analysis.tmem.sizes import size_of, tmem_encoding
from tritonlite.analysis.tmem.slice_rules import SlicedBuffer, TmemSlice
from tritonlite.dialects import ttng
from tritonlite.dialects.types import bits_of, memdesc
from tritonlite.release import Release
from tritonlite.release.tmem import SLICES_ANY_DIMENSION
from tritonlite.syntax.rules import int_of
from tritonlite.syntax.source import release_of


def slice_of(op: ttng.TMEMSubSliceOp) -> TmemSlice:
    source, result = memdesc(op.src), memdesc(op.result)
    size_of(source.changed(shape=source.alloc_shape), op)  # refuses a source that has no layout
    dim = op.dimension(release_of(op).has(SLICES_ANY_DIMENSION))
    size = result.shape[dim] if 0 <= dim < len(result.shape) else 0
    parent = SlicedBuffer(tmem_encoding(source, op), source.shape, source.alloc_shape, bits_of(source))
    return TmemSlice(parent, dim, int_of(op.offset), size)


def objection(part: TmemSlice, release: Release) -> tuple[str, bool] | None:
    """What is wrong with the slice in this release, and whether the release refuses it."""
    if reason := part.refusal(release):
        return f"this TMEM slice is not addressable: {reason}", True
    reason = part.misplacement(release)
    return (f"Triton {release} compiles this TMEM slice, but {reason}", False) if reason else None


def slice_offset(op: ttng.TMEMSubSliceOp) -> tuple[int, int]:
    """The row and column that the module's release adds to the source's address."""
    address = slice_of(op).address(release_of(op))
    return address.row, address.column
