"""Derives the waits for a loop's wgmmas: each dot runs on until an op needs it to be over."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from xdsl.dialects.builtin import BoolAttr
from xdsl.ir import Operation, OpResult, SSAValue

from tritonlite.analysis.dependence.graph import Dependences
from tritonlite.analysis.memory.registers import renames_registers
from tritonlite.analysis.values.trips import Trips, is_carried
from tritonlite.dialects import scf
from tritonlite.dialects.types import as_tensor
from tritonlite.ir.slices import used_by
from tritonlite.passes.editing import Builder, replace
from tritonlite.passes.loops.refills import synchronize, writes_shared
from tritonlite.passes.loops.schedule import LoopSchedule, Unschedulable
from tritonlite.release.wgmma import WARP_GROUP_LOCAL_WAIT
from tritonlite.sync.running_dots import Dot, Wait
from tritonlite.syntax.source import surely_supports


def without_waits(loop: scf.ForOp) -> LoopSchedule:
    """Takes them out of the loop, which is wrong until a schedule made from this one is expanded."""
    for op in list(loop.body.block.ops):
        if isinstance(op, Wait):
            replace(op, op.inputs)
    return LoopSchedule(loop, tuple(loop.body.block.ops), lacks_waits=True)


def add_waits(
    ops: Sequence[Operation], is_held_up: Callable[[Dot, Operation], bool], graph: Dependences
) -> None:
    """In a run of a block. No dot is left running at its last op, which ends the block or is a loop."""
    running: list[Dot] = []
    writers: dict[Dot, Operation | None] = {}
    is_synchronized = False
    for op in ops:
        used = {*used_by(op)} if not isinstance(op, Dot) else {op.a}
        over = [
            count
            for count, dot in enumerate(running, 1)
            if op is ops[-1] or dot.d in used or writers[dot] is op or is_held_up(dot, op)
        ]
        if over:
            retired, running = running[: over[-1]], running[over[-1] :]
            _wait_before(op, retired, len(running), [each for dot in retired if (each := writers[dot])])
            is_synchronized = False
        if isinstance(op, Dot):
            op.is_async = BoolAttr.from_bool(True)
            running.append(op)
            writers[op] = _next_writer(op)
        elif not is_synchronized and writes_shared(graph, op):
            synchronize([op])
            is_synchronized = True


def _next_writer(dot: Dot) -> Operation | None:
    """The op that computes the next trip's A, into the registers that this trip's is in."""
    loop, value = dot.parent_op(), _before_renaming(dot.a)
    if as_tensor(value.type) is None or not isinstance(loop, scf.ForOp) or not is_carried(value, loop):
        return None
    writer = _before_renaming(Trips(loop).following(value)).owner
    return writer if isinstance(writer, Operation) and writer.parent is dot.parent else None


def _before_renaming(value: SSAValue) -> SSAValue:
    while isinstance(value, OpResult) and renames_registers(value.op):
        value = value.op.operands[0]
    return value


def _wait_before(op: Operation, retired: list[Dot], pendings: int, writers: list[Operation]) -> None:
    """What the writers take goes through the wait too, or the compiler would move them above it."""
    block = op.parent
    assert block is not None

    def is_later(user: Operation) -> bool:
        holder = block.find_ancestor_op_in_block(user)
        return holder is not None and not holder.is_before_in_block(op)

    results = [dot.d for dot in retired if any(is_later(use.operation) for use in dot.d.uses)]
    later = [writer for writer in writers if is_later(writer)]
    pinned = [
        used
        for writer in later
        for used in writer.operands
        if as_tensor(used.type) and not (isinstance(used.owner, Operation) and is_later(used.owner))
    ]
    inputs = list(dict.fromkeys([*results, *(tile for dot in retired for tile in (dot.a, dot.b)), *pinned]))
    is_local = surely_supports(op, WARP_GROUP_LOCAL_WAIT) or None
    wait = Builder(op, retired[-1]).op(
        Wait, retired[-1].d, inputs=inputs, pendings=pendings, warp_group_local=is_local
    )
    for given, output in zip(inputs, wait.outputs):
        for use in list(given.uses):
            user = use.operation
            if (
                user is not wait
                and is_later(user)
                and (given in results or (given in pinned and user in later))
            ):
                user.operands[use.index] = output


def drain_before(end: Operation) -> Wait:
    """Waits for the dots whose results a terminator hands on."""
    results = [value for value in dict.fromkeys(end.operands) if isinstance(_before_waits(value).owner, Dot)]
    if not results:
        raise Unschedulable(end, "a dot runs on into the next trip, which does not get its result")
    wait = Builder(end).op(Wait, results[0], inputs=results, pendings=0)
    outputs = dict(zip(results, wait.outputs))
    end.operands = [outputs.get(value, value) for value in end.operands]
    return wait


def _before_waits(value: SSAValue) -> SSAValue:
    while isinstance(value, OpResult) and isinstance(value.op, Wait):
        value = value.op.inputs[value.index]
    return value
