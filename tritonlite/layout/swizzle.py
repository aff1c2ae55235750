"""The `swizzled_shared` encoding through which a conversion has the fewest bank conflicts."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import permutations

from tritonlite.layout.banks import LINE_BYTES, SharedAccess, shared_access
from tritonlite.layout.build import linear_layout
from tritonlite.layout.encodings import Bases, Shape, SwizzledShared
from tritonlite.layout.gf2 import powers_below
from tritonlite.layout.linear import LinearLayout
from tritonlite.layout.queries import shape_per_cta
from tritonlite.layout.shared import element_bytes


@dataclass(frozen=True)
class Swizzle:
    encoding: SwizzledShared
    store: SharedAccess
    load: SharedAccess

    @property
    def cost(self) -> tuple[int, int, int]:
        """Conflicts first. Wavefronts and then instructions break ties."""
        both = (self.store, self.load)
        return (
            sum(access.conflicts for access in both),
            sum(access.wavefronts for access in both),
            sum(access.instructions for access in both),
        )


@lru_cache(maxsize=256)
def best_swizzle(source: LinearLayout, target: LinearLayout, element_bits: int, cga: Bases = ()) -> Swizzle:
    """`cga` must divide the tensor among the CTAs as both layouts do. Of equals, the plainest wins."""

    def rate(encoding: SwizzledShared) -> Swizzle:
        shared = linear_layout(encoding, source.shape)
        store, load = (shared_access(side, shared, element_bits) for side in (source, target))
        return Swizzle(encoding, store, load)

    return min(map(rate, _candidates(source.shape, element_bits, cga)), key=lambda swizzle: swizzle.cost)


def _candidates(shape: Shape, element_bits: int, cga: Bases) -> Iterator[SwizzledShared]:
    axes = range(len(shape))[::-1]
    line = LINE_BYTES // element_bytes(element_bits)
    for first in permutations(axes, min(2, len(shape))):
        order = (*first, *(axis for axis in axes if axis not in first))
        plain = SwizzledShared(1, 1, 1, order, cga=cga)
        yield plain
        if len(shape) == 1:
            continue
        tile = shape_per_cta(plain, shape)
        # An xor beyond one line of banks moves nothing to another bank.
        columns, rows = min(line, tile[order[0]]), tile[order[1]]
        for vec in reversed(powers_below(columns)):
            for per_phase in powers_below(rows):
                for half in powers_below(min(columns // vec, rows // per_phase)):
                    yield SwizzledShared(vec, per_phase, 2 * half, order, cga=cga)
