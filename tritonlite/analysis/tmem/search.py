"""The search for the placement with the fewest columns.

First fit in a few orders usually meets the lower bound. When it does not, the items that stick out are
moved earlier and tried again, and then a branch and bound either finds a better placement or proves that
there is none. Effort is counted in steps, never in seconds, so the result is the same on every machine.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from random import Random
from typing import NamedTuple

from tritonlite.analysis.tmem.problem import (
    BOTH,
    DEFAULT_EFFORT,
    LOWER,
    UPPER,
    Problem,
    Spot,
    first_fit,
    mask_of,
    members,
)
from tritonlite.hardware.tmem import aligned_columns

_STEPS_PER_EFFORT = 1000
_RETRIES_PER_ITEM = 12


class Packing(NamedTuple):
    spots: tuple[Spot, ...]
    columns: int
    lower_bound: int
    optimal: bool
    out_of_effort: bool = False


class _OutOfEffort(Exception):
    pass


@dataclass
class _Budget:
    steps: int

    def spend(self, steps: int) -> None:
        self.steps -= steps
        if self.steps < 0:
            raise _OutOfEffort


def pack(problem: Problem, effort: int = DEFAULT_EFFORT) -> Packing:
    """The best placement found within `effort` thousand steps."""
    spots: dict[int, Spot] = {}
    budget = _Budget(effort * _STEPS_PER_EFFORT)
    proven = problem.lower_bound
    parts = sorted(_independent_parts(problem), key=lambda part: -part[1].lower_bound)
    columns = 0
    for done, (indices, part) in enumerate(parts):
        share = _Budget(max(budget.steps, 0) // min(len(parts) - done, 2))
        budget.steps -= share.steps
        search = _PartSearch(part, enough=max(proven, columns))
        if search.run(share) and search.columns > search.enough:
            proven = search.columns
        budget.steps += max(share.steps, 0)
        columns = max(columns, search.columns)
        spots.update(zip(indices, search.best))
    placed = tuple(spots[index] for index in range(len(problem.items)))
    return Packing(placed, columns, problem.lower_bound, columns <= proven, columns > proven)


def _independent_parts(problem: Problem) -> Iterator[tuple[list[int], Problem]]:
    ties: dict[int | None, int] = {}
    for index, item in enumerate(problem.items):
        ties[item.tie] = ties.get(item.tie, 0) | 1 << index
    ties[None] = 0
    by_last_item = defaultdict[int, list[int]](list)
    for position, clique in enumerate(problem.cliques):
        by_last_item[clique.bit_length() - 1].append(position)
    left = (1 << len(problem.items)) - 1
    while left:
        part = frontier = left & -left
        while frontier:
            reached = 0
            for index in members(frontier):
                reached |= problem.conflicts[index] | ties[problem.items[index].tie]
            frontier = reached & ~part
            part |= reached
        left &= ~part
        local = {index: position for position, index in enumerate(members(part))}
        own = sorted(position for index in local for position in by_last_item[index])
        cliques = (mask_of(local[i] for i in members(problem.cliques[position])) for position in own)
        yield list(local), Problem(tuple(problem.items[index] for index in local), tuple(cliques))


class _PartSearch:
    """Improves the placement of connected items until it takes `enough` columns or fewer."""

    def __init__(self, problem: Problem, enough: int) -> None:
        self.problem = problem
        self.enough = enough
        self.neighbours = [list(members(mask)) for mask in problem.conflicts]
        self.best = self._place_in_order(range(len(problem.items)))
        self.columns = problem.extent(self.best)

    def run(self, budget: _Budget) -> bool:
        """Whether the search finished."""
        reserve = budget.steps // 2
        try:
            self._reorder(budget, reserve)
            if self.columns > self.enough:
                # A tight limit prunes hardest, so the bound itself is worth a try of its own.
                attempt = _Budget(budget.steps // 2)
                budget.steps -= attempt.steps
                self._try_limit(self.enough, attempt)
                budget.steps += max(attempt.steps, 0)
            while self.columns > self.enough:
                spots = _BranchAndBound(self.problem, self.neighbours, self.columns - 1, budget).solve()
                if spots is None:
                    break
                self._offer(spots)
        except _OutOfEffort:
            return False
        return True

    def _try_limit(self, limit: int, budget: _Budget) -> None:
        try:
            spots = _BranchAndBound(self.problem, self.neighbours, limit, budget).solve()
        except _OutOfEffort:
            return
        if spots is not None:
            self._offer(spots)

    def _offer(self, spots: list[Spot]) -> None:
        columns = self.problem.extent(spots)
        if columns < self.columns:
            self.best, self.columns = spots, columns

    def _place_in_order(self, order: Sequence[int]) -> list[Spot]:
        items = self.problem.items
        spots: dict[int, Spot] = {}
        tied: dict[int | None, tuple[int, ...]] = {}
        for index in order:
            item = items[index]
            taken = [(spots[i], items[i].columns) for i in self.neighbours[index] if i in spots]
            spots[index] = spot = first_fit(item.columns, tied.get(item.tie, item.halves), taken)
            if item.tie is not None:
                tied[item.tie] = (spot.halves,)
        return [spots[index] for index in range(len(items))]

    def _reorder(self, budget: _Budget, reserve: int) -> None:
        items, count = self.problem.items, len(self.problem.items)
        cost = sum(8 + len(neighbours) for neighbours in self.neighbours)
        starts = [
            sorted(range(count), key=lambda i: -items[i].columns),
            sorted(range(count), key=lambda i: -len(self.neighbours[i])),
            sorted(range(count), key=lambda i: -items[i].columns * len(self.neighbours[i])),
        ]
        random = Random(0)
        order: list[int] = []
        for _ in range(count * _RETRIES_PER_ITEM):
            if self.columns <= self.enough or budget.steps - cost < reserve:
                return
            budget.spend(cost)
            order = starts.pop(0) if starts else order
            spots = self._place_in_order(order)
            self._offer(spots)
            for position, index in enumerate(list(order)):
                if spots[index].column + items[index].columns >= self.columns:
                    order.insert(random.randrange(position + 1), order.pop(position))


class _State(NamedTuple):
    left: tuple[int, ...]
    floors: dict[int, list[int]]
    """Per half and item, the first column above the placed items that it conflicts with."""
    tied: dict[int | None, tuple[int, ...]]
    last: tuple[int, int]
    """The column and rank of the item placed last."""


class _BranchAndBound:
    """Finds a placement within `limit` columns, or shows that there is none.

    Any placement can be pushed down until each item rests on column 0 or on an item that it conflicts
    with. Listing those items by column gives one sequence per placement, and the search walks them all.
    """

    def __init__(self, problem: Problem, neighbours: list[list[int]], limit: int, budget: _Budget) -> None:
        self.items = problem.items
        self.neighbours = neighbours
        self.limit = limit
        self.budget = budget
        self.widths = [aligned_columns(item.columns) for item in self.items]
        self.slack = max(width - item.columns for width, item in zip(self.widths, self.items))
        self.cliques = [list(members(clique)) for clique in problem.cliques]
        self.cost = 4 * len(self.items) + sum(map(len, self.cliques))
        self.order = sorted(range(len(self.items)), key=lambda i: -len(neighbours[i]) * self.widths[i])
        self.rank = {index: rank for rank, index in enumerate(self.order)}

    def solve(self) -> list[Spot] | None:
        count = len(self.items)
        root = _State(tuple(self.order), {LOWER: [0] * count, UPPER: [0] * count}, {}, (0, -1))
        spots: dict[int, Spot] = {}
        stack = [(root, self._moves(root))]
        while stack:
            state, moves = stack[-1]
            if not state.left:
                return [spots[index] for index in range(count)]
            if not moves:
                stack.pop()
                continue
            column, rank, halves = moves.pop()
            spots[self.order[rank]] = Spot(column, halves)
            child = self._after(state, column, rank, halves)
            stack.append((child, self._moves(child)))
        return None

    def _after(self, state: _State, column: int, rank: int, halves: int) -> _State:
        index = self.order[rank]
        end = column + self.widths[index]
        floors = dict(state.floors)
        for half in (LOWER, UPPER):
            if halves & half:
                floors[half] = raised = list(floors[half])
                for other in self.neighbours[index]:
                    raised[other] = max(raised[other], end)
        tie = self.items[index].tie
        tied = state.tied if tie is None else {**state.tied, tie: (halves,)}
        return _State(tuple(i for i in state.left if i != index), floors, tied, (column, rank))

    def _moves(self, state: _State) -> list[tuple[int, int, int]]:
        """The (column, rank, halves) that may come next, the most promising last."""
        self.budget.spend(self.cost)
        lower, upper = state.floors[LOWER], state.floors[UPPER]
        moves: list[tuple[int, int, int]] = []
        lowest: dict[int, int] = {}
        ceiling = self.limit + 1
        for index in state.left:
            item = self.items[index]
            choices = state.tied.get(item.tie, item.halves)
            rests = [max(lower[index] * (h != UPPER), upper[index] * (h != LOWER)) for h in choices]
            lowest[index] = max(min(rests), state.last[0])
            if lowest[index] + item.columns > self.limit:
                return []
            last_column = self.limit - item.columns
            moves += [(rest, self.rank[index], h) for rest, h in zip(rests, choices) if rest <= last_column]
            if item.tie is None or len(choices) == 1:
                # Skipping a gap that this item fills whole can never help.
                ceiling = min(ceiling, min(rests) + max(self.widths[index], 1))
        if not all(self._has_room(clique, lowest) for clique in self.cliques):
            return []
        return sorted((move for move in moves if move[:2] > state.last and move[0] < ceiling), reverse=True)

    def _has_room(self, clique: list[int], lowest: dict[int, int]) -> bool:
        """The unplaced items that cannot start below some column must all fit above it."""
        half_columns = 0
        for start, index in sorted(((lowest[i], i) for i in clique if i in lowest), reverse=True):
            half_columns += self.widths[index] * (2 if self.items[index].halves == (BOTH,) else 1)
            if half_columns > 2 * (self.limit + self.slack - start):
                return False
        return True
