"""Compiles candidates for one kernel, boldest first, and keeps the first that the policy accepts."""

from __future__ import annotations

import re
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import count, islice
from typing import TYPE_CHECKING

from tritonlite.hardware.mma import WARPS_PER_GROUP
from tritonlite.hook import inspection, policy
from tritonlite.hook.candidates import Candidate, CandidateJudge
from tritonlite.hook.detour import Detour
from tritonlite.hook.faulty_options import retreat
from tritonlite.hook.lowering import PARTITIONS, StageInput, TritonLowering, with_register_cap
from tritonlite.hook.recipes import NoSuchVariant, Recipe
from tritonlite.hook.settings import LEVELS, Steps
from tritonlite.release import Release

if TYPE_CHECKING:
    from xdsl.passes import ModulePass

    from tritonlite.diagnostics import Diagnostic

WORK_FOR_OPTIMIZE = re.compile(
    r'\b(?:ttng|tlx)\.\w+\b(?![-=])|\btt\.dot\b|\bttg\.async_|"ttg.num-ctas" = (?!1 )'
    r"|arith\.divui .*\n.*arith\.remsi |arith\.maxsi %\w+, %c1_i\d+ "  # an unrolled loop, or a flattened one
)
"""`optimize` has no step for a text without a match, so small kernels are not even parsed."""
_REPAIRED = re.compile(r"repaired (\d+)?")
_ANY_REPAIR = re.compile(r"repaired|mended")
_RACES = re.compile(r"repaired \d+ race")
_EMPTY_RANGE = re.compile(r"mended: once (unrolled|flattened)")


@dataclass
class Ladder:
    steps: Steps
    release: Release
    lowering: TritonLowering
    tried: list[Candidate] = field(default_factory=list[Candidate])
    baseline: Candidate | None = None
    failure: Exception | None = None
    """Of a candidate above the baseline. That of the baseline is raised."""
    remarks: list[Diagnostic] = field(default_factory=lambda: [])
    """Of the passes that run before Triton's TTGIR is finished."""
    retreat_reason: str | None = None
    """Why the kernel is compiled without one of its own options."""
    repairs: int = 0
    """The races and hazards that the kernel had."""
    _texts: dict[tuple[StageInput, str, str], tuple[str, list[Diagnostic]]] = field(
        default_factory=lambda: {}
    )

    def climb(self) -> Candidate | None:
        """None if no number of stages fits."""
        start, levels = self._after_placed_passes(self.lowering.stock_start), self.steps.levels or ("",)
        start = self._without_faulty_options(start)
        if self.steps.recipe is not None:
            return self._follow(self.steps.recipe, start)
        if levels[:-1] and (stock := self._faulty_stock(start)):
            return self._in_place_of(stock, levels)
        self.baseline = baseline = self._most_stages_that_fit(start, levels[-1])
        if baseline is None:
            return None
        is_changed = self.repairs > 0 or self.retreat_reason is not None
        return next(self._accepted(self._judge(baseline, is_changed), levels[:-1]), baseline)

    @property
    def missed_place(self) -> str | None:
        """Why the passes that have a place did not run."""
        start = self.tried[0].start
        if start.detour is not None:
            return None if start.detour.was_taken else f"its compile never gets to '{start.detour.place}'"
        return "it has no TTIR" if self.steps.placed_passes and start.ttir is None else None

    @cached_property
    def _is_cooperative(self) -> bool:
        """A grid whose programs wait for each other hangs if an SM holds fewer of them."""
        is_declared: bool = self.lowering.options.launch_cooperative_grid
        return is_declared or inspection.waits_for_other_programs(self.lowering.stock_text, self.release)

    def _follow(self, recipe: Recipe, start: StageInput) -> Candidate:
        if recipe.variant is not None:
            if (variant := next(islice(self._variants(start), recipe.variant, None), None)) is None:
                raise NoSuchVariant
            start = variant
        start = self._without_faulty_options(self._with_counts_of(recipe, start))
        if recipe.rewrites:
            self.baseline = self._compile(start, recipe.rewrites, recipe.schedule)
        elif (stock := self._faulty_stock(start)) and self._may_stay(stock):
            self.baseline = stock
        else:
            raise ValueError("it must be repaired")
        if self.baseline.rejected:
            raise ValueError(self.baseline.rejected)
        return self.baseline

    def _with_counts_of(self, recipe: Recipe, start: StageInput) -> StageInput:
        """One launch's bits do not show that a copy may pass a store in every launch."""
        counted = start.with_counts(recipe.num_warps, recipe.num_stages)
        is_fitted = counted == start.capped(counted.num_stages)
        if counted == start or is_fitted or not counted.ttir:
            return counted
        from tritonlite.hook import rewriting

        return replace(counted, ttir=rewriting.with_order_kept(counted.ttir, self.release))

    def _after_placed_passes(self, start: StageInput) -> StageInput:
        rewrite = partial(self._run, passes=self.steps.for_place(), said=self.remarks)
        names = tuple(step.name for step in self.steps.placed_passes)
        if self.steps.place is not None:
            return self.lowering.start_with(Detour(self.steps.place, rewrite, self.lowering.parse), names)
        if not names or start.ttir is None:
            return start
        ttir = rewrite(start.ttir)
        return start if ttir == start.ttir else replace(start, ttir=ttir, passes=names)

    def _without_faulty_options(self, start: StageInput) -> StageInput:
        if not self.steps.levels:
            return start
        aims = {"for_speed": self.steps.levels == LEVELS, "cooperative": self._is_cooperative}
        if found := retreat(start, self.lowering, self.release, **aims):
            start, self.retreat_reason = found
        return start

    def _faulty_stock(self, start: StageInput) -> Candidate | None:
        """Triton's own kernel, if its dots race, it may run an empty range, or it is cooperative and faulty.

        It is the one to compare with: even a repair of one instruction may cost a register, and so a CTA.
        """
        if not self.steps.only_optimizes or self.lowering.options.num_ctas > 1:
            return None
        repairs = (_RACES, _EMPTY_RANGE, *[_ANY_REPAIR] * self._is_cooperative)
        if not any(self._needs(repair, start) for repair in repairs):
            return None
        stock = Candidate(start, "")
        with suppress(Exception):  # a repair may be what makes it compile
            stock.lowered = self.lowering.lower(start, self.lowering.ttgir_of(start))
        if not stock.resources:
            return None
        self.tried.append(stock)
        return stock

    def _may_stay(self, faulty: Candidate) -> bool:
        """A kernel that we have changed gets its repairs, whatever ptxas made of it."""
        is_tritons = faulty.start == self.lowering.stock_start
        return is_tritons and inspection.is_settled_by_ptxas(faulty.lowered, self.release)

    def _needs(self, repair: re.Pattern[str], start: StageInput) -> bool:
        return any(repair.match(found.message) for found in self._rewritten(start, LEVELS[-1])[1])

    def _in_place_of(self, stock: Candidate, levels: Sequence[str]) -> Candidate | None:
        """The repairs alone are compiled only if no candidate is as fast as the faulty kernel."""
        self.baseline, is_serialized = stock, bool(stock.resources and stock.resources.serialized)
        is_costly = self._needs(_RACES, stock.start) and not is_serialized
        if kept := next(self._accepted(self._judge(stock, is_costly), levels[:-1]), None):
            return kept
        dropped = self.tried[1:]
        if (repaired := self._most_stages_that_fit(stock.start, levels[-1])) is None:
            return None
        loss = self._judge(stock, True).against_resources(repaired)
        if loss and self._may_stay(stock):
            repaired.rejected, self.repairs = f"ptxas has ended the race by serializing, and {loss}", 0
            return stock
        repaired = self._within_registers_of(stock, repaired)
        judge = self._judge(repaired, bool(loss) or is_costly)
        for candidate in dropped:
            if candidate.resources and not judge.against(candidate):
                candidate.rejected = None
                return candidate
        return repaired

    def _within_registers_of(self, stock: Candidate, repaired: Candidate) -> Candidate:
        """Any change may make ptxas spend registers that it does not need, and with them a resident CTA."""
        lowered, theirs = repaired.lowered, stock.resources
        assert lowered and lowered.resources and theirs
        cap = policy.register_cap(lowered.resources, theirs, cooperative=self._is_cooperative)
        if cap is None or PARTITIONS in lowered.ttgir:  # there the cap also divides the registers
            return repaired
        capped = replace(repaired, lowered=None, register_cap=cap, rejected="it failed")
        self.tried.append(capped)
        with self._surviving():
            capped.lowered = self.lowering.lower(repaired.start, with_register_cap(lowered.ttgir, cap))
        if capped.resources:
            capped.rejected = policy.against_cap(
                capped.resources, lowered.resources, cooperative=self._is_cooperative
            )
        if capped.rejected:
            return repaired
        repaired.rejected = f"it takes {lowered.resources.registers} registers, and so loses a resident CTA"
        return capped

    def _most_stages_that_fit(self, start: StageInput, level: str) -> Candidate | None:
        while not (candidate := self._compile(start, level)).resources:
            stages = start.most_stages
            if stages <= 1 or start.ttir is None or candidate.lowered is None:
                return None
            # Each stage after the first takes at most an equal share, so no count above this one can fit.
            share = candidate.lowered.metadata["shared"] / (stages - 1)
            start = start.capped(min(stages - 1, 1 + int(self.lowering.shared_limit / share)))
        return candidate

    def _accepted(self, judge: CandidateJudge, levels: Sequence[str]) -> Iterator[Candidate]:
        baseline, spent, gain_too_little = judge.baseline, 0.0, set[StageInput]()
        for start, level, schedule in self._with_schedules(self._rungs(baseline.start, levels)):
            is_hopeless = start == baseline.start and policy.is_hopeless(level, baseline.resources)
            if is_hopeless or start in gain_too_little:
                continue
            seen = [earlier.lowered for earlier in self.tried]
            with self._surviving():
                self._compile(start, level, schedule)
            candidate = self.tried[-1]
            if candidate.resources and baseline.resources:
                candidate.rejected = judge.against(candidate)
                may_be_milder = judge.repaired or policy.lacks_registers(
                    candidate.resources, baseline.resources
                )
                if judge.against_resources(candidate) and not (may_be_milder or candidate.is_specialized):
                    gain_too_little.add(start)
            if candidate.rejected is None:
                yield candidate
            if candidate.is_specialized:
                continue
            if candidate.lowered is None or not any(candidate.lowered is lowered for lowered in seen):
                spent += 1 if candidate.resources else policy.MISFIT_COST
            if spent + 1 > policy.TRIES + policy.MISFIT_COST:
                return

    def _judge(self, baseline: Candidate, repaired: bool) -> CandidateJudge:
        return CandidateJudge(baseline, self.release, self.steps.reorder, self._is_cooperative, repaired)

    def _with_schedules(
        self, rungs: Iterator[tuple[StageInput, str]]
    ) -> Iterator[tuple[StageInput, str, str]]:
        """A candidate that is dropped with its partitions is tried with a milder schedule.

        One consumer gains from its partition only where it also overlaps its dots.
        """
        for start, level in rungs:
            has_consumers = start.num_warps > WARPS_PER_GROUP
            for schedule in ("auto", *["partitions"] * has_consumers, "none"):
                yield start, level, schedule
                last = self.tried[-1]
                if not last.is_specialized or (last.start, last.level) != (start, level):
                    break

    def _rungs(self, start: StageInput, levels: Sequence[str]) -> Iterator[tuple[StageInput, str]]:
        last = None
        with self._surviving():
            for last in self._variants(start):
                yield last, levels[0]
        if last is not None:
            yield from ((last, level) for level in levels[1:])
        yield from ((start, level) for level in levels)

    @contextmanager
    def _surviving(self) -> Generator[None]:
        try:
            yield
        except Exception as error:
            self.failure = self.failure or error

    def _variants(self, start: StageInput) -> Iterator[StageInput]:
        if self.steps.levels != LEVELS or self.steps.placed_passes or self.lowering.ctas_of(start) > 1:
            return
        if start.ttir is None or "tt.dot" not in start.ttir:
            return
        from tritonlite.diagnostics import collecting
        from tritonlite.hook import rewriting

        variants = rewriting.ttir_variants(
            start.ttir,
            self.release,
            capability=self.lowering.capability,
            num_warps=start.num_warps,
            num_stages=start.num_stages,
            reorder=self.steps.reorder,
        )
        for index in count():
            with collecting() as sink:
                variant = next(variants, None)
            self.remarks += sink.diagnostics
            if variant is None:
                return
            counts = variant.num_warps, variant.num_stages
            yield StageInput(variant.text, *counts, variant.passes, index, num_ctas=start.num_ctas)

    def _compile(self, start: StageInput, level: str, schedule: str = "auto") -> Candidate:
        candidate = Candidate(start, level, rejected="it failed", schedule=schedule)
        self.tried.append(candidate)
        text, candidate.diagnostics = self._rewritten(start, level, schedule)
        is_new = PARTITIONS in text and PARTITIONS not in self.lowering.ttgir_of(start)
        candidate.is_specialized = level == LEVELS[0] and is_new
        is_capped = start.variant is not None and self.lowering.options.maxnreg
        if is_capped and (lack := inspection.lack_of_registers(text, self.release)):
            candidate.rejected = lack
            return candidate
        candidate.lowered = lowered = self.lowering.lower(start, text)
        needs, limit = lowered.metadata["shared"], self.lowering.shared_limit
        misfit = f"it needs {needs} bytes of shared memory, and there are {limit}"
        candidate.rejected = None if lowered.resources else misfit
        return candidate

    def _rewritten(
        self, start: StageInput, level: str, schedule: str = "auto"
    ) -> tuple[str, list[Diagnostic]]:
        if (key := (start, level, schedule)) not in self._texts:
            text, said = self.lowering.ttgir_of(start), list["Diagnostic"]()
            if self.steps.passes and (not self.steps.only_optimizes or WORK_FOR_OPTIMIZE.search(text)):
                text = self._run(text, self.steps.for_ttgir(level, schedule), said)
            if self.baseline is None:
                matches = (_REPAIRED.match(found.message) for found in said)
                self.repairs = sum(int(match[1] or 1) for match in matches if match)
            self._texts[key] = text, said
        return self._texts[key]

    def _run(self, text: str, passes: Sequence[ModulePass | str], said: list[Diagnostic]) -> str:
        from tritonlite.diagnostics import collecting
        from tritonlite.hook import rewriting

        with collecting() as sink:
            after = rewriting.optimize_inside_triton(text, passes, self.release)
        said += sink.diagnostics
        return text if after.strip() == text.strip() else after
