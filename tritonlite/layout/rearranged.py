"""The encoding that a shape op gives its result, so that every element stays in its thread and register.

A blocked encoding stays blocked where one can say that. All else becomes `#ttg.linear`. `copies` is the
`keep_copies` of `linear_layout`.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from math import prod
from typing import TypeVar

from tritonlite.layout.build import linear_layout
from tritonlite.layout.distributed import as_encoding
from tritonlite.layout.encodings import (
    Blocked,
    Clustered,
    DistributedEncoding,
    NvmmaShared,
    Shape,
    SharedEncoding,
    SharedLinear,
    Slice,
    SwizzledShared,
)
from tritonlite.layout.errors import LayoutError
from tritonlite.layout.linear import BLOCK, OFFSET, REGISTER, LinearLayout

_Clustered = TypeVar("_Clustered", bound=Clustered)


def halved(layout: LinearLayout, axis: int) -> LinearLayout | None:
    """The layout of the pairs of neighbours along `axis`; None unless each pair is in one thread."""
    unit = tuple(int(dim == axis) for dim in range(len(layout.shape)))
    bases = layout.bases
    if unit not in bases.get(REGISTER, ()):
        return None
    bases[REGISTER] = tuple(basis for basis in bases[REGISTER] if basis != unit)

    def halve(vector: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(value >> step for value, step in zip(vector, unit))

    return LinearLayout.from_bases({name: [*map(halve, bases[name])] for name in bases}, halve(layout.shape))


def _picked(values: Shape, axes: Sequence[int]) -> Shape:
    return tuple(values[axis] for axis in axes)


def _with_axes(encoding: _Clustered, axes: Sequence[int], **per_axis: object) -> _Clustered:
    """The new axis i is the old axis `axes[i]`."""
    if isinstance(encoding, Blocked | SwizzledShared):
        per_axis["order"] = tuple(axes.index(axis) for axis in encoding.order if axis in axes)
    if isinstance(encoding, Blocked):
        for name in ("size_per_thread", "threads_per_warp", "warps_per_cta"):
            per_axis[name] = _picked(getattr(encoding, name), axes)
    cga = tuple(_picked(step, axes) for step in encoding.cga)
    return replace(encoding, cga=cga, cta_order=None, ctas_per_cga=None, **per_axis)


@lru_cache(maxsize=1024)
def transposed(encoding: DistributedEncoding, shape: Shape, order: Shape) -> DistributedEncoding:
    if list(order) == sorted(order):
        return encoding
    if isinstance(encoding, Blocked):
        return _with_axes(encoding, order)
    return as_encoding(linear_layout(encoding, shape).permute(order))


def transposed_buffer(encoding: SharedEncoding, shape: Shape, order: Shape) -> SharedEncoding:
    if list(order) == sorted(order):
        return encoding
    if isinstance(encoding, SwizzledShared):
        return _with_axes(encoding, order)
    if isinstance(encoding, NvmmaShared) and order == (1, 0):
        return _with_axes(encoding, order, transposed=not encoding.transposed)
    if not isinstance(encoding, SharedLinear):
        raise LayoutError("the transpose of this encoding is of another kind, and must be given")
    bases = linear_layout(encoding, shape).permute(order).bases
    return replace(encoding, offset=bases[OFFSET], block=bases.get(BLOCK, ()))


@lru_cache(maxsize=1024)
def reshaped(encoding: DistributedEncoding, shape: Shape, to: Shape, copies: bool) -> DistributedEncoding:
    layout = linear_layout(encoding, shape, keep_copies=copies).reshape(to)
    if isinstance(encoding, Blocked):
        if shape == to:
            return encoding
        blocked = None if encoding.cga else _refilled(encoding, shape, to)
        if blocked and linear_layout(blocked, to, keep_copies=copies) == layout:
            return blocked
    return as_encoding(layout)


def _groups(shape: Shape, to: Shape) -> Iterator[tuple[range, range]]:
    """Runs of old and of new axes that hold the same elements. An axis of size 1 joins the run before."""

    def ends(sizes: Shape) -> dict[int, int]:
        return {prod(sizes[:end]): end for end in range(1, len(sizes) + 1)}

    old, new = ends(shape), ends(to)
    first = (0, 0)
    for elements in sorted(old.keys() & new.keys()):
        yield range(first[0], old[elements]), range(first[1], new[elements])
        first = old[elements], new[elements]


def _refilled(encoding: Blocked, shape: Shape, to: Shape) -> Blocked:
    """Deals the registers, then the lanes, then the warps of each run to its new axes, the fastest first."""
    groups, room = list(_groups(shape, to)), list(to)
    levels: list[Shape] = []
    for level in (encoding.size_per_thread, encoding.threads_per_warp, encoding.warps_per_cta):
        dealt = [1] * len(to)
        for old, new in groups:
            left = prod(_picked(level, old))
            for axis in reversed(new):
                dealt[axis] = min(left, room[axis])
                left, room[axis] = left // dealt[axis], room[axis] // dealt[axis]
            dealt[new[0]] *= left
        levels.append(tuple(dealt))
    groups.sort(key=lambda group: encoding.order.index(group[0][0]))
    registers, lanes, warps = levels
    return Blocked(registers, lanes, warps, tuple(axis for _, new in groups for axis in reversed(new)))


@lru_cache(maxsize=1024)
def joined(encoding: DistributedEncoding, shape: Shape, copies: bool) -> DistributedEncoding:
    if isinstance(encoding, Blocked):
        return Blocked(
            (*encoding.size_per_thread, 2),
            (*encoding.threads_per_warp, 1),
            (*encoding.warps_per_cta, 1),
            (len(shape), *encoding.order),
            cga=tuple((*step, 0) for step in encoding.cga),
        )
    layout = linear_layout(encoding, shape).reshape((*shape, 1))
    if isinstance(encoding, Slice) and encoding.dim == len(shape):
        pairs = halved(linear_layout(encoding.parent, (*shape, 2), keep_copies=copies), len(shape))
        if pairs and (pairs if copies else pairs.without_zero_bases(REGISTER)) == layout:
            return encoding.parent
    pair = LinearLayout.identity(2, REGISTER, layout.out_dims[-1])
    return as_encoding((pair * layout).transpose_outs(layout.out_dims))


@lru_cache(maxsize=1024)
def split(encoding: DistributedEncoding, shape: Shape, copies: bool) -> DistributedEncoding:
    last = len(shape) - 1
    if (pairs := halved(linear_layout(encoding, shape, keep_copies=copies), last)) is None:
        raise LayoutError(
            "one thread must hold both elements of the last dimension; convert the layout first"
        )
    if isinstance(encoding, Blocked):
        along = (
            encoding.size_per_thread[last],
            encoding.threads_per_warp[last],
            encoding.warps_per_cta[last],
        )
        if along == (2, 1, 1):
            return _with_axes(encoding, range(last))
    return as_encoding(pairs.reshape(shape[:last]))
