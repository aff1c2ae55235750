"""What SSA values hold while a kernel runs: whole tensors, and which of their elements are suspect."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from tritonlite.execute.errors import Unsupported
from tritonlite.execute.numerics import Array


@dataclass(slots=True, eq=False)
class Value:
    """A tensor, or a scalar as an array of rank 0. Pointers are 64-bit addresses."""

    data: Array
    taint: Array | None = None
    """Per element, 0 or the mark of a bad read that it depends on (see `FaultLog`). None if all are 0."""

    def moved(self, move: Callable[[Array], Array]) -> Value:
        """The same elements, rearranged."""
        return Value(move(self.data), None if self.taint is None else move(self.taint))

    def marks(self) -> Array:
        return np.zeros(self.data.shape, np.uint8) if self.taint is None else self.taint

    def __int__(self) -> int:
        if self.data.ndim and (self.data != self.data.flat[0]).any():
            raise Unsupported("this use of a scalar that differs from thread to thread")
        return int(self.data.flat[0]) if self.data.ndim else int(self.data)


def derived(data: Array, sources: Iterable[Value]) -> Value:
    """An elementwise result, which is as suspect as the worst of its sources."""
    data, taint = np.asarray(data), None
    for source in sources:
        if source.taint is not None:
            taint = source.taint if taint is None else np.maximum(taint, source.taint)
    return Value(data, None if taint is None else np.broadcast_to(taint, data.shape))


def combined(combine: Callable[[list[Array]], Array], parts: Iterable[Value]) -> Value:
    """The elements of several values, rearranged into one."""
    parts = list(parts)
    tainted = any(part.taint is not None for part in parts)
    return Value(
        np.asarray(combine([part.data for part in parts])),
        np.asarray(combine([part.marks() for part in parts])) if tainted else None,
    )


def selected(condition: Value, if_true: Value, if_false: Value) -> Value:
    """The side that is not chosen leaves no taint."""
    chosen = combined(lambda sides: np.where(condition.data, *sides), (if_true, if_false))
    return derived(chosen.data, (chosen, condition))


def per_element(marks: Array) -> Array:
    """The largest of each word's bytes."""
    planes = marks.view(np.uint8).reshape(-1, marks.itemsize)
    return np.maximum.reduce([planes[:, byte] for byte in range(marks.itemsize)])
