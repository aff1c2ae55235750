"""One kernel from its source to its record: compile, observe, judge and time."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field, replace
from math import isfinite
from typing import Any

from tritonlite.hook.arithmetic import takes_k_alike
from tritonlite.tools.differential import in_executor, on_card
from tritonlite.tools.differential.build import Built, build, build_with_rungs
from tritonlite.tools.differential.grammar.subject import Subject
from tritonlite.tools.differential.isolation import CallFailed, Worker, WorkerPool
from tritonlite.tools.differential.verdict import FuzzOutcome, Observation, judge

_ROUNDS, _RETIMING_ROUNDS = 7, 31
_RETIME_UNDER = 0.97
_FORMAT_VERSION = 1


@dataclass(frozen=True)
class Rig:
    """What all the trials of a run share."""

    compilers: WorkerPool
    card: WorkerPool | None
    pipeline: str
    reorder: bool
    rungs: bool


@dataclass
class Record:
    seed: int
    family: str
    traits: dict[str, Any]
    outcome: FuzzOutcome = FuzzOutcome.UNJUDGED
    reason: str | None = None
    speedup: float | None = None
    kernels: dict[str, dict[str, Any]] = field(default_factory=dict[str, dict[str, Any]])
    """What is known of `hooked`, `stock`, `plain` and each rung."""
    version: int = _FORMAT_VERSION


class _CannotExecute(Exception):
    pass


class Trial:
    def __init__(self, rig: Rig, seed: int, subject: Subject) -> None:
        self._rig, self._subject = rig, subject
        self._builds: dict[str, Built] = {}
        self._observations: dict[str, Observation] = {}
        traits = {
            name: getattr(value, "_asdict", lambda v=value: v)() for name, value in asdict(subject).items()
        }
        self._record = Record(seed, type(subject).__name__.lower(), traits)

    def run(self) -> Record:
        try:
            self._record.outcome = self._outcome()
        except _CannotExecute as reason:
            self._record.reason = str(reason)
        return self._record

    def _outcome(self) -> FuzzOutcome:
        rig, record = self._rig, self._record
        with rig.compilers.borrowed() as worker:
            hooked = self._build(worker, "hooked", self._subject, rig.pipeline)
            if hooked.facts.get("tritonlite") == "unchanged" and len(self._builds) <= 2:
                return FuzzOutcome.UNCHANGED
            stock = self._build(worker, "stock", self._subject, None)
            if hooked.refusal or hooked.facts["tritonlite"] == "failed":
                record.reason = hooked.refusal or hooked.facts.get("warning")
                return FuzzOutcome.REFUSED if stock.refusal else FuzzOutcome.BROKEN
        if rig.card is None:
            self._observe("hooked", "stock")
        else:
            with rig.card.borrowed() as worker:
                for name in self._builds:
                    self._observe_in(worker, name)
                self._time(worker)
        if hooked.facts["tritonlite"] == "unchanged":
            return FuzzOutcome.UNCHANGED
        seen = self._observations
        record.reason = seen["hooked"].fault
        return judge(seen["hooked"], seen["stock"], self._observe_plain, rig.reorder)

    def _build(self, worker: Worker, name: str, subject: Subject, pipeline: str | None) -> Built:
        try:
            if pipeline and self._rig.rungs:
                builds = worker.call(build_with_rungs, subject, pipeline)
            else:
                builds = {name: worker.call(build, subject, pipeline)}
        except CallFailed as failure:
            builds = {name: Built(subject, str(failure))}
        self._builds |= builds
        for each, built in builds.items():
            self._record.kernels[each] = {"refusal": built.refusal} if built.refusal else dict(built.facts)
        return builds[name]

    def _observe_plain(self) -> Observation:
        with self._rig.compilers.borrowed() as worker:
            self._build(worker, "plain", self._subject.plain(), None)
        self._observe("plain")
        seen, builds = self._observations["plain"], self._builds
        if not (seen.is_sound and builds["stock"].refusal and self._subject.ctas > 1):
            return seen
        # Triton may give the dots of a cluster another instruction, which only the hooked kernel shows.
        hooked, plain = (
            builds[name].file(".ttgir").read_text(encoding="utf-8") for name in ("hooked", "plain")
        )
        return seen if takes_k_alike(hooked, plain) else replace(seen, fault="it takes K in another order")

    def _observe(self, *names: str) -> None:
        with (self._rig.card or self._rig.compilers).borrowed() as worker:
            for name in names:
                self._observe_in(worker, name)

    def _observe_in(self, worker: Worker, name: str) -> None:
        built, observe = self._builds[name], on_card.observe if self._rig.card else in_executor.observe
        try:
            seen = Observation(fault=built.refusal) if built.refusal else worker.call(observe, built)
        except CallFailed as failure:
            seen = Observation(fault=str(failure))
        if isinstance(seen, str):
            raise _CannotExecute(seen)
        if races := built.facts.get("register_races"):  # a launch may win them by luck
            seen = replace(seen, fault=seen.fault or f"'{races[0]}' races with a wgmma in flight")
        self._observations[name] = seen
        error = seen.error if isfinite(seen.error) else None
        bits = f"{hash(seen.digest) & 0xFFFFFFFF:08x}"
        self._record.kernels[name] |= {"bits": bits, "error": error, "fault": seen.fault}

    def _time(self, worker: Worker) -> None:
        names = [name for name, seen in self._observations.items() if seen.digest]
        if not {"hooked", "stock"} <= set(names):
            return
        for rounds in (_ROUNDS, _RETIMING_ROUNDS):
            try:
                times = worker.call(on_card.microseconds, [self._builds[name] for name in names], rounds)
            except CallFailed as failure:
                self._observations["hooked"] = Observation(fault=f"while timed: {failure}")
                return
            for name, microseconds in zip(names, times):
                self._record.kernels[name]["us"] = microseconds
            self._record.speedup = times[names.index("stock")] / times[names.index("hooked")]
            if self._record.speedup >= _RETIME_UNDER:
                return
