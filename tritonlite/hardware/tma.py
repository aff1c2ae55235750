"""The Tensor Memory Accelerator's limits. The extents of a box are in `tritonlite.layout.tma`."""

from __future__ import annotations

SWIZZLE_MODES = (0, 32, 64, 128)
"""The span in bytes of each `CUtensorMapSwizzle` value that Triton uses, by its number."""

INNER_EXTENT_BYTES = 16
"""`cuTensorMapEncodeTiled`: `boxDim[0]` times the element size is a multiple of this."""

GLOBAL_ALIGNMENT_BYTES = 16
"""`cuTensorMapEncodeTiled` for `globalStrides`, and PTX `cp.async.bulk.tensor` for the start of a box."""

PADDED_FP4_TYPE, PADDED_FP4_RUN, PADDED_FP4_ALIGNMENT_BYTES = 14, 128, 32
"""PTX, "Data Movement and Conversion Instructions: Tensor copy", on `.b4x16_p64`: its number in a tensor map;
the elements that its rows and first coordinates are a multiple of; and the alignment of its strides."""

INTEGER_TYPES = range(6)
"""The element types that cannot be filled with NaN, by their number in a tensor map."""

MAX_ELEMENT_STRIDE = 8
"""`cuTensorMapEncodeTiled`: each of `elementStrides` is from 1 to this."""

SHARED_ALIGNMENT_BYTES = 128
"""PTX `cp.async.bulk.tensor`: the alignment of the address in shared memory."""

ELEMENT_BITS = (8, 16, 32, 64)
"""The widths of the `CUtensorMapDataType` values that hold whole bytes."""

GATHER_MIN_ROWS = 8
GATHER_MIN_ROW_BYTES = 32
GATHER_MAX_ELEMENT_BITS = 32
"""Triton's limits on a gather or scatter. They keep each message of four rows 128-byte aligned."""

_INTEGERS = frozenset({"i32", "ui32", "si32", "i64", "ui64", "si64"})
REDUCE_TYPES = {
    "add": _INTEGERS - {"si64"} | {"f16", "bf16", "f32"},
    "min": _INTEGERS | {"f16", "bf16"},
    "max": _INTEGERS | {"f16", "bf16"},
    "inc": frozenset({"i32", "ui32"}),
    "dec": frozenset({"i32", "ui32"}),
    "and": _INTEGERS,
    "or": _INTEGERS,
    "xor": _INTEGERS,
}
"""PTX `cp.reduce.async.bulk.tensor`: the element types of each operation."""


def swizzle_alignment(swizzle_bytes: int) -> int:
    """A swizzle is a function of address bits, so a tile must start where the pattern does."""
    return max(SHARED_ALIGNMENT_BYTES, 8 * swizzle_bytes)
