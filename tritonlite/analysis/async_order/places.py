"""What a memdesc holds in a trace."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property

from xdsl.ir import Operation, SSAValue

from tritonlite.analysis.memory.footprints import footprint_of, footprints_by_warp
from tritonlite.analysis.memory.parts import Part
from tritonlite.analysis.memory.registers import known_layout
from tritonlite.dialects import ttng
from tritonlite.dialects.types import shape_of
from tritonlite.layout.errors import LayoutError


class BufferPlace:
    """It remembers its views, since a loop goes through the same few again and again."""

    def __init__(self, part: Part, cta: int | None = None) -> None:
        self.part, self.root = part, part.root
        self.cta = cta
        """For a view of another CTA's memory, that one's rank."""
        self.corner = tuple(tuple(start for start, _ in box) for box in part.boxes)
        """Names a barrier, whether a view keeps its trailing dimensions of one or not."""
        self._views: dict[object, BufferPlace | None] = {}
        self._by_warp: dict[Operation, list[int] | None] = {}

    def through(self, view: Operation, number: Callable[[SSAValue], int | None]) -> BufferPlace | None:
        key = (view, *map(number, view.operands[1:]))
        if key not in self._views:
            if isinstance(view, ttng.MapToRemoteBufferOp):
                self._views[key] = BufferPlace(self.part, number(view.cta_rank))
            else:
                part = self.part.through(view, number)
                self._views[key] = part and BufferPlace(part, self.cta)
        return self._views[key]

    @cached_property
    def footprint(self) -> int | None:
        with suppress(LayoutError):
            return footprint_of(self.part)

    def by_warp(self, op: Operation) -> list[int] | None:
        """For an op that moves one tensor between the whole of this and registers."""
        if op not in self._by_warp:
            shape = tuple(end - start for start, end in (self.part.boxes[-1][dim] for dim in self.part.dims))
            types = (value.type for value in (*op.operands, *op.results) if shape_of(value.type) == shape)
            self._by_warp[op] = None
            with suppress(LayoutError):
                if registers := next(filter(None, map(known_layout, types)), None):
                    self._by_warp[op] = footprints_by_warp(self.part, registers)
        return self._by_warp[op]
