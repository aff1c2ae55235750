"""Reductions and scans. Their regions run on whole arrays, in an order that no layout changes."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from operator import itemgetter

import numpy as np
from xdsl.ir import Block, Operation, Region, SSAValue

from tritonlite.dialects import arith, cf, scf, tt, ttg, ttng
from tritonlite.dialects.traits import Elementwise, class_has, is_pure
from tritonlite.dialects.types import shape_of
from tritonlite.execute.errors import Unsupported
from tritonlite.execute.interpreter import executes, run_block, run_region, run_to_end
from tritonlite.execute.numerics import Array
from tritonlite.execute.state import Partition, Runtime
from tritonlite.execute.values import Value, combined, derived, selected
from tritonlite.ir.dominance import reverse_postorder
from tritonlite.syntax.nesting import parents
from tritonlite.syntax.rules import int_of, is_set

_SCALAR_REGIONS = (tt.ReduceOp, tt.ScanOp, tt.MapElementwiseOp)
_KEEP_DIMENSIONS_IN_FRONT = (
    arith.ConstantOp,
    tt.MakeRangeOp,
    tt.SplatOp,
    tt.UnsplatOp,
    tt.BroadcastOp,
    tt.ReshapeOp,
    tt.ExpandDimsOp,
    tt.TransOp,
    tt.JoinOp,
    tt.SplitOp,
    arith.SelectOp,
    scf.IfOp,
    scf.YieldOp,
    ttg.ConvertLayoutOp,
    ttng.PackedArithOp,
)


def runs_on_whole_arrays(op: Operation) -> bool:
    return any(isinstance(parent, _SCALAR_REGIONS) for parent in parents(op))


def _require_batchable(region: Region) -> None:
    for op in region.walk():
        has_tensors = any(shape_of(value.type) for value in (*op.operands, *op.results))
        is_asm = isinstance(op, tt.ElementwiseInlineAsmOp)
        is_elementwise = class_has(type(op), Elementwise) and not is_asm
        if has_tensors and not is_elementwise and not isinstance(op, _KEEP_DIMENSIONS_IN_FRONT):
            raise Unsupported(f"{op.name} on tensors inside the region of a reduction", op)


_Entry = tuple[Value, Sequence[Value]]
"""Which elements take a branch, and the values that it passes."""


def _joined(entries: Sequence[_Entry]) -> _Entry:
    taken, values = entries[0]
    for also, others in entries[1:]:
        taken = derived(taken.data | also.data, (taken, also))
        values = [selected(also, other, value) for other, value in zip(others, values)]
    return taken, values


def _take_every_branch(region: Region, arguments: Sequence[Value], partition: Partition) -> Sequence[Value]:
    """Each block runs once for all elements, and each element keeps what its own path gives."""
    blocks = reverse_postorder(region)
    entries: dict[Block | None, list[_Entry]] = {block: [] for block in (*blocks, None)}
    entries[blocks[0]].append((Value(np.array(True)), arguments))
    for block in blocks:
        taken, values = _joined(entries.pop(block))
        if not all(is_pure(op) for op in block.ops if op is not block.last_op):
            raise Unsupported("a branch with effects inside a reduction's region")
        partition.bind(block.args, values)
        last = run_to_end(run_block(block, partition))
        ways: list[tuple[Block | None, Value, Sequence[SSAValue]]] = [(None, taken, last.operands)]
        if isinstance(last, cf.BranchOp):
            ways = [(last.dest, taken, last.dest_operands)]
        elif isinstance(last, cf.CondBranchOp):
            holds = partition.value(last.condition)
            yes, no = (selected(taken, derived(side, [holds]), taken) for side in (holds.data, ~holds.data))
            ways = [(last.true_dest, yes, last.true_operands), (last.false_dest, no, last.false_operands)]
        for target, elements, passed in ways:
            if target not in entries:
                raise Unsupported("a loop inside a reduction's region", last)
            entries[target].append((elements, [*map(partition.value, passed)]))
    return _joined(entries[None])[1]


def _apply(region: Region, arguments: Sequence[Value], partition: Partition) -> list[Value]:
    shape = arguments[0].data.shape
    if len(region.blocks) > 1:
        results = _take_every_branch(region, arguments, partition)
    else:
        results = run_to_end(run_region(region, arguments, partition))
    return [
        result.moved(lambda array: np.broadcast_to(array, shape))
        for result in results
        if isinstance(result, Value)
    ]


def _part(values: Sequence[Value], where: slice) -> list[Value]:
    return [value.moved(lambda array: array[where]) for value in values]


def _axis_first(op: tt.ReduceOp | tt.ScanOp, partition: Partition) -> list[Value]:
    axis = int_of(op.axis)
    _require_batchable(op.combine_op)
    return [partition.value(source).moved(lambda array: np.moveaxis(array, axis, 0)) for source in op.srcs]


@executes(tt.ReduceOp)
def reduce(op: tt.ReduceOp, partition: Partition) -> list[Runtime]:
    values = _axis_first(op, partition)
    while len(values[0].data) > 1:
        neighbours = [*_part(values, slice(0, None, 2)), *_part(values, slice(1, None, 2))]
        values = _apply(op.combine_op, neighbours, partition)
    return [value.moved(lambda array: array[0, ...]) for value in values]


@executes(tt.ScanOp)
def scan(op: tt.ScanOp, partition: Partition) -> list[Runtime]:
    direction = slice(None, None, -1 if is_set(op.reverse) else 1)
    values = _part(_axis_first(op, partition), direction)
    distance = 1
    while distance < len(values[0].data):
        pairs = [*_part(values, slice(None, -distance)), *_part(values, slice(distance, None))]
        done = zip(_part(values, slice(distance)), _apply(op.combine_op, pairs, partition))
        values = [combined(np.concatenate, parts) for parts in done]
        distance *= 2
    return [value.moved(lambda array: np.moveaxis(array[direction], 0, int_of(op.axis))) for value in values]


@executes(tt.MapElementwiseOp)
def map_elementwise(op: tt.MapElementwiseOp, partition: Partition) -> list[Runtime]:
    pack, sources = int_of(op.pack), [partition.value(source) for source in op.srcs]
    shape = sources[0].data.shape
    if prod(shape) % pack:
        raise Unsupported("a tt.map_elementwise that packs more than its tensor holds")
    _require_batchable(op.scalar_op)
    packs = [source.moved(lambda array: array.reshape(-1, pack).T) for source in sources]
    arguments = [each.moved(itemgetter(position)) for each in packs for position in range(pack)]
    results = _apply(op.scalar_op, arguments, partition)
    return [
        combined(lambda parts: np.stack(parts, -1).reshape(shape), results[first : first + pack])
        for first in range(0, len(results), pack)
    ]


@executes(tt.HistogramOp)
def histogram(op: tt.HistogramOp, partition: Partition) -> Value:
    source, (bins,) = partition.value(op.src), shape_of(op.result.type)
    counted: Array = (
        np.ones(source.data.shape, np.bool_) if op.mask is None else partition.value(op.mask).data
    )
    keys = source.data[counted]
    counts = np.bincount(keys[(keys >= 0) & (keys < bins)], minlength=bins).astype(np.int32)
    worst = np.asarray(source.marks()[counted].max(initial=0))
    return derived(counts, [Value(worst, worst if worst else None)])
