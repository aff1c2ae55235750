"""Gathers a wgmma loop's mbarrier waits and expects, so that Triton needs fewer CTA barriers."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import filterfalse, pairwise

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from tritonlite.analysis.dependence.graph import Crossing, Dependences
from tritonlite.analysis.wgmma.chains import dot_loops
from tritonlite.analysis.wgmma.rings import COPIES, is_in_deep_ring
from tritonlite.diagnostics import remark
from tritonlite.dialects import scf, ttng
from tritonlite.dialects.traits import is_pure, only_reads
from tritonlite.graphs import reached
from tritonlite.ir.flow import functions
from tritonlite.ir.slices import used_by
from tritonlite.passes.base import TritonPass
from tritonlite.passes.hazards.repair import repair_hazards
from tritonlite.passes.loops.expander import expand
from tritonlite.passes.loops.refills import REFILLS, synchronize
from tritonlite.passes.loops.schedule import LoopSchedule
from tritonlite.release.synchronization import BARRIER_BEFORE_SIGNAL
from tritonlite.sync.running_dots import Dot, Wait, next_wait
from tritonlite.syntax.rules import int_of
from tritonlite.syntax.source import surely_supports

_OF_DOTS = Dot | Wait | ttng.FenceAsyncSharedOp
_Pays = Callable[[Operation, set[type[Operation]]], bool]
"""Of an op, and the kinds of dot and of writing op that it would pass."""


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
            graph = Dependences(function)
            if sum(self.group(loop, graph) for loop in dot_loops(graph.flight.dots)):
                repair_hazards(function)

    def group(self, loop: scf.ForOp, graph: Dependences) -> int:
        """Returns how many ops it moved."""
        plan = _Grouping(LoopSchedule.of(loop), graph)
        body = plan.schedule.order
        dots = [op for op in body if isinstance(op, Dot)]
        last = plan.schedule.place[dots[-1]]
        waits = [op for op in body[:last] if isinstance(op, ttng.WaitBarrierOp)]
        refills = [op for op in body[last:] if isinstance(op, REFILLS)]
        if _lets_warpgroups_drift(plan.schedule.between(dots[0], dots[-1]), refills):
            refills = []
        expects = [op for op in refills if isinstance(op, ttng.BarrierExpectOp)]
        copies = [op for op in refills if isinstance(op, COPIES)]
        plan.gather(waits)
        is_early = self.early_refills and copies and plan.refill_early(dots, refills)
        if is_early:
            plan.moved += len(copies)
            later = [op for op in expects if plan.schedule.place[op] > plan.schedule.place[copies[0]]]
            plan.schedule = plan.schedule.moved_up(later, copies[0]) or plan.schedule
        # No barrier may come between the last dot and its wait.
        hiding = [
            dot for dot in dots[:-1] if waits and plan.schedule.place[dot] > plan.schedule.place[waits[-1]]
        ]
        plan.line_up([*hiding[: self.early_expects], *expects])
        if plan.moved:
            expand(plan.schedule, graph)
            remark(loop, f"moved {plan.moved} mbarrier waits, expects and copies up")
        if is_early:
            # Left to itself, Triton adds a barrier per expect, and one for the copies before the loop.
            synchronize([loop, *([] if surely_supports(loop, BARRIER_BEFORE_SIGNAL) else expects[:1])])
        return plan.moved


def _lets_warpgroups_drift(between_dots: Sequence[Operation], refills: Sequence[Operation]) -> bool:
    """With no barrier inside a trip of attention, one warpgroup's softmax overlaps the other's dots."""
    drains = any(isinstance(op, Wait) and int_of(op.pendings) == 0 for op in between_dots)
    return drains and all(is_in_deep_ring(copy.dst) for copy in refills if isinstance(copy, COPIES))


@dataclass
class _Grouping:
    schedule: LoopSchedule
    graph: Dependences
    moved: int = 0

    def gather(self, waits: Sequence[ttng.WaitBarrierOp]) -> None:
        """A wait may come earlier, past ops that signal nothing.

        Past a dot, that pays in a deep ring. It also pays while dots run, as ptxas would serialize them.
        """

        def pays(wait: Operation, busy: set[type[Operation]]) -> bool:
            hides = is_in_deep_ring(wait.operands[0]) or bool(self.graph.flight.before(wait))
            can_pass_dots = hides and not self.graph.has_partners
            return all(can_pass_dots and issubclass(kind, _OF_DOTS) for kind in busy)

        self.line_up(waits, pays)

    def line_up(self, ops: Sequence[Operation], pays: _Pays = lambda op, busy: True) -> None:
        """Moves each right behind the one before, where it may, in one sweep over the body."""
        place, moving, runs = self.schedule.place, set[Operation](), dict[Operation, list[Operation]]()
        head, crossing, crossed, busy = None, Crossing(self.graph), False, set[type[Operation]]()

        def makers(op: Operation) -> Iterable[Operation]:
            owners = (used.owner for used in used_by(op))
            inside = (owner for owner in owners if isinstance(owner, Operation) and owner in place)
            return (owner for owner in inside if head and place[owner] > place[head] and owner not in moving)

        for earlier, op in pairwise(ops):
            if head is None or earlier not in moving:
                head, crossing, crossed, busy = earlier, Crossing(self.graph), False, set[type[Operation]]()
            for other in filterfalse(is_pure, self.schedule.between(earlier, op)):
                crossing.add(other, (place[other],))
                crossed = True
                busy.update([type(other)] if isinstance(other, Dot) or not only_reads(other) else [])
            run = sorted(reached([op], makers), key=place.__getitem__)
            if crossed and all(map(is_pure, run[:-1])) and pays(op, busy) and not crossing.nearest(op):
                runs.setdefault(head, []).extend(run)
                moving.update(run)
                self.moved += 1
        self.schedule = self.schedule.lined_up(runs)

    def refill_early(self, dots: Sequence[Dot], refills: Sequence[Operation]) -> bool:
        """After the first dot by which the trip before is done, and their slots are no longer read."""
        if self.graph.has_partners or len(dots) < 2:
            return False
        place, moving = self.schedule.place, set(refills)

        def last_obstacle(ops: Iterable[Operation]) -> int:
            crossing = Crossing(self.graph, ops)
            return max((place[edge.first] for op in refills if (edge := crossing.nearest(op))), default=-1)

        crossed = (dots[0], *self.schedule.between(dots[0], refills[-1]))
        earliest, last_reader = last_obstacle(op for op in crossed if op not in moving), last_obstacle(dots)
        for issued, dot in enumerate(dots[:-1], 1):
            leader = next_wait(dot) or dot
            running = self.graph.flight.after(leader)
            own = dots[max(issued - len(running), 0) : issued][::-1]
            if len(running) > issued or any(not entry <= {dot} for entry, dot in zip(running, own)):
                continue
            if place[leader] >= earliest and all(place[dot] > last_reader for dot in own):
                return self._move_after(leader, refills)
        return False

    def _move_after(self, leader: Operation, ops: Sequence[Operation]) -> bool:
        if all(is_pure(op) or op in ops for op in self.schedule.between(leader, ops[-1])):
            return False
        moved = self.schedule.moved_up(ops, self.schedule.after(leader))
        self.schedule = moved or self.schedule
        return moved is not None
