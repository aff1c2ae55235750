"""Finds a better placement than Triton's, chooses the form that imposes it, and does so if it is worth it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from xdsl.ir import Operation

from tritonlite.analysis.tmem import TmemPlacement
from tritonlite.analysis.tmem.lifetimes import missing_barriers
from tritonlite.analysis.tmem.problem import Problem
from tritonlite.analysis.tmem.search import Packing, pack
from tritonlite.diagnostics import record, remark, warning
from tritonlite.dialects import gpu
from tritonlite.hardware.tmem import aligned_columns
from tritonlite.passes.editing import Builder
from tritonlite.passes.tmem.arena import build_arena
from tritonlite.passes.tmem.baseline import NONE_SMALLER, Baseline
from tritonlite.passes.tmem.steering import plan_steering, steer
from tritonlite.release import describe, newest
from tritonlite.release import tmem as can
from tritonlite.release.synchronization import TRACKS_TMEM
from tritonlite.syntax.source import source_of, supports, surely_supports

_ARENAS = (can.COLUMN_ARENA, can.SLOT_ARENA)


class _Option(NamedTuple):
    """A placement, and the way to impose it."""

    form: str
    problem: Problem
    packing: Packing
    placement: TmemPlacement
    impose: Callable[[], None]


class Packer:
    def __init__(self, baseline: Baseline, effort: int, force: bool, portable: bool) -> None:
        self.effort, self.force, self.portable = effort, force, portable
        self.baseline = baseline
        self.usage, self.releases, self.stock = baseline.usage, baseline.releases, baseline.placement
        self.function = self.usage.function
        self.items = self.usage.buffers.items(bool(self.releases & can.WHOLE_TILE_SIZES.releases))

    def run(self) -> None:
        if (option := self._choose()) is None:
            self.baseline.keep("Triton's allocator cannot be led to a better placement")
        else:
            self._settle(option)

    def _choose(self) -> _Option | None:
        """An arena if one form suits every release, else the form that all take, unless that fails us."""
        arena = self._arena()
        # No form beats an arena, so where that gains nothing the others need no planning.
        if not self._is_worth(arena.placement) or any(self.releases <= form.releases for form in _ARENAS):
            return arena
        steered = self._steering()
        guess_takes_arena = any(newest(self.releases).has(form) for form in _ARENAS)
        if self.baseline.needs_repair and guess_takes_arena and not (steered and steered.placement.fits):
            return arena
        if arena.placement.allocated < self._outcome(steered).allocated:
            self._say_what_is_left(arena, steered)
        return steered

    def _settle(self, option: _Option) -> None:
        ours, stock = option.placement, self.stock
        if option.packing.out_of_effort:
            kept = f"keeps its best placement, {ours.columns} columns"
            remark(self.function, f"the search ran out of effort and {kept}; the bound is {ours.lower_bound}")
        if ours.fits and self._is_worth(ours):
            self._rewrite(option)
        elif ours.columns < stock.columns or (self.baseline.needs_repair and not self._fine_in_newest()):
            reason = f"the best, {ours.columns}, rounds to the same size"
            self.baseline.keep(reason, replace(ours, applied=False))
        else:
            self.baseline.keep(NONE_SMALLER, replace(stock, optimal=stock.optimal or ours.optimal))

    def _is_worth(self, placement: TmemPlacement) -> bool:
        return self.baseline.needs_repair or self.force or placement.allocated < self.stock.allocated

    def _fine_in_newest(self) -> bool:
        stock = self.usage.stock(newest(self.releases))
        return stock.placement.fits and not stock.clobbers

    def _outcome(self, option: _Option | None) -> TmemPlacement:
        better = option and (self.baseline.unsafe or option.placement.columns < self.stock.columns)
        return option.placement if option and better else self.stock

    def _arena(self) -> _Option:
        problem = self.usage.problem(self.items, self.usage.may_be_live)
        packing = pack(problem, self.effort)

        def impose() -> None:
            # Asking for both makes a guess between them, or between one and none, known to the user.
            _, by_slots = (supports(self.function, form) for form in _ARENAS)
            build_arena(self.usage, self.items, packing.spots, packing.columns, by_slots)

        return self._option("an arena", problem, packing, impose)

    def _steering(self) -> _Option | None:
        # To be led to a spot, the allocator must agree with us on how wide each buffer is.
        for release in self.releases:
            for item, buffer in zip(self.items, self.usage.buffers.all):
                size = buffer.whole_tile_size if release.has(can.WHOLE_TILE_SIZES) else buffer.size
                if aligned_columns(size.columns) != aligned_columns(item.columns):
                    return None
        plan = plan_steering(self.usage, self.items, self.effort)
        return plan and self._option(
            "reordered allocations", plan.problem, plan.packing, lambda: steer(self.usage, plan)
        )

    def _option(self, form: str, problem: Problem, packing: Packing, impose: Callable[[], None]) -> _Option:
        placement = self.usage.placement(
            problem, self.usage.may_be_live, packing.spots, newest(self.releases), packing.columns
        )
        placement = replace(placement, origin="tmem-pack", optimal=packing.optimal, stock=self.stock)
        return _Option(form, problem, packing, placement, impose)

    def _say_what_is_left(self, best: _Option, chosen: _Option | None) -> None:
        reached = self._outcome(chosen)
        if len(self.releases) > 1:
            reason = f"no one form suits Triton {describe(self.releases)}; give --triton-release"
        else:
            reason = f"Triton {describe(self.releases)} takes none"
        tell = remark if reached.fits or not best.placement.fits else warning
        gain = f"an arena would take {best.placement.columns} columns, not {reached.columns}"
        tell(self.function, f"{gain}, but {reason}")

    def _rewrite(self, option: _Option) -> None:
        barriers: list[Operation] = []
        has = surely_supports if self.portable else supports
        if not has(self.function, TRACKS_TMEM):
            barriers = missing_barriers(self.usage.steps, option.problem.overlaps(option.packing.spots))
        for op in barriers:
            Builder(op).op(gpu.BarrierOp)
        option.impose()
        source_of(self.function).was_refused |= not self.stock.fits
        placement = option.placement
        record(self.function, placement)
        message = (
            f"packed {len(self.items)} TMEM buffers into {placement.columns} columns with {option.form}: "
            f"the kernel takes {placement.allocated} where it took {self.stock.allocated}"
        )
        if unsafe := self.baseline.unsafe:
            message += f"; {self.usage.describe(unsafe.clobbers[0], unsafe.release)}"
        remark(self.function, message + (f"; barriers added: {len(barriers)}" if barriers else ""))
