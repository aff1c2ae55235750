"""Runs one trip's softmax, or scaling, under another trip's dots."""

from __future__ import annotations

from collections.abc import Container, Iterator
from dataclasses import dataclass, replace
from enum import IntEnum, auto
from functools import partial

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from tritonlite.analysis.dependence.graph import Dependences, EdgeKind
from tritonlite.analysis.dependence.handbacks import holds_up, is_excused
from tritonlite.analysis.memory.registers import renames_registers
from tritonlite.analysis.values.contraction import paired_ops
from tritonlite.analysis.wgmma.chains import dot_loops
from tritonlite.diagnostics import remark
from tritonlite.dialects import arith, scf, tt, ttg, ttng
from tritonlite.dialects.traits import is_pure
from tritonlite.dialects.types import bits_of, encoding_of
from tritonlite.graphs import reached
from tritonlite.ir.flow import functions
from tritonlite.ir.slices import backward_slice, forward_slice
from tritonlite.layout.encodings import DotOperand
from tritonlite.passes.base import TritonPass
from tritonlite.passes.cleanup.dce import eliminate_dead_code
from tritonlite.passes.editing import Builder, Carried
from tritonlite.passes.inline_asm import tethered
from tritonlite.passes.loops.attempts import attempt, require_no_hazards
from tritonlite.passes.loops.dot_waits import without_waits
from tritonlite.passes.loops.expander import expand
from tritonlite.passes.loops.refills import REFILLS
from tritonlite.passes.loops.schedule import LoopSchedule, Unschedulable, is_cheap
from tritonlite.sync.running_dots import Dot, InFlight, Wait


@dataclass(frozen=True)
class OverlapDotsPass(TritonPass):
    """Issues the next trip's first dot with this trip's last, and does the arithmetic between under them.

    In attention the next scores are multiplied beside this tile's P@V, and their softmax follows. Where a
    dot's result is scaled and added up, the next dot runs under that. The results keep their bits. It pays
    after `specialize-warps`, and takes the registers of a second result.
    """

    name = "overlap-dots"

    def run(self, module: ModuleOp) -> None:
        for place in range(len(functions(module))):
            left = dict[int, Unschedulable]()
            # A loop that is refused costs the whole attempt, which is then made again without it.
            while attempt(functions(module)[place], partial(self._overlap, left=left)):
                pass
            for refusal in left.values():
                remark(refusal.op, f"not overlapped: {refusal}")

    def _overlap(self, function: tt.FuncOp, left: dict[int, Unschedulable]) -> None:
        """Adds to `left` the numbers of the loops that it was refused for."""
        suspects: list[int] = []
        try:
            for number, loop in _numbered_loops(function, left).items():
                suspects = [number]
                self._overlap_loop(function, loop)
            if suspects:
                suspects = []
                eliminate_dead_code(function)
                require_no_hazards(function)
        except Unschedulable as refusal:
            loops = _numbered_loops(function, left)
            suspects = suspects or [number for number in loops if loops[number].is_ancestor(refusal.op)]
            left |= dict.fromkeys(suspects or loops, refusal)
            raise

    def _overlap_loop(self, function: tt.FuncOp, loop: scf.ForOp) -> None:
        for op in loop.walk():
            if isinstance(op, Dot | Wait) and op.parent_op() is not loop:
                raise Unschedulable(op, "not every trip runs this")
        written = without_waits(loop)
        graph = Dependences(function)
        if any(not loop.is_ancestor(dot) for entry in graph.flight.before(loop) for dot in entry):
            raise Unschedulable(loop, "an earlier dot may be running when it starts")
        reason = None
        for schedule in _Overlap(written, graph).schedules():
            if (reason := schedule.obstacle(graph, partial(is_excused, graph))) is None:
                for carried in expand(schedule, graph).values():
                    _keep_in_pairs(carried)
                remark(loop, "overlapped: each round starts the next trip's first dot")
                return
        raise Unschedulable(loop, reason or "no arithmetic waits for a dot's result")


def _keep_in_pairs(carried: Carried) -> None:
    """LLVM may carry a 16-bit A with each register's halves swapped, and swap them back on every trip."""
    tile, loop = carried.argument.type, carried.loop
    if isinstance(encoding_of(tile), DotOperand) and bits_of(tile) == 16:
        first = loop.init_args[carried.result.index]
        loop.operands[3 + carried.result.index] = tethered(Builder(loop), first)
        carried.set_next(tethered(Builder(loop.terminator), loop.terminator.values[carried.result.index]))


def _numbered_loops(function: tt.FuncOp, but: Container[int]) -> dict[int, scf.ForOp]:
    loops = enumerate(dot_loops(InFlight(function).dots))
    return {number: loop for number, loop in loops if number not in but}


class _Phase(IntEnum):
    """Of a round. The ops of a phase keep their order, those of this trip first."""

    PREPARE = auto()
    FIRST_DOTS = auto()
    LAST_DOTS = auto()
    UNDER_BOTH = auto()
    UNDER_LAST = auto()
    AFTER_LAST = auto()


class _Overlap:
    """The first dots are those whose results go into arithmetic. The last, if any, only accumulate."""

    def __init__(self, written: LoopSchedule, graph: Dependences) -> None:
        self._written, self._graph, self._block = written, graph, written.loop.body.block
        self._body = written.order[:-1]
        dots = [op for op in self._body if isinstance(op, Dot)]
        fed = {dot: set(forward_slice([dot.d], self._block)) - {written.order[-1]} for dot in dots}
        feeding = {dot for dot in dots if any(other.a.owner in fed[dot] for other in dots)}
        self._first = feeding or {dot for dot in dots if not fed[dot] <= {*dots}}
        self._last = [dot for dot in dots if dot not in self._first]
        self._after_first = {op for dot in self._first for op in fed[dot]}
        self._after_last = {op for dot in self._last for op in fed[dot]}

    def schedules(self) -> Iterator[LoopSchedule]:
        """Best first. A cp.async is issued first, or the wait for the next tile would be for all."""
        if not self._first:
            return
        ahead = self._ahead()
        has_cp_async = any(isinstance(op, ttg.AsyncCopyGlobalToLocalOp) for op in self._body)
        for refills in (_Phase.UNDER_BOTH, _Phase.PREPARE)[has_cp_async:]:
            ranks = {op: (phase, op in ahead) for op, phase in self._phases(ahead, refills).items()}
            order = sorted(self._body, key=ranks.__getitem__)
            yield replace(self._written, order=(*order, self._written.order[-1]), ahead=frozenset(ahead))

    def _ahead(self) -> set[Operation]:
        """The first dots, what they need, the arithmetic up to the last dots, and their slots' release."""
        allocs = [op.result for op in self._after_first if isinstance(op, ttg.LocalAllocOp)]
        late = {*self._last, *self._after_last, *forward_slice(allocs, self._block)}
        between = set(filter(is_pure, self._after_first - late)) if self._last else _first_steps(self._first)
        ahead = _with_what_they_need(self._graph, {*self._first, *between})
        releases = (op for op in self._body if isinstance(op, ttng.ArriveBarrierOp))
        return ahead | {
            op for op in releases if not any(holds_up(self._graph, dot, op, 0) for dot in self._last)
        }

    def _phases(self, ahead: set[Operation], refills: _Phase) -> dict[Operation, _Phase]:
        loop, block = self._written.loop, self._block
        accumulators = [
            old
            for old, new in zip(loop.iter_args, loop.terminator.values)
            if new.owner in self._last or new.owner in self._after_last
        ]
        # The next A goes into the registers that the last dot reads.
        writers = backward_slice([dot.a for dot in self._last], block, through=renames_registers)
        written = [result for op in writers if op in self._after_first for result in op.results]
        needs_last = {*writers, *forward_slice([*accumulators, *written], block)}
        for_first, for_last = (
            set(backward_slice([used for dot in dots for used in dot.operands], block))
            for dots in (self._first, self._last)
        )

        def phase(op: Operation) -> _Phase:
            is_release = isinstance(op, ttng.ArriveBarrierOp)
            if isinstance(op, Dot):
                return _Phase.FIRST_DOTS if op in self._first else _Phase.LAST_DOTS
            if op in ahead and (
                op in for_first or not (op in self._after_first or is_release or is_pure(op))
            ):
                return _Phase.PREPARE
            if op in ahead:
                return _Phase.AFTER_LAST if op in needs_last else _Phase.UNDER_LAST
            if op in self._after_last or is_release:
                return _Phase.AFTER_LAST
            if isinstance(op, REFILLS):
                return refills
            return _Phase.UNDER_BOTH if op in self._after_first and op not in for_last else _Phase.PREPARE

        return {op: phase(op) for op in self._body}


def _first_steps(dots: set[Dot]) -> set[Operation]:
    """A product that scales a dot's result also moves it out of the way of the next, which saves a copy."""
    users = {user for dot in dots if isinstance(user := dot.d.get_user_of_unique_use(), arith.MulFOp)}
    return set[Operation](users) - paired_ops(op for user in users if user.parent for op in user.parent.ops)


def _with_what_they_need(graph: Dependences, ops: set[Operation]) -> set[Operation]:
    """Of the same trip: the waits and writes before them, and the makers that are not cheap to repeat."""

    def needs(op: Operation) -> Iterator[Operation]:
        for edge in graph.edges_into(op, most_trips=0):
            if edge.trips == 0 and edge.kind is not EdgeKind.COUNT and not is_excused(graph, edge):
                yield edge.first

    return {op for op in reached(ops, needs) if op in ops or not is_cheap(op)}
