"""Whether two runs on the same memory leave it alike, but for rounding."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from xdsl.ir import Operation

from tritonlite.execute.global_memory import Stores
from tritonlite.execute.host.launch import HostRun
from tritonlite.execute.host.memory import Storage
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
    runs = [{storage.addresses: storage.region.stores() for storage in run.written} for run in (one, other)]
    for addresses, storage in {
        storage.addresses: storage for storage in (*other.written, *one.written)
    }.items():
        pair = [run.get(addresses) for run in runs]
        offsets = np.unique(np.concatenate([stores.offsets for stores in pair if stores]))
        first, second = (_final(storage, stores, offsets) for stores in pair)
        if (differ := np.flatnonzero(~_alike(first, second))).size:
            at, offset, array = differ[0], int(offsets[differ[0]]), storage.array
            stores = next(stores for stores in pair[::-1] if stores and offset in stores.offsets)
            op = stores.writer(int(np.searchsorted(stores.offsets, offset)))
            element = array.element_at(array.address + offset * first.itemsize)
            return Disagreement(element, (as_numbers(first)[at].item(), as_numbers(second)[at].item()), op)
    return None


def _final(storage: Storage, stores: Stores | None, offsets: Array) -> Array:
    values = storage.contents[offsets + storage.region.first]
    if stores:
        values[np.searchsorted(offsets, stores.offsets)] = stores.values
    return values


def _alike(first: Array, second: Array) -> Array:
    if not is_float(first.dtype):
        return first == second
    tolerance, first, second = _TOLERANCES[first.itemsize], as_numbers(first), as_numbers(second)
    largest = np.abs(first[np.isfinite(first)]).max(initial=0)
    return np.isclose(first, second, rtol=0, atol=tolerance * largest, equal_nan=True)
