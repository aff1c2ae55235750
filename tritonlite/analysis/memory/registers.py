"""The linear layout of a tensor in registers, and the ops that rename its registers or leave them."""

from __future__ import annotations

from functools import lru_cache
from math import prod

from xdsl.ir import Attribute, Operation, SSAValue

from tritonlite.dialects import tt, ttg
from tritonlite.dialects.types import bits_of, encoding_of, shape_of
from tritonlite.layout.build import linear_layout
from tritonlite.layout.encodings import DistributedEncoding
from tritonlite.layout.errors import LayoutError
from tritonlite.layout.gf2 import Span
from tritonlite.layout.linear import BLOCK, LANE, REGISTER, WARP, LinearLayout

_RENAMES = (tt.ReshapeOp, tt.TransOp, tt.SplitOp, tt.JoinOp, tt.BroadcastOp, tt.ExpandDimsOp, tt.BitcastOp)


def register_layout(type: Attribute, keep_copies: bool = False) -> LinearLayout:
    encoding = encoding_of(type)
    if not isinstance(encoding, DistributedEncoding):
        raise LayoutError("the tensor has no register layout yet")
    return linear_layout(encoding, shape_of(type), keep_copies=keep_copies)


def known_layout(type: Attribute) -> LinearLayout | None:
    """None for a scalar, or a tensor whose layout is still to be chosen or does not fit it."""
    try:
        return register_layout(type)
    except LayoutError:
        return None


def registers_per_thread(value: SSAValue) -> int:
    """In 32-bit registers, packed."""
    layout = known_layout(value.type)
    elements = layout.without_zero_bases(REGISTER).in_size(REGISTER) if layout else prod(shape_of(value.type))
    return -(-elements * bits_of(value.type) // 32)


@lru_cache(maxsize=1024)
def same_threads(first: LinearLayout, second: LinearLayout) -> bool:
    """Whether converting between the two only renames registers."""
    if any(first.images(name) != second.images(name) for name in (LANE, WARP, BLOCK)):
        return False
    ours, theirs = first.images(REGISTER), second.images(REGISTER)
    return Span(ours).rank == Span(theirs).rank == Span(ours + theirs).rank


def renames_registers(op: Operation) -> bool:
    """The op emits no instruction."""
    if isinstance(op, ttg.ConvertLayoutOp):
        source, result = known_layout(op.src.type), known_layout(op.result.type)
        return source is not None and result is not None and same_threads(source, result)
    return isinstance(op, _RENAMES)


def tensor_and_buffer(op: Operation) -> tuple[SSAValue, SSAValue] | None:
    """The two sides of a plain move between registers and shared memory."""
    if isinstance(op, ttg.LocalLoadOp):
        return op.result, op.src
    if isinstance(op, ttg.LocalStoreOp):
        return op.src, op.dst
    return (op.src, op.result) if isinstance(op, ttg.LocalAllocOp) and op.src is not None else None


def needs_shared_memory(source: LinearLayout, target: LinearLayout) -> bool:
    """Triton shuffles inside a warp if at most one lane bit changes places with a register bit."""
    leaving = set(source.images(LANE)) - set(target.images(LANE)) - {0}
    return source.images(WARP) != target.images(WARP) or len(leaving) > 1
