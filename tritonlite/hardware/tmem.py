"""Blackwell's tensor memory (TMEM).

Source: the PTX ISA, "Tensor Memory" and `tcgen05.alloc`. The 4-column alignment is Triton's own rule,
and the 576 columns of sm_107 are the limit that Triton 3.8 and 3.9 check when they load a kernel.
"""

from __future__ import annotations

from tritonlite.hardware.alignment import align_up

ROWS = 128
HALF_ROWS = 64
"""A 64-row buffer takes 16 lanes of each group of 32, so two of them can share columns."""
UPPER_HALF_ROW = 16
COLUMN_ALIGNMENT = 4

_SMALLEST_ALLOCATION = 32
_COLUMNS = 512
_WIDE_COLUMNS = 576
_WIDE_TARGETS = frozenset({107})


def capacity(compute_capability: int | None) -> int:
    return _WIDE_COLUMNS if compute_capability in _WIDE_TARGETS else _COLUMNS


def allocated_columns(used: int, wide_step: bool) -> int:
    """What a kernel that uses `used` columns asks for. With `wide_step`, 576 is one of the sizes."""
    if used == 0:
        return 0
    if used <= _COLUMNS:
        return max(_SMALLEST_ALLOCATION, 1 << (used - 1).bit_length())
    return max(used, _WIDE_COLUMNS) if wide_step else used


def aligned_columns(columns: int) -> int:
    return align_up(columns, COLUMN_ALIGNMENT)
