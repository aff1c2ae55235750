"""Gives a loop's copies to a producer, and lets each warpgroup multiply its rows at its own pace."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from tritonlite.analysis.dependence.graph import Dependences
from tritonlite.analysis.programs import may_wait_for_another
from tritonlite.analysis.threads import knows_its_cta
from tritonlite.analysis.verify import findings_in
from tritonlite.analysis.wgmma.producers import AnyDot
from tritonlite.diagnostics import remark
from tritonlite.dialects import scf, tt, ttg
from tritonlite.dialects.types import encoding_of
from tritonlite.hardware.mma import HOPPER, WARPS_PER_GROUP
from tritonlite.ir.flow import functions
from tritonlite.ir.target import (
    cluster_size,
    compute_capability,
    has_explicit_cluster,
    module_attribute,
    warps_at,
)
from tritonlite.layout.encodings import NvidiaMma
from tritonlite.passes.base import TritonPass
from tritonlite.passes.cleanup.cse import merge_repeated_ops
from tritonlite.passes.loops.attempts import attempt, require_no_hazards
from tritonlite.passes.loops.held_operands import hold_operands
from tritonlite.passes.loops.partitions.budget import Budget, likely_slots, spare_registers
from tritonlite.passes.loops.partitions.team import expand_partitions
from tritonlite.passes.loops.scales import load_small_tensors_first
from tritonlite.passes.loops.schedule import Partitioning, Unschedulable
from tritonlite.release.wgmma import TAKES_NEW_PARTITIONS
from tritonlite.syntax.nesting import enclosing
from tritonlite.syntax.rules import ints_of
from tritonlite.syntax.source import release_of, supports
from tritonlite.wording import counted


class _OtherSlots(Unschedulable):
    def __init__(self, op: Operation, slots: int) -> None:
        super().__init__(op, f"its rings should have {slots} slots")
        self.slots = slots


@dataclass(frozen=True)
class SpecializeWarpsPass(TritonPass):
    """Splits wgmma loops into a producer, which copies the tiles, and consumer warpgroups.

    Rings with a full and a free barrier per slot take the place of Triton's pipeline. Two warpgroups each get
    half of the rows, so that one's arithmetic runs under the other's dots. The results keep their bits, and
    the launch its grid. Run it before the other passes on loops.
    """

    name = "specialize-warps"

    slots: int = 0
    """Of each ring. 0 takes as many as the loop had stages, and at least 3, as far as they fit."""
    only_apart: bool = False
    """Leave the kernel alone if its warpgroups cannot each be a partition, and so must meet on every trip."""

    hold_a: bool = False
    """Load into registers, once, an A that is the same on every trip, if there is room."""

    def __post_init__(self) -> None:
        if self.slots < 0 or self.slots == 1:
            raise ValueError(f"slots must be 0, or 2 or more, not {self.slots}")

    def run(self, module: ModuleOp) -> None:
        for place in range(len(functions(module))):
            self.specialize(module, place)

    def specialize(self, module: ModuleOp, place: int) -> bool:
        """The function at that place, which may be replaced. Returns whether it did."""
        function = functions(module)[place]
        if not (loops := _dot_loops(function)):
            return False
        refusal = _obstacle(function, loops, is_alone=len(functions(module)) == 1)
        if refusal is None and warps_at(function) > WARPS_PER_GROUP:
            if (together := self._attempt(module, warps_at(function) // WARPS_PER_GROUP)) is None:
                return True
            if self.only_apart:
                refusal = together
            else:
                remark(together.op, f"the warpgroups stay together: {together}")
        if refusal := refusal or self._attempt(module, 1):
            remark(refusal.op, f"not specialized: {refusal}")
        return refusal is None

    def _attempt(self, module: ModuleOp, consumers: int) -> Unschedulable | None:
        """What fits is known only of the finished kernel, so the first attempt may only measure."""
        rewrite = partial(_specialize, consumers=consumers, hold_a=self.hold_a)
        refusal = attempt(functions(module)[0], partial(rewrite, slots=self.slots))
        if isinstance(refusal, _OtherSlots):
            return attempt(functions(module)[0], partial(rewrite, slots=refusal.slots))
        return refusal


def _dot_loops(function: tt.FuncOp) -> list[scf.ForOp]:
    loops = (enclosing(op, scf.ForOp) for op in function.walk() if isinstance(op, AnyDot))
    return [loop for loop in dict.fromkeys(loops) if loop is not None]


def _obstacle(function: tt.FuncOp, loops: list[scf.ForOp], is_alone: bool) -> Unschedulable | None:
    for op in function.walk():
        if isinstance(op, ttg.WarpSpecializeOp):
            return Unschedulable(op, "the kernel already has partitions")
        if knows_its_cta(op):
            return Unschedulable(op, "this depends on how many threads the kernel has")
        if may_wait_for_another(op):
            return Unschedulable(op, "this may wait for another program, and fewer would be resident")
    reasons = {
        "it needs a Hopper target": compute_capability(function) != HOPPER,
        "it needs Triton 3.6 or later": not supports(function, TAKES_NEW_PARTITIONS),
        "the module has other functions": not is_alone,
        "the kernel runs in clusters": cluster_size(function) > 1 or has_explicit_cluster(function),
        "the launch sets maxnreg": module_attribute(function, "ttg.maxnreg") is not None,
        "it needs 4 or 8 warps": warps_at(function) not in (4, 8),
        "the loops of dots are not in one block": len({loop.parent for loop in loops}) > 1,
    }
    return next((Unschedulable(loops[0], reason) for reason, holds in reasons.items() if holds), None)


def _specialize(function: tt.FuncOp, consumers: int, slots: int, hold_a: bool) -> None:
    loops = _dot_loops(function)
    for dot in (op for op in function.walk() if isinstance(op, AnyDot) and consumers > 1):
        layout = encoding_of(dot.d.type)
        if (
            not isinstance(layout, NvidiaMma)
            or layout.version_major != 3
            or layout.warps_per_cta[0] != warps_at(dot)
        ):
            raise Unschedulable(dot, "they share this dot's rows")
    graph = Dependences(function)
    for loop in loops:
        load_small_tensors_first(loop, graph)
        if hold_a:
            hold_operands(loop, graph, spare_registers(loop))
    tried = slots or likely_slots(loops[0])
    team = expand_partitions(function, Partitioning(loops, consumers, tried))
    budget = Budget(function, team.op, team.pointer_registers)
    if not slots and (best := budget.best_slots(tried, team.slot_bytes, team.stages)) != tried:
        raise _OtherSlots(team.op, best)
    budget.assign()
    merge_repeated_ops(function)
    for finding in findings_in(function):
        if release_of(function) in finding.flaw.releases:
            raise Unschedulable(finding.op, f"Triton would refuse that: it {finding.flaw.message}")
    require_no_hazards(function)
    producer = counted(ints_of(team.op.partition_num_warps)[-1], "warp")
    remark(
        loops[0],
        f"specialized: a producer of {producer} and {counted(consumers, 'consumer')}, "
        f"with rings of {tried} slots",
    )
