"""Follows a state along every path of a function, for the questions that no single run can answer."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from heapq import heappop, heappush
from itertools import count
from typing import Generic, TypeVar

from xdsl.ir import Block, Operation, Region

from tritonlite.dialects import scf, ttg
from tritonlite.ir.nesting import LOOP


class Passing(Enum):
    OP = auto()
    """The op itself, before any of its regions. A loop comes back here."""
    BLOCK = auto()
    """The start of one of the op's blocks."""
    END = auto()
    """Where the paths through the op's regions join."""


@dataclass(eq=False)
class Point:
    """Its neighbours are named by their place in program order."""

    op: Operation
    passing: Passing
    successors: list[int] = field(default_factory=list[int])
    predecessors: list[int] = field(default_factory=list[int])


_Point = TypeVar("_Point", bound=Point)
_State = TypeVar("_State")


class Paths(Generic[_Point]):
    """The graph of the ops that `matter`, among which must be the ops around those.

    `exits` are the points that control has just left.
    """

    def __init__(
        self,
        function: Operation,
        matters: Callable[[Operation], bool],
        new_point: Callable[[Operation, Passing], _Point],
    ) -> None:
        self._matters, self._new_point = matters, new_point
        self.points: list[_Point] = []
        self.leading_to: dict[Operation, list[int]] = {}
        """For each op, whether it matters or not, the point before it."""
        self.region(function.regions[0], [])
        self.ops = [point.op for point in self.points if point.passing is Passing.OP]

    def add(self, point: _Point, exits: list[int]) -> list[int]:
        self.points.append(point)
        self._link(exits, len(self.points) - 1)
        return [len(self.points) - 1]

    def _link(self, exits: list[int], target: int) -> None:
        for source in exits:
            self.points[source].successors.append(target)
            self.points[target].predecessors.append(source)

    def start(self, region: Region, exits: list[int]) -> list[int]:
        """Of one of its blocks."""
        assert region.parent is not None
        return self.add(self._new_point(region.parent, Passing.BLOCK), exits)

    def region(self, region: Region, exits: list[int]) -> list[int]:
        starts: dict[Block, list[int]] = {}
        ends: list[tuple[list[int], Sequence[Block]]] = []
        for block in region.blocks:
            exits = starts[block] = self.start(region, [] if starts else exits)
            for op in block.ops:
                self.leading_to[op] = exits
                if self._matters(op):
                    exits = self.add(self._new_point(op, Passing.OP), exits)
                    exits = self.through(op, exits) if op.regions else exits
            ends.append((exits, block.last_op.successors if block.last_op else ()))
        for end, successors in ends:
            for successor in successors:
                self._link(end, starts[successor][0])
        return [last for end, successors in ends if not successors for last in end] if ends else exits

    def through(self, op: Operation, head: list[int]) -> list[int]:
        if isinstance(op, LOOP):
            exits = self.region(op.before, head) if isinstance(op, scf.WhileOp) else head
            self._link(self.region(op.regions[-1], exits), head[0])
        elif isinstance(op, ttg.WarpSpecializeOp):
            # The warps of the default region are those that go on.
            exits, _ = [self.region(region, head) for region in op.regions]
        else:
            exits = [last for region in op.regions for last in self.region(region, head)]
            exits += [] if isinstance(op, scf.IfOp) else head
        return self.add(self._new_point(op, Passing.END), exits)

    def before_ops(
        self,
        empty: _State,
        transfer: Callable[[Operation, _State], _State],
        join: Callable[[_State, _State], _State],
        *,
        breadth_first: bool = False,
    ) -> dict[Operation, _State]:
        """The state before each op, where only ops change it. For a loop, that is before its first trip."""

        def past(point: _Point, state: _State) -> _State:
            return transfer(point.op, state) if point.passing is Passing.OP else state

        states = solve(self.points, empty, past, join, breadth_first=breadth_first)
        return {op: states[at] for op, (at,) in self.leading_to.items()}


def solve(
    points: Sequence[_Point],
    empty: _State,
    transfer: Callable[[_Point, _State], _State],
    join: Callable[[_State, _State], _State],
    *,
    backward: bool = False,
    breadth_first: bool = False,
) -> list[_State]:
    """The state on the far side of each point, joined over all paths to it.

    It settles each loop before it goes on. Triton's own searches go `breadth_first`, from one branch to the
    next, and that order decides where they put barriers.
    """
    sign, turns = -1 if backward else 1, count(1)
    near: dict[int, _State] = {}
    far = [empty] * len(points)
    for entry in range(len(points))[::sign]:
        waiting = [] if entry in near else [(0, entry)]
        while waiting:
            _, at = heappop(waiting)
            state = far[at] = transfer(points[at], near.setdefault(at, empty))
            for target in points[at].predecessors if backward else points[at].successors:
                joined = join(near[target], state) if target in near else state
                if target not in near or joined != near[target]:
                    near[target] = joined
                    turn = 0 if points[target].passing is Passing.OP else next(turns)
                    heappush(waiting, (turn if breadth_first else sign * target, target))
    return far
