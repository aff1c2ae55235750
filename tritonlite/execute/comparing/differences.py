"""Where the stores of two runs differ."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from xdsl.ir import Operation

from tritonlite.diagnostics import Diagnostic, Severity
from tritonlite.execute.comparing.tolerance import Tolerance
from tritonlite.execute.global_memory import Stores
from tritonlite.execute.numerics import Array, as_numbers, as_unsigned
from tritonlite.execute.results import Run


@dataclass(frozen=True)
class Element:
    value: int | float
    op: Operation
    """The op that stored it."""


@dataclass(frozen=True)
class Difference:
    """The first element that differs. A side that does not store it is None."""

    argument: str
    offset: int
    """In elements from the argument's first."""
    before: Element | None
    after: Element | None
    count: int
    """How many elements of this argument differ."""

    @property
    def diagnostic(self) -> Diagnostic:
        first, second = (f"{side.value!r}" if side else "not stored" for side in (self.before, self.after))
        message = f"{self.argument}[{self.offset}] differs: it was {first} and is now {second}"
        message += f"; {self.count} elements of {self.argument} differ in all" * (self.count > 1)
        ops = [side.op for side in (self.after, self.before) if side]
        notes = [(op, "the first module stores it here") for op in ops[1:]]
        return Diagnostic.at(ops[0], Severity.ERROR, message, notes=notes)


def _element(stores: Stores | None, offset: int) -> Element | None:
    position = 0 if stores is None else int(np.searchsorted(stores.offsets, offset))
    if stores is None or offset not in stores.offsets[position : position + 1]:
        return None
    return Element(as_numbers(stores.values[position : position + 1]).item(), stores.writer(position))


def _differing_offsets(before: Stores, after: Stores) -> Array:
    """Every NaN is like every other, and what was undefined or contested may become anything."""
    if np.array_equal(before.offsets, after.offsets):
        common, old, new, one_sided = before.offsets, slice(None), slice(None), before.offsets[:0]
    else:
        common, old, new = np.intersect1d(before.offsets, after.offsets, True, return_indices=True)
        one_sided = np.setxor1d(before.offsets, after.offsets, True)
    first, second = before.values[old], after.values[new]
    changed = (as_unsigned(first) != as_unsigned(second)) & ~(np.isnan(first) & np.isnan(second))
    differing = common[changed & before.defined[old]]
    return np.sort(np.concatenate([differing[~np.isin(differing, before.contested)], one_sided]))


def comparable_count(run: Run) -> int:
    """How many of its stored elements another run could be caught changing."""
    return sum(
        int((stores.defined & ~np.isin(stores.offsets, stores.contested)).sum())
        for stores in run.stores.values()
    )


def first_difference(before: Run, after: Run, tolerance: Tolerance | None = None) -> Difference | None:
    for name in {**before.stores, **after.stores}:
        old, new = before.stores.get(name), after.stores.get(name)
        if (either := old or new) is None:
            continue
        offsets = _differing_offsets(old, new) if old and new else either.offsets
        if tolerance and old and new and offsets.size:
            offsets = tolerance.beyond(old, new, offsets)
        if offsets.size:
            offset = int(offsets[0])
            return Difference(name, offset, _element(old, offset), _element(new, offset), offsets.size)
    return None
