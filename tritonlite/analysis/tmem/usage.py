"""All that is known of one function's use of tensor memory."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from itertools import combinations, islice, product
from typing import NamedTuple

from xdsl.ir import Operation

from tritonlite.analysis.tmem.buffers import Buffers, is_allocation
from tritonlite.analysis.tmem.lifetimes import Clobber, lifetimes
from tritonlite.analysis.tmem.placement import PlacedBuffer, TmemPlacement
from tritonlite.analysis.tmem.problem import UPPER, Item, Problem, Spot, maximal, members, union
from tritonlite.analysis.tmem.program import TmemProgram
from tritonlite.analysis.tmem.reallocation import outlived
from tritonlite.analysis.tmem.steps import TmemActor
from tritonlite.analysis.tmem.stock import (
    ALLOCATOR_TRAITS,
    Erasure,
    erasure,
    stock_placement,
    unprotected_pairs,
)
from tritonlite.dialects import tt, ttng
from tritonlite.hardware.tmem import UPPER_HALF_ROW, allocated_columns, capacity
from tritonlite.ir.target import compute_capability
from tritonlite.release import Release
from tritonlite.release import tmem as can
from tritonlite.syntax.rules import is_set
from tritonlite.syntax.source import release_of

_JOINT_CLIQUES = 256


class Stock(NamedTuple):
    """What a release's allocator does with the function."""

    release: Release
    placement: TmemPlacement
    clobbers: tuple[Clobber, ...]


def tmem_usage(function: tt.FuncOp) -> Usage | None:
    return Usage(function) if any(is_allocation(op) for op in function.walk()) else None


def tmem_placement(function: tt.FuncOp) -> TmemPlacement | None:
    """What the release's own allocator makes of the function; None if it has no TMEM."""
    usage = tmem_usage(function)
    return usage and usage.stock(release_of(function)).placement


class Usage:
    def __init__(self, function: tt.FuncOp) -> None:
        self.function = function
        self.buffers = Buffers(function)
        self.order = self.buffers.order
        self.program = TmemProgram(self.buffers)
        self.steps = self.program.points
        self.lifetimes = lifetimes(self.steps)
        self._stocks: dict[tuple[bool, ...], Stock] = {}

    def stock(self, release: Release) -> Stock:
        key = tuple(release.has(trait) for trait in (*ALLOCATOR_TRAITS, can.WIDE_ALLOCATION_STEP))
        if key not in self._stocks:
            sized, spots = stock_placement(self.buffers, release)
            items = self.buffers.items(whole_tiles=False)
            overlaps = Problem(items, ()).overlaps(spots)
            live = self.lifetimes.live(overlaps)
            columns = Problem(tuple(sized), ()).extent(spots)
            placement = self.placement(self.problem(items, live), live, spots, release, columns)
            clobbers = tuple(self.lifetimes.clobbers(overlaps))
            if not clobbers and release.has(can.SIMPLIFIES_BRANCHES) and self._erasure:
                pairs = unprotected_pairs(self.buffers, self._erasure, release)
                clobbers = tuple(found._replace(certain=False) for found in self.lifetimes.clobbers(pairs))
            self._stocks[key] = Stock(release, placement, clobbers)
        return self._stocks[key]._replace(release=release)

    @cached_property
    def _erasure(self) -> Erasure | None:
        return erasure(self.buffers)

    def describe(self, clobber: Clobber, release: Release) -> str:
        writer, victim = (self.buffers.all[index].name for index in (clobber.writer, clobber.victim))
        use = "which an asynchronous op is still using" if clobber.in_flight else "which is read afterwards"
        puts = "puts" if clobber.certain else "erases unused code first, and may then put"
        return f"Triton {release} {puts} %{writer} on the columns of %{victim}, {use}"

    @cached_property
    def may_be_live(self) -> list[int]:
        """What a new placement must respect at each step.

        The MMA of a CTA pair writes the other CTA's TMEM too, and no barrier that we could add in every
        place orders it after that CTA's loads. So what it writes shares columns with nothing.
        """
        paired = any(isinstance(step.op, ttng.AnyGen5MMA) and is_set(step.op.two_ctas) for step in self.steps)
        written = (step.writes for step in self.steps if paired and step.actor is TmemActor.TENSOR_CORE)
        always = union(written)
        return [live | always for live in self.lifetimes.may_be_live]

    def problem(self, items: tuple[Item, ...], live: Sequence[int]) -> Problem:
        cliques = list(maximal(live))
        for team in self.program.teams:
            regions = [sets for span in team if (sets := maximal(live[span.start : span.stop]))]
            cliques += (a | b for pair in combinations(regions, 2) for a, b in product(*pair))
            cliques += (union(sets) for sets in islice(product(*regions), _JOINT_CLIQUES))
        return Problem(items, maximal(cliques))

    def placement(
        self, problem: Problem, live: Sequence[int], spots: Sequence[Spot], release: Release, columns: int
    ) -> TmemPlacement:
        placed = [
            self._placed(index, spot, ranges)
            for index, (spot, ranges) in enumerate(zip(spots, self._ranges(live)))
        ]
        widest = max(range(len(spots)), key=lambda index: problem.items[index].columns)
        peak = problem.peak if problem.demand(problem.peak) == problem.lower_bound else 1 << widest
        position = max(range(len(live)), key=lambda step: (live[step] & peak).bit_count())
        return TmemPlacement(
            buffers=tuple(buffer for group in placed for buffer in group),
            columns=columns,
            allocated=allocated_columns(columns, release.has(can.WIDE_ALLOCATION_STEP)),
            capacity=capacity(compute_capability(self.function)),
            lower_bound=problem.lower_bound,
            peak_buffers=tuple(buffer for index in members(peak) for buffer in placed[index]),
            peak_op=self.steps[position].op,
            peak_position=position,
            steps=len(live),
            origin="tmem-reuse" if any(buffer.is_lowered_pool for buffer in self.buffers.all) else "triton",
            optimal=columns <= problem.lower_bound,
        )

    def _ranges(self, live: Sequence[int]) -> list[list[tuple[int, int]]]:
        ranges: list[list[tuple[int, int]]] = [[] for _ in self.buffers.all]
        since: dict[int, int] = {}
        for step, (before, now) in enumerate(zip((0, *live), (*live, 0))):
            since.update(dict.fromkeys(members(now & ~before), step))
            for index in members(before & ~now):
                ranges[index].append((since[index], step))
        return ranges

    def _placed(self, index: int, spot: Spot, live: list[tuple[int, int]]) -> list[PlacedBuffer]:
        buffer = self.buffers.all[index]
        size = buffer.size
        own_starts = range(0, size.columns, size.slot_columns or 1)
        own = buffer.name, buffer.op, size.rows, size.slot_columns, own_starts
        parts = [(part.name, part.op, part.rows, part.size, part.slots) for part in buffer.members]
        row = UPPER_HALF_ROW if spot.halves == UPPER else 0
        return [
            PlacedBuffer(name, op, row, rows, columns, tuple(spot.column + s for s in starts), tuple(live))
            for name, op, rows, columns, starts in parts or [own]
        ]

    @cached_property
    def outlived(self) -> dict[int, Operation]:
        return outlived(self.buffers, self.steps)
