"""Finding room along one axis of memory."""

from __future__ import annotations

from collections.abc import Iterable

from tritonlite.hardware.alignment import align_up


def first_gap(size: int, alignment: int, taken: Iterable[tuple[int, int]]) -> int:
    """The lowest aligned offset at which `size` units meet no (start, end) of `taken`."""
    offset = 0
    for start, end in sorted(taken):
        if start >= offset + size:
            break
        if end > offset:
            offset = align_up(end, alignment)
    return offset
