"""The rules of TMA copies."""

from __future__ import annotations

from functools import partial

from tritonlite.dialects import ttng
from tritonlite.dialects.rules.barriers import barrier_type
from tritonlite.dialects.rules.base import Flaws, Place, left_to, refused, rule, writable, wrong
from tritonlite.dialects.rules.descriptors import row_access, same_block_element, same_block_size
from tritonlite.dialects.rules.layouts import layout_of
from tritonlite.dialects.ttng.tma import TMAOp
from tritonlite.dialects.types import DescriptorType, TensorDescIm2ColType, encoding_of, memdesc
from tritonlite.layout.encodings import NvmmaShared
from tritonlite.layout.linear import LANE, REGISTER
from tritonlite.layout.queries import cga_of, tensor_map_of
from tritonlite.release import since
from tritonlite.wording import counted

_Load = ttng.AsyncTMACopyGlobalToLocalOp
_Copy = _Load | ttng.AsyncTMACopyLocalToGlobalOp | ttng.AsyncTMAReduceOp


@rule(_Load, ttng.AsyncTMAGatherOp)
def load(op: _Load | ttng.AsyncTMAGatherOp, place: Place) -> Flaws:
    yield from barrier_type(op, op.barrier, place)
    yield from writable(memdesc(op.dst))
    encoding = encoding_of(op.dst.type)
    if op.multicast is not None and encoding is not None and all(map(any, cga_of(encoding))):
        yield refused(since("3.8"), "is a multicast, so its shared layout must broadcast across CTAs")


@rule(_Load, ttng.AsyncTMACopyLocalToGlobalOp, ttng.AsyncTMAReduceOp)
def copy(op: _Copy, place: Place) -> Flaws:
    descriptor, count = op.desc.type, len(op.coord)
    tile = op.tile.type
    offsets = len(op.offsets) if isinstance(op, _Load) else 0
    if isinstance(descriptor, TensorDescIm2ColType):
        if not 3 <= count <= 5:
            yield f"is in IM2COL mode, which takes at least 3D and at most 5D coordinates, not {count}D"
        if offsets != count - 2:
            yield (
                f"is in IM2COL mode, where {count}D coordinates "
                f"require {counted(count - 2, 'offset')}, not {offsets}"
            )
    else:
        if not 1 <= count <= 5:
            yield f"must have between 1 and 5 coordinates, not {count}"
        if isinstance(descriptor, DescriptorType) and count != len(descriptor.shape):
            yield wrong(
                since("3.7"),
                f"has {counted(count, 'coordinate')} for a block of rank {len(descriptor.shape)}",
            )
        if offsets:
            yield "is in TILED mode, which does not support offsets"
    if isinstance(descriptor, DescriptorType):
        for message in (*same_block_element(op, descriptor, tile), *same_block_size(descriptor, tile)):
            yield refused(since("3.7"), str(message))


@rule(ttng.AsyncTMAGatherOp, ttng.AsyncTMAScatterOp)
def rows(op: ttng.AsyncTMAGatherOp | ttng.AsyncTMAScatterOp, place: Place) -> Flaws:
    yield from row_access(op, op.desc.type, op.x_offsets.type, op.tile.type)
    layout = layout_of(op.x_offsets.type)
    if layout is not None and layout.images(REGISTER)[:2] != (1, 2):
        yield refused(since("3.8"), "needs x offsets with at least 4 contiguous elements per thread")
    if layout is not None and any(layout.images(LANE)):
        yield refused(since("3.8"), "needs x offsets that are broadcast across each warp")


@rule(TMAOp)
def shared_layout(op: TMAOp, place: Place) -> Flaws:
    tile, block = encoding_of(op.tile.type), encoding_of(op.descriptor.type)
    if tile is None:
        return
    repairable = partial(left_to, "tma-legalize")
    if not isinstance(tile, NvmmaShared):
        yield repairable(since("3.6"), "moves a tile by TMA, which needs an NVMMA shared layout")
    elif tile.transposed:
        yield repairable(since("3.7"), "moves a tile by TMA, so its layout must not be transposed")
    elif block is None and isinstance(op.descriptor.type, DescriptorType):
        yield repairable(since("3.8"), "needs its TMA descriptor to have the tile's shared layout")
    elif block is not None and tensor_map_of(block) != tensor_map_of(tile):
        yield repairable(since("3.7"), "needs its TMA descriptor's layout to match the shared layout")
