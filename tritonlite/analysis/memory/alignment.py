"""Where in its allocation a tile may start, for every stage of a ring that it may be."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from xdsl.ir import Block, Operation, SSAValue

from tritonlite.analysis.memory.families import Families
from tritonlite.analysis.memory.footprints import start_of
from tritonlite.analysis.memory.parts import narrowing
from tritonlite.dialects import ttg
from tritonlite.dialects.types import encoding_of, shape_of
from tritonlite.layout.encodings import SharedEncoding
from tritonlite.layout.errors import LayoutError
from tritonlite.layout.queries import rank_of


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
    taken = narrowing(view)
    encoding = taken and encoding_of(taken.source.type)
    if not (taken and taken.offsets and isinstance(encoding, SharedEncoding)):
        return [(0, None)]
    type, (first, *inner) = taken.source.type, (at if isinstance(at, int) else 0 for at in taken.offsets)
    is_ring = taken.indexes or len(taken.offsets) > rank_of(encoding)
    is_unknown = is_ring and not isinstance(taken.offsets[0], int)
    stages = range(min(2, shape_of(type)[0])) if is_unknown else [first]
    try:
        return [(start_of(type, [at, *inner]), at if is_ring else None) for at in stages]
    except LayoutError:
        return [(0, None)]
