"""The rules of accesses through tensor descriptors, which the TMA ops share."""

from __future__ import annotations

from math import prod

from xdsl.ir import Attribute, Operation

from tritonlite.dialects import tt
from tritonlite.dialects.rules.base import Flaws, Place, refused, rule, show
from tritonlite.dialects.tt.descriptors import CreateTensormapOp
from tritonlite.dialects.types import bits_of, element_of, shape_of, signless_element
from tritonlite.hardware.tma import GATHER_MAX_ELEMENT_BITS, GATHER_MIN_ROW_BYTES, GATHER_MIN_ROWS
from tritonlite.release import until
from tritonlite.syntax.rules import int_of
from tritonlite.wording import counted, extents


def same_block_element(op: Operation, descriptor: Attribute, tile: Attribute) -> Flaws:
    block, element = signless_element(descriptor), element_of(tile)
    if block != element:
        yield (
            f"needs the tensor's element type to match the descriptor block's, {show(op, block)}, "
            f"but it is {show(op, element)}"
        )


def same_block_size(descriptor: Attribute, tile: Attribute) -> Flaws:
    block, shape = shape_of(descriptor), shape_of(tile)
    if prod(block) != prod(shape):
        yield (
            "needs the same number of elements in the descriptor block and the tensor, "
            f"but they are {extents(block)} and {extents(shape)}"
        )


@rule(tt.DescriptorLoadOp, tt.DescriptorStoreOp, tt.DescriptorReduceOp)
def tile_access(
    op: tt.DescriptorLoadOp | tt.DescriptorStoreOp | tt.DescriptorReduceOp, place: Place
) -> Flaws:
    tile = op.result.type if isinstance(op, tt.DescriptorLoadOp) else op.src.type
    yield from same_block_element(op, op.desc.type, tile)
    yield from same_block_size(op.desc.type, tile)
    block, shape = shape_of(op.desc.type), shape_of(tile)
    if block[-len(shape) :] != shape:
        yield refused(until("3.6"), f"may drop only leading 1s of the block {extents(block)}")


def row_access(op: Operation, descriptor: Attribute, offsets: Attribute, tile: Attribute) -> Flaws:
    """A gather or a scatter. In 3.3 the descriptor is a pointer, and says nothing of its block."""
    block, rows, shape = shape_of(descriptor), shape_of(offsets), shape_of(tile)
    if block and len(block) != 2:
        yield f"gathers or scatters rows, so its descriptor block must be a 2D tensor, not {extents(block)}"
    if block and block[0] != 1:
        yield f"gathers or scatters rows, so its descriptor block must have exactly 1 row, not {block[0]}"
    if len(rows) != 1:
        yield f"takes one offset per row, so its x offsets must be a 1D tensor, not {extents(rows)}"
    if len(shape) != 2:
        yield f"moves rows, so its result must be a 2D tensor, not {extents(shape)}"
    if shape[0] < GATHER_MIN_ROWS:
        yield f"must move at least {GATHER_MIN_ROWS} rows, not {shape[0]}"
    if (bits := bits_of(tile)) > GATHER_MAX_ELEMENT_BITS:
        yield f"moves elements of at most {GATHER_MAX_ELEMENT_BITS} bits, not {bits}"
    if shape[1] * bits < (least := 8 * GATHER_MIN_ROW_BYTES):
        yield f"must move at least {least // bits} columns of {show(op, element_of(tile))}, not {shape[1]}"
    if shape[0] != rows[0]:
        yield f"needs a result tensor with as many rows as indices ({rows[0]}), not {shape[0]}"
    if block:
        if shape[1] != block[1]:
            yield f"needs the number of columns to match the block's ({block[1]}), but it is {shape[1]}"
        yield from same_block_element(op, descriptor, tile)


@rule(tt.DescriptorGatherOp, tt.DescriptorScatterOp)
def gather_or_scatter(op: tt.DescriptorGatherOp | tt.DescriptorScatterOp, place: Place) -> Flaws:
    tile = op.result.type if isinstance(op, tt.DescriptorGatherOp) else op.src.type
    yield from row_access(op, op.desc.type, op.x_offsets.type, tile)


@rule(tt.MakeTensorDescOp)
def make_descriptor(op: tt.MakeTensorDescOp, place: Place) -> Flaws:
    if len(op.shape) != len(op.strides):
        yield f"has {counted(len(op.shape), 'size')} but {counted(len(op.strides), 'stride')}"


@rule(CreateTensormapOp)
def create_tensormap(op: CreateTensormapOp, place: Place) -> Flaws:
    for key, most in ("elem_type", 15), ("interleave_layout", 2), ("swizzle_mode", 3), ("fill_mode", 1):
        if not 0 <= (given := int_of(op.properties[key])) <= most:
            yield f"needs 0 to {most} as its attribute '{key}', not {given}"
    rank = len(op.box_dim)
    for name, values, wanted in (
        ("global dim", op.global_dim, rank),
        ("global stride", op.global_stride, rank - 1),
        ("element stride", op.element_stride, rank),
    ):
        if len(values) != wanted:
            yield (
                f"has a rank mismatch: a box of rank {rank} needs {counted(wanted, name)}, not {len(values)}"
            )
