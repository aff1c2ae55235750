"""Where in its allocation a tile may start, for every stage of a ring that it may be."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from xdsl.ir import Block, Operation, SSAValue

from tritonlite.analysis.memory.families import Families
from tritonlite.analysis.memory.parts import narrowing
from tritonlite.dialects import ttg
from tritonlite.dialects.types import MemDescType, bits_of, encoding_of, memdesc
from tritonlite.layout.build import linear_layout
from tritonlite.layout.encodings import SharedEncoding
from tritonlite.layout.errors import LayoutError
from tritonlite.layout.gf2 import Span
from tritonlite.layout.linear import OFFSET
from tritonlite.layout.queries import rank_of
from tritonlite.layout.shared import slot_bytes


@dataclass(frozen=True)
class Start:
    buffer: SSAValue
    offset: int
    """In bytes."""
    stage: int | None = None
    """The stage of a ring that contributes to it."""


def tile_starts(families: Families, tile: SSAValue, modulus: int) -> Iterator[Start]:
    """One start for each buffer and each remainder of the offset by `modulus`."""
    pending = [Start(tile, 0)]
    seen = set[tuple[SSAValue, int]]()
    while pending:
        start = pending.pop()
        if (key := (start.buffer, start.offset % modulus)) in seen:
            continue
        seen.add(key)
        owner = start.buffer.owner
        reinterpreted = [owner.src] if isinstance(owner, ttg.MemDescReinterpretOp) else []
        sources = families.givers(start.buffer) or reinterpreted
        if not sources:
            yield start
        steps = _steps(owner)
        for source in sources:
            pending += (Start(source, start.offset + step, stage or start.stage) for step, stage in steps)


def _steps(view: Operation | Block) -> list[tuple[int, int | None]]:
    """The offsets that a view may add, each with its stage. Stages 0 and 1 stand for an unknown one."""
    if not (taken := narrowing(view)) or not isinstance(
        encoding := encoding_of(taken.source.type), SharedEncoding
    ):
        return [(0, None)]
    source, inner = memdesc(taken.source), [at if isinstance(at, int) else 0 for at in taken.offsets]
    if not taken.indexes and len(source.shape) <= rank_of(encoding):
        return [(_offset_in_tile(source, encoding, inner), None)]
    stride = slot_bytes(encoding, source.alloc_shape[-len(source.shape) :][1:], bits_of(source))
    within = _offset_in_tile(source, encoding, inner[1:])
    stages = inner[:1] if isinstance(taken.offsets[0], int) else range(min(2, source.shape[0]))
    return [(stage * stride + within, stage) for stage in stages]


def _offset_in_tile(type: MemDescType, encoding: SharedEncoding, coords: list[int]) -> int:
    if not any(coords):
        return 0
    try:
        layout = linear_layout(encoding, type.alloc_shape)
    except LayoutError:
        return 0
    if len(coords) != len(layout.shape) or not all(0 <= n < size for n, size in zip(coords, layout.shape)):
        return 0
    return (Span(layout.images(OFFSET)).solve(layout.pack(coords)) or 0) * bits_of(type) // 8
