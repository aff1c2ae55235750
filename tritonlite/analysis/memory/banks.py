"""The vector width and bank conflicts of each move between registers and shared memory."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache

from xdsl.ir import Attribute, Operation

from tritonlite.analysis.memory.registers import register_layout, tensor_and_buffer
from tritonlite.dialects import ttg
from tritonlite.dialects.types import MemDescType, bits_of, encoding_of, memdesc
from tritonlite.hardware.features import STMATRIX
from tritonlite.ir.target import compute_capability
from tritonlite.layout.banks import SharedAccess, shared_access, shared_accesses
from tritonlite.layout.build import linear_layout
from tritonlite.layout.encodings import SharedEncoding
from tritonlite.layout.errors import LayoutError


@dataclass(frozen=True)
class SharedMove:
    op: Operation
    tensor: Attribute
    access: SharedAccess


def shared_moves(root: Operation) -> tuple[SharedMove, ...]:
    """In program order. A move whose layouts are not known yet is left out."""
    found: list[SharedMove] = []
    has_stmatrix = STMATRIX.on(compute_capability(root) or STMATRIX.first)
    for op in root.walk():
        if (sides := tensor_and_buffer(op)) is None:
            continue
        tensor, buffer = sides
        matrices = has_stmatrix or isinstance(op, ttg.LocalLoadOp)
        if access := preferred_access(tensor.type, memdesc(buffer), matrices):
            found.append(SharedMove(op, tensor.type, access))
    return tuple(found)


@lru_cache(maxsize=1024)
def preferred_access(tensor: Attribute, buffer: MemDescType, matrices: bool) -> SharedAccess | None:
    stored = encoding_of(buffer)
    if not isinstance(stored, SharedEncoding):
        return None
    try:
        layouts = register_layout(tensor), linear_layout(stored, buffer.alloc_shape)
        if not matrices:
            return shared_access(*layouts, bits_of(buffer), stored)
        return shared_accesses(*layouts, bits_of(buffer), stored)[0]
    except LayoutError:
        return None
