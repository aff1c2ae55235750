"""The caller's tensors and descriptors, by their addresses in this process."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Any

import numpy as np

from tritonlite.execute.descriptors import PixelBox
from tritonlite.execute.numerics import Array, is_float
from tritonlite.layout.encodings import Shape
from tritonlite.wording import extents


@dataclass(frozen=True, eq=False)
class HostArray:
    name: str
    owner: object
    """Keeps the memory alive."""
    address: int
    element_bytes: int
    shape: Shape
    stride_bytes: Shape
    allocation: range
    """The addresses of the storage that it is a view of."""
    writable: bool = True

    @staticmethod
    def of_numpy(name: str, array: Array) -> HostArray:
        root: Any = array
        base: Any = array.base
        while base is not None:  # `as_strided` puts an object that is no array between the two
            root, base = base if is_numpy(base) else root, getattr(base, "base", None)
        allocation = _span(root.ctypes.data, root.itemsize, root.shape, root.strides)
        layout = array.ctypes.data, array.itemsize, array.shape, array.strides
        return HostArray(name, array, *layout, allocation, array.flags.writeable)

    @cached_property
    def span(self) -> range:
        """From its lowest byte to its highest."""
        return _span(self.address, self.element_bytes, self.shape, self.stride_bytes)

    @cached_property
    def _steps(self) -> list[tuple[int, int]] | None:
        """Each stride's size with its axis, the largest first. None if two indices can name one element."""
        sides = enumerate(zip(self.shape, self.stride_bytes))
        steps = sorted((abs(stride), axis) for axis, (side, stride) in sides if side > 1 and stride)
        reach = self.element_bytes
        for stride, axis in steps:
            if stride < reach:
                return None
            reach += stride * (self.shape[axis] - 1)
        return steps[::-1]

    @cached_property
    def has_gaps(self) -> bool:
        steps = self._steps
        return bool(steps) and prod(self.shape[axis] for _, axis in steps) * self.element_bytes < len(
            self.span
        )

    def _indices(self, addresses: Array) -> tuple[list[Array], Array]:
        """Along each axis, and whether they are those of an element."""
        rest = addresses - self.span.start
        indices, found = [np.zeros_like(rest)] * len(self.shape), (rest >= 0) & (rest < len(self.span))
        for stride, axis in self._steps or ():
            index, rest = np.divmod(rest, stride)
            found &= index < self.shape[axis]
            indices[axis] = index if self.stride_bytes[axis] > 0 else self.shape[axis] - 1 - index
        return indices, found & ((rest < self.element_bytes) | (self._steps is None))

    def holds(self, addresses: Array) -> Array:
        return self._indices(addresses)[1]

    def element_at(self, address: int) -> str:
        """`out[3, 5]`, or `element 389 of out` where the offset is no element's."""
        indices, found = self._indices(np.array([address]))
        if found[0] and self._steps is not None:
            return f"{self.name}[{', '.join(str(index[0]) for index in indices) or 0}]"
        return f"element {(address - self.address) // self.element_bytes} of {self.name}"

    @property
    def extent(self) -> str:
        """Completes 'an array, which ...'."""
        if len(self.shape) <= 1 and self.stride_bytes in ((), (self.element_bytes,)) or not self.span:
            return f"has {prod(self.shape)}"
        strides = tuple(stride // self.element_bytes for stride in self.stride_bytes)
        return f"is {extents(self.shape)} with strides {strides}"


def _span(address: int, element_bytes: int, shape: Shape, stride_bytes: Shape) -> range:
    if 0 in shape:
        return range(address, address)
    reaches = [stride * (side - 1) for side, stride in zip(shape, stride_bytes)]
    below, above = sum(min(reach, 0) for reach in reaches), sum(max(reach, 0) for reach in reaches)
    return range(address + below, address + above + element_bytes)


@dataclass(frozen=True)
class HostDescriptor:
    base: HostArray
    shape: Shape
    strides: Shape
    """In elements."""
    fills_nan: bool
    rounds_to_tf32: bool
    pixel_box: PixelBox | None


HostArgument = HostArray | HostDescriptor | int | float


class NumpyTensor(np.ndarray[Any, Any]):
    """A view of an array, with the methods of a PyTorch tensor that Triton calls."""

    def data_ptr(self) -> int:
        return self.ctypes.data

    def stride(self, axis: int | None = None) -> int | Shape:
        strides = tuple(stride // self.itemsize for stride in self.strides)
        return strides if axis is None else strides[axis]

    def zero_(self) -> None:
        self.fill(0)

    def is_floating_point(self) -> bool:
        return is_float(self.dtype)


def is_numpy(value: object) -> bool:
    return isinstance(value, np.ndarray)
