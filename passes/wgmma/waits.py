"""Waits for wgmmas, derived from what is in flight."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from xdsl.dialects.builtin import IntegerAttr, i32
from xdsl.ir import Block, Operation, SSAValue

from tritonlite.analysis.wgmma.producers import made_for
from tritonlite.analysis.wgmma.races import RaceKind, races
from tritonlite.diagnostics import remark
from tritonlite.dialects import arith, gpu, scf
from tritonlite.ir.order import Order
from tritonlite.passes.editing import Builder, insert_after, insert_before
from tritonlite.passes.inline_asm import tethered
from tritonlite.release.wgmma import WARP_GROUP_LOCAL_WAIT
from tritonlite.sync.running_dots import Dot, InFlight, Queue, Wait, next_wait
from tritonlite.syntax.rules import int_of
from tritonlite.syntax.source import surely_supports


def set_pendings(wait: Wait, pendings: int) -> None:
    wait.pendings = IntegerAttr(pendings, i32)


def recounted(queue: Queue, shares: Mapping[Dot, int]) -> int:
    """How many dots stand for `queue`, once each dot in `shares` has become that many."""
    return sum(min(shares.get(dot, 1) for dot in entry) for entry in queue)


def wait_after(dot: Dot, pendings: int, *, registers_only: bool = False) -> Wait:
    """A wait that only frees registers need not hold up the other warpgroups."""
    users = list(dot.d.uses)
    wait = insert_after(dot, _wait(dot, [dot.d, dot.b], pendings, registers_only))
    for use in users:
        use.operation.operands[use.index] = wait.outputs[0]
    return wait


def limit_running(dot: Dot, pendings: int, before: Operation | None = None) -> None:
    """Adds or tightens the wait after `dot`, so that registers are free by `before`."""
    wait = next_wait(dot, before)
    if wait is None or wait is before:
        wait_after(dot, pendings, registers_only=True)
    elif int_of(wait.pendings) > pendings:
        set_pendings(wait, pendings)


def _wait(cause: Operation, inputs: Sequence[SSAValue], pendings: int, registers_only: bool) -> Wait:
    local = registers_only and surely_supports(cause, WARP_GROUP_LOCAL_WAIT)
    wait = Wait.make(cause, inputs=inputs, pendings=pendings, warp_group_local=local or None)
    wait.outputs[0].name_hint = inputs[0].name_hint
    return wait


def repair_races(root: Operation) -> int:
    """Adds or tightens waits until nothing is touched under a wgmma. Returns the races' count."""
    found = races(root)
    orders: dict[Block, _DotOrder] = {}
    for race in found:
        if race.deadline is not None and (block := race.dot.parent) is not None:
            if block not in orders:
                orders[block] = _DotOrder(block)
            orders[block].retire(race.dot, race.deadline)
        if race.kind is RaceKind.SLOT:
            Builder(race.op).op(gpu.BarrierOp)  # every warp must be past that wait
    for cast in dict.fromkeys(race.loose_cast for race in found if race.loose_cast is not None):
        cast.operands[0] = tethered(Builder(cast), cast.operands[0])
    # Those waits may have settled some of the other kind.
    if any(race.kind is RaceKind.ACCUMULATOR for race in found):
        _wait_for_results(root)
    return len(found)


def pin_accumulators(loop: scf.ForOp, flight: InFlight) -> None:
    """Passes the constant that an accumulator starts from through a wait, which hides its value from LLVM.

    LLVM would set it on the path that skips the loop, which joins the loop's exit while dots are in flight.
    ptxas then waits for every wgmma in the kernel on its own (its warning C7515).
    """
    # Where one dot feeds another's A, as in attention, no pin is needed. With one, CUDA 12.8's ptxas crashes.
    dots = [op for op in loop.body.block.ops if isinstance(op, Dot)]
    if not flight.before(loop.terminator) or any(isinstance(op, Dot | Wait) for op in made_for(dots)):
        return
    for place, (init, carried) in enumerate(zip(loop.init_args, loop.iter_args), 3):
        if isinstance(init.owner, arith.ConstantOp) and isinstance(carried.get_user_of_unique_use(), Dot):
            pin = _wait(loop, [init], len(flight.before(loop)), registers_only=True)
            loop.operands[place] = insert_before(loop, pin).outputs[0]


class _DotOrder:
    def __init__(self, block: Block) -> None:
        self._block = block
        self._dots: list[Dot] = []
        self._dots_before: dict[Operation, int] = {}
        for op in block.ops:
            self._dots_before[op] = len(self._dots)
            if isinstance(op, Dot):
                self._dots.append(op)

    def retire(self, dot: Dot, writer: Operation) -> None:
        """Waits for `dot` as late as can be: after the last dot before `writer`, going round the loop."""
        anchor = self._block.find_ancestor_op_in_block(writer)
        last = ((self._dots_before[anchor] if anchor else 0) - 1) % len(self._dots)
        younger = (last - self._dots_before[dot]) % len(self._dots)
        limit_running(self._dots[last], younger, before=anchor)


def _wait_for_results(root: Operation) -> None:
    """One wait per block and result, before its first reader there. All that follows uses what it returns."""
    place = Order(root).start
    found = [race for race in races(root) if race.kind is RaceKind.ACCUMULATOR]
    first_readers: dict[tuple[Block | None, SSAValue], Operation] = {}
    for race in sorted(found, key=lambda race: place[race.op]):
        first_readers.setdefault((race.op.parent, race.value), race.op)
    # Last first, so that a wait in an inner block is itself a later use when the outer one is added.
    for (block, value), first in reversed(first_readers.items()):
        assert block is not None
        remark(first, "added a wait: this reads the result of a wgmma that may be in flight")
        later = [
            use
            for use in value.uses
            if place[use.operation] >= place[first] and block.is_ancestor(use.operation)
        ]
        wait = insert_before(first, _wait(first, [value], 0, registers_only=True))
        place[wait] = place[first]
        for use in later:
            use.operation.operands[use.index] = wait.outputs[0]
