"""Holds each access to global memory against those before it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from xdsl.ir import Operation

from tritonlite.diagnostics import Severity
from tritonlite.dialects import tt
from tritonlite.dialects.enums import MemSyncScope
from tritonlite.dialects.events import Engine
from tritonlite.execute.errors import Unsupported
from tritonlite.execute.faults import Fault, FaultKind, FaultLog
from tritonlite.execute.global_memory import Touched
from tritonlite.execute.global_races.flags import Flags
from tritonlite.execute.global_races.shadow import CHANGED, MOST_RECORDS, RECORD_SHIFT, WARP_MASK, Shadow, Use
from tritonlite.execute.global_races.survey import RaceSurvey, is_acquire, is_release
from tritonlite.execute.numerics import Array, is_float
from tritonlite.layout.encodings import Shape
from tritonlite.sync.clocks import Actor, Stamp
from tritonlite.syntax.rules import int_of, is_set

_CONFLICTS = {
    Use.LOAD: (Use.STORE, Use.UPDATE),
    Use.STORE: (Use.STORE, Use.UPDATE, Use.LOAD),
    Use.UPDATE: (Use.STORE, Use.LOAD),
}
_VERBS = {Use.LOAD: "reads", Use.STORE: "writes", Use.UPDATE: "updates"}
_READ_WAIT_IS_TOO_WEAK = (
    "; a store wait with read_only, as all are before Triton 3.8, covers only its read of shared memory"
)
_MANY_RUNS = 64


class Holders(NamedTuple):
    """Who makes the access to each element, in row-major order. Of several that hold it, the first."""

    warps: Array | None
    """None if that is not known, and then no two warps are taken to race."""
    ctas: Array | None = None
    copies: Array | None = None
    """For a load by several CTAs: whether each CTA has each element."""


class _Record(NamedTuple):
    """One execution of an op by one CTA."""

    op: Operation
    use: Use
    stamp: Stamp
    engine: Engine
    program: Shape
    cta: int
    has_warps: bool
    touched: Touched | None
    """Only where collisions are kept."""


Collisions = dict[tuple[Operation, Operation, Shape, Shape], tuple[int, int]]
"""For two ops and their programs, the first elements of theirs that raced. No address is part of it."""


class RaceDetector:
    """For one launch."""

    def __init__(
        self, survey: RaceSurvey, log: FaultLog, collisions: Collisions | None, *, guesses_grid: bool
    ) -> None:
        self.survey, self.log, self.flags = survey, log, Flags()
        self.collisions, self.guesses_grid = collisions, guesses_grid
        self.records: dict[int, _Record] = {}
        self.actor_of = np.zeros(1024, np.int32)
        """By record."""
        self.shadows: dict[object, Shadow] = {}
        self._actors: dict[object, int] = {}

    def enter(self, record: _Record, actor: Actor) -> int:
        if (number := len(self.records) + 1) >= MOST_RECORDS:
            raise Unsupported(f"more than {MOST_RECORDS} accesses to arrays that the kernel writes")
        if number == len(self.actor_of):
            self.actor_of = np.concatenate([self.actor_of, np.zeros_like(self.actor_of)])
        self.records[number] = record
        # An actor's timeline stands for it, so that its clock can go when it ends.
        line = actor.queues[Engine.THREADS].timeline
        self.actor_of[number] = self._actors.setdefault(line, len(self._actors) + 1)
        return number


@dataclass(frozen=True)
class WitnessedAccess:
    """One execution of an op, which global memory tells of the elements that it touches."""

    detector: RaceDetector
    op: Operation
    use: Use
    program: Shape
    actors: Sequence[Actor]
    stamps: Sequence[Stamp]
    """When each actor's part is done."""
    engine: Engine
    holders: Holders

    def narrowed(self, elements: Array) -> WitnessedAccess:
        warps, ctas = (None if each is None else each[elements] for each in self.holders[:2])
        return replace(self, holders=Holders(warps, ctas))

    @property
    def _is_poll(self) -> bool:
        is_volatile = isinstance(self.op, tt.LoadOp) and is_set(self.op.is_volatile)
        return is_volatile or isinstance(self.op, tt.AtomicLoadOp | tt.AtomicPollOp)

    @property
    def _scopes(self) -> tuple[Shape | None, ...]:
        is_local = int_of(self.op.properties.get("scope")) == MemSyncScope.CTA
        return (self.program,) if is_local else (self.program, None)

    def loaded(self, touched: Touched) -> Array | None:
        """Returns the marks of the elements that race, which are reported only if they come to matter."""
        survey = self.detector.survey
        is_plain = self.use is Use.LOAD and not self._is_poll
        if survey.hands_over and not is_plain and (survey.has_fences or is_acquire(self.op)):
            self.detector.flags.acquire(_flags(touched), self._scopes, self.actors)
        if not is_plain:
            return None
        marks = None
        for fault, racing in self._visit(touched, None):
            found = racing * np.uint8(self.detector.log.mark_race(fault))
            marks = found if marks is None else np.maximum(marks, found)
        return marks

    def stored(self, touched: Touched, changed: Array) -> None:
        if self.use is Use.STORE or changed.any():
            for fault, _ in self._visit(touched, changed):
                self.detector.log.report(fault)
        survey, is_scalar = self.detector.survey, len(changed) == 1
        if not survey.hands_over or (isinstance(self.op, tt.AtomicCASOp) and not changed.any()):
            return
        if is_release(self.op) or (survey.has_fences and is_scalar):
            alone = is_scalar and self.holders.warps is not None and len(self.actors) == 1
            self.detector.flags.release(_flags(touched), self._scopes, self.actors, by_first_warp=alone)

    def _visit(self, touched: Touched, changed: Array | None) -> Iterator[tuple[Fault, Array]]:
        """Notes the access. Yields each race, with the elements that it concerns."""
        detector, count = self.detector, len(touched.positions)
        if (shadow := detector.shadows.get(touched.region)) is None:
            shadow = detector.shadows[touched.region] = Shadow(touched.size)
        all_units = shadow.units(touched.positions, touched.size, touched.region.capacity_bytes)
        known = self.holders.warps
        all_warps = np.zeros(count, np.uint32) if known is None else known[touched.elements]
        kept, notes = None if detector.collisions is None else touched, list[tuple[Array, Array]]()
        for own, actor, stamp in self._shares(touched):
            units, warps = all_units[own], all_warps[own, None]
            differs = has_news = np.False_ if changed is None else changed[own, None]
            for earlier, other, unordered, by_copies in self._unordered(shadow, units, actor, warps):
                was_news = unordered & (earlier & CHANGED != 0)
                if self.use is other.use is Use.STORE:
                    has_news = has_news | was_news  # to whoever follows neither store
                racing = was_news if changed is None or other.use is Use.UPDATE else unordered & differs
                if racing.any():
                    concerned = np.zeros(count, np.bool_)
                    concerned[own] = racing.any(axis=1)
                    which = int(concerned.argmax())
                    self._note_collision(touched, which, other)
                    yield self._fault(touched, which, actor, other, by_copies=by_copies), concerned
            record = _Record(
                self.op, self.use, stamp, self.engine, self.program, actor.cta, known is not None, kept
            )
            number = np.uint32(detector.enter(record, actor) << RECORD_SHIFT)
            notes.append((units, warps | number | has_news * np.uint32(CHANGED)))
        for units, entries in notes:  # only now, as the CTAs of one op do not race
            shadow.note(self.use, units, entries, detector.actor_of)

    def _shares(self, touched: Touched) -> Iterator[tuple[Array | slice, Actor, Stamp]]:
        """CTAs pass data through scratch memory, so there the load of every copy counts."""
        ctas, copies = self.holders.ctas, self.holders.copies if touched.is_private else None
        if ctas is None:
            yield slice(None), self.actors[0], self.stamps[0]
            return
        for cta, (actor, stamp) in enumerate(zip(self.actors, self.stamps)):
            held = ctas == cta if copies is None else copies[cta]
            if (own := np.flatnonzero(held[touched.elements])).size:
                yield own, actor, stamp

    def _unordered(
        self, shadow: Shadow, units: Array, actor: Actor, warps: Array
    ) -> Iterator[tuple[Array, _Record, Array, bool]]:
        """Entries, an access that this one does not follow, where, and whether only by a load's copies."""
        detector, flags = self.detector, self.detector.flags
        for earlier in (entries for use in _CONFLICTS[self.use] for entries in shadow.entries(use, units)):
            numbers = earlier >> RECORD_SHIFT
            for number in _distinct(numbers):
                other = detector.records.get(number)
                if other is None or actor.knows(other.stamp):
                    continue
                where, other_warps = numbers == number, earlier & WARP_MASK
                if not actor.has_waited_for(other.stamp):
                    if flags.have_told(actor, other.stamp):
                        continue
                    is_first_known = flags.have_told(actor, other.stamp, of_first_warp=True)
                    yield earlier, other, where & (other_warps != 0) if is_first_known else where, False
                elif other.has_warps and self.holders.warps is not None:
                    yield earlier, other, where & (other_warps != warps), False
                    if detector.survey.uses_copies(self.op) or detector.survey.uses_copies(other.op):
                        yield earlier, other, where, True

    def _note_collision(self, touched: Touched, which: int, other: _Record) -> None:
        collisions, key = self.detector.collisions, (self.op, other.op, self.program, other.program)
        if collisions is not None and other.touched is not None and key not in collisions:
            partner = int(np.abs(other.touched.offsets - touched.offsets[which]).argmin())
            collisions[key] = touched.place_in_access(which), other.touched.place_in_access(partner)

    def _fault(self, touched: Touched, which: int, actor: Actor, other: _Record, *, by_copies: bool) -> Fault:
        """A warp that loads its copy late only may see the new value, so that is a warning."""
        what = f"{self.op.name} {_VERBS[self.use]} {touched.element(which)}"
        kind = FaultKind.UNSYNCHRONISED if touched.is_private else FaultKind.GLOBAL_RACE
        verb, aside = _VERBS[other.use], _READ_WAIT_IS_TOO_WEAK * (other.engine is Engine.TMA_STORE)
        if other.program != self.program:
            who = f"program {','.join(map(str, other.program))}"
            what, lacking = f"in program {','.join(map(str, self.program))}, {what}", "release and acquire"
        elif other.engine is not Engine.THREADS and not actor.has_waited_for(other.stamp):
            message = f"{what} before the {other.op.name} that {verb} it is waited for"
            return Fault(kind, self.op, message, other.op, f"this op may still be in flight{aside}")
        elif other.cta != actor.cta:
            who, lacking = "another CTA", "cluster barrier"
        elif actor.has_waited_for(other.stamp):
            who, lacking = "another warp", "barrier"
        else:
            who, lacking = "another partition", "barrier"
        message = f"{what}, which {who} {verb}, with no {lacking} between them"
        severity = Severity.WARNING if by_copies and other.use is Use.LOAD else Severity.ERROR
        if other.program != self.program and self.detector.guesses_grid:
            # A kernel may read an id that is always zero, as a split along K of one part does.
            message, severity = (
                f"{message}, if the real grid has both (give it with --grid)",
                Severity.WARNING,
            )
        return Fault(kind, self.op, message, other.op, f"{who} {verb} it here{aside}", severity)


def _flags(touched: Touched) -> list[tuple[object, int]]:
    """A sum of floats signals nothing."""
    if is_float(touched.region.dtype) and len(touched.positions) > 1:
        return []
    return [(touched.region, position * touched.size) for position in touched.positions.tolist()]


def _distinct(numbers: Array) -> Iterable[int]:
    flat = numbers.ravel()
    ends = flat[:-1][flat[:-1] != flat[1:]]
    return {*(np.unique(ends) if len(ends) > _MANY_RUNS else ends).tolist(), int(flat[-1])}
