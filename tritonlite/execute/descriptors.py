"""Tensor maps, and the global addresses of the tiles that TMA moves."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from xdsl.ir import Operation

from tritonlite.execute.numerics import Array
from tritonlite.layout.encodings import Shape


@dataclass(frozen=True)
class PixelBox:
    """The pixels that an im2col copy walks, along each dimension between the image's and the channel's."""

    lower: Shape
    """From the first pixel."""
    upper: Shape
    """From the last."""
    step: Shape

    def walk(self, shape: Shape, start: Sequence[int], pixels: int) -> Array:
        """The pixels' indices along each dimension but the last. Rows and images lead to the next."""
        at, path = list(start), list[list[int]]()
        for _ in range(pixels):
            path.append(at.copy())
            for axis in reversed(range(1, len(at))):
                at[axis] += self.step[axis - 1]
                if at[axis] < shape[axis] + self.upper[axis - 1]:
                    break
                at[axis] = self.lower[axis - 1]
            else:
                at[0] += 1
        return np.array(path).T


@dataclass(frozen=True)
class Descriptor:
    """Extents are outermost first, and count the elements of the tile's type."""

    address: int
    shape: Shape
    stride_bytes: Shape
    """Of every dimension but the last, which is contiguous."""
    fills_nan: bool = False
    swizzle_bytes: int | None = None
    box: Shape | None = None
    """This and `swizzle_bytes` are None where the IR has not fixed them yet."""
    made_by: Operation | None = None
    pixel_box: PixelBox | None = None
    rounds_to_tf32: bool = False

    def addresses(self, indices: Sequence[Array], element_bytes: int) -> tuple[Array, Array]:
        """For the tile with these indices along each dimension: its addresses, and which are in bounds.

        With a pixel box, all dimensions but the last run along the tile's rows together.
        """
        addresses, inside = np.array(self.address, np.int64), np.array(True)
        sides = zip(indices, self.shape, (*self.stride_bytes, element_bytes), strict=True)
        for axis, (index, size, stride) in enumerate(sides):
            if self.pixel_box is None or axis in (0, len(indices) - 1):
                addresses, inside = addresses[..., None], inside[..., None]
            addresses = addresses + index.astype(np.int64) * stride
            inside = inside & (index >= 0) & (index < size)
        return addresses, inside
