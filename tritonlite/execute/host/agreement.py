"""Whether two runs on the same memory leave it alike, but for rounding."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from xdsl.ir import Operation

from tritonlite.execute.host.launch import HostRun
from tritonlite.execute.host.memory import Written
from tritonlite.execute.numerics import Array, as_numbers, is_float

_TOLERANCES = {1: 2.0**-2, 2: 2.0**-5, 4: 2.0**-8, 8: 2.0**-20}
"""By the bytes of a float, as a share of the largest value. An f32 may come from narrower operands."""


@dataclass(frozen=True)
class Disagreement:
    element: str
    values: tuple[float, float]
    op: Operation
    """The store of the second run, or else of the first."""


def first_disagreement(one: HostRun, other: HostRun) -> Disagreement | None:
    sides = [{written.storage.addresses: written for written in run.written} for run in (one, other)]
    for addresses, either in (sides[0] | sides[1]).items():
        pair = [side.get(addresses) for side in sides]
        positions = np.unique(np.concatenate([written.positions for written in pair if written]))
        first, second = (_final(written, either.storage.contents, positions) for written in pair)
        if (differ := np.flatnonzero(~_alike(first, second))).size:
            at, position = differ[0], positions[differ[0]]
            writer = next(written for written in pair[::-1] if written and position in written.positions)
            op = writer.stores.writer(int(np.searchsorted(writer.positions, position)))
            element = writer.storage.array.element_at(writer.storage.contents[position:].ctypes.data)
            return Disagreement(element, (as_numbers(first)[at].item(), as_numbers(second)[at].item()), op)
    return None


def _final(written: Written | None, contents: Array, positions: Array) -> Array:
    values = contents[positions]
    if written:
        values[np.searchsorted(positions, written.positions)] = written.stores.values
    return values


def _alike(first: Array, second: Array) -> Array:
    if not is_float(first.dtype):
        return first == second
    tolerance, first, second = _TOLERANCES[first.itemsize], as_numbers(first), as_numbers(second)
    largest = np.abs(first[np.isfinite(first)]).max(initial=0)
    return np.isclose(first, second, rtol=0, atol=tolerance * largest, equal_nan=True)
