"""Picks the swizzle of a ring of tiles by the bank conflicts of the loads that read it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import product

from xdsl.ir import SSAValue

from tritonlite.analysis.memory.registers import known_layout
from tritonlite.analysis.memory.views import view_root
from tritonlite.diagnostics import remark
from tritonlite.dialects import ttg
from tritonlite.dialects.types import bits_of, encoding_of, memdesc, shape_of
from tritonlite.graphs import reached
from tritonlite.layout.banks import MAX_VECTOR_BYTES, shared_accesses
from tritonlite.layout.build import linear_layout
from tritonlite.layout.encodings import SwizzledShared
from tritonlite.layout.linear import LinearLayout
from tritonlite.passes.editing import set_type

_FOLLOWERS = ttg.MemDescIndexOp | ttg.LocalLoadOp | ttg.LocalDeallocOp | ttg.AsyncCopyGlobalToLocalOp
_PHASES = (1, 2, 4, 8)


def reswizzle(load: ttg.LocalLoadOp) -> bool:
    """Whole 16-byte pieces move, so the copies that fill the ring keep their width."""
    alloc, old, shape = view_root(load.src).owner, encoding_of(load.src.type), shape_of(load.src.type)
    if not (isinstance(alloc, ttg.LocalAllocOp) and alloc.src is None and isinstance(old, SwizzledShared)):
        return False
    views = reached([alloc.result], _indexed)
    users = [use.operation for view in views for use in view.uses]
    order = [axis for axis in old.order if shape[axis] > 1]
    loads = [user.result for user in users if isinstance(user, ttg.LocalLoadOp)]
    readers = [
        layout for value in loads if shape_of(value.type) == shape and (layout := known_layout(value.type))
    ]
    if len(order) < 2 or len(readers) < len(loads) or not all(isinstance(user, _FOLLOWERS) for user in users):
        return False
    bits = bits_of(load.result.type)
    if bits < 8:
        return False
    vector = MAX_VECTOR_BYTES * 8 // bits
    choices = [
        replace(
            old,
            vec=vector,
            per_phase=rows,
            max_phase=phases,
            order=(*order, *(axis for axis in old.order if axis not in order)),
        )
        for phases, rows in product(_PHASES[1:], _PHASES)
        if vector * phases <= shape[order[0]] and rows * phases <= shape[order[1]]
    ]
    costs = [_wavefronts(readers, linear_layout(choice, shape), bits) for choice in (old, *choices)]
    if min(costs) == costs[0]:
        return False
    for view in views:
        set_type(view, memdesc(view).changed(encoding=choices[costs.index(min(costs)) - 1]))
    remark(load, f"swizzled this buffer: a warp reads a tile in {min(costs)} wavefronts, not {costs[0]}")
    return True


def _indexed(view: SSAValue) -> list[SSAValue]:
    return [use.operation.result for use in view.uses if isinstance(use.operation, ttg.MemDescIndexOp)]


def _wavefronts(readers: Sequence[LinearLayout], stored: LinearLayout, bits: int) -> int:
    return sum(shared_accesses(reader, stored, bits)[0].wavefronts for reader in readers)
