"""Finds the fastest candidate for a launch: its form, then its warps and stages, schedule and rewrites."""

from __future__ import annotations

import importlib
import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from statistics import median
from typing import Any

from xdsl.dialects.builtin import ModuleOp

from tritonlite.diagnostics import SourceFile
from tritonlite.driver.reading import read_unverified
from tritonlite.hook.arithmetic import FUSES_OTHERS
from tritonlite.hook.inspection import fuses_alike
from tritonlite.hook.installed import installed_release
from tritonlite.hook.recipes import NoSuchVariant, Recipe
from tritonlite.hook.settings import LEVELS, SCHEDULES
from tritonlite.hook.tuning import card
from tritonlite.hook.tuning.launch import TunedLaunch
from tritonlite.hook.tuning.reach import order_of_sums, reach_of
from tritonlite.hook.tuning.sandbox import Sandbox
from tritonlite.wording import counted

_VARIANTS = 3
_WARPS = (2, 4, 8)
_STAGES = (1, 2, 3, 4, 5)
_FIRST_ROUNDS, _FINAL_ROUNDS, _FINALISTS = 5, 15, 3
_WORTHWHILE = 1.02
"""A smaller gain over the untuned kernel may be noise."""
_MOST_THREADS = 8


@dataclass(eq=False)
class TuningTrial:
    recipe: Recipe
    kernel: Any = None
    rejected: str | None = None
    samples: list[float] = field(default_factory=list[float])

    @property
    def us(self) -> float:
        return median(self.samples)

    @property
    def compiled(self) -> dict[str, Any]:
        report = self.kernel.metadata.tritonlite_report
        return report["candidates"][report["chosen"]]

    @property
    def name(self) -> str:
        if self.kernel is None:
            return ", ".join(
                f"{key}={value}" for key, value in asdict(self.recipe).items() if value is not None
            )
        counts = (counted(self.compiled[f"num_{what}s"], what) for what in ("warp", "stage"))
        return ", ".join([self.compiled["name"], *counts])


class Search:
    def __init__(
        self,
        untuned: Any,
        compile_recipe: Callable[[Recipe], Any],
        launch: TunedLaunch,
        shape: str,
        budget_seconds: float,
    ) -> None:
        self._compile, self._deadline = compile_recipe, time.monotonic() + budget_seconds
        self._title = f"{untuned.src.name} ({shape})"
        report = untuned.metadata.tritonlite_report
        kept, baseline = (report["candidates"][report[which]] for which in ("chosen", "baseline"))
        self._stock = Recipe(None, "none", None, report["fitted_from_stages"] and baseline["num_stages"])
        recipe = replace(self._form(kept["variant"], kept["rewrites"] or ""), schedule=kept["schedule"])
        self._untuned = TuningTrial(recipe, untuned)
        self._reorder: bool = report["reorder"]
        reach = reach_of(_parsed(untuned.asm["ttir"]))
        declares_warps = "num_warps" in map(str.lower, untuned.src.signature)
        self._fixed_residency: bool = untuned.metadata.launch_cooperative_grid
        self._fixed_warps = reach.knows_its_warps or declares_warps or self._fixed_residency
        self._sandbox = Sandbox(launch, tuple(untuned.src.signature.values()), reach, self._reorder)
        self._trials: list[TuningTrial] = []
        self._asked = {self._untuned.recipe, self._stock}

    def run(self) -> dict[str, Any]:
        stock = TuningTrial(self._stock, self._compile(self._stock))
        self._sandbox.expect_results_of(stock.kernel)
        if stock.kernel.asm["ptx"] == self._untuned.kernel.asm["ptx"]:
            stock = self._untuned
        else:
            self._untuned.rejected = self._sandbox.objection(self._untuned.kernel)
        self._trials += dict.fromkeys([self._untuned, stock])
        self._time(self._trials, _FIRST_ROUNDS)

        forms = [self._form(variant, "all") for variant in range(_VARIANTS)]
        self._try("forms", [*forms, self._form(None, "all"), self._form(None, "mild")])
        best = self._ranked()[0]
        self._try("warps and stages", self._other_counts(best), same_sums_as=best)
        self._try("schedules", self._other_schedules())
        self._try(
            "rewrites",
            [replace(each.recipe, rewrites=level) for each in self._ranked()[:2] for level in LEVELS],
        )

        chosen = self._final(stock)
        self._say(f"{stock.us:.1f} -> {chosen.us:.1f} us ({stock.us / chosen.us:.2f}x) with {chosen.name}")
        return {
            "recipe": None if chosen is self._untuned else asdict(chosen.recipe),
            "chosen": chosen.name,
            "stock_us": stock.us,
            "chosen_us": chosen.us,
            "trials": [
                {
                    "name": each.name,
                    "us": round(each.us, 2) if each.samples else None,
                    "rejected": each.rejected,
                }
                for each in self._trials
            ],
        }

    def _form(self, variant: int | None, rewrites: str) -> Recipe:
        return replace(self._stock, rewrites=rewrites) if variant is None else Recipe(variant, rewrites)

    def _other_counts(self, trial: TuningTrial) -> list[Recipe]:
        """The nearest come first, in case the budget ends."""
        warps, stages = trial.compiled["num_warps"], trial.compiled["num_stages"]
        # Fewer warps need more registers each, and ptxas takes minutes over a kernel that spills them all.
        fewest = trial.compiled["resources"]["registers"] * warps / 400
        all_warps = {warps} if self._fixed_warps else {warps, *(each for each in _WARPS if each >= fewest)}
        pairs = {(each, count) for each in all_warps for count in (*_STAGES, stages, stages + 1)} - {
            (warps, stages)
        }
        nearest = sorted(
            pairs,
            key=lambda pair: (abs(pair[0].bit_length() - warps.bit_length()) + abs(pair[1] - stages), pair),
        )
        repaired = replace(trial.recipe, rewrites=trial.recipe.rewrites or "none")
        return [replace(repaired, num_warps=each, num_stages=count) for each, count in nearest]

    def _other_schedules(self) -> list[Recipe]:
        """Of the best with each number of warps: only two warpgroups can take turns."""
        with_wgmma = (each for each in self._ranked()[::-1] if "warp_group_dot" in each.kernel.asm["ttgir"])
        best = {each.compiled["num_warps"]: each.recipe for each in with_wgmma if not self._fixed_residency}
        return [replace(each, rewrites="all", schedule=kind) for each in best.values() for kind in SCHEDULES]

    def _try(self, what: str, recipes: Iterable[Recipe], same_sums_as: TuningTrial | None = None) -> None:
        fresh = [recipe for recipe in dict.fromkeys(recipes) if recipe not in self._asked]
        self._asked.update(fresh)
        if not fresh or (left := self._deadline - time.monotonic()) <= 0:
            return
        self._say(f"trying {what}, {counted(len(fresh), 'candidate')}; {left:.0f} s of the budget left")
        with ThreadPoolExecutor(min(_MOST_THREADS, len(os.sched_getaffinity(0)))) as pool:
            compiled = list(filter(None, pool.map(self._compiled, fresh)))
        trials = list(self._unlike_any_so_far(compiled))
        sums = None if self._reorder or same_sums_as is None else _order_of_sums(same_sums_as.kernel)
        for trial in trials:
            trial.rejected = trial.rejected or self._objection(trial.kernel, sums)
        self._time(trials, _FIRST_ROUNDS)

    def _compiled(self, recipe: Recipe) -> TuningTrial | None:
        if time.monotonic() > self._deadline:
            return TuningTrial(recipe, rejected="the budget ended")
        try:
            return TuningTrial(recipe, self._compile(recipe))
        except NoSuchVariant:
            return None
        except Exception as error:
            return TuningTrial(recipe, rejected=str(error).partition("\n")[0] or type(error).__name__)

    def _unlike_any_so_far(self, trials: list[TuningTrial]) -> Iterator[TuningTrial]:
        for trial in trials:
            known = (each.kernel.asm["ptx"] for each in self._trials if each.kernel)
            if trial.kernel is None or trial.kernel.asm["ptx"] not in known:
                self._trials.append(trial)
                yield trial

    def _objection(self, kernel: Any, sums: set[object] | None) -> str | None:
        if sums is not None and _order_of_sums(kernel) != sums:
            return "it adds in another order than stock, which needs reorder"
        texts = kernel.asm["ttgir"], self._untuned.kernel.asm["ttgir"]
        if not (self._reorder or fuses_alike(*texts, installed_release())):
            return FUSES_OTHERS
        try:
            return self._sandbox.objection(kernel)
        except importlib.import_module("triton").OutOfResources as error:
            return str(error)

    def _time(self, trials: list[TuningTrial], rounds: int) -> None:
        """They take turns, so that a drifting clock favours none."""
        if turns := [trial for trial in trials if not trial.rejected] * rounds:
            launches = [partial(self._sandbox.launch.run, trial.kernel) for trial in turns]
            for trial, us in zip(turns, card.microseconds(launches, self._sandbox.reset_inputs)):
                trial.samples.append(us)

    def _ranked(self) -> list[TuningTrial]:
        return sorted((trial for trial in self._trials if not trial.rejected), key=lambda trial: trial.us)

    def _final(self, stock: TuningTrial) -> TuningTrial:
        """On fresh samples: the best of many noisy times is partly luck."""
        finalists = [
            each
            for each in dict.fromkeys([self._untuned, stock, *self._ranked()[:_FINALISTS]])
            if not each.rejected
        ]
        for trial in finalists:
            trial.samples.clear()
        self._time(finalists, _FINAL_ROUNDS)
        return min(
            finalists, key=lambda trial: trial.us * (1 if trial in (self._untuned, stock) else _WORTHWHILE)
        )

    def _say(self, progress: str) -> None:
        print(f"tritonlite: tuning {self._title}: {progress}", file=sys.stderr, flush=True)


def _parsed(text: str) -> ModuleOp:
    return read_unverified(SourceFile("<kernel>", text), installed_release())


def _order_of_sums(kernel: Any) -> set[object]:
    return order_of_sums(_parsed(kernel.asm["ttgir"]))
