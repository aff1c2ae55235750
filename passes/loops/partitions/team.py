"""Writes out a `Partitioning` as one `ttg.warp_specialize`, whose default region is the first consumer."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from xdsl.dialects.builtin import IntegerAttr, i32
from xdsl.ir import Block, Operation, Region, SSAValue

from tritonlite.analysis.memory.views import view_root
from tritonlite.analysis.values.analysis import Values
from tritonlite.dialects import arith, scf, tt, ttg, ttng
from tritonlite.dialects.types import ASYNC_TOKEN, MemDescType, as_tensor
from tritonlite.hardware.mma import WARPS_PER_GROUP
from tritonlite.ir.target import warps_at
from tritonlite.passes.editing import Builder, erase, erase_dead, move_before, op_after, with_results
from tritonlite.passes.loops.partitions.addresses import recompute_addresses
from tritonlite.passes.loops.partitions.channels import Channels
from tritonlite.passes.loops.partitions.division import Division
from tritonlite.passes.loops.partitions.streams import Stream, private_ops, streams_of
from tritonlite.passes.loops.partitions.stretch import CP_ASYNC_COUNTING, Stretch
from tritonlite.passes.loops.partitions.warps import lay_out_for_warpgroup
from tritonlite.passes.loops.schedule import Partitioning, Unschedulable
from tritonlite.sync.running_dots import InFlight, Wait


class Team(NamedTuple):
    op: ttg.WarpSpecializeOp
    slot_bytes: int
    """What one more slot in each ring would take."""
    stages: int
    """The slots of the deepest ring that the loops had."""
    pointer_registers: int
    """What the producer holds from trip to trip."""


def expand_partitions(function: tt.FuncOp, partitioning: Partitioning) -> Team:
    """In place. If it raises `Unschedulable`, the function is of no more use."""
    loops, values = partitioning.loops, Values()
    shared, private = _take_streams(function, loops, values)
    channels = Channels(shared, partitioning, values)
    fills = [*channels.fills, *(op for op in private if isinstance(op, ttg.AsyncCopyGlobalToLocalOp))]
    stretch = Stretch(function, partitioning, {*fills, *channels.signals})
    place = op_after(stretch.inside[-1])
    head = Builder(place, loops[0])
    division = Division(function, stretch, head)
    producer = division.producer(fills, private)
    consumers = division.consumers(partitioning.consumers, fills, private)
    head.op(ttng.FenceAsyncSharedOp, b_cluster=False)
    team = _join(head, consumers, producer, stretch.outputs)
    for op in stretch.after:
        move_before(place, op)
    channels.close(place)
    for op in reversed(stretch.inside):
        erase(op)
    erase_dead(function.walk())
    _lay_out(function, team, partitioning.consumers)
    if InFlight(function).before(op_after(team)):
        raise Unschedulable(loops[-1], "a dot may still be running when the partitions end")
    copying = [op for op in team.partition_regions[-1].walk() if isinstance(op, scf.ForOp)]
    held = max(map(recompute_addresses, copying))
    return Team(team, channels.slot_bytes, max(stream.depth for stream in shared), held)


def _take_streams(
    function: tt.FuncOp, loops: Sequence[scf.ForOp], values: Values
) -> tuple[list[Stream], list[Operation]]:
    """Those that the producer hands to the consumers, and the ops of the rings that it reads itself."""
    ops = list(function.walk())
    for op in ops:
        _drop_what_only_orders(op)
    private = private_ops(function)
    if not (streams := [stream for loop in loops for stream in streams_of(loop, values, private)]):
        raise Unschedulable(loops[0], "the loop copies no tile that a producer could take over")
    fills, buffers = {fill for each in streams for fill in each.fills}, {each.buffer for each in streams}
    for op in ops:
        if isinstance(op, ttg.AsyncCopyGlobalToLocalOp) and op not in fills and op not in private:
            raise Unschedulable(op, "this cp.async is not of a loop of dots, and shares its groups")
        if isinstance(op, Wait):
            _let_go_of(op, buffers)
    return streams, private


def _drop_what_only_orders(op: Operation) -> None:
    """Tokens, and buffers that come out of a wait, were for Triton's own passes."""
    if isinstance(op, Wait):
        for given, result in zip(op.inputs, op.outputs):
            if isinstance(given.type, MemDescType):
                result.replace_all_uses_with(given)
    elif isinstance(op, CP_ASYNC_COUNTING | ttg.LocalLoadOp):
        op.operands = [used for used in op.operands if used.type != ASYNC_TOKEN]


def _let_go_of(wait: Wait, buffers: set[SSAValue]) -> None:
    """A ring lives until the partitions end, so no wait need keep it alive."""
    kept = [place for place, used in enumerate(wait.inputs) if view_root(used) not in buffers]
    if not kept:
        raise Unschedulable(wait, "this wait is not for the result of a dot")
    if len(kept) < len(wait.inputs):
        with_results(wait, [wait.inputs[place] for place in kept], kept)


def _join(
    head: Builder, consumers: list[Block], producer: Block, outputs: list[SSAValue]
) -> ttg.WarpSpecializeOp:
    default, *partitions = *consumers, producer
    has_tensors = any(as_tensor(result.type) for op in producer.walk() for result in op.results)
    captures = _isolate(partitions)
    holder = ttg.WarpSpecializePartitionsOp.make(head.cause, regions=list(map(Region, partitions)))
    team = head.op(
        ttg.WarpSpecializeOp,
        explicit_captures=captures,
        default_passthrough=[value.type for value in outputs],
        partition_num_warps=[
            *[WARPS_PER_GROUP] * (len(consumers) - 1),
            WARPS_PER_GROUP if has_tensors else 1,
        ],
        regions=[Region(default), Region(Block([holder]))],
    )
    for value, result in zip(outputs, team.results):
        result.name_hint = value.name_hint
        value.replace_all_uses_with(result)
    return team


def _isolate(partitions: Sequence[Block]) -> list[SSAValue]:
    """Gives them as arguments what they use from outside, but for constants. Returns those values."""

    def from_outside(block: Block) -> list[SSAValue]:
        used = dict.fromkeys(value for op in block.walk() for value in op.operands)
        return [value for value in used if not block.is_ancestor(value.owner)]

    wanted = {block: from_outside(block) for block in partitions}
    every = dict.fromkeys(value for values in wanted.values() for value in values)
    captures = [value for value in every if not isinstance(value.owner, arith.ConstantOp)]
    for block, values in wanted.items():
        builder, own = Builder(op_after(block)), dict[SSAValue, SSAValue]()
        for value in captures:
            own[value] = block.insert_arg(value.type, len(block.args))
            own[value].name_hint = value.name_hint
        for value in values:
            if isinstance(value.owner, arith.ConstantOp):
                builder.clone(value.owner, own)
        for op in block.walk():
            op.operands = [own.get(value, value) for value in op.operands]
    return captures


def _lay_out(function: tt.FuncOp, team: ttg.WarpSpecializeOp, consumers: int) -> None:
    """Where the rows are shared out, the first consumer's warps are all that the kernel itself has."""
    if consumers > 1 and (module := function.parent_op()) is not None:
        lay_out_for_warpgroup(list(function.walk()))
        module.attributes["ttg.num-warps"] = IntegerAttr(WARPS_PER_GROUP, i32)
    elif warps_at(team) > WARPS_PER_GROUP:
        lay_out_for_warpgroup(list(team.partition_regions[-1].walk()))
