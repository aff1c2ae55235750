"""Picks, from all that an exploration tried, few launches that between them meet every case."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from functools import cached_property
from itertools import combinations, cycle, islice
from random import Random

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from tritonlite.dialects import arith, math, scf, tt
from tritonlite.execute.comparing.unreached import STORES
from tritonlite.execute.inputs.seeded_data import Style
from tritonlite.execute.launch import Launch, functions_by_name
from tritonlite.execute.results import Run
from tritonlite.execute.search.exploration import Exploration, Rehearsed
from tritonlite.execute.search.knobs import KnobKind, Knobs
from tritonlite.execute.search.rehearsal import Rehearsal, Site
from tritonlite.execute.search.steering import SteeringOps

_BUDGET, _COST_OF_LAUNCH = 1e9, 5e6
"""In the units of `SteeringOps.costs`, for one module."""
_LEAST_LAUNCHES, _MOST_LAUNCHES, _MOST_UNFINISHED = 7, 24, 10
_MILD_STYLES = (Style.WIDE, Style.UNIT, Style.POSITIVE)
_CARE_FOR_SIZE = (
    arith.CmpFOp,
    arith.DivFOp,
    arith.MaximumFOp,
    arith.MinimumFOp,
    arith.MaxNumFOp,
    arith.MinNumFOp,
    arith.FPToSIOp,
    arith.FPToUIOp,
    tt.ClampFOp,
    tt.ExternElementwiseOp,
    tt.ElementwiseInlineAsmOp,
    tt.FpToFpOp,
    *(kind for kind in vars(math).values() if getattr(kind, "name", "").startswith("math.")),
)
_WEIGHT_OF_PLACE, _WEIGHT_OF_TRIPS, _WEIGHT_OF_ID = 50, 4, 1.5
_ID_BITS = 10


def _worth(trial: Rehearsed, is_fullest: bool) -> dict[Hashable, float]:
    """What a launch would show, with a weight for each.

    A case counts most in a launch that does all that the kernel can, since only then is it sure to bear on a
    store. It counts again away from program 0, where an offset that is forgotten makes no difference.
    """
    seen = trial.seen
    worth: dict[Hashable, float] = dict.fromkeys(seen.entered, _WEIGHT_OF_PLACE)
    cases: dict[Hashable, float] = {}
    for (site, case), times in (+seen.cases).items():
        if case == "stores":
            worth[site] = _WEIGHT_OF_PLACE
        elif case == "holds back":
            worth[site, case] = _WEIGHT_OF_PLACE / 2
        elif isinstance(site[0], scf.ForOp) and any(isinstance(effect, STORES) for effect in seen.effects):
            worth[site, case, "and stores"] = _WEIGHT_OF_TRIPS
        cases[site, case] = 2 if case in ("cuts", "equal") or isinstance(site[0], scf.ForOp) else 0.7
        cases |= {
            (site, case, often): 0.5 for often in (2, 3) if times >= often and case in ("equal", "stores")
        }
    numbers = [
        (knob, value)
        for knob, value in trial.draft.items()
        if knob.part in (KnobKind.ARGUMENT, KnobKind.PROGRAM_ID)
    ]
    ids = [(knob, value) for knob, value in numbers if knob.part is KnobKind.PROGRAM_ID]
    for knob, value in ids:
        cases |= {(knob, bit): _WEIGHT_OF_ID for bit in range(_ID_BITS) if value >> bit & 1}
        cases[knob, "is", min(value, 2)] = _WEIGHT_OF_ID
    for (first, one), (second, other) in combinations(numbers, 2):
        if one != other and first.part is second.part:
            cases[first, second, one < other] = 4 / len(numbers)
    worth |= {case: 0.25 * weight for case, weight in cases.items()}
    if is_fullest:
        effects = frozenset(seen.effects)
        worth |= {(effects, case): weight for case, weight in cases.items()}
        if all(value for _, value in ids) and not any(case == "1 trips" for _, case in seen.cases):
            worth |= {(effects, case, "far"): 0.5 * weight for case, weight in cases.items()}
    return worth


def _negatives(trial: Rehearsed) -> set[Site]:
    return {site for site, case in +trial.seen.cases if case == "negative"}


def _likeness(op: Operation) -> Hashable:
    """What tells an op of one module from those of another."""
    makers = (
        (arith.constant_value(value), getattr(value.owner, "name", None), getattr(value, "index", None))
        for value in op.operands
    )
    return op.name, str(op.properties.get("predicate")), *(makers if not op.regions else ())


class LaunchPlan:
    """Each launch comes with the run of the first module, the only proof that the launch is sound."""

    def __init__(
        self,
        module: ModuleOp,
        kernel: tt.FuncOp,
        plain: Launch,
        seed: int,
        effort: float,
    ) -> None:
        self._module, self._kernel, self._plain = module, kernel, plain
        self._seed, self._effort = seed, effort
        self._random = Random(seed)

    @cached_property
    def _steering(self) -> SteeringOps:
        return SteeringOps(self._kernel, functions_by_name(self._module))

    def _knobs(self, *others: SteeringOps) -> Knobs:
        assert self._plain.seeding is not None
        return Knobs([self._steering, *others], self._plain, self._plain.seeding)

    @cached_property
    def _explored(self) -> tuple[Knobs, list[Rehearsed], set[Operation]]:
        """With the promises that no launch keeps, which so cannot be ours to keep."""
        knobs = self._knobs()
        trials = Exploration(self._steering, knobs, self._seed, self._effort).trials()
        trials = [trial for trial in trials if trial.seen.finished]
        storing = [
            t for t in trials if any(isinstance(effect, STORES) for effect in t.seen.effects)
        ] or trials
        return knobs, trials, min((trial.seen.broken for trial in storing), key=len, default=set[Operation]())

    def breaks_promise(self, launch: Launch) -> bool:
        broken = Rehearsal(self._steering, launch).broken
        return bool(broken) and not broken <= self._explored[2]

    def runs(self) -> Iterator[tuple[Launch, Run]]:
        knobs, trials, hopeless = self._explored
        trials = [trial for trial in trials if trial.seen.broken <= hopeless]
        seeding = self._plain.seeding
        has_data = seeding is not None and bool(seeding.left_out())
        if not trials or not (knobs.start or has_data or (seeding and seeding.free)):
            return
        worths, finished = self._worths(trials), list[Rehearsed]()
        for trial, launch, run in self._covering(knobs, worths, self._effort):
            finished += [trial] * run.finished
            yield launch, run
        if finished and has_data:
            fullest = max(len(trial.seen.effects) for trial in finished)
            best = sorted(
                (trial for trial in finished if len(trial.seen.effects) == fullest),
                key=lambda trial: -sum(worths[trial].values()) / self._cost(knobs, trial) ** 0.3,
            )
            ops = (op for function in self._steering.functions.values() for op in function.walk())
            styles = [*_MILD_STYLES[len(finished) :], Style.COARSE]
            if any(isinstance(op, _CARE_FOR_SIZE) for op in ops):
                styles += Style.NEGATIVE, Style.TINY, Style.HUGE, Style.SPECIAL
            # A kernel that is quick to run has room for a second round.
            rounds = 1 + (len(styles) * self._cost(knobs, best[0]) < _BUDGET / 8)
            for trial in islice(cycle(best), max(1, round(rounds * self._effort))):
                for style in styles:
                    yield self._run(knobs, trial, style)

    def runs_for(self, module: ModuleOp, kernel: tt.FuncOp) -> Iterator[tuple[Launch, Run]]:
        """Launches for the loops, branches and comparisons that only the second module has."""
        steering = SteeringOps(kernel, functions_by_name(module))
        known = Counter(map(_likeness, self._steering.inputs))
        surplus = Counter(map(_likeness, steering.inputs)) - known
        knobs = self._knobs(steering)
        new = {op for op in steering.inputs if _likeness(op) in surplus and knobs.behind[op]}
        if not new:
            return
        trials = Exploration(steering, knobs, self._seed + 1, self._effort / 2, new).trials()
        worths = self._worths([trial for trial in trials if trial.seen.finished])
        for trial, worth in worths.items():
            cases = {(site, case) for site, case in +trial.seen.cases if site[0] in new}
            effects = frozenset(trial.seen.effects)
            keys = [*cases, *((effects, case) for case in cases), *trial.seen.entered]
            worths[trial] = {key: worth[key] for key in keys if key in worth}
        for _, launch, run in self._covering(knobs, worths, self._effort / 2, check_promises=True):
            yield launch, run

    @staticmethod
    def _worths(trials: Sequence[Rehearsed]) -> dict[Rehearsed, dict[Hashable, float]]:
        kinds = {frozenset(trial.seen.effects) for trial in trials}
        fullest = {effects for effects in kinds if not any(effects < other for other in kinds)}
        return {trial: _worth(trial, frozenset(trial.seen.effects) in fullest) for trial in trials}

    def _cost(self, knobs: Knobs, trial: Rehearsed) -> float:
        return _COST_OF_LAUNCH + trial.seen.cost * knobs.programs(trial.draft)

    def _covering(
        self,
        knobs: Knobs,
        worths: dict[Rehearsed, dict[Hashable, float]],
        effort: float,
        *,
        check_promises: bool = False,
    ) -> Iterator[tuple[Rehearsed, Launch, Run]]:
        """Greedily, by what a launch adds for its cost, until nothing is left to add or to spend."""
        costs = {trial: self._cost(knobs, trial) for trial in worths}
        fullest = max((len(trial.seen.effects) for trial in worths), default=0)
        usual = min((costs[trial] for trial in worths if len(trial.seen.effects) == fullest), default=0)
        left = max(_BUDGET, _LEAST_LAUNCHES * usual) * effort
        missing: dict[Rehearsed, dict[Hashable, float]] = {
            trial: dict(worth) for trial, worth in worths.items()
        }
        done, unfinished, harmless = 0, 0, set[Site]()
        while done < _MOST_LAUNCHES * effort and unfinished < _MOST_UNFINISHED:
            gains = {
                trial: sum(worth.values()) / costs[trial] ** 0.5
                for trial, worth in missing.items()
                if worth and costs[trial] <= max(left * 0.6, min(left, 1.5 * usual))
            }
            if not gains:
                return
            trial = max(gains, key=lambda trial: gains[trial])
            shown = missing.pop(trial)
            if check_promises and self.breaks_promise(knobs.launch(trial.draft, self._seed)):
                continue
            launch, run = self._run(knobs, trial, _MILD_STYLES[done % len(_MILD_STYLES)])
            yield trial, launch, run
            done, unfinished = done + run.finished, unfinished + (not run.finished)
            if run.finished:
                left -= costs[trial]
                for worth in missing.values():
                    for key in shown.keys() & worth.keys():
                        del worth[key]
                harmless |= _negatives(trial)
            elif run.overran:
                # It waited for programs that were left out.
                missing = {
                    other: worth for other, worth in missing.items() if not knobs.is_alone(other.draft)
                }
            elif suspects := _negatives(trial) - harmless:
                # As for a program past the end of the real grid. Others like it would go astray too.
                missing = {
                    other: worth for other, worth in missing.items() if not suspects <= _negatives(other)
                }

    def _run(self, knobs: Knobs, trial: Rehearsed, style: Style) -> tuple[Launch, Run]:
        with np.errstate(all="ignore"):
            launch = knobs.launch(trial.draft, self._random.getrandbits(32), style, self._random)
        return launch, launch.run(self._module, self._kernel)
