"""Blackwell's asynchronous products and copies into tensor memory."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod

import numpy as np
from xdsl.ir import Operation, SSAValue

from tritonlite.dialects import ttng
from tritonlite.dialects.events import Engine, Wait
from tritonlite.execute.errors import Unsupported
from tritonlite.execute.interpreter import executes
from tritonlite.execute.local_memory import LocalAccess
from tritonlite.execute.numerics import as_unsigned
from tritonlite.execute.ops.barriers import arrive_on, barriers_of, cta_group, replicating_bits
from tritonlite.execute.ops.dots import decoded, scaled_product, tensor_core_product
from tritonlite.execute.state import Partition
from tritonlite.execute.values import Value
from tritonlite.ir.target import module_attribute
from tritonlite.layout.encodings import TensorMemoryScales
from tritonlite.sync.clocks import merged
from tritonlite.syntax.rules import is_set

_PAIR_BIT = 1
_SCALE_BLOCK = (32, 4, 4)
"""128 rows of four scales, as tcgen05.cp takes them: row modulo 32, then row over 32, then K."""


def _works_in_pairs(op: Operation) -> bool:
    return is_set(module_attribute(op, "ttng.two-ctas")) or is_set(op.properties.get("two_ctas"))


def _commit(
    op: Operation, partition: Partition, barrier: SSAValue, multicast: Sequence[SSAValue] = ()
) -> None:
    """Arrives once all earlier tcgen05 ops are done. The first CTA of a pair does so for both."""
    ctas, barriers = partition.program.ctas, barriers_of(op, barrier, partition)
    pair = _PAIR_BIT if ctas > 1 and _works_in_pairs(op) else 0
    masks = [pair, *(replicating_bits(partition.view(operand)) | pair for operand in multicast)]
    for issuer in range(0, ctas, pair + 1):
        actors = partition.actors[issuer : issuer + pair + 1]
        clock = merged(actor.release(after=Engine.TCGEN05) for actor in actors)
        for target in cta_group(issuer, masks, ctas):
            arrive_on(barriers[target], op, clock)


def _scales_by_row(blocks: Value, rows: int) -> Value:
    """Scales in shared memory are in blocks, unless their type already says where each one is."""
    if blocks.data.ndim == 2 and len(blocks.data) == rows:
        return blocks
    tall = -(-rows // (_SCALE_BLOCK[0] * _SCALE_BLOCK[1]))
    if blocks.data.size % (tall * prod(_SCALE_BLOCK)):
        raise Unsupported("scales in shared memory that are not whole blocks of 128 by 4")
    by_row = blocks.moved(lambda array: array.reshape(tall, -1, *_SCALE_BLOCK).transpose(0, 3, 2, 1, 4))
    return by_row.moved(lambda array: array.reshape(128 * tall, -1)[:rows])


def _scaled(
    op: ttng.TCGen5MMAScaledOp, partition: Partition, access: LocalAccess, accumulator: Value
) -> Value:
    rows, columns = accumulator.data.shape
    a, b, a_scales, b_scales = (
        access.read(partition.view(name)) for name in (op.a, op.b, op.a_scale, op.b_scale)
    )
    a = decoded(a, op.a_type, -1 if a.data.shape[0] == rows else -2)
    b = decoded(b, op.b_type, -2 if b.data.shape[1] == columns else -1)
    return scaled_product(
        a, _scales_by_row(a_scales, rows), b, _scales_by_row(b_scales, columns), accumulator
    )


@executes(ttng.TCGen5MMAOp, ttng.TCGen5MMAScaledOp)
def multiply(op: ttng.AnyGen5MMA, partition: Partition) -> None:
    if not partition.holds(op.pred):
        return
    access, target = partition.issue(op, Engine.TCGEN05), partition.view(op.d)
    fresh = Value(np.zeros(target.window.shape, target.dtype))
    accumulator = access.read(target) if partition.holds(op.use_d) else fresh
    operands = [op.a, op.b, *op.scales]
    if isinstance(op, ttng.TCGen5MMAScaledOp):
        result = _scaled(op, partition, access, accumulator)
    else:
        a, b = (access.read(partition.view(name)) for name in operands)
        if is_set(op.is_unsigned):
            a, b = (Value(as_unsigned(operand.data), operand.taint) for operand in (a, b))
        result = tensor_core_product(a, b, accumulator)
    access.write(target, result)
    shared = [
        name for name in operands if is_set(op.multicast) and not partition.view(name).buffer.tensor_memory
    ]
    for barrier, pred in op.commits:
        if pred is None or partition.holds(pred):
            _commit(op, partition, barrier, shared)
    if Wait(Engine.TCGEN05) in partition.program.lowering.events[op]:
        partition.synchronize(op)
        if is_set(op.two_ctas):
            partition.cluster_sync()


@executes(ttng.TCGen5CommitOp)
def commit(op: ttng.TCGen5CommitOp, partition: Partition) -> None:
    if partition.holds(op.pred):
        _commit(op, partition, op.barrier, op.descs)


@executes(ttng.TMEMCopyOp)
def copy_to_tmem(op: ttng.TMEMCopyOp, partition: Partition) -> None:
    access, target = partition.issue(op, Engine.TCGEN05), partition.view(op.dst)
    source, shape = access.read(partition.view(op.src)), target.window.shape
    if isinstance(target.window.tiling.encoding, TensorMemoryScales):
        source = _scales_by_row(source, shape[0])
    if source.data.shape != shape or source.data.itemsize != target.dtype.itemsize:
        raise Unsupported("a ttng.tmem_copy between buffers of different sizes")
    access.write(target, source)
    if op.barrier is not None:
        _commit(op, partition, op.barrier)
