"""Which part of its buffer a memdesc describes.

`narrowing` reads one view op, in any release's spelling. The functions after it follow views whose indices
may be unknown, and `Part` those of a run that knows them. `footprints.py` turns a part into bytes.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from xdsl.ir import Attribute, Block, Operation, SSAValue

from tritonlite.analysis.memory.views import is_view
from tritonlite.dialects import arith, ttg, ttng
from tritonlite.dialects.types import encoding_of, memdesc, shape_of
from tritonlite.layout.encodings import Shape
from tritonlite.release.tmem import SLICES_ANY_DIMENSION
from tritonlite.syntax.rules import int_of, ints_of
from tritonlite.syntax.source import release_of

Offset = int | SSAValue
"""A number, wherever it is a constant."""


class Narrowing(NamedTuple):
    source: SSAValue
    offsets: tuple[Offset, ...]
    """Where the view starts, along each dimension of the source."""
    indexes: bool
    """It takes one entry of the first dimension, which it drops unless that is the only one."""

    @property
    def corner(self) -> Shape | None:
        """The offsets, if all are constants."""
        known = tuple(offset for offset in self.offsets if isinstance(offset, int))
        return known if len(known) == len(self.offsets) else None


def narrowing(op: Operation | Block) -> Narrowing | None:
    """Of an op that takes a box out of its source."""
    if isinstance(op, ttg.MemDescIndexOp | ttg.MemDescSubviewOp):
        numbers = ((offset, arith.constant_value(offset)) for offset in op.operands[1:])
        offsets = [number if isinstance(number, int) else offset for offset, number in numbers]
    elif isinstance(op, ttg.MemDescSubsliceOp):
        offsets = ints_of(op.offsets)
    elif isinstance(op, ttng.TMEMSubSliceOp):
        offsets = [*[0] * op.dimension(release_of(op).has(SLICES_ANY_DIMENSION)), int_of(op.offset)]
    else:
        return None
    rank = len(shape_of(op.src.type))
    indexes = isinstance(op, ttg.MemDescIndexOp) or len(shape_of(op.result.type)) < rank
    return Narrowing(op.src, (*offsets, *[0] * rank)[:rank], indexes)


class Slot(NamedTuple):
    ring: SSAValue
    number: Offset


def slot_of(view: SSAValue) -> Slot | None:
    """The entry of a multi-buffer that holds all of `view`."""
    first = None
    while isinstance(op := view.owner, Operation) and is_view(op):
        first, view = op, op.operands[0]
    if first is None or not (taken := narrowing(first)) or not taken.offsets:
        return None
    is_one = taken.indexes or shape_of(first.results[0].type)[0] == 1
    return Slot(view, taken.offsets[0]) if is_one else None


def slice_origin(view: SSAValue) -> tuple[SSAValue, Shape] | None:
    """What `view` is a slice of, and where it starts."""
    taken = narrowing(view.owner)
    return (taken.source, taken.corner) if taken and not taken.indexes and taken.corner else None


def indices_behind(view: SSAValue) -> list[object]:
    """The indices other than 0 that choose it, and its buffer. A slot and its transpose have the same."""
    indices: list[object] = []
    while isinstance(op := view.owner, Operation) and is_view(op):
        view, *more = op.operands
        numbers = ((index, arith.constant_value(index)) for index in more)
        indices += (number or index for index, number in numbers if number != 0)
    return [*indices, view]


def are_the_same(first: SSAValue, second: SSAValue) -> bool:
    """For certain: they are one value, equal constants, or the same views of those."""
    if first is second:
        return True
    if (number := arith.constant_value(first)) is not None:
        return number == arith.constant_value(second)
    one, other = first.owner, second.owner
    if not isinstance(one, Operation) or not isinstance(other, Operation) or not is_view(one):
        return False
    alike = one.name == other.name and one.properties == other.properties and first.type == second.type
    return alike and all(map(are_the_same, one.operands, other.operands))


Box = tuple[tuple[int, int], ...]
"""(start, end) along each dimension."""


class Part(NamedTuple):
    """A box of an allocation. A reshape or reinterpretation opens a new frame inside the last box."""

    root: SSAValue
    boxes: tuple[Box, ...]
    frames: tuple[Attribute, ...]
    """The type that each box after the first is measured in."""
    dims: tuple[int, ...]
    """For each dimension of the view, the dimension of the last box."""

    @staticmethod
    def whole(root: SSAValue) -> Part:
        shape = shape_of(root.type)
        return Part(root, (_all_of(shape),), (), tuple(range(len(shape))))

    def through(self, view: Operation, number: Callable[[SSAValue], int | None]) -> Part | None:
        """What `view` makes of it. None if an index is unknown or out of bounds."""
        type = view.results[0].type
        shape = shape_of(type)
        if taken := narrowing(view):
            part = self._narrowed([at if isinstance(at, int) else number(at) for at in taken.offsets], shape)
            # fbtriton's partitioner gives a slot of tensor memory another layout than its ring.
            is_recoded = taken.indexes and encoding_of(type) != encoding_of(taken.source.type)
            return part._reframed(type) if part and is_recoded and memdesc(taken.source).in_tmem else part
        if isinstance(view, ttg.MemDescTransOp):
            return self._replace(dims=tuple(self.dims[dim] for dim in ints_of(view.order)))
        return self._reframed(type)

    def _reframed(self, type: Attribute) -> Part:
        shape = shape_of(type)
        return Part(self.root, (*self.boxes, _all_of(shape)), (*self.frames, type), tuple(range(len(shape))))

    def _narrowed(self, offsets: Sequence[int | None], shape: Shape) -> Part | None:
        dropped, box = len(self.dims) - len(shape), list(self.boxes[-1])
        for dim, offset, size in zip(self.dims, offsets, (*(1,) * dropped, *shape)):
            start, end = box[dim]
            if offset is None or not 0 <= offset <= end - start - size:
                return None
            box[dim] = (start + offset, start + offset + size)
        return Part(self.root, (*self.boxes[:-1], tuple(box)), self.frames, self.dims[dropped:])


def _all_of(shape: Sequence[int]) -> Box:
    return tuple((0, size) for size in shape)
