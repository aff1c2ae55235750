"""Tensor maps and the copies that use them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from math import prod

import numpy as np
from xdsl.ir import Attribute, SSAValue

from tritonlite.dialects import tt, ttng
from tritonlite.dialects.enums import DescriptorReduceKind, PaddingOption
from tritonlite.dialects.events import Engine
from tritonlite.dialects.tt.descriptors import AcquireTensormapOp, CreateTensormapOp, ReinterpretPointerOp
from tritonlite.dialects.types import element_of, encoding_of, shape_of
from tritonlite.execute.barriers import barriers_of, conclude, write_with_barrier
from tritonlite.execute.descriptors import Descriptor
from tritonlite.execute.errors import Unsupported
from tritonlite.execute.faults import Fault, FaultKind, Halt
from tritonlite.execute.global_races.detector import WitnessedAccess
from tritonlite.execute.global_races.shadow import Use
from tritonlite.execute.interpreter import executes
from tritonlite.execute.ir_types import dtype_of
from tritonlite.execute.local_memory import View
from tritonlite.execute.numerics import Array, DType, is_float, round_to_tf32
from tritonlite.execute.ops.cluster import reached_in
from tritonlite.execute.ops.global_access import UPDATES, update_atomically
from tritonlite.execute.ops.views import first_byte
from tritonlite.execute.ops.witnesses import by_copy_engine, by_unknown_warps
from tritonlite.execute.state import Partition, Runtime
from tritonlite.execute.values import Value, selected
from tritonlite.hardware.tma import SHARED_ALIGNMENT_BYTES, SWIZZLE_MODES
from tritonlite.layout.encodings import Encoding, NvmmaShared, Shape
from tritonlite.layout.shared import SWIZZLE_ROWS
from tritonlite.layout.tma import swizzle_misfit, tma_box
from tritonlite.release.execution import FP4_COORDINATES_COUNT_NIBBLES
from tritonlite.release.spelling import STORE_WAIT_CHOOSES
from tritonlite.sync.routes import replicating_bits, signalled_cta
from tritonlite.syntax.rules import int_of, is_set
from tritonlite.syntax.source import release_of, supports
from tritonlite.wording import extents

_SWIZZLE_PERIOD = 1024
_MULTICAST_MASK_BITS = 16
_Gather = ttng.AsyncTMAGatherOp | ttng.AsyncTMAScatterOp | tt.DescriptorGatherOp | tt.DescriptorScatterOp
_Async = ttng.AsyncTMACopyGlobalToLocalOp | ttng.AsyncTMACopyLocalToGlobalOp | ttng.AsyncTMAReduceOp
TileCopy = _Gather | _Async | tt.DescriptorLoadOp | tt.DescriptorStoreOp | tt.DescriptorReduceOp


def is_fp4_padded(encoding: Encoding | None) -> bool:
    return isinstance(encoding, NvmmaShared) and encoding.fp4_padded


def with_layout(descriptor: Descriptor, type: Attribute) -> Descriptor:
    """The box and the swizzle that a launch derives from a descriptor's type."""
    encoding, shape = encoding_of(type), shape_of(type)
    if not isinstance(encoding, NvmmaShared):
        return descriptor
    # A gather's descriptor has one row, which is too few for a tile but right for its box.
    rows = shape[0] if encoding.transposed or len(shape) == 1 else SWIZZLE_ROWS * shape[0]
    if swizzle_misfit(encoding, (rows, *shape[1:])):
        return descriptor
    return replace(descriptor, swizzle_bytes=encoding.swizzle_bytes, box=tma_box(encoding, shape).box)


@executes(tt.MakeTensorDescOp)
def make_descriptor(op: tt.MakeTensorDescOp, partition: Partition) -> Descriptor:
    size = dtype_of(op.result.type).itemsize
    shape = tuple(map(partition.integer, op.shape))
    strides = tuple(partition.integer(stride) * size for stride in op.strides[:-1])
    fills_nan = int_of(op.padding) == PaddingOption.NAN
    return Descriptor(partition.integer(op.base), shape, strides, fills_nan, made_by=op)


@executes(ttng.TensormapCreateOp, tt.ExperimentalTensormapCreateOp)
def create_tensor_map(op: CreateTensormapOp, partition: Partition) -> None:
    def outermost_first(names: Sequence[SSAValue]) -> Shape:
        return tuple(map(partition.integer, reversed(names)))

    if (
        int_of(op.interleave_layout)
        or set(outermost_first(op.element_stride)) != {1}
        or int_of(op.swizzle_mode) > 3
    ):
        raise Unsupported("a tensor map that interleaves or skips elements")
    partition.use_tensor_map(op, Engine.THREADS, partition.actors[0].issue())
    partition.program.tensor_maps[partition.integer(op.desc_ptr)] = Descriptor(
        partition.integer(op.global_address),
        outermost_first(op.global_dim),
        outermost_first(op.global_stride),
        bool(int_of(op.fill_mode)),
        SWIZZLE_MODES[int_of(op.swizzle_mode)],
        outermost_first(op.box_dim),
        op,
    )


@executes(ttng.TensormapFenceproxyAcquireOp, tt.ExperimentalTensormapFenceproxyAcquireOp)
def acquire_tensor_map(op: AcquireTensormapOp, partition: Partition) -> None:
    if isinstance(address := partition.bindings[op.desc_ptr], Value):
        partition.program.tensor_map_uses.acquire(int(address))


@executes(ttng.ReinterpretTensorDescOp, tt.ReinterpretTensorDescOp, ttng.TensorDescToTMAPtrOp)
def same_tensor_map(
    op: ReinterpretPointerOp | ttng.TensorDescToTMAPtrOp, partition: Partition
) -> list[Runtime]:
    """The map is looked up when a copy uses it, as it may be rewritten until then."""
    return partition.passed_on(op.operands)


def _descriptor(op: TileCopy, partition: Partition) -> Descriptor:
    found = partition.bindings[op.desc]
    if isinstance(found, Value):
        found = partition.program.tensor_maps.get(partition.integer(op.desc))
    if not isinstance(found, Descriptor):
        raise Halt(
            Fault(FaultKind.UNINITIALISED, op, f"{op.name} uses a tensor map that nothing has written")
        )
    return found


def tile_indices(
    op: TileCopy, partition: Partition, shape: Shape, padded: bool
) -> tuple[Descriptor, list[Array]]:
    """The tensor that a copy addresses, and the indices of its tile along each dimension."""
    descriptor = _descriptor(op, partition)
    if isinstance(op, _Gather):
        rows = partition.value(op.x_offsets)
        partition.log.observe(op, rows.taint, "is used as an address")
        leading, start, block = [rows.data], partition.integer(op.y_offset), shape
    elif descriptor.pixel_box and isinstance(op, ttng.AsyncTMACopyGlobalToLocalOp):
        *starts, start = map(partition.integer, op.coord)
        offsets = [0, *(partition.integer(offset) & 0xFFFF for offset in op.offsets)]
        if not len(starts) == len(offsets) == len(descriptor.shape) - 1:
            raise Unsupported("an im2col copy whose coordinates or offsets do not fit its tensor's rank")
        pixels = descriptor.pixel_box.walk(descriptor.shape, starts, shape[0])
        leading, block = list(pixels + np.array(offsets)[:, None]), (1,) * (len(starts) - 1) + shape
    else:
        *starts, start = map(partition.integer, op.coord if isinstance(op, _Async) else op.indices)
        block = ((1,) * len(starts) + shape)[-len(starts) - 1 :]
        leading = [first + np.arange(size) for first, size in zip(starts, block)]
    if padded:
        start //= 2 if supports(op, FP4_COORDINATES_COUNT_NIBBLES) else 1
        if isinstance(descriptor.made_by, CreateTensormapOp):
            descriptor = replace(descriptor, shape=(*descriptor.shape[:-1], descriptor.shape[-1] // 2))
    if len(descriptor.shape) != len(block) or prod(block) != prod(shape):
        message = (
            f"{op.name} copies a {extents(shape)} tile with a tensor map of rank {len(descriptor.shape)}"
        )
        raise Halt(Fault(FaultKind.BOX_MISMATCH, op, message, descriptor.made_by, "the map is made here"))
    return descriptor, [*leading, start + np.arange(block[-1])]


def _tile(
    op: TileCopy, partition: Partition, shape: Shape, dtype: DType, encoding: Encoding | None = None
) -> tuple[Array, Array]:
    """The global address of each element of the tile, and whether it lies inside the tensor."""
    descriptor, indices = tile_indices(op, partition, shape, is_fp4_padded(encoding))
    addresses, inside = descriptor.addresses(indices, dtype.itemsize)
    return addresses.reshape(shape), inside.reshape(shape)


def _load(
    op: TileCopy,
    partition: Partition,
    shape: Shape,
    dtype: DType,
    by: WitnessedAccess | None,
    encoding: Encoding | None = None,
) -> Value:
    addresses, inside = _tile(op, partition, shape, dtype, encoding)
    loaded = partition.program.memory.load(op, addresses, dtype, inside, by=by)
    descriptor = _descriptor(op, partition)
    if descriptor.rounds_to_tf32:
        loaded = Value(round_to_tf32(loaded.data), loaded.taint)
    if descriptor.fills_nan and is_float(dtype):
        return selected(Value(inside), loaded, Value(np.array(np.nan, dtype)))
    return loaded


def _store(op: TileCopy, partition: Partition, value: Value, view: View | None = None) -> None:
    """`view` is where an asynchronous copy took the tile from."""
    encoding = view and view.window.tiling.encoding
    addresses, inside = _tile(op, partition, value.data.shape, value.data.dtype, encoding)
    name = DescriptorReduceKind(int_of(op.properties.get("kind") or op.properties.get("reduce_kind"))).name
    use = Use.STORE if name == "NONE" else Use.UPDATE
    by = by_copy_engine(op, partition, use, view) if view else by_unknown_warps(op, partition, use)
    if use is Use.STORE:
        partition.program.memory.store(op, addresses, value, inside, by=by)
        return
    unsigned = not is_float(value.data.dtype) and not str(element_of(op.desc.type)).startswith("si")
    if unsigned and name in ("MIN", "MAX"):
        name = f"U{name}"
    update_atomically(op, partition, addresses, inside, UPDATES[name], value, by=by)


def _as_tma_sees(op: TileCopy, partition: Partition, view: View) -> View:
    """The copy engine knows nothing of the buffer's type: it takes the swizzle and the box from the map."""
    view.require_inside(op)
    descriptor, window = _descriptor(op, partition), view.window
    encoding = window.tiling.encoding
    start = first_byte(view, partition.program.ctas)
    if view.base % SHARED_ALIGNMENT_BYTES or (
        start % SHARED_ALIGNMENT_BYTES and not getattr(encoding, "swizzle_bytes", 1)
    ):
        message = (
            f"{op.name} starts at byte {start} of its buffer, "
            f"which is not a multiple of {SHARED_ALIGNMENT_BYTES}"
        )
        partition.log.report(Fault(FaultKind.MISALIGNED, op, message, view.buffer.op, "the buffer"))
    if not isinstance(encoding, NvmmaShared) or descriptor.box is None or descriptor.swizzle_bytes is None:
        return view
    if swizzle_misfit(encoding, window.shape):
        return view
    box = tma_box(encoding, window.shape, gather=isinstance(op, _Gather)).box
    if box != descriptor.box[-len(box) :]:
        message = f"{op.name} sends {extents(box)} boxes, but its tensor map's are {extents(descriptor.box)}"
        partition.log.report(
            Fault(FaultKind.BOX_MISMATCH, op, message, descriptor.made_by, "the map is made here")
        )
    phase = view.base % _SWIZZLE_PERIOD // SHARED_ALIGNMENT_BYTES * SHARED_ALIGNMENT_BYTES
    if descriptor.swizzle_bytes == encoding.swizzle_bytes and not phase:
        return view
    return replace(view, window=replace(window, tma=(descriptor.swizzle_bytes, phase)))


@executes(ttng.AsyncTMACopyGlobalToLocalOp, ttng.AsyncTMAGatherOp)
def copy_to_shared(op: ttng.AnyTMALoad, partition: Partition) -> None:
    if not partition.holds(op.pred):
        return
    view = _as_tma_sees(op, partition, partition.view(op.dst))
    if not (places := _destinations(op, partition, view, partition.view(op.barrier))):
        return
    # It reads once for all, and is done when its own CTA or else the first has the tile.
    _, signal = min(places, key=lambda place: place[1].buffer.rank != partition.program.rank)
    ends = [barrier.phase_end() for barrier in barriers_of(op, signal, partition)]
    by = by_copy_engine(op, partition, Use.LOAD, view, ends)
    tile = _load(op, partition, view.window.shape, view.dtype, by, view.window.tiling.encoding)
    multicast_bits = replicating_bits(op.dst) if is_set(op.multicast) else 0
    for target, barrier in places:
        write_with_barrier(op, partition, target, tile, barrier, multicast_bits=multicast_bits)


def _destinations(
    op: ttng.AnyTMALoad, partition: Partition, view: View, barrier: View
) -> list[tuple[View, View]]:
    """Each buffer that gets the tile, and its barrier. In a pair, that is on the given barrier's side."""
    if not isinstance(op, ttng.AsyncTMACopyGlobalToLocalOp) or op.multicast_targets is None:
        return [(view, barrier)]
    mask = partition.integer(op.multicast_targets)
    return [
        (
            reached_in(op, partition, view, rank),
            reached_in(op, partition, barrier, signalled_cta(op, rank, barrier.buffer.rank)),
        )
        for rank in range(_MULTICAST_MASK_BITS)
        if mask >> rank & 1
    ]


@executes(ttng.AsyncTMACopyLocalToGlobalOp, ttng.AsyncTMAReduceOp, ttng.AsyncTMAScatterOp)
def copy_to_global(op: ttng.AnyTMAStore, partition: Partition) -> Value:
    view = _as_tma_sees(op, partition, partition.view(op.src))
    tile = partition.issue(op, Engine.TMA_STORE).read(view)
    conclude(op, partition)
    _store(op, partition, tile, view)
    # fbtriton's token, which names the store by its place in the queue.
    return Value(np.array(partition.last_issued(Engine.TMA_STORE).time))


@executes(ttng.TMAStoreWaitOp)
def wait_for_stores(op: ttng.TMAStoreWaitOp, partition: Partition) -> None:
    conclude(op, partition)
    if release_of(op).has(STORE_WAIT_CHOOSES) and not is_set(op.read_only):
        partition.wait_for_landing(int_of(op.pendings))


@executes(tt.DescriptorLoadOp, tt.DescriptorGatherOp)
def load_tile(op: tt.DescriptorLoadOp | tt.DescriptorGatherOp, partition: Partition) -> Value:
    return _load(
        op,
        partition,
        shape_of(op.result.type),
        dtype_of(op.result.type),
        by_unknown_warps(op, partition, Use.LOAD),
    )


@executes(tt.DescriptorStoreOp, tt.DescriptorReduceOp, tt.DescriptorScatterOp)
def store_tile(
    op: tt.DescriptorStoreOp | tt.DescriptorReduceOp | tt.DescriptorScatterOp, partition: Partition
) -> None:
    _store(op, partition, partition.value(op.src))
