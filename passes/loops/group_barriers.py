"""Gathers a wgmma loop's mbarrier waits and expects, so that Triton needs fewer CTA barriers."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from tritonlite.analysis.dependence.graph import Crossing
from tritonlite.analysis.wgmma.chains import dot_loops
from tritonlite.analysis.wgmma.rings import COPIES, is_in_deep_ring
from tritonlite.diagnostics import remark
from tritonlite.dialects import gpu, scf, ttg, ttng
from tritonlite.dialects.traits import is_pure, only_reads
from tritonlite.ir.flow import functions
from tritonlite.ir.order import ops_from
from tritonlite.passes.base import TritonPass
from tritonlite.passes.editing import insert_before
from tritonlite.passes.hazards.repair import repair_hazards
from tritonlite.passes.loops.motion import makers_after, move_before
from tritonlite.passes.wgmma.facts import Facts
from tritonlite.release.wgmma import EXPECT_SYNCHRONIZES
from tritonlite.sync.running_dots import Dot, Wait, next_wait
from tritonlite.syntax.rules import int_of
from tritonlite.syntax.source import surely_supports

_REFILL = ttng.BarrierExpectOp | ttg.AsyncCommitGroupOp | COPIES


@dataclass(frozen=True)
class GroupBarriersPass(TritonPass):
    """Gathers the mbarrier waits and expects of a wgmma loop, and refills its buffers between the dots.

    Triton puts a CTA barrier wherever one access to a buffer or mbarrier follows another that it may clash
    with. Side by side they share one, and between the dots a running wgmma hides it.
    Nothing moves past an op that may use the same slot.
    """

    name = "group-barriers"

    early_expects: bool = True
    """Put the expects after the first of several dots, which then hides their barrier."""
    early_refills: bool = True
    """Issue the copies as soon as their slots are free, between the dots and not after them."""

    def run(self, module: ModuleOp) -> None:
        for function in functions(module):
            facts = Facts(function)
            if sum(self.group(loop, facts) for loop in dot_loops(facts.flight.dots)):
                repair_hazards(function)

    def group(self, loop: scf.ForOp, facts: Facts) -> int:
        """Returns how many ops it moved."""
        body = ops_from(loop.body.block.first_op)
        dots = [op for op in body if isinstance(op, Dot)]
        waits = [op for op in body[: body.index(dots[-1])] if isinstance(op, ttng.WaitBarrierOp)]
        refills = [op for op in ops_from(dots[-1]) if isinstance(op, _REFILL)]
        expects = [op for op in refills if isinstance(op, ttng.BarrierExpectOp)]
        copies = [op for op in refills if isinstance(op, COPIES)]
        moved = _gather_waits(waits, facts)
        if _lets_warpgroups_drift(dots, copies):
            refills = expects = copies = []
        is_early = self.early_refills and copies and _refill_early(dots, refills, facts)
        if is_early:
            move_before(copies[0], makers_after(copies[0], (), expects) or ())
        leader = _first_dot_after(waits[-1]) if waits and self.early_expects else None
        for expect in expects:
            crossed = ops_from(leader.next_op, expect) if leader else []
            if (
                leader is not None
                and loop.terminator not in crossed
                and not facts.why_not_before(expect, crossed)
            ):
                moved += _move_after(leader, [expect])
            leader = expect
        if is_early:
            # Every warp must be past the wait before a copy starts. Left to itself, Triton may put that
            # barrier too early, and adds one per expect and one for the copies before the loop.
            for op in (loop, copies[0], *([] if surely_supports(loop, EXPECT_SYNCHRONIZES) else expects[:1])):
                insert_before(op, gpu.BarrierOp.make(op))
            moved += len(copies)
        if moved:
            remark(loop, f"moved {moved} mbarrier waits, expects and copies up")
        return moved


def _gather_waits(waits: Sequence[ttng.WaitBarrierOp], facts: Facts) -> int:
    """A wait may come earlier, past ops that signal nothing.

    Past a dot, that pays in a deep ring. It also pays while dots run, as ptxas would serialize them.
    """
    moved = 0
    for earlier, wait in pairwise(waits):
        crossed = ops_from(earlier.next_op, wait)
        busy = [op for op in crossed if not only_reads(op) or isinstance(op, Dot)]
        pays = is_in_deep_ring(wait.alloc) or bool(facts.flight.before(wait))
        can_pass_dots = pays and not facts.has_partners
        is_quiet = all(can_pass_dots and isinstance(op, Dot | Wait | ttng.FenceAsyncSharedOp) for op in busy)
        if is_quiet and not facts.why_not_before(wait, crossed):
            moved += _move_after(earlier, [wait])
    return moved


def _lets_warpgroups_drift(dots: Sequence[Dot], copies: Sequence[Operation]) -> bool:
    """With no barrier inside a trip of attention, one warpgroup's softmax overlaps the other's dots."""
    inside = ops_from(dots[0], dots[-1])
    drains = any(isinstance(op, Wait) and int_of(op.pendings) == 0 for op in inside)
    return drains and all(is_in_deep_ring(copy.dst) for copy in copies if isinstance(copy, COPIES))


def _refill_early(dots: Sequence[Dot], refills: Sequence[Operation], facts: Facts) -> bool:
    """Moves them after the first dot by which the trip before is done, and their slots are no longer read."""
    if facts.has_partners or len(dots) < 2:
        return False
    moving = set(refills)
    others = [op for op in ops_from(dots[0], refills[-1]) if op not in moving]
    place = {op: index for index, op in enumerate(others)}

    def last_obstacle(ops: Sequence[Operation]) -> int:
        crossing = Crossing(facts, ops)
        return max((place[edge.first] for op in refills if (edge := crossing.nearest(op))), default=-1)

    earliest, last_reader = last_obstacle(others), last_obstacle(dots)
    for issued, dot in enumerate(dots[:-1], 1):
        leader = next_wait(dot) or dot
        running = facts.flight.after(leader)
        own = dots[max(issued - len(running), 0) : issued][::-1]
        if len(running) > issued or any(not entry <= {dot} for entry, dot in zip(running, own)):
            continue
        if place[leader] >= earliest and all(place[dot] > last_reader for dot in own):
            return _move_after(leader, refills) > 0
    return False


def _first_dot_after(wait: Operation) -> Operation | None:
    """Unless it is the last: no barrier may come between that one and its wait."""
    dots = [op for op in ops_from(wait) if isinstance(op, Dot)]
    return dots[0] if len(dots) > 1 else None


def _move_after(leader: Operation, ops: Sequence[Operation]) -> int:
    following = leader.next_op
    assert following is not None
    makers = makers_after(following, (), ops)
    if makers is None or all(is_pure(op) or op in ops for op in ops_from(following, ops[-1])):
        return 0
    move_before(following, makers)
    return len(ops)
