"""Encodings that releases write differently, and shape ops on whose encodings they disagree."""

from __future__ import annotations

from dataclasses import replace
from typing import cast

from xdsl.ir import Attribute, Operation

from tritonlite.dialects import tt, ttg
from tritonlite.dialects.inference import in_registers
from tritonlite.dialects.rules.layouts import layout_of
from tritonlite.dialects.types import (
    DescriptorType,
    MemDescType,
    bits_of,
    encoding_of,
    shape_of,
)
from tritonlite.ir.target import cluster_size
from tritonlite.layout.build import linear_layout
from tritonlite.layout.distributed import as_encoding
from tritonlite.layout.encodings import Encoding, NvmmaShared, SwizzledShared, TensorMemory, TmemEncoding
from tritonlite.layout.linear import REGISTER
from tritonlite.layout.queries import rank_of
from tritonlite.passes.editing import Builder, insert_after
from tritonlite.passes.respell.move import Move
from tritonlite.release import spelling


def respell_encodings(move: Move) -> None:
    cta_bits = max(map(cluster_size, move.ops(tt.FuncOp)), default=1).bit_length() - 1

    def buffer(type: MemDescType) -> MemDescType:
        if (encoding := encoding_of(type)) is None:
            return type
        # Older releases keep the slots of a multi-buffer in the alloc shape of one slot.
        whole = (
            type.alloc_shape[-len(type.shape) :]
            if move.has(spelling.KEEPS_ALLOC_SHAPES)
            else type.alloc_shape
        )
        return type.changed(encoding=_respelt(move, encoding, bits_of(type), cta_bits), alloc_shape=whole)

    def descriptor(type: DescriptorType) -> DescriptorType:
        if (encoding := encoding_of(type)) is None:
            return type
        return type.of(type.shape, type.element_type, _respelt(move, encoding, bits_of(type), cta_bits))

    move.map_types(buffer)
    move.map_types(descriptor, DescriptorType)


def _respelt(move: Move, encoding: Encoding, bits: int, cta_bits: int) -> Encoding:
    if isinstance(encoding, NvmmaShared) and rank_of(encoding) == 1:
        encoding = replace(encoding, transposed=not move.has(spelling.UNTRANSPOSED_1D_TILES))
    if isinstance(encoding, TensorMemory):
        stride = encoding.stride(bits)
        fills_column = move.has(spelling.TMEM_UNPACKED) and stride * bits == 32
        encoding = replace(encoding, unpacked=fills_column, col_stride=1 if fills_column else stride)
    if isinstance(encoding, TmemEncoding) and not move.has(spelling.TMEM_CGA_LAYOUT):
        while encoding.cga and not any(encoding.cga[-1]):
            encoding = replace(encoding, cga=encoding.cga[:-1])
    elif isinstance(encoding, TmemEncoding | NvmmaShared | SwizzledShared) and move.has(spelling.CGA_LAYOUT):
        # The CTAs that an encoding does not mention hold copies.
        copies = ((0,) * rank_of(encoding),) * (cta_bits - len(encoding.cga))
        encoding = replace(encoding, cga=encoding.cga + copies)
    return encoding


def convert_for_shape_ops(move: Move) -> None:
    """Where the target's op cannot change the layout as it goes, a conversion in front of it does."""
    for op in move.ops(tt.BroadcastOp):
        encoding = encoding_of(op.result.type)
        if (
            encoding
            and encoding != encoding_of(op.src.type)
            and not move.has(spelling.BROADCAST_CHANGES_ENCODING)
        ):
            _convert_source(move, op, encoding)
    for op in move.ops(tt.ReshapeOp) if not move.has(spelling.REORDERING_RESHAPE_IS_FREE) else ():
        source, result = layout_of(op.src.type), layout_of(op.result.type)
        if op.allow_reorder is None or source is None or result is None:
            continue
        if source.free_variable_masks() != result.free_variable_masks():
            _convert_source(move, op, as_encoding(result.reshape(source.shape)))


def drop_register_copies(move: Move) -> None:
    """Older releases keep the surplus registers of a layout that is larger than its tensor, as copies.

    A shape op must then have as many copies on both sides. Where it has not, it gets layouts with none.
    """
    if not move.may_gain(spelling.KEEPS_REGISTER_COPIES):
        return
    for op in move.ops(tt.ReshapeOp, tt.TransOp, tt.JoinOp, tt.SplitOp):
        source, result = layout_of(op.operands[0].type), layout_of(op.results[0].type)
        if source and result and _copies(op.operands[0].type) != _copies(op.results[0].type):
            if "allow_reorder" in op.properties:
                continue
            _convert_source(move, op, as_encoding(source))
            for value in op.results:
                converted = insert_after(op, ttg.ConvertLayoutOp.make(op, src=value, result=value.type))
                value.replace_uses_with_if(
                    converted.result, lambda use, new=converted: use.operation is not new
                )
                move.retype(value, in_registers(value.type, as_encoding(result)))


def _copies(type: Attribute) -> int:
    layout = linear_layout(cast(Encoding, encoding_of(type)), shape_of(type), keep_copies=True)
    return layout.images(REGISTER).count(0)


def _convert_source(move: Move, op: Operation, encoding: Encoding) -> None:
    for index, source in enumerate(op.operands):
        op.operands[index] = Builder(op).make(ttg.ConvertLayoutOp, src=source, encoding=encoding)
    move.changed()
