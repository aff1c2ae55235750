"""The rules of tensor memory. Where a slice may start is left to `tmem-slice` and `check`."""

from __future__ import annotations

from xdsl.dialects.builtin import f32
from xdsl.ir import Attribute, Operation, SSAValue

from tritonlite.dialects import ttng
from tritonlite.dialects.attributes import SHARED_MEMORY
from tritonlite.dialects.rules.base import (
    LATEST,
    Flaws,
    Place,
    left_to,
    refused,
    rule,
    same_element,
    same_shape,
    show,
    writable,
    wrong,
)
from tritonlite.dialects.rules.layouts import layout_of
from tritonlite.dialects.rules.shared_memory import allocation, same_tile
from tritonlite.dialects.ttng.mma import Gen5MMAOp
from tritonlite.dialects.types import MemDescType, bits_of, encoding_of, memdesc, shape_of
from tritonlite.layout.encodings import NvmmaShared, TensorMemory, TensorMemoryScales, TmemEncoding
from tritonlite.layout.linear import BLOCK, LANE, REGISTER, ROW, WARP
from tritonlite.release import only, since, until
from tritonlite.release.tmem import SLICES_ALIGNED_TO_SIZE, SLICES_ANY_DIMENSION
from tritonlite.syntax.rules import int_of, is_set


def token_pair(dependency: SSAValue | None, token: SSAValue | None) -> Flaws:
    if dependency is not None and token is None:
        yield "takes a token, so it must also give one"


def _in_tensor_memory(buffer: MemDescType, role: str) -> Flaws:
    if not buffer.in_tmem or not isinstance(encoding_of(buffer), TmemEncoding | None):
        yield f"needs a tensor memory buffer, with a tensor memory encoding, as its {role}"


def _accessible(op: Operation, tensor: Attribute, buffer: MemDescType) -> Flaws:
    """Warp w of a warp group reaches only rows 32w to 32w + 31, and its lanes follow one of two patterns."""
    if len(shape_of(tensor)) != 2:
        yield "moves a 2D tensor between registers and tensor memory"
    registers, memory = layout_of(tensor), layout_of(buffer.changed(alloc_shape=buffer.shape))
    if registers is None or memory is None or registers.shape != memory.shape:
        return
    rows, lanes = memory.images(ROW), registers.images(LANE)
    if registers.images(WARP)[:2] != rows[5:7]:
        cause = "its first four warps must hold the rows from 0, 32, 64 and 96"
    elif lanes[:4] != rows[:4] and lanes[2:] != rows[:3]:
        cause = "no tcgen05.ld or tcgen05.st shape spreads rows over lanes as it does"
    else:
        return
    message = f"has a layout that is not compatible with tensor memory, in {show(op, tensor)}: {cause}"
    yield refused(since("3.6"), message)


@rule(ttng.TMEMAllocOp, ttng.TMEMLoadOp, ttng.TMEMStoreOp, ttng.TMEMCopyOp, ttng.TCGen5CommitOp, Gen5MMAOp)
def needs_target(op: Operation, place: Place) -> Flaws:
    if place.has_tensor_memory is False:
        yield left_to("check", only("3.9"), "requires a target with tcgen05 support")


@rule(ttng.TMEMAllocOp)
def allocate(op: ttng.TMEMAllocOp, place: Place) -> Flaws:
    yield from _in_tensor_memory(memdesc(op.result), "result")
    yield from allocation(op)
    if op.src is not None:
        yield from _accessible(op, op.src.type, memdesc(op.result))


@rule(ttng.TMEMStoreOp)
def store(op: ttng.TMEMStoreOp, place: Place) -> Flaws:
    yield from token_pair(op.dep, op.token)
    yield from _in_tensor_memory(memdesc(op.dst), "destination")
    yield from writable(memdesc(op.dst))
    yield from same_tile(op, op.src.type, op.dst.type)
    yield from _accessible(op, op.src.type, memdesc(op.dst))


@rule(ttng.TMEMLoadOp)
def load(op: ttng.TMEMLoadOp, place: Place) -> Flaws:
    buffer = memdesc(op.src)
    yield from token_pair(op.dep, op.token)
    yield from _in_tensor_memory(buffer, "source")
    if isinstance(encoding_of(buffer), TensorMemoryScales):
        yield refused(until("3.8"), "cannot load scales from tensor memory")
    yield from same_tile(op, buffer, op.result.type)
    yield from _accessible(op, op.result.type, buffer)
    if (op.red_op is None) != (op.red is None):
        yield "must have both redOp and the 'red' result, or neither"
    for name, modifier in ("abs", op.abs), ("NaN", op.nan):
        if is_set(modifier) and op.red_op is None:
            yield f"has '{name}', which requires redOp to be set"
        if is_set(modifier) and buffer.element_type != f32:
            yield f"has '{name}', which requires the floating-point element type f32"
    if op.red is not None:
        yield from _reduction(op, buffer)


def _reduction(op: ttng.TMEMLoadOp, buffer: MemDescType) -> Flaws:
    if isinstance(encoding := encoding_of(buffer), TensorMemory) and encoding.col_stride > 1:
        yield "has a reduction, which requires the packed format (colStride = 1)"
    if layout := layout_of(op.result.type):
        bases = layout.bases
        if any(basis[1] for name in (LANE, WARP, BLOCK) for basis in bases.get(name, ())):
            yield "has a reduction, which is not supported with the N dimension sharded across threads"
        if any(basis[0] for basis in bases[REGISTER]):
            yield "has a reduction, which is not supported with several M rows per thread"


@rule(ttng.TMEMCopyOp)
def copy(op: ttng.TMEMCopyOp, place: Place) -> Flaws:
    source, destination = memdesc(op.src), memdesc(op.dst)
    shared, target = encoding_of(source), encoding_of(destination)
    if source.memory_space != SHARED_MEMORY:
        yield "needs a shared memory buffer as its source"
    yield from _in_tensor_memory(destination, "destination")
    yield from writable(destination)
    if op.barrier is not None and memdesc(op.barrier).memory_space != SHARED_MEMORY:
        yield "needs a shared memory buffer as its barrier"
    swizzle = shared.swizzle_bytes if isinstance(shared, NvmmaShared) else None
    if isinstance(shared, NvmmaShared) and (shared.transposed or shared.fp4_padded):
        yield wrong(since("3.5"), "needs a source that is neither transposed nor padded")
    if isinstance(target, TensorMemoryScales) and swizzle:
        yield wrong(since("3.5"), "copies scales, so its source must not be swizzled")
    if isinstance(target, TensorMemory):
        yield refused(until("3.4"), "copies only scales")
        for message in same_shape(source, destination, "source and destination"):
            yield refused(since("3.5"), str(message))
        if target.block_m != 128:
            yield wrong(since("3.5"), "needs a destination with blockM = 128")
        if swizzle == 0:
            yield wrong(since("3.5"), "copies data, so its source must be swizzled")
        if bits_of(source) != 32:
            yield refused(since("3.5"), "copies data, so its source must have a 32-bit element type")


@rule(ttng.TMEMSubSliceOp)
def subslice(op: ttng.TMEMSubSliceOp, place: Place) -> Flaws:
    source, result = memdesc(op.src), memdesc(op.result)
    yield from _in_tensor_memory(source, "source")
    yield from _in_tensor_memory(result, "destination")
    yield from same_element(op, source, result, "source and result")
    if len(source.shape) != len(result.shape):
        yield "needs the same rank for its source and destination"
    if not 0 <= int_of(op.dim, 1) < len(source.shape):
        yield f"slices dimension {int_of(op.dim, 1)}, which is not within the descriptor's rank"
    yield from _slice_bounds(op, source, result)
    before, after = encoding_of(source), encoding_of(result)
    if isinstance(before, TensorMemory) and isinstance(after, TensorMemory):
        if (before.block_m, before.cga, before.col_stride) != (after.block_m, after.cga, after.col_stride):
            yield "needs a destination with the source's block size (blockM), colStride and CTA split"
    elif before is not None and after is not None and type(before) is not type(after):
        yield "needs the same kind of tensor memory encoding for its source and destination"
    if before != after:
        yield refused(since("3.8"), "needs the same encoding for its source and result")
    if source.alloc_shape != result.alloc_shape:
        yield refused(since("3.8"), "needs the same alloc shape for its source and result")


def _slice_bounds(op: ttng.TMEMSubSliceOp, source: MemDescType, result: MemDescType) -> Flaws:
    offset, any_dimension = int_of(op.offset), SLICES_ANY_DIMENSION.releases
    for releases, knows_dim in (any_dimension, True), (LATEST - any_dimension, False):
        dim = op.dimension(knows_dim)
        size, whole = result.shape[dim], source.shape[dim]
        if source.shape[:dim] + source.shape[dim + 1 :] != result.shape[:dim] + result.shape[dim + 1 :]:
            yield refused(releases, f"slices only along dimension {dim}, so the others must keep their size")
        if not 0 <= offset <= whole - size:
            message = f"has the range {offset} to {offset + size}, which exceeds the source shape"
            yield left_to("tmem-slice", releases, message)
        if offset % size and (aligned := releases & SLICES_ALIGNED_TO_SIZE.releases):
            yield left_to("tmem-slice", aligned, f"has an offset inside a tile of {size} columns")
