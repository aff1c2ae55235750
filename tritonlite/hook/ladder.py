"""Compiles candidates for one kernel, boldest first, and keeps the first that the policy accepts."""

from __future__ import annotations

import re
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from itertools import count, islice
from typing import TYPE_CHECKING, Any

from tritonlite.hardware.mma import HOPPER
from tritonlite.hook import policy
from tritonlite.hook.arithmetic import other_bits
from tritonlite.hook.detour import Detour
from tritonlite.hook.lowering import Lowered, StageInput, TritonLowering
from tritonlite.hook.policy import Resources
from tritonlite.hook.recipes import NoSuchVariant, Recipe
from tritonlite.hook.settings import LEVELS, Steps
from tritonlite.release import Release

if TYPE_CHECKING:
    from xdsl.passes import ModulePass

    from tritonlite.diagnostics import Diagnostic

WORK_FOR_OPTIMIZE = re.compile(
    r'\b(?:ttng|tlx)\.\w+\b(?![-=])|\btt\.dot\b|\bttg\.async_|"ttg.num-ctas" = (?!1 )'
)
"""`optimize` has no step for a text without a match, so small kernels are not even parsed."""
_PARTITIONS = "ttg.warp_specialize"
_REPAIRED = re.compile(r"repaired (\d+)?")


@dataclass
class Candidate:
    start: StageInput
    level: str
    """`optimize`'s `rewrites`, or empty for a pipeline without it."""
    lowered: Lowered | None = None
    diagnostics: list[Diagnostic] = field(default_factory=lambda: [])
    rejected: str | None = None
    schedule: str = "auto"
    """`optimize`'s."""
    is_specialized: bool = False
    """`optimize` gave it partitions."""

    @property
    def resources(self) -> Resources | None:
        return self.lowered and self.lowered.resources

    @property
    def repairs(self) -> int:
        matches = (_REPAIRED.match(found.message) for found in self.diagnostics)
        return sum(int(match[1] or 1) for match in matches if match)

    @property
    def name(self) -> str:
        level = [f"rewrites={self.level}"] * bool(self.level)
        schedule = [f"schedule={self.schedule}"] * (self.schedule != "auto")
        cap = [f"maxnreg={self.start.maxnreg}"] * bool(self.start.maxnreg)
        return ",".join([*self.start.passes, *level, *schedule, *cap]) or "as given"

    def to_json(self) -> dict[str, Any]:
        shared = {"shared_bytes": self.lowered.metadata["shared"]} if self.lowered else {}
        return {
            "name": self.name,
            "ttir_passes": list(self.start.passes),
            "variant": self.start.variant,
            "rewrites": self.level or None,
            "schedule": self.schedule,
            "num_warps": self.start.num_warps,
            "num_stages": self.start.most_stages,
            "resources": asdict(self.resources) if self.resources else shared,
            "rejected": self.rejected,
        }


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
    fault_of_partitions: str | None = None
    """Why the kernel is compiled without Triton's own warp specialization."""

    def climb(self) -> Candidate | None:
        """None if no number of stages fits."""
        start, levels = self._after_placed_passes(self.lowering.stock_start), self.steps.levels or ("",)
        start = self._without_faulty_partitions(start)
        if self.steps.recipe is not None:
            return self._follow(self.steps.recipe, start)
        self.baseline = baseline = self._most_stages_that_fit(start, levels[-1])
        if baseline is None:
            return None
        chosen = next(self._accepted(baseline, levels[:-1]), baseline)
        return self._capped_repair(baseline, chosen) or chosen

    @property
    def missed_place(self) -> str | None:
        """Why the passes that have a place did not run."""
        start = self.tried[0].start
        if start.detour is not None:
            return None if start.detour.was_taken else f"its compile never gets to '{start.detour.place}'"
        return "it has no TTIR" if self.steps.placed_passes and start.ttir is None else None

    def _follow(self, recipe: Recipe, start: StageInput) -> Candidate:
        if recipe.variant is not None:
            if (variant := next(islice(self._variants(start), recipe.variant, None), None)) is None:
                raise NoSuchVariant
            start = variant
        start = start.with_counts(recipe.num_warps, recipe.num_stages)
        self.baseline = self._compile(start, recipe.rewrites, recipe.schedule)
        if self.baseline.rejected:
            raise ValueError(self.baseline.rejected)
        return self.baseline

    def _after_placed_passes(self, start: StageInput) -> StageInput:
        rewrite = partial(self._run, passes=self.steps.for_place(), said=self.remarks)
        names = tuple(step.name for step in self.steps.placed_passes)
        if self.steps.place is not None:
            return self.lowering.start_with(Detour(self.steps.place, rewrite, self.lowering.parse), names)
        if not names or start.ttir is None:
            return start
        ttir = rewrite(start.ttir)
        return start if ttir == start.ttir else replace(start, ttir=ttir, passes=names)

    def _without_faulty_partitions(self, start: StageInput) -> StageInput:
        plain = start.unspecialized()
        if not self.steps.levels or plain == start or self.lowering.capability != HOPPER:
            return start
        if _PARTITIONS in (ttgir := self.lowering.ttgir_of(start)):
            from tritonlite.hook import rewriting

            self.fault_of_partitions = rewriting.fault_of_partitions(ttgir, self.release)
        return plain if self.fault_of_partitions else start

    def _capped_repair(self, baseline: Candidate, chosen: Candidate) -> Candidate | None:
        """The baseline in fewer registers, if its repairs cost a CTA and `chosen` is not worth one."""
        lowering, start, used = self.lowering, baseline.start, baseline.resources
        if not (used and baseline.repairs and start.ttir) or lowering.options.num_ctas > 1:
            return None
        cap = policy.cap_for_another_cta(used, lowering.capability)
        hoped = replace(used, resident_ctas=used.resident_ctas + 1)
        if not cap or not (objection := self._objection(chosen, baseline, hoped)):
            return None
        with suppress(Exception):  # Triton may refuse the kernel that it made
            stock = lowering.lower(start, lowering.ttgir_of(start)).resources
            if stock and stock.resident_ctas > used.resident_ctas:
                capped = self._compile(replace(start, maxnreg=cap), baseline.level)
                capped.rejected = capped.rejected or policy.objection_to_cap(capped.resources or used, used)
                if capped.rejected is None:
                    self.baseline, chosen.rejected = capped, objection
                    return capped
        return None

    def _most_stages_that_fit(self, start: StageInput, level: str) -> Candidate | None:
        while not (candidate := self._compile(start, level)).resources:
            stages = start.most_stages
            if stages <= 1 or start.ttir is None or candidate.lowered is None:
                return None
            # Each stage after the first takes at most an equal share, so no count above this one can fit.
            share = candidate.lowered.metadata["shared"] / (stages - 1)
            start = start.capped(min(stages - 1, 1 + int(self.lowering.shared_limit / share)))
        return candidate

    def _accepted(self, baseline: Candidate, levels: Sequence[str]) -> Iterator[Candidate]:
        spent, gain_too_little = 0.0, set[StageInput]()
        for start, level, schedule in self._with_schedules(self._rungs(baseline.start, levels)):
            is_hopeless = start == baseline.start and policy.is_hopeless(level, baseline.resources)
            if is_hopeless or start in gain_too_little:
                continue
            seen = [earlier.lowered for earlier in self.tried]
            with self._surviving():
                self._compile(start, level, schedule)
            candidate = self.tried[-1]
            if candidate.resources and baseline.resources and candidate.lowered is not baseline.lowered:
                objection = self._objection(candidate, baseline, baseline.resources)
                candidate.rejected = objection or self._other_bits(candidate, baseline)
                may_be_milder = policy.lacks_registers(candidate.resources, baseline.resources)
                if objection and not (may_be_milder or candidate.is_specialized):
                    gain_too_little.add(start)
            if candidate.rejected is None:
                yield candidate
            if candidate.is_specialized:
                continue
            if candidate.lowered is None or not any(candidate.lowered is lowered for lowered in seen):
                spent += 1 if candidate.resources else policy.MISFIT_COST
            if spent + 1 > policy.TRIES + policy.MISFIT_COST:
                return

    def _objection(self, candidate: Candidate, baseline: Candidate, to_beat: Resources) -> str | None:
        return candidate.resources and policy.objection(
            candidate.resources,
            to_beat,
            restructured=candidate.start != baseline.start,
            specialized=candidate.is_specialized,
            cooperative=self.lowering.options.launch_cooperative_grid,
            repaired=baseline.repairs > 0,
        )

    def _other_bits(self, candidate: Candidate, baseline: Candidate) -> str | None:
        ours, theirs = candidate.lowered, baseline.lowered
        if self.steps.reorder or ours is None or theirs is None:
            return None
        texts = (ours.ttgir, ours.outputs["ptx"], theirs.ttgir, theirs.outputs["ptx"])
        return other_bits(*texts, restructured=candidate.start != baseline.start)

    def _with_schedules(
        self, rungs: Iterator[tuple[StageInput, str]]
    ) -> Iterator[tuple[StageInput, str, str]]:
        """A candidate that is dropped with its partitions is tried with a milder schedule."""
        for start, level in rungs:
            for schedule in ("auto", "partitions", "none"):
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
        if self.steps.levels != LEVELS or self.steps.placed_passes or self.lowering.options.num_ctas > 1:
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
            yield StageInput(variant.text, variant.num_warps, variant.num_stages, variant.passes, index)

    def _compile(self, start: StageInput, level: str, schedule: str = "auto") -> Candidate:
        candidate = Candidate(start, level, rejected="it failed", schedule=schedule)
        self.tried.append(candidate)
        text = self.lowering.ttgir_of(start)
        if self.steps.passes and (not self.steps.only_optimizes or WORK_FOR_OPTIMIZE.search(text)):
            given, text = text, self._run(text, self.steps.for_ttgir(level, schedule), candidate.diagnostics)
            candidate.is_specialized = level == LEVELS[0] and _PARTITIONS in text and _PARTITIONS not in given
        candidate.lowered = lowered = self.lowering.lower(start, text)
        needs, limit = lowered.metadata["shared"], self.lowering.shared_limit
        misfit = f"it needs {needs} bytes of shared memory, and there are {limit}"
        candidate.rejected = None if lowered.resources else misfit
        return candidate

    def _run(self, text: str, passes: Sequence[ModulePass | str], said: list[Diagnostic]) -> str:
        from tritonlite.diagnostics import collecting
        from tritonlite.hook import rewriting

        with collecting() as sink:
            after = rewriting.optimize_inside_triton(text, passes, self.release)
        said += sink.diagnostics
        return text if after.strip() == text.strip() else after
