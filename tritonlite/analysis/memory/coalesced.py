"""A register layout in which to move a tile to or from shared memory."""

from __future__ import annotations

from typing import cast

from xdsl.ir import Operation

from tritonlite.dialects.types import MemDescType, Tensor, bits_of, encoding_of, tensor_type
from tritonlite.ir.target import warp_size, warps_at
from tritonlite.layout.banks import MAX_VECTOR_BYTES
from tritonlite.layout.encodings import Blocked, Encoding
from tritonlite.layout.queries import cga_of, shape_per_cta
from tritonlite.layout.shared import element_bytes


def coalesced(op: Operation, tile: MemDescType) -> Tensor:
    """For the warps that run `op`. Each CTA holds the part that it stores.

    Each thread holds up to 16 bytes of a row, and neighbouring threads hold neighbouring bytes.
    """
    encoding = cast(Encoding, encoding_of(tile))
    left = list(shape_per_cta(encoding, tile.shape))
    order = tuple(reversed(range(len(left))))
    levels: list[tuple[int, ...]] = []
    vector = min(left[-1], MAX_VECTOR_BYTES // element_bytes(bits_of(tile)))
    for count in (vector, warp_size(op), warps_at(op)):
        level = [1] * len(left)
        for dim in order:
            level[dim] = min(count, left[dim]) if dim else count
            count, left[dim] = count // level[dim], max(1, left[dim] // level[dim])
        levels.append(tuple(level))
    per_thread, lanes, warps = levels
    blocked = Blocked(per_thread, lanes, warps, order, cga=cga_of(encoding))
    return tensor_type(tile.shape, tile.element_type, blocked)
