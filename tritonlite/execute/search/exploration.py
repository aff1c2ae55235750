"""Turns a launch's knobs until the ops that steer the kernel have met every case that they can."""

from __future__ import annotations

from collections import Counter
from collections.abc import Set
from dataclasses import dataclass
from random import Random

from xdsl.dialects.builtin import i1
from xdsl.ir import Operation

from tritonlite.dialects import scf
from tritonlite.execute.search.knobs import Draft, Knob, KnobKind, Knobs
from tritonlite.execute.search.rehearsal import Rehearsal, Site
from tritonlite.execute.search.steering import SteeringOps

_MOST_REHEARSALS, _MOST_STEPS = 300, 50_000
_TRIES_OF_A_CASE, _TURNS_BETWEEN_SENTINELS = 5, 25
_TOO_COSTLY = 2e9


@dataclass(frozen=True, eq=False)
class Rehearsed:
    draft: Draft
    seen: Rehearsal

    @property
    def is_sound(self) -> bool:
        return self.seen.finished and not self.seen.broken


class Exploration:
    def __init__(
        self,
        steering: SteeringOps,
        knobs: Knobs,
        seed: int,
        effort: float,
        focus: Set[Operation] | None = None,
    ) -> None:
        """With `focus`, it aims at the cases of those ops alone."""
        self._steering, self._knobs, self._seed, self._focus = steering, knobs, seed, focus
        self._random = Random(seed)
        self._trials: dict[tuple[int, ...], Rehearsed] = {}
        self._slopes: dict[tuple[Site, Knob], float] = {}
        self._tries: Counter[tuple[Site, str]] = Counter()
        self._sites: set[Site] = set()
        self._goals: dict[tuple[Site, str], int] = {}
        """The cases to aim at, the lowest number first."""
        self._met: dict[tuple[Site, str], int] = {}
        """For each case that was met, the most effects of a trial that met it."""
        self._fullest = 0
        self._effort, self._spent = effort, 0.0

    def trials(self) -> list[Rehearsed]:
        self._try(self._knobs.start)
        for turn in range(int(_MOST_REHEARSALS * self._effort) if self._knobs.start else 0):
            if self._spent >= self._effort:
                break
            if turn % _TURNS_BETWEEN_SENTINELS == 0:
                for draft in self._knobs.with_sentinels(self._parent().draft):
                    self._try(draft)
            if turn % 3 == 0 or not self._aim_at_unmet():
                self._sweep()
        return list(self._trials.values())

    def _try(self, draft: Draft) -> Rehearsed:
        key = tuple(draft.values())
        if key not in self._trials:
            seen = Rehearsal(self._steering, self._knobs.launch(draft, self._seed))
            self._trials[key] = trial = Rehearsed(draft, seen)
            self._spent += max(1 / _MOST_REHEARSALS, seen.steps / _MOST_STEPS)
            self._note(trial)
        return self._trials[key]

    def _note(self, trial: Rehearsed) -> None:
        seen = trial.seen
        if trial.is_sound and seen.cost < _TOO_COSTLY:
            self._fullest = max(self._fullest, len(seen.effects))
            for case in +seen.cases:
                self._met[case] = max(self._met.get(case, 0), len(seen.effects))
        for site in [site for site in seen.gauges if site not in self._sites]:
            self._sites.add(site)
            op = site[0]
            if self._knobs.behind[op] and (self._focus is None or op in self._focus):
                # Loops and branches come before the rest, and an edge before its neighbours.
                decides = isinstance(op, scf.ForOp) or (bool(op.results) and op.results[0].type == i1)
                for case in seen.gauges[site].targets:
                    self._goals[site, case] = 2 * case.startswith("just") + (not decides)

    def _parent(self, site: Site | None = None) -> Rehearsed:
        """One of the trials that do the most, and get to the site."""
        trials = [trial for trial in self._trials.values() if site is None or site in trial.seen.gauges]
        few = self._random.choices(trials, k=12)
        return max(
            few, key=lambda trial: (trial.is_sound, trial.seen.cost < _TOO_COSTLY, len(trial.seen.effects))
        )

    def _sweep(self) -> None:
        """Jumps to other programs, and then moves each size to an edge that they meet."""
        random, draft = self._random, self._parent().draft
        for knob in draft:
            if random.random() < {KnobKind.PROGRAM_ID: 0.8, KnobKind.LATER_PROGRAMS: 0.5}.get(
                knob.part, 0.25
            ):
                draft = {**draft, knob: knob.drawn(random)}
        trial = self._try(draft)
        for knob in random.sample(list(draft), len(draft)):
            sites = [site for site in trial.seen.gauges if knob in self._knobs.behind[site[0]]]
            if not sites or knob.part in (KnobKind.PROGRAM_ID, KnobKind.LATER_PROGRAMS, KnobKind.TABLE_ORDER):
                continue
            loops = [site for site in sites if isinstance(site[0], scf.ForOp)]
            site = random.choice(loops or sites)
            targets = trial.seen.gauges[site].targets
            case = random.choice(list(targets))
            if "below" in targets:  # where masks let some or all of a tile through
                case = random.choice(["below", "cuts" if "cuts" in targets else "just below"])
            if random.random() < 0.6 or not trial.seen.effects:
                aimed = self._aim(trial, knob, site, case)
                trial = (
                    aimed
                    if aimed.seen.finished and len(aimed.seen.effects) >= len(trial.seen.effects)
                    else trial
                )

    def _aim_at_unmet(self) -> bool:
        ranks = {
            goal: self._tries[goal] + 2 * (goal in self._met) + rank
            for goal, rank in self._goals.items()
            if self._tries[goal] < _TRIES_OF_A_CASE and self._met.get(goal, -1) < self._fullest
        }
        if not ranks:
            return False
        first = min(ranks.values())
        site, case = goal = self._random.choice([goal for goal, rank in ranks.items() if rank == first])
        self._tries[goal] += 1
        knobs = [knob for knob in self._knobs.behind[site[0]] if knob.part is not KnobKind.TABLE_ORDER]
        self._aim(self._parent(site), self._random.choice(knobs), site, case)
        return True

    def _aim(self, trial: Rehearsed, knob: Knob, site: Site, case: str) -> Rehearsed:
        """By the secant method, since most gauges are close to linear in most knobs."""
        gauge = trial.seen.gauges[site]
        target = gauge.targets.get(case, 0)
        if case == "cuts":
            target += self._random.uniform(-0.6, 0.6) * (gauge.targets.get("just above", 1) - 1)
        for _ in range(3):
            value, here = trial.draft[knob], trial.seen.gauges[site].value
            if slope := self._slopes.get((site, knob)):
                moved = knob.nearest(value + (target - here) / slope)
            else:
                moved = knob.nearest(
                    value // 2 if value > 256 * knob.multiple else 2 * value + 7 * knob.multiple
                )
            if moved == value:
                break
            following = self._try(self._knobs.turned(trial.draft, knob, moved))
            if site not in following.seen.gauges or (change := following.seen.gauges[site].value - here) == 0:
                self._slopes.pop((site, knob), None)
                break
            if not slope or abs(change) >= 3:
                self._slopes[site, knob] = change / (moved - value)
            trial = following
            if slope and trial.seen.cases[site, case]:
                break
        return trial
