"""Imposes a placement without an arena, by deciding what Triton's first fit sees.

Each allocation moves to just before its buffer's life, and a `local_dealloc`, which lowers to nothing, marks
the end of that life, so every release finds the same live ranges. Where first fit would still choose a lower
gap than ours, a spacer holds the gap while the buffer is allocated:

    %spacer = ttng.tmem_alloc      columns 0-63
    %buffer = ttng.tmem_alloc      columns 64-191
    ttg.local_dealloc %spacer

Every release keeps this form. Its limit is that a life is one unbroken range of one block.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple, cast

from xdsl.ir import Operation, SSAValue
from xdsl.traits import IsTerminator

from tritonlite.analysis.tmem.first_fit import FirstFit, Request
from tritonlite.analysis.tmem.problem import BOTH, Item, Problem, members, passed_by
from tritonlite.analysis.tmem.search import Packing, pack
from tritonlite.analysis.tmem.usage import Usage
from tritonlite.dialects import tt, ttg, ttng
from tritonlite.dialects.traits import class_has
from tritonlite.dialects.types import memdesc
from tritonlite.hardware.tmem import COLUMN_ALIGNMENT, HALF_ROWS, ROWS
from tritonlite.ir.nesting import ancestors, team_of
from tritonlite.passes.editing import Builder, insert_after, insert_before
from tritonlite.passes.raw import words
from tritonlite.passes.tmem.allocations import (
    allocations,
    erase_deallocations,
    make_mutable,
    replace_allocation,
    visible_at,
)
from tritonlite.syntax.names import take_name


class _Life(NamedTuple):
    """From before `first` to after `last`, which are in one block, or are both the function."""

    first: Operation
    last: Operation


class Steering(NamedTuple):
    problem: Problem
    packing: Packing
    lives: tuple[_Life, ...]
    spacers: dict[int, list[Item]]
    """By buffer, in the order in which to allocate the buffers."""


def plan_steering(usage: Usage, items: tuple[Item, ...], effort: int) -> Steering | None:
    def plans(lives: tuple[_Life, ...]) -> Iterator[Steering]:
        problem = usage.problem(items, _live_sets(usage, lives))
        requests = _requests(usage, lives, items)
        for packing in (pack(problem, effort), _unsteered(problem, requests)):
            allocator = FirstFit()
            steered = {i: allocator.steer(request, packing.spots[i]) for i, request in requests.items()}
            spacers = {index: gaps for index, gaps in steered.items() if gaps is not None}
            if len(spacers) == len(requests):
                yield Steering(problem, packing, lives, spacers)

    # A spacer in one partition keeps its columns from all the others, and that can bar the best placement.
    # The ways out are to let first fit choose, and to allocate before the partitions start.
    lives = _lives(usage)
    hoisted = tuple(_Life(team, team) if (team := team_of(life.first)[0]) else life for life in lives)
    found = (plan for attempt in dict.fromkeys((lives, hoisted)) for plan in plans(attempt))
    return min(found, key=lambda plan: plan.packing.columns, default=None)


def _unsteered(problem: Problem, requests: dict[int, Request]) -> Packing:
    allocator = FirstFit()
    placed = {index: allocator.place(request) for index, request in requests.items()}
    spots = tuple(placed[index] for index in range(len(placed)))
    columns = problem.extent(spots)
    return Packing(spots, columns, problem.lower_bound, columns <= problem.lower_bound)


def _lives(usage: Usage) -> tuple[_Life, ...]:
    order = usage.order
    needed_at: list[list[Operation]] = [[] for _ in usage.buffers.all]
    for step, live in zip(usage.steps, usage.may_be_live):
        for earlier in step.predecessors:
            live |= usage.lifetimes.unfinished[earlier]  # A life ends after the wait, not before it.
        for index in members(live | step.mentions):
            needed_at[index].append(step.op)
    lives: list[_Life] = []
    for ops, buffer in zip(needed_at, usage.buffers.all):
        first = min(ops, key=order.start.__getitem__, default=buffer.op)
        last = max(ops, key=order.end.__getitem__, default=buffer.op)
        lives.append(_in_one_block(first, last, usage.function))
    return tuple(lives)


def _in_one_block(first: Operation, last: Operation, function: tt.FuncOp) -> _Life:
    if function not in (first, last):
        around_last = {op.parent: op for op in (last, *ancestors(last))}
        for op in (first, *ancestors(first)):
            other = around_last.get(op.parent)
            if other and not other.successors and not isinstance(op, ttg.WarpSpecializePartitionsOp):
                return _Life(op, other)
    return _Life(function, function)


def _live_sets(usage: Usage, lives: tuple[_Life, ...]) -> list[int]:
    order = usage.order
    started = passed_by((order.start[life.first], index) for index, life in enumerate(lives))
    ended = passed_by((order.end[life.last], index) for index, life in enumerate(lives))
    return [started(time) & ~ended(time) for time in (order.start[step.op] for step in usage.steps)]


def _requests(usage: Usage, lives: tuple[_Life, ...], items: tuple[Item, ...]) -> dict[int, Request]:
    """By buffer, in the order that Triton will meet them."""
    order, count = usage.order, len(lives)

    def turn(index: int) -> tuple[int, bool]:
        """An allocation that keeps its source comes last among those before one op."""
        return order.start[lives[index].first], lives[index].first is usage.buffers.all[index].op

    found: dict[int, Request] = {}
    for rank, index in enumerate(sorted(range(count), key=turn)):
        life = lives[index]
        start, end = order.start[life.first] * count + rank, order.end[life.last] * count
        found[index] = Request(items[index], start, end, *team_of(life.first))
    return found


def steer(usage: Usage, plan: Steering) -> None:
    function, allocs = usage.function, allocations(usage.buffers)
    if any(alloc.src is not None and life.first is not alloc for alloc, life in zip(allocs, plan.lives)):
        make_mutable(function)
    top = cast(Operation, function.body.blocks[0].first_op)
    returns = [op for op in usage.buffers.ops if isinstance(op, tt.ReturnOp)]
    moved: dict[int, ttng.TMEMAllocOp] = {}
    for index, gaps in plan.spacers.items():
        alloc, life = allocs[index], plan.lives[index]
        build = Builder(top if life.first is function else life.first, alloc)
        spacers = [_spacer(build, gap) for gap in gaps]
        source = alloc.src if life.first is alloc else None
        moved[index] = new = build.op(ttng.TMEMAllocOp, src=source, result=memdesc(alloc.result))
        take_name(new.result, alloc.result)
        for spacer in spacers:
            build.op(ttg.LocalDeallocOp, src=spacer)
        for last in returns if life.last is function else [life.last]:
            insert = insert_before if class_has(type(last), IsTerminator) else insert_after
            insert(last, ttg.LocalDeallocOp.make(alloc, src=new))
    # The old ops were the anchors, so they go last.
    erase_deallocations(usage.buffers)
    for index, new in moved.items():
        alloc = allocs[index]
        descriptor = new.result if team_of(new)[0] else visible_at(new.result, alloc)
        replace_allocation(alloc, descriptor, filled=new.src is not None)


def _spacer(build: Builder, gap: Item) -> SSAValue:
    rows = ROWS if gap.halves == (BOTH,) else HALF_ROWS
    type = words(build.cause, gap.columns // COLUMN_ALIGNMENT, rows, COLUMN_ALIGNMENT)
    return build.make(ttng.TMEMAllocOp, "spacer", result=type)
