"""The rules of shared memory accesses."""

from __future__ import annotations

from xdsl.ir import Attribute, Operation

from tritonlite.dialects import ttg
from tritonlite.dialects.attributes import SHARED_MEMORY
from tritonlite.dialects.rules.base import (
    Flaws,
    Place,
    axis_in_rank,
    refused,
    rule,
    same_element,
    same_shape,
    show,
    writable,
)
from tritonlite.dialects.types import MemDescType, as_tensor, bits_of, encoding_of, memdesc, shape_of
from tritonlite.layout.encodings import SharedEncoding
from tritonlite.layout.queries import rank_of
from tritonlite.release import since
from tritonlite.syntax.rules import int_of, is_set
from tritonlite.wording import extents


def same_tile(op: Operation, source: Attribute, destination: Attribute) -> Flaws:
    yield from same_element(op, source, destination, "source and destination")
    yield from same_shape(source, destination, "source and destination")


def allocation(op: Operation) -> Flaws:
    buffer = memdesc(op.results[0])
    if buffer.shape != buffer.alloc_shape:
        yield refused(
            since("3.4"),
            f"allocates {extents(buffer.shape)}, "
            f"which must match its alloc shape, {extents(buffer.alloc_shape)}",
        )
    if op.operands:
        yield from same_tile(op, op.operands[0].type, buffer)
    elif not buffer.mutable:
        yield "is an uninitialized alloc, so its memdesc type must be mutable"


def _whole_tile(tensor: Attribute, buffer: MemDescType) -> Flaws:
    encoding, rank = encoding_of(buffer), len(shape_of(tensor))
    if encoding is not None and rank_of(encoding) not in (0, rank):
        message = f"moves a tensor of rank {rank}, but the memdesc's encoding has rank {rank_of(encoding)}"
        yield refused(since("3.5"), message)


@rule(ttg.LocalAllocOp)
def local_alloc(op: ttg.LocalAllocOp, place: Place) -> Flaws:
    buffer = memdesc(op.result)
    if buffer.memory_space != SHARED_MEMORY:
        yield "must create a buffer in shared memory"
    if bits_of(buffer) % 8:
        yield refused(since("3.8"), "needs an element type whose bit width is a multiple of 8")
    yield from allocation(op)
    if op.src is not None:
        yield from _whole_tile(op.src.type, buffer)


@rule(ttg.LocalLoadOp)
def local_load(op: ttg.LocalLoadOp, place: Place) -> Flaws:
    yield from _whole_tile(op.result.type, memdesc(op.src))
    yield from same_tile(op, op.src.type, op.result.type)


@rule(ttg.LocalStoreOp)
def local_store(op: ttg.LocalStoreOp, place: Place) -> Flaws:
    yield from writable(memdesc(op.dst))
    yield from _whole_tile(op.src.type, memdesc(op.dst))
    yield from same_tile(op, op.src.type, op.dst.type)


@rule(ttg.LocalGatherOp, ttg.LocalScatterOp, ttg.LocalAtomicScatterRMWOp)
def indexed_access(
    op: ttg.LocalGatherOp | ttg.LocalScatterOp | ttg.LocalAtomicScatterRMWOp, place: Place
) -> Flaws:
    buffer, indices = memdesc(op.operands[0]), op.indices.type
    values = op.result.type if isinstance(op, ttg.LocalGatherOp) else op.values.type
    if not isinstance(encoding_of(buffer), SharedEncoding | None):
        yield "needs a memdesc with a shared memory encoding"
    yield from same_shape(values, indices, "the values and the indices")
    if len(buffer.shape) != len(shape_of(indices)):
        yield "needs the same rank for its memdesc and its indices"
    yield from axis_in_rank(int_of(op.axis), len(buffer.shape))
    yield from same_element(op, buffer, values, "the memdesc and the values")
    if encoding_of(values) != encoding_of(indices):
        yield "needs the same layout for its values and its indices"
    if isinstance(op, ttg.LocalAtomicScatterRMWOp):
        yield from writable(buffer)
        if op.result.type != values:
            yield f"needs its result type to match its values type, {show(op, values)}"
        if op.mask is not None:
            yield from same_shape(values, op.mask.type, "the values and the mask")
            if encoding_of(values) != encoding_of(op.mask.type):
                yield "needs the same layout for its values and its mask"


@rule(ttg.AsyncCopyGlobalToLocalOp)
def async_copy(op: ttg.AsyncCopyGlobalToLocalOp, place: Place) -> Flaws:
    yield from writable(memdesc(op.dst))
    if is_set(op.use_bulk):
        if op.bulk_size is None or op.barrier is None:
            yield "is a bulk copy, so it requires a bulk_size and a barrier"
        if op.mask is not None or op.other is not None:
            yield "is a bulk copy, which does not support a mask or other"
        if len(shape_of(op.dst.type)) != 1:
            yield "is a bulk copy, so its memdesc must be 1D"
    elif as_tensor(op.src.type) is None:
        yield "needs a tensor of pointers as its source, unless it is a bulk copy"
