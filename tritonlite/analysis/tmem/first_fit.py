"""Triton's TMEM allocator, and how to steer it to a placement of our choice."""

from __future__ import annotations

from collections.abc import Hashable
from typing import NamedTuple

from tritonlite.analysis.tmem.problem import BOTH, LOWER, UPPER, Item, Spot, first_fit
from tritonlite.hardware.tmem import aligned_columns


class Request(NamedTuple):
    """An allocation that holds its columns from `start` to `end`, both included."""

    item: Item
    start: int
    end: int
    team: Hashable = None
    """The enclosing `warp_specialize`. Allocations in its different regions never overlap."""
    region: Hashable = None


class FirstFit:
    """Takes requests in program order and gives each the lowest free spot."""

    def __init__(self) -> None:
        self._active: list[tuple[Request, Spot]] = []
        self._teams: dict[Hashable, list[tuple[Request, Spot]]] = {}
        self._tied: dict[int | None, tuple[int, ...]] = {}

    def place(self, request: Request) -> Spot:
        spot = self._probe(request)
        self._active.append((request, spot))
        if request.team is not None:
            self._teams.setdefault(request.team, []).append((request, spot))
        if request.item.tie is not None:
            self._tied[request.item.tie] = (spot.halves,)
        return spot

    def steer(self, request: Request, target: Spot) -> list[Item] | None:
        """Places spacers in the gaps that would catch `request` before `target`, and then the request.

        The spacers live only while the request is allocated. None if the target is not free.
        """
        # Where a free choice of half lands on the target, a tied one does too.
        either = (BOTH,) if target.halves == BOTH else (LOWER, UPPER)
        request = request._replace(item=Item(request.item.columns, either))
        spacers: list[Item] = []
        while (spot := self._probe(request)) != target:
            if (spot.column, spot.halves) > (target.column, target.halves):
                return None
            ends = [
                s.column for s, _ in self._taken(request) if s.halves & spot.halves and s.column > spot.column
            ]
            width = min([target.column, *ends]) - spot.column or aligned_columns(request.item.columns)
            spacers.append(Item(width, either))
            self.place(request._replace(item=spacers[-1], end=request.start))
        self.place(request)
        return spacers

    def _probe(self, request: Request) -> Spot:
        item = request.item
        return first_fit(item.columns, self._tied.get(item.tie, item.halves), self._taken(request))

    def _taken(self, request: Request) -> list[tuple[Spot, int]]:
        self._active = [entry for entry in self._active if entry[0].end >= request.start]
        beside = [entry for entry in self._teams.get(request.team, ()) if entry[0].region != request.region]
        return [(spot, other.item.columns) for other, spot in self._active + beside]
