"""Slices of tensor memory, tcgen05 dots and copies."""

from __future__ import annotations

from dataclasses import replace as changed
from math import prod

from xdsl.dialects.builtin import i1, i64

from tritonlite.analysis.tmem.slices import slice_of
from tritonlite.dialects import arith, ttg, ttng
from tritonlite.dialects.rules.layouts import layout_of
from tritonlite.dialects.types import MemDescType, encoding_of, memdesc
from tritonlite.ir.target import cluster_size
from tritonlite.layout.encodings import SharedLinear, SwizzledShared, TensorMemory, TensorMemoryScales
from tritonlite.layout.gf2 import powers_below
from tritonlite.layout.linear import OFFSET
from tritonlite.passes.editing import (
    Builder,
    insert_after,
    op_after,
    set_operands,
    set_properties,
)
from tritonlite.passes.raw import reinterpret
from tritonlite.passes.respell.move import Move
from tritonlite.release import spelling
from tritonlite.release.synchronization import MMA_WAITS_PRECEDE_DUMP
from tritonlite.release.tmem import SLICES_ANY_DIMENSION
from tritonlite.syntax.op import schema_of


def respell_slices(move: Move) -> None:
    """A slice keeps its source's encoding from 3.8 on. Before that, its blockN is at most its width."""
    views = move.ops(ttng.TMEMSubSliceOp, ttg.MemDescIndexOp)
    for op in (op for op in views if memdesc(op.src).in_tmem):
        source, result = memdesc(op.src), memdesc(op.result)
        if isinstance(op, ttg.MemDescIndexOp):
            move.retype(op.result, result.changed(encoding=source.encoding))
        elif _respell_dimension(move, op):
            move.retype(op.result, source.changed(shape=result.shape, mutable=result.mutable))
            taken = slice_of(op)
            if why := taken.refusal(move.target) or taken.misplacement(move.target):
                move.refuse(op, why)
    if not move.has(spelling.TMEM_SLICE_KEEPS_ENCODING):
        for op in views:
            result, encoding = memdesc(op.result), encoding_of(op.src.type)
            if isinstance(encoding, TensorMemory):
                width = result.shape[-1] if isinstance(op, ttng.TMEMSubSliceOp) else encoding.block_n
                narrowed = changed(encoding, block_n=min(encoding.block_n, width))
                move.retype(op.result, result.changed(encoding=narrowed))


def _respell_dimension(move: Move, op: ttng.TMEMSubSliceOp) -> bool:
    last = len(memdesc(op.src).shape) - 1
    dim = op.dimension(move.surely_had(SLICES_ANY_DIMENSION))
    op.properties.pop("dim", None)
    if not move.has(SLICES_ANY_DIMENSION) and dim != last:
        move.refuse(op, "it slices only columns")
        return False
    if move.has(SLICES_ANY_DIMENSION) and dim != 1:
        set_properties(op, dim=dim)
    return True


def copy_shared_scales(move: Move) -> None:
    """Up to 3.4, Triton moves a dot's scales to tensor memory when it compiles the text."""
    if not move.may_gain(MMA_WAITS_PRECEDE_DUMP):
        return
    for op in move.ops(ttng.TCGen5MMAScaledOp):
        for name, scale, rows in zip(("a_scale", "b_scale"), (op.a_scale, op.b_scale), memdesc(op.d).shape):
            source = memdesc(scale)
            if source.in_tmem:
                continue
            if len(source.shape) < 3 or cluster_size(op) > 1 or prod(source.shape) % rows:
                move.refuse(
                    op, "it takes scales only from tensor memory, and these are not blocks to copy there"
                )
                break
            type = MemDescType.of(
                (rows, prod(source.shape) // rows), source.element_type, TensorMemoryScales()
            )
            held = Builder(op).make(ttng.TMEMAllocOp, result=type)
            Builder(op).op(ttng.TMEMCopyOp, src=scale, dst=held)
            set_operands(op, **{name: held})
    move.changed()


def wait_for_synchronous_dots(move: Move) -> None:
    """Up to 3.4, Triton adds the wait of a dot that has no barrier when it compiles the text."""
    if not move.may_gain(MMA_WAITS_PRECEDE_DUMP):
        return
    for op in move.ops(ttng.TCGen5MMAOp, ttng.TCGen5MMAScaledOp):
        if op.barriers or op.is_async is not None:
            continue
        ctas, is_wide = cluster_size(op), move.has(spelling.CLUSTER_WIDE_MBARRIERS)
        cga = tuple((is_wide << bit,) for bit in range(ctas.bit_length() - 1))
        type = MemDescType.of((ctas if is_wide else 1,), i64, SwizzledShared(1, 1, 1, (0,), cga=cga))
        before, after = Builder(op), Builder(op_after(op), op)
        barrier, phase = before.make(ttg.LocalAllocOp, result=type), before.constant(0)
        before.op(ttng.InitBarrierOp, alloc=barrier, count=1)
        set_operands(op, barriers=barrier)
        after.op(ttng.WaitBarrierOp, alloc=barrier, phase=phase, pred=op.pred)
        after.op(ttng.InvalBarrierOp, alloc=barrier)
    move.changed()


def respell_dots(move: Move) -> None:
    for op in move.ops(ttng.TCGen5MMAOp, ttng.TCGen5MMAScaledOp):
        # Before the flag, a dot is asynchronous if it has a barrier.
        if not move.has(spelling.ASYNC_MMA_FLAG):
            set_properties(op, is_async=None)
        elif op.barriers:
            set_properties(op, is_async=True)
        if move.has(spelling.MMA_TOKENS) and op.barriers and not op.barrier_preds:
            always = Builder(op).constant(1, i1)
            set_operands(op, barrier_preds=[always] * len(op.barriers))
        elif not move.has(spelling.MMA_TOKENS) and len(op.barriers) > 1:
            move.refuse(op, "a dot there signals at most one barrier")
        elif not move.has(spelling.MMA_TOKENS) and all(
            pred is op.pred or arith.constant_value(pred) == 1 for pred in op.barrier_preds
        ):
            set_operands(op, barrier_preds=[])
    move.changed()


def respell_copies(move: Move) -> None:
    for op in move.ops(ttng.TMEMCopyOp):
        source, destination = memdesc(op.src), memdesc(op.dst)
        if (
            op.barrier is not None
            and move.target not in schema_of(ttng.TMEMCopyOp).available.fields["barrier"]
        ):
            insert_after(op, ttng.TCGen5CommitOp.make(op, barrier=op.barrier))
            op.operands = op.operands[:2]
        is_scales = isinstance(encoding_of(destination), TensorMemoryScales)
        if is_scales and source.shape != destination.shape and move.has(spelling.SCALES_COPIED_BY_LAYOUT):
            view = _scale_blocks(source, destination)
            if view is None and not move.may_have_had(spelling.SCALES_COPIED_BY_LAYOUT):
                move.refuse(op, "its source is not a row-major array of 128x4 blocks of scales")
            elif view is not None:
                set_operands(op, src=reinterpret(op, op.src, view))
    move.changed()


def _scale_blocks(source: MemDescType, destination: MemDescType) -> MemDescType | None:
    """The 2D view of what older releases take as 512-byte blocks, those along K first.

    A block holds 32 groups of 16 bytes: four scales along K, for each of four rows that lie 32 apart.
    """
    layout, (rows, columns) = layout_of(source), destination.shape[-2:]
    size = prod(source.shape)
    if layout is None or len(source.shape) < 3 or rows < 128 or columns < 4 or size != rows * columns:
        return None
    if layout.reshape((prod(layout.shape),)).images(OFFSET) != tuple(powers_below(size)):
        return None
    offset = (
        *((0, step) for step in (1, 2)),
        *((step, 0) for step in (32, 64, 1, 2, 4, 8, 16)),
        *((0, 4 * step) for step in powers_below(columns // 4)),
        *((128 * step, 0) for step in powers_below(rows // 128)),
    )
    shape = rows, columns
    return source.changed(shape=shape, alloc_shape=shape, encoding=SharedLinear(offset, alignment=128))
