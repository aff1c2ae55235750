"""Blackwell's asynchronous products and copies into tensor memory."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from math import prod

import numpy as np
from xdsl.ir import Operation, SSAValue

from tritonlite.dialects import ttng
from tritonlite.dialects.events import Engine, Wait
from tritonlite.execute.addressing import Window
from tritonlite.execute.barriers import conclude
from tritonlite.execute.errors import Unsupported
from tritonlite.execute.interpreter import executes
from tritonlite.execute.local_memory import LocalAccess, View
from tritonlite.execute.numerics import as_unsigned
from tritonlite.execute.ops.cluster import mapped_to
from tritonlite.execute.ops.dots import decoded, scaled_product, tensor_core_product
from tritonlite.execute.state import Partition
from tritonlite.execute.values import Value, combined
from tritonlite.layout.encodings import Shape, TensorMemoryScales
from tritonlite.sync.clocks import meet
from tritonlite.sync.routes import route_of, works_in_pairs
from tritonlite.syntax.rules import is_set

_SCALE_BLOCK = (32, 4, 4)
"""128 rows of four scales, as tcgen05.cp takes them: row modulo 32, then row over 32, then K."""


def _served(op: Operation, partition: Partition) -> Sequence[int | None]:
    """Where each CTA is a program, the ranks of the pair on whose memory an op works. None is its own."""
    rank = partition.program.rank
    if not partition.program.peers or not works_in_pairs(op):
        return [None]
    route = route_of(op, rank, len(partition.program.peers.programs))
    return route.writes if route else []


def _view_in(op: Operation, partition: Partition, name: SSAValue, rank: int | None) -> View:
    view = partition.view(name)
    return view if rank is None else mapped_to(op, partition, view, rank)


def _scales_by_row(blocks: Value, rows: int) -> Value:
    """Scales in shared memory are in blocks, unless their type already says where each one is."""
    if blocks.data.ndim == 2 and len(blocks.data) == rows:
        return blocks
    tall = -(-rows // (_SCALE_BLOCK[0] * _SCALE_BLOCK[1]))
    if blocks.data.size % (tall * prod(_SCALE_BLOCK)):
        raise Unsupported("scales in shared memory that are not whole blocks of 128 by 4")
    by_row = blocks.moved(lambda array: array.reshape(tall, -1, *_SCALE_BLOCK).transpose(0, 3, 2, 1, 4))
    return by_row.moved(lambda array: array.reshape(128 * tall, -1)[:rows])


def _with_rows(scales: View, rows: int) -> View:
    """fbtriton may type scales in tensor memory as 128 rows, when their bytes are those of more."""
    tiling, (height, width) = scales.window.tiling, scales.window.shape[-2:]
    if not isinstance(tiling.encoding, TensorMemoryScales) or height >= rows or height * width % rows:
        return scales
    return replace(scales, window=Window.whole(replace(tiling, shape=(rows, height * width // rows))))


def _rows_of_scales(blocks: Shape) -> int:
    """A source in blocks counts its groups of 128 rows along its first dimension, or after a leading 1."""
    sides = blocks[1:] if len(blocks) == 5 and blocks[0] == 1 and blocks[-1] == 256 else blocks
    return 128 * sides[0] if len(sides) > 2 and prod(sides[1:]) >= prod(_SCALE_BLOCK) else 0


def _product(
    op: ttng.AnyGen5MMA, access: LocalAccess, operands: Sequence[View], b: Value, accumulator: Value
) -> Value:
    """`operands` are A and any scales."""
    a = access.read(operands[0])
    if isinstance(op, ttng.TCGen5MMAOp):
        if is_set(op.is_unsigned):
            a, b = (Value(as_unsigned(operand.data), operand.taint) for operand in (a, b))
        return tensor_core_product(a, b, accumulator)
    rows, columns = sides = accumulator.data.shape
    a_scales, b_scales = (
        _scales_by_row(access.read(_with_rows(view, side) if view.buffer.tensor_memory else view), side)
        for view, side in zip(operands[1:], sides)
    )
    a = decoded(a, op.a_type, -1 if a.data.shape[0] == rows else -2)
    b = decoded(b, op.b_type, -2 if b.data.shape[1] == columns else -1)
    return scaled_product(a, a_scales, b, b_scales, accumulator)


@executes(ttng.TCGen5MMAOp, ttng.TCGen5MMAScaledOp)
def multiply(op: ttng.AnyGen5MMA, partition: Partition) -> None:
    """Each CTA of a pair has its own rows of A and of the result, and half of the columns of B."""
    ranks = _served(op, partition)
    if not ranks or not partition.holds(op.pred):
        return
    access = partition.issue(op, Engine.TCGEN05)
    halves = [access.read(_view_in(op, partition, op.b, rank)) for rank in ranks]
    b = halves[0] if len(halves) == 1 else combined(np.hstack, halves)
    for rank in ranks:
        target, *own = (_view_in(op, partition, name, rank) for name in (op.d, op.a, *op.scales))
        fresh = Value(np.zeros(target.window.shape, target.dtype))
        accumulator = access.read(target) if partition.holds(op.use_d) else fresh
        access.write(target, _product(op, access, own, b, accumulator))
    conclude(op, partition)
    if is_set(op.two_ctas) and Wait(Engine.TCGEN05) in partition.program.lowering.events[op]:
        meet(partition.actors)


@executes(ttng.TMEMCopyOp)
def copy_to_tmem(op: ttng.TMEMCopyOp, partition: Partition) -> None:
    """Each CTA of a pair copies its own."""
    access = partition.issue(op, Engine.TCGEN05)
    for rank in _served(op, partition):
        source, target = (
            access.read(_view_in(op, partition, op.src, rank)),
            _view_in(op, partition, op.dst, rank),
        )
        if isinstance(target.window.tiling.encoding, TensorMemoryScales):
            target = _with_rows(target, _rows_of_scales(source.data.shape))
            source = _scales_by_row(source, target.window.shape[0])
        if source.data.shape != target.window.shape or source.data.itemsize != target.dtype.itemsize:
            raise Unsupported("a ttng.tmem_copy between buffers of different sizes")
        access.write(target, source)
    conclude(op, partition)
