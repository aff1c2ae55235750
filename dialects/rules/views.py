"""The rules of views of a buffer."""

from __future__ import annotations

from math import prod

from xdsl.ir import Operation

from tritonlite.dialects import ttg
from tritonlite.dialects.rules.base import (
    LATEST,
    Flaws,
    Place,
    permutation,
    refused,
    result_shape,
    rule,
    same_element,
    wrong,
)
from tritonlite.dialects.rules.layouts import layout_of, result_layout
from tritonlite.dialects.types import MemDescType, bits_of, encoding_of, memdesc
from tritonlite.layout.encodings import PaddedShared, TensorMemory
from tritonlite.layout.linear import BLOCK, COL, OFFSET, LinearLayout
from tritonlite.layout.queries import rank_of
from tritonlite.release import between, only, since
from tritonlite.release.spelling import FB
from tritonlite.syntax.rules import ints_of
from tritonlite.wording import extents


def _ends(op: Operation) -> tuple[MemDescType, MemDescType]:
    return memdesc(op.operands[0]), memdesc(op.results[0])


def _is_slice(buffer: MemDescType) -> bool:
    """Whether it is a part of a tile. A range of a multi-buffer's slots is not."""
    encoding, rank = encoding_of(buffer), len(buffer.shape)
    if encoding is not None:
        rank = min(rank, rank_of(encoding) or rank)
    return buffer.shape[-rank:] != buffer.alloc_shape[-rank:]


@rule(
    ttg.MemDescIndexOp, ttg.MemDescSubsliceOp, ttg.MemDescSubviewOp, ttg.MemDescTransOp, ttg.MemDescReshapeOp
)
def same_memory(op: Operation, place: Place) -> Flaws:
    source, result = _ends(op)
    yield from same_element(op, source, result, "source and result")
    if source.memory_space != result.memory_space:
        yield "needs the same memory space for its source and result"


@rule(ttg.MemDescIndexOp)
def index(op: ttg.MemDescIndexOp, place: Place) -> Flaws:
    source, result = _ends(op)
    if len(source.shape) == 1 and result.shape == (1,):
        yield refused(since("3.6") - FB, "needs a result rank that is one less than its source's")
    elif len(result.shape) != len(source.shape) - 1:
        yield (
            f"needs the result rank {len(source.shape) - 1}, "
            f"one less than its source's, not {len(result.shape)}"
        )
    else:
        yield from result_shape(result, source.shape[1:], "the source's without its first dimension")
    if len(source.alloc_shape) != len(source.shape):
        yield "cannot index the result of another memdesc_index"
    if source.shape != source.alloc_shape:
        message = (
            f"cannot index a subview: {extents(source.shape)} is a part of {extents(source.alloc_shape)}"
        )
        yield wrong(since("3.5"), message) if _is_slice(source) else refused(between("3.5", "3.8"), message)
    if result.alloc_shape != result.shape:
        yield refused(since("3.6"), "needs a result whose alloc shape matches its shape")
    if isinstance(encoding_of(source), TensorMemory) and len(source.shape) != 3:
        yield "takes only 3D to 2D views of tensor memory"
    if source.encoding != result.encoding and not source.in_tmem and len(result.shape) > 1:
        yield refused(LATEST, "needs the same encoding for its source and result")


@rule(ttg.MemDescSubsliceOp)
def subslice(op: ttg.MemDescSubsliceOp, place: Place) -> Flaws:
    (source, result), offsets = _ends(op), ints_of(op.offsets)
    if len(offsets) != len(source.shape):
        yield f"needs as many offsets as its source's rank, {len(source.shape)}, not {len(offsets)}"
    if len(result.shape) != len(source.shape):
        yield f"needs a result rank equal to its source's, {len(source.shape)}, not {len(result.shape)}"
    if source.in_tmem:
        yield "slices only shared memory; tensor memory has 'ttng.tmem_subslice'"
    if source.encoding != result.encoding:
        yield refused(LATEST, "needs the same encoding for its source and result")
    if source.shape == result.shape:
        return
    encoding = encoding_of(source)
    slots = len(offsets) - (rank_of(encoding) if encoding else len(offsets))
    if slots > 0 and isinstance(encoding, PaddedShared):
        yield "cannot slice a memdesc whose padded encoding has a lower rank than it: this is not supported"
    for dim, (offset, size, whole) in enumerate(zip(offsets, result.shape, source.shape)):
        if size == whole and offset:
            yield f"has the non-zero offset {offset} in dimension {dim}, which it does not split"
        if offset % size and dim >= slots:
            yield f"has the offset {offset} inside a tile: in dimension {dim} it must be a multiple of {size}"
        if not 0 <= offset <= whole - size:
            yield (
                f"takes {offset} to {offset + size} of dimension {dim}, "
                f"which exceeds the source shape's {whole}"
            )
    if source.alloc_shape != result.alloc_shape:
        yield refused(only("3.9"), "needs the same alloc shape for its source and result")
    yield from _splits(source, result)


def _splits(source: MemDescType, result: MemDescType) -> Flaws:
    from tritonlite.layout.shared import slice_steps

    layout = layout_of(source.changed(alloc_shape=source.alloc_shape[-len(source.shape) :]))
    if layout is None:
        return
    for axis, step in slice_steps(layout, source.shape, result.shape):
        cut = f"cannot split {layout.out_dims[axis]} at {result.shape[axis - len(layout.shape)]}"
        if step[OFFSET].bit_count() > 1:
            yield wrong(since("3.4"), f"{cut}, inside the swizzling pattern")
            return
        if step.get(BLOCK):
            yield refused(between("3.5", "3.8"), f"{cut}, along CTA dimensions")


@rule(ttg.MemDescSubviewOp)
def subview(op: ttg.MemDescSubviewOp, place: Place) -> Flaws:
    source, result = _ends(op)
    if len(op.offsets) != len(source.shape):
        yield f"needs as many offsets as its source's rank, {len(source.shape)}, not {len(op.offsets)}"
    if len(result.shape) > len(source.shape):
        yield f"needs a result rank of at most its source's, {len(source.shape)}, not {len(result.shape)}"
    if any(size > whole for size, whole in zip(result.shape[::-1], source.shape[::-1])):
        yield f"cannot have the result shape {extents(result.shape)}, larger than {extents(source.shape)}"


def _same_view(op: Operation, expected: LinearLayout | None, why: str) -> Flaws:
    source, result = _ends(op)
    if source.mutable != result.mutable:
        yield refused(since("3.5"), "needs the same mutability for its source and result")
    if expected is not None and len(expected.shape) == len(result.shape):
        for message in result_layout(op, result, expected, why):
            plain = getattr(encoding_of(source), "swizzle_bytes", None) == 0  # which fbtriton lays out alike
            yield refused(since("3.5") - FB, str(message)) if plain else wrong(since("3.5"), str(message))


@rule(ttg.MemDescTransOp)
def transpose(op: ttg.MemDescTransOp, place: Place) -> Flaws:
    (source, result), order = _ends(op), ints_of(op.order)
    yield from permutation(order, len(source.shape))
    yield from result_shape(result, [source.shape[dim] for dim in order], "the source's, in that order")
    tile = source.alloc_shape[-len(order) :]
    whole = (*source.alloc_shape[: -len(order)], *(tile[dim] for dim in order))
    if result.alloc_shape != whole:
        yield refused(since("3.5"), f"needs the result alloc shape {extents(whole)}")
        return
    layout = layout_of(source)
    yield from _same_view(
        op, layout.permute(order) if layout and len(layout.shape) == len(order) else None, "transposed"
    )


@rule(ttg.MemDescReshapeOp)
def reshape(op: ttg.MemDescReshapeOp, place: Place) -> Flaws:
    source, result = _ends(op)
    if prod(source.shape) != prod(result.shape):
        yield (
            "must keep the number of elements, "
            f"but reshapes {extents(source.shape)} to {extents(result.shape)}"
        )
    if source.alloc_shape[-len(source.shape) :] != source.shape:
        yield wrong(since("3.5"), "cannot reshape a memdesc_subslice")
        return
    layout = layout_of(source)
    yield from _same_view(
        op, layout.reshape(result.shape) if layout and layout.shape == source.shape else None, "reshape"
    )


@rule(ttg.MemDescReinterpretOp)
def reinterpret(op: ttg.MemDescReinterpretOp, place: Place) -> Flaws:
    source, result = _ends(op)
    if source.memory_space != result.memory_space:
        yield "needs the same memory space for its source and result"
    if source.mutable != result.mutable:
        yield refused(since("3.8"), "needs the same mutability for its source and result")
    before, after = encoding_of(source), encoding_of(result)
    if isinstance(before, PaddedShared) != isinstance(after, PaddedShared):
        yield refused(since("3.8"), "cannot reinterpret between padded and non-padded layouts")
    if _is_slice(result) or _is_slice(source):
        releases = since("3.8") if _is_slice(result) else only("3.8")
        yield refused(releases, "cannot reinterpret a subview; reinterpret its parent, then slice that")
    else:
        old, new = _stored_bits(source), _stored_bits(result)
        if old and new and old != new:
            message = f"changes the storage size, from {old} to {new} bits"
            yield refused(since("3.8") if new > old and not source.in_tmem else only("3.8"), message)


def _stored_bits(buffer: MemDescType) -> int | None:
    layout = layout_of(buffer)
    if layout is None:
        return None
    slots = prod(buffer.shape[: -len(layout.shape)])
    return slots * layout.in_size(COL if buffer.in_tmem else OFFSET) * bits_of(buffer)
