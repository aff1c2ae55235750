"""`widen-k`: several trips of a GEMM's loop become one, with a wider K."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects.builtin import AnyFloat, IntegerAttr, UnitAttr, i32
from xdsl.ir import BlockArgument, SSAValue

from tritonlite.analysis.values.analysis import Values
from tritonlite.analysis.values.integers import HINTS
from tritonlite.analysis.values.signs import natural_indices
from tritonlite.analysis.values.trips import Trips, is_carried, known_trips
from tritonlite.diagnostics import remark
from tritonlite.dialects import arith, scf, tt, ub
from tritonlite.dialects.types import bits_of, element_of, shape_of
from tritonlite.layout.gf2 import is_power_of_two
from tritonlite.passes.editing import insert_after, move_before
from tritonlite.passes.loops.counting import count_of_trips
from tritonlite.passes.registry import PipelineError
from tritonlite.passes.ttir.base import DotPass
from tritonlite.passes.ttir.operands import k_axes, shuffled_span
from tritonlite.passes.ttir.reindex import Reindexer, Selection, Skipped
from tritonlite.passes.ttir.stacking import Stacker
from tritonlite.passes.ttir.stages import REMAINDER, STAGES, is_remainder, obstacle_in, restage, stages_for
from tritonlite.passes.ttir.writer import Writer
from tritonlite.syntax.rules import is_set
from tritonlite.wording import counted


@dataclass(frozen=True)
class WidenKPass(DotPass[tt.DotOp]):
    """Merges the trips of a loop that only loads, converts and accumulates. Every sum keeps its order.

    The trips that are left over run in a copy of the old loop.
    """

    name = "widen-k"

    k: int = 128
    """The new K of each dot, or less where the loop is known to be shorter."""
    stages: int = 0
    """With 0, a widened loop gets as many as suit its tiles, and any other keeps its own."""
    num_warps: int = 4
    """Of the launch, which decides what instruction Triton uses."""

    def __post_init__(self) -> None:
        if not is_power_of_two(self.k) or self.stages < 0:
            raise PipelineError("widen-k takes a power of two for k, and no negative number of stages")

    def rewrite(self, dot: tt.DotOp) -> bool:
        loop = dot.parent_op()
        if not isinstance(loop, scf.ForOp) or REMAINDER in loop.attributes:
            return False
        if is_remainder(loop):
            raise Skipped("its loop only finishes one of longer steps")
        count = self.k // shape_of(dot.a.type)[1]
        if (known := known_trips(loop)) is not None:
            count = min(count, 1 << max(known.bit_length() - 1, 0))
        if count < 2:
            return self.stages > 0 and restage(loop, self.stages, self.num_warps)
        dots = [op for op in loop.body.block.ops if isinstance(op, tt.DotOp)]
        _require_plain(loop)
        for other in dots:
            self._require_same_order(other)
        _merge(loop, dots, count)
        remark(loop, f"takes {counted(count, 'trip')} at a time, with K = {shape_of(dot.a.type)[1]}")
        # A promise about the old counter does not hold of the new one.
        loop.attributes = {
            key: held for key, held in loop.attributes.items() if key != STAGES and not key.startswith(HINTS)
        }
        restage(loop, self.stages or stages_for(loop), self.num_warps)
        return True

    def _require_same_order(self, dot: tt.DotOp) -> None:
        is_float = isinstance(element_of(dot.a.type), AnyFloat)
        if len(shape_of(dot.d.type)) != 2 or (is_float and bits_of(dot.a.type) != 16):
            raise Skipped("a dot's operands are neither 16-bit floats nor integers")
        if shuffled_span(dot, self.num_warps) > shape_of(dot.a.type)[1] and not self.reorder:
            raise Skipped("Triton's mma.sync takes a wider K in another order; `reorder` allows the change")


def _require_plain(loop: scf.ForOp) -> None:
    """Its trips may run side by side, but for the sums."""
    if is_set(loop.unsigned) or bits_of(loop.step.type) < 32:
        raise Skipped("the loop's counter is not a signed word")
    descriptors = (
        op for op in loop.body.block.ops if isinstance(op, tt.DescriptorLoadOp | tt.DescriptorGatherOp)
    )
    if next(descriptors, None):
        raise Skipped("the loop loads through a descriptor, whose block is the caller's")
    if obstacle := obstacle_in(loop):
        raise Skipped(obstacle)
    for op in loop.body.block.ops:
        if isinstance(op, tt.DotOp) and _accumulator(op, loop) is None:
            raise Skipped("the loop does more with a dot's result than to add the next trip's to it")


def _accumulator(dot: tt.DotOp, loop: scf.ForOp) -> BlockArgument | None:
    carried = dot.c
    if not is_carried(carried, loop):
        return None
    is_alone = carried.has_one_use() and dot.d.has_one_use()
    return carried if is_alone and Trips(loop).following(carried) is dot.d else None


def _merge(loop: scf.ForOp, dots: list[tt.DotOp], count: int) -> None:
    """The loop then counts trips. Nothing is changed until all that can be refused is built."""
    trips, values = Trips(loop), Values({index for dot in dots for index in natural_indices(dot)})
    ahead = Writer(loop)
    total = count_of_trips(ahead, loop)
    merged = ahead.apply(arith.AndIOp, total, -count)
    sums = {dot.c for dot in dots}
    others = [carried for carried in loop.iter_args if carried not in sums]
    known = known_trips(loop)
    is_even = known is not None and known % count == 0
    has_rest = not is_even or any(loop.results[carried.index - 1].first_use for carried in others)
    reindexer = Reindexer(ahead, Values(), trips, merged)
    resumed = {
        carried: reindexer.whole(carried, Selection.of(shape_of(carried.type)))
        for carried in ((loop.induction_variable, *others) if has_rest else ())
    }
    body = Writer(loop.terminator)
    # It stands for the new counter, of which the old bounds would tell the analysis what is not so.
    trip = body.make(ub.PoisonOp, result=loop.step.type)
    axes = {load: axis for dot in dots for load, axis in k_axes(dot).items()}
    stacker = Stacker(Reindexer(body, values, trips, trip), trips, count, axes)
    operands: list[list[SSAValue]] = []
    for dot in dots:
        body.cause = dot
        operands.append([stacker.along(dot.a, 1), stacker.along(dot.b, 0), dot.c])

    rest = loop.clone() if has_rest else None
    for dot, wide in zip(dots, operands):
        move_before(loop.terminator, dot).operands = wide
    trip.replace_all_uses_with(loop.induction_variable)
    counter = loop.step.type
    loop.operands = [ahead.constant(0, counter), merged, ahead.constant(count, counter), *loop.init_args]
    if rest:
        for result, final in zip(loop.results, rest.results):
            result.replace_all_uses_with(final)
        starts = (resumed.get(carried, result) for carried, result in zip(loop.iter_args, loop.results))
        rest.operands = [resumed[loop.induction_variable], *rest.operands[1:3], *starts]
        rest.attributes |= {STAGES: IntegerAttr(1, i32), REMAINDER: UnitAttr()}
        insert_after(loop, rest)
