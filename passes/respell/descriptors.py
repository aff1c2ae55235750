"""TMA descriptors, which 3.3 passes to its copies as plain pointers."""

from __future__ import annotations

from xdsl.dialects.builtin import i8, i32
from xdsl.ir import Attribute, Operation

from tritonlite.diagnostics import error, inherit_location, warning
from tritonlite.dialects import arith, tt, ttng
from tritonlite.dialects.ttng.tma import TMAOp
from tritonlite.dialects.types import (
    DescriptorType,
    PointerType,
    TensorDescType,
    bits_of,
    element_of,
    encoding_of,
    shape_of,
)
from tritonlite.layout.encodings import NvmmaShared
from tritonlite.passes.editing import Builder, erase_dead, replace, set_operands, set_properties, swap_operand
from tritonlite.passes.inline_asm import InlineAsm
from tritonlite.passes.respell.move import Move
from tritonlite.release import describe, spelling
from tritonlite.release.execution import FP4_COORDINATES_COUNT_NIBBLES
from tritonlite.syntax.rules import int_of

_OLDER_AND_NEWER: tuple[tuple[type[Operation], type[Operation]], ...] = (
    (tt.ExperimentalTensormapCreateOp, ttng.TensormapCreateOp),
    (tt.ExperimentalTensormapFenceproxyAcquireOp, ttng.TensormapFenceproxyAcquireOp),
    (tt.ReinterpretTensorDescOp, ttng.ReinterpretTensorDescOp),
)
_WIDEST_SWIZZLE = 128


def respell_descriptors(move: Move) -> None:
    as_pointers = move.has(spelling.DESCRIPTOR_IS_POINTER)
    for pair in _OLDER_AND_NEWER:
        old, new = pair[::-1] if as_pointers else pair
        for op in move.ops(old):
            renamed = new.create(
                operands=op.operands,
                result_types=op.result_types,
                properties=op.properties,
                attributes=op.attributes,
            )
            inherit_location(renamed, op)
            replace(op, renamed)
    move.changed()
    if as_pointers:
        _to_pointers(move)
    else:
        _from_pointers(move)
    move.changed()


def _follows_layout(tile: Attribute) -> bool:
    """Whether 3.3, which cuts each row into 128-byte pieces, copies the tile as its layout says."""
    encoding, shape = encoding_of(tile), shape_of(tile)
    row_bytes = shape[-1] * bits_of(tile) // 8
    return (
        isinstance(encoding, NvmmaShared)
        and len(shape) == 2
        and not (encoding.transposed or encoding.fp4_padded or encoding.cga)
        and encoding.swizzle_bytes == min(row_bytes, _WIDEST_SWIZZLE)
    )


def _refuse_other_boxes(move: Move, op: TMAOp) -> bool:
    if not (follows := _follows_layout(op.tile.type)):
        move.refuse(op, "Triton 3.3 and later releases cut this tile into different boxes")
    return not follows


def _from_pointers(move: Move) -> None:
    for op in move.ops(TMAOp):
        pointer = op.descriptor
        if not isinstance(pointer.type, PointerType) or _refuse_other_boxes(move, op):
            continue
        tile = op.tile.type
        if isinstance(pointer.owner, ttng.TensorDescToTMAPtrOp):
            made_by = pointer.owner.desc.owner
            if not isinstance(made_by, ttng.ReinterpretTensorDescOp):
                move.refuse(op, "its descriptor's type would need the layout of its tile")
                continue
            pointer = made_by.raw_desc
        by_rows = isinstance(op, ttng.AsyncTMAGatherOp | ttng.AsyncTMAScatterOp)
        block = (1, shape_of(tile)[-1]) if by_rows else shape_of(tile)
        described = TensorDescType.of(block, element_of(tile), encoding_of(tile))
        swap_operand(
            op,
            op.descriptor,
            Builder(op).make(ttng.ReinterpretTensorDescOp, raw_desc=pointer, result=described),
        )
    erase_dead(move.ops(ttng.TensorDescToTMAPtrOp))


def _to_pointers(move: Move) -> None:
    for function in move.ops(tt.FuncOp):
        if function.is_public and any(
            isinstance(type, DescriptorType) for type in function.function_type.inputs
        ):
            move.refuse(function, "a kernel there takes no tensor descriptor as an argument")
            return
    for op in move.ops(TMAOp):
        desc = op.descriptor
        if isinstance(desc.type, DescriptorType) and not _refuse_other_boxes(move, op):
            swap_operand(
                op, desc, Builder(op).make(ttng.TensorDescToTMAPtrOp, desc=desc, result=PointerType.to(i8))
            )


def respell_fp4_coordinates(move: Move) -> None:
    """Up to 3.6 the last coordinate of a padded fp4 tile counts 4-bit values. Later it counts bytes."""
    loads = [
        op
        for op in move.ops(ttng.AsyncTMACopyGlobalToLocalOp)
        if getattr(encoding_of(op.dst.type), "fp4_padded", False) and arith.constant_value(op.coord[-1]) != 0
    ]
    if not loads:
        return
    was_nibbles = move.surely_had(FP4_COORDINATES_COUNT_NIBBLES)
    if not was_nibbles and move.may_have_had(FP4_COORDINATES_COUNT_NIBBLES):
        doubt = (
            f"the text fits Triton {describe(move.sources)}, which count fp4 coordinates in different units"
        )
        fix = "say which Triton printed it with --triton-release"
        if len(units := {_steps_by_nibbles(op) for op in loads} - {None}) != 1:
            error(loads[0], f"'{loads[0].name}' cannot be respelt: {doubt}", fix=fix)
            return
        was_nibbles = bool(units.pop())
        warning(
            loads[0],
            f"{doubt}; by their steps, these count {'4-bit values' if was_nibbles else 'bytes'}",
            fix=fix,
        )
    if was_nibbles != move.has(FP4_COORDINATES_COUNT_NIBBLES):
        for op in loads:
            build, kind = Builder(op), arith.ShRSIOp if was_nibbles else arith.ShLIOp
            set_operands(
                op, coord=[*op.coord[:-1], build.make(kind, lhs=op.coord[-1], rhs=build.constant(1))]
            )
        move.changed()


def _steps_by_nibbles(op: ttng.AsyncTMACopyGlobalToLocalOp) -> bool | None:
    """Whether the coordinate steps by one tile only if it counts nibbles, or only if it counts bytes."""
    last, width = op.coord[-1], shape_of(op.dst.type)[-1]
    if isinstance(product := last.owner, arith.MulIOp):
        return {2: True, 2 * width: True, width: False}.get(int(arith.constant_value(product.rhs) or 0))
    return False if arith.constant_value(last) == width else None


def respell_store_waits(move: Move) -> None:
    """Older releases wait only until shared memory has been read, which later ones call `read_only`."""
    for op in move.ops(ttng.TMAStoreWaitOp):
        if move.has(spelling.STORE_WAIT_CHOOSES):
            if not move.may_have_had(spelling.STORE_WAIT_CHOOSES):
                set_properties(op, read_only=True)
        elif op.properties.pop("read_only", None) is None and move.surely_had(spelling.STORE_WAIT_CHOOSES):
            _wait_for_global_memory(op)
            move.changed()


def _wait_for_global_memory(op: ttng.TMAStoreWaitOp) -> None:
    """Before `op`, so that the barrier which Triton puts after that tells every thread."""
    text = f"cp.async.bulk.wait_group {int_of(op.pendings)}; mov.b32 $0, 0;"
    InlineAsm(text, "=r", pure=False).emit(Builder(op), [], [i32])
