"""An estimate of the shared memory that Triton adds to a function's buffers: scratch, and gaps."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import product
from math import prod
from operator import itemgetter

from xdsl.ir import Operation

from tritonlite.analysis.memory.gaps import first_gap
from tritonlite.analysis.memory.registers import needs_shared_memory, register_layout
from tritonlite.analysis.memory.shared_memory import SharedBuffer, SharedUse, at_peak, buffer_bytes
from tritonlite.dialects import tt, ttg
from tritonlite.dialects.tt.descriptors import CreateTensormapOp
from tritonlite.dialects.types import bits_of, memdesc
from tritonlite.hardware.features import STMATRIX
from tritonlite.ir.target import compute_capability
from tritonlite.layout.banks import BANK_BYTES, MAX_VECTOR_BYTES
from tritonlite.layout.conversion import INSIDE_CTA
from tritonlite.layout.errors import LayoutError
from tritonlite.layout.gf2 import Span, log2
from tritonlite.layout.linear import BLOCK, LANE, REGISTER, WARP, LinearLayout
from tritonlite.layout.shared import element_bytes
from tritonlite.release.execution import SCRATCH_HOLDS_EVERY_CTA
from tritonlite.syntax.rules import int_of
from tritonlite.syntax.source import release_of

_TENSOR_MAP_BYTES = 128
_LARGEST_ALIGNMENT = 1024
_PLAIN, _MATRIX, _TRANSPOSED_MATRIX = slice(0), slice(2), slice(2, 5)
"""For each kind of instruction, the lane bits that walk along its 16 contiguous bytes."""
_MATRIX_BITS = 2
"""One instruction moves four matrices."""


def scratch_bytes(op: Operation) -> int:
    """What Triton allocates for the op itself, while it runs."""
    try:
        if isinstance(op, ttg.ConvertLayoutOp):
            return _conversion_scratch(op)
        if isinstance(op, tt.ReduceOp | tt.ScanOp):
            return _reduction_scratch(op)
    except LayoutError:
        return 0
    return _TENSOR_MAP_BYTES if isinstance(op, CreateTensormapOp) else 0


def _conversion_scratch(op: ttg.ConvertLayoutOp) -> int:
    """Data goes in rounds, over the registers that both layouts have and one instruction does not need."""
    source, target = register_layout(op.src.type), register_layout(op.result.type)
    if source.images(BLOCK) == target.images(BLOCK) and not needs_shared_memory(source, target):
        return 0
    width = element_bytes(bits_of(op.src.type))
    loads = [_PLAIN, *[_MATRIX] * (width <= BANK_BYTES), *[_TRANSPOSED_MATRIX] * (width == 2)]
    stores = loads if STMATRIX.on(compute_capability(op) or 0) else [_PLAIN]
    common = set(source.images(REGISTER)) & set(target.images(REGISTER)) - {0}
    spare = max(
        _spare_bits([(source, store), (target, load)], common, log2(MAX_VECTOR_BYTES // width))
        for store, load in product(stores, loads)
    )
    units = (*INSIDE_CTA, BLOCK) if release_of(op).has(SCRATCH_HOLDS_EVERY_CTA) else INSIDE_CTA
    return width << Span(source.images(*units)).rank - spare


def _spare_bits(sides: list[tuple[LinearLayout, slice]], common: set[int], vector_bits: int) -> int:
    """How many common register bits a store and a load leave over. 0, unless they share a vector."""
    (wide, few), (_, many) = sorted(
        ((layout, layout.images(LANE)[lanes]) for layout, lanes in sides), key=lambda side: len(side[1])
    )
    extra = len(many) - len(few)
    if 0 in many or many[extra:] != few or not set(many[:extra]) <= set(wide.images(REGISTER)):
        return 0
    rows = {
        image
        for layout, lanes in sides
        if lanes == _TRANSPOSED_MATRIX
        for image in layout.images(REGISTER)[:1]
    }
    return max(0, len(common - rows) - (vector_bits - len(many)) - _MATRIX_BITS * bool(few))


def _reduction_scratch(op: tt.ReduceOp | tt.ScanOp) -> int:
    """Each warp along the axis leaves its partial results."""
    layout, axis = register_layout(op.operands[0].type), int_of(op.axis)
    warps = 1 << sum(any(basis[axis : axis + 1]) for basis in layout.bases.get(WARP, ()))
    results = prod(layout.shape[:axis] + layout.shape[axis + 1 :])
    width = sum(element_bytes(bits_of(value.type)) for value in op.operands)
    return 0 if warps == 1 else results * warps * width


def scratch_buffers(use: SharedUse) -> list[SharedBuffer]:
    return [SharedBuffer(op, size, at, at) for op, at in use.positions.items() if (size := scratch_bytes(op))]


def surely_fits(function: Operation, limit: int) -> bool:
    """`likely_excess` would find nothing even if all were live at once. This needs no liveness."""
    sizes = (
        buffer_bytes(memdesc(op.result)) if isinstance(op, ttg.LocalAllocOp) else scratch_bytes(op)
        for op in function.walk()
    )
    return 2 * sum(sizes) <= limit


def likely_excess(use: SharedUse, limit: int) -> tuple[int, Operation | None]:
    """As `likely_bytes` for a function with its scratch, where that is above `limit`. Otherwise 0."""
    everything = use.side_by_side([*use.buffers.values(), *scratch_buffers(use)])
    # Placing is the slow part, and gaps do not double a size.
    if 2 * sum(buffer.size for buffer in at_peak(everything)) <= limit:
        return 0, None
    likely, culprit = likely_bytes(everything)
    return (likely, culprit) if likely > limit else (0, None)


def likely_bytes(buffers: Sequence[SharedBuffer]) -> tuple[int, Operation | None]:
    """What the allocator is likely to need, with its gaps, and the op whose memory ends last."""
    ends = ((span.stop, buffer.op) for buffer, span in likely_places(buffers) if span.stop)
    return max(ends, key=itemgetter(0), default=(0, None))


def likely_places(buffers: Sequence[SharedBuffer]) -> Iterator[tuple[SharedBuffer, range]]:
    """As in Triton, the largest come first, each at the lowest offset that is free for all of its life."""
    # Lives overlap only if they share a moment that is the last before some buffer dies.
    firsts = sorted(buffer.first for buffer in buffers)
    moments = sorted({firsts[bisect_right(firsts, buffer.last) - 1] for buffer in buffers})
    taken = defaultdict[tuple[int, int], list[tuple[int, int]]](list)
    for buffer in sorted(buffers, key=lambda buffer: -buffer.size):
        size, life = buffer.size, (bisect_left(moments, buffer.first), bisect_right(moments, buffer.last))
        spans = (
            span for (born, dead), own in taken.items() if born < life[1] and life[0] < dead for span in own
        )
        offset = first_gap(size, min(_LARGEST_ALIGNMENT, size & -size) or 1, spans)
        own = taken[life]
        own.append((own.pop()[0] if own and own[-1][1] == offset else offset, offset + size))
        yield buffer, range(offset, offset + size)
