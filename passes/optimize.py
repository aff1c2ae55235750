"""The default pipeline."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar, Literal

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from tritonlite import passes
from tritonlite.diagnostics import remark
from tritonlite.hardware.mma import HOPPER
from tritonlite.ir.target import cluster_size, compute_capability, has_layouts
from tritonlite.passes.base import TritonPass
from tritonlite.syntax.source import source_of

Rewrites = Literal["all", "mild", "none"]
ScheduleKind = Literal["auto", "none", "partitions", "overlap"]
_MAY_BE_MISCOMPILED = ("tt.dot", "ttg.fp4_to_fp", "arith.divui", "arith.maxsi")


@dataclass(frozen=True)
class OptimizePass(ModulePass):
    """Runs the passes that apply to the module's target and release. Its output compiles in that release."""

    name = "optimize"

    rewrites: Rewrites = "all"
    """`mild` leaves out what is likely to take more registers. `none` only legalizes and repairs races."""
    reorder: bool = False
    """Allow another order of sums, or another rounding that is at least as accurate."""
    num_warps: int = 4
    """For TTIR, which does not say: of the launch."""
    schedule: ScheduleKind = "auto"
    """With all rewrites: `partitions` specializes the warps if it can, and `overlap` then overlaps dots."""

    def steps(self, module: ModuleOp) -> list[ModulePass]:
        """A pass that has nothing to work on is not even imported."""
        names = {op.name for op in module.walk()}
        steps: list[ModulePass] = []
        # First, since the rewrites hide what it looks for.
        if not names.isdisjoint(_MAY_BE_MISCOMPILED) and _has_miscompiles(module):
            steps.append(_MendingStep())
        if names & {"tt.dot", "tt.dot_scaled"} and not has_layouts(module):
            return steps + [_TtirStep(self.num_warps, self.reorder)] * (self.rewrites == "all")
        # TLX pools become ordinary buffers first, since every later pass reasons about buffers.
        if "tlx.storage_alias_spec" in names:
            steps.append(passes.TmemReusePass())
        # Legalizing may retype or add shared buffers, which the Hopper rewrites then slice.
        if any(name.startswith("ttng.async_tma_") for name in names):
            steps.append(passes.TmaLegalizePass())
        unpacks = "tt.dot" in names and not names.isdisjoint(("arith.sitofp", "arith.uitofp", "tt.fp_to_fp"))
        if "ttng.warp_group_dot" in names or (unpacks and compute_capability(module) == HOPPER):
            steps.append(_HopperStep(self.rewrites, self.schedule, self.reorder))
        elif any(name.startswith(("ttng.", "ttg.async_")) for name in names):
            steps.append(passes.RepairHazardsPass())
        if names & {"ttng.tmem_alloc", "tlx.storage_alias_spec"}:
            steps.append(passes.TmemPackPass(portable=True, only_repairs=self.rewrites == "none"))
        # Last, because its inline assembly hides the data flow from the other passes.
        if cluster_size(module) > 1:
            steps.append(passes.CtaConvertPass())
        if any(step.name in ("tma-legalize", "tmem-pack", "cta-convert") for step in steps):
            steps.append(_VouchingStep())
        if not steps:
            remark(
                module, "nothing to optimize: there is no WGMMA, asynchronous copy, tensor memory or cluster"
            )
        return steps

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for step in self.steps(op):
            step.apply(ctx, op)


def _has_miscompiles(module: ModuleOp) -> bool:
    from tritonlite.passes.hazards.miscompiles import mendable

    return bool(mendable(module))


@dataclass(frozen=True)
class _MendingStep(TritonPass):
    name = "optimize-mend"
    mends: ClassVar[bool] = True
    """It changes results on purpose, so `--validate` passes over it."""

    def run(self, module: ModuleOp) -> None:
        from tritonlite.passes.hazards.miscompiles import mend_miscompiles

        mend_miscompiles(module)


@dataclass(frozen=True)
class _TtirStep(TritonPass):
    name = "optimize-ttir"

    num_warps: int
    reorder: bool

    def run(self, module: ModuleOp) -> None:
        from tritonlite.passes.ttir.plans import carry_out, plans_for

        if plan := next(
            plans_for(module, self.num_warps, may_choose_warps=False, reorder=self.reorder), None
        ):
            carry_out(plan, module, self.num_warps, reorder=self.reorder)


@dataclass(frozen=True)
class _HopperStep(ModulePass):
    name = "optimize-hopper"

    rewrites: Rewrites
    schedule: ScheduleKind
    reorder: bool

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        from tritonlite.passes.loops.optimize import optimize_hopper

        optimize_hopper(op, self.rewrites, self.schedule, self.reorder)


@dataclass(frozen=True)
class _VouchingStep(TritonPass):
    """Triton's refusal may have been all that kept a broken kernel from running."""

    name = "optimize-check"

    def run(self, module: ModuleOp) -> None:
        if source_of(module).was_refused:
            from tritonlite.checks.rule import areas, report_errors

            report_errors(module, [area.check for area in areas()])
