"""Decides whether a fault changes results, by many more launches than `--validate` makes."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from random import Random

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from tritonlite.execute import Run
from tritonlite.execute.comparing.baseline import BaselineRuns
from tritonlite.execute.comparing.differences import first_difference
from tritonlite.execute.inputs.roles import Role
from tritonlite.execute.inputs.seeded_data import Style
from tritonlite.execute.launch import Launch, default_grid, find_kernel, functions_by_name
from tritonlite.execute.search.rehearsal import Rehearsal
from tritonlite.execute.search.steering import SteeringOps

_COSTLIEST, _BUDGET = 6e8, 1.5e9
_OTHER_SEED = 977


class Oracle:
    """Draws launches blindly, which owes nothing to the search. Then a longer search has its turn."""

    def __init__(self, module: ModuleOp, seed: int, effort: float) -> None:
        self._module, self._kernel, self._seed, self._effort = module, find_kernel(module, None), seed, effort
        self._searched = BaselineRuns(module, seed=_OTHER_SEED + seed, effort=effort)

    def _draws(self, plain: Launch) -> Iterator[Launch]:
        random, seeding = Random(self._seed), plain.seeding
        assert seeding is not None
        extents = {position for extras in seeding.signature.extras.values() for position in extras}
        whole = any(seeding.flow.role_of(value) is Role.LOCK for value in seeding.signature.values)
        for _ in range(int(200 * self._effort)):
            reach, chosen = random.choice((1, 2, 4, 4, 8, 32, 256)), dict[int, int]()
            for position, multiple in seeding.free.items():
                if position not in extents:
                    chosen[position] = multiple * int(
                        2 ** random.uniform(-0.3, 12 - multiple.bit_length() + 1)
                    )
            grid = tuple(
                random.randint(1, min(reach, 24) if whole else reach) if side > 1 else 1
                for side in default_grid(self._module)
            )
            program = (
                None if whole else tuple(random.choice((side - 1, random.randrange(side))) for side in grid)
            )
            style = random.choice([*Style, Style.UNIT, Style.UNIT, Style.WIDE])
            with np.errstate(all="ignore"):
                arguments = seeding.arguments(_OTHER_SEED + random.randrange(2), style, chosen)
            yield replace(plain, grid=grid, arguments=arguments, only_program=program, remarks=[style.value])

    @cached_property
    def _drawn(self) -> list[tuple[Launch, Run]]:
        """A rehearsal only weeds out those that break the kernel's promises, or would take too long."""
        module, kernel, spent = self._module, self._kernel, 0
        steering, found = SteeringOps(kernel, functions_by_name(module)), list[tuple[Launch, Run]]()
        for launch in self._draws(Launch.of(module, kernel, None, None, self._seed)):
            seen = Rehearsal(steering, launch)
            if (
                seen.finished
                and not seen.broken
                and seen.cost < _COSTLIEST
                and (seen.effects or len(found) % 8 == 7)
            ):
                if (run := launch.run(module, kernel)).finished:
                    found.append((launch, run))
                spent += seen.cost
            if len(found) >= 30 * self._effort or spent > _BUDGET * self._effort:
                break
        return found

    def witness(self, mutant: ModuleOp) -> str | None:
        """A launch in which the mutant stores something else, or halts."""
        kernel = find_kernel(mutant, None)
        for launch, before in self._drawn:
            after = launch.run(mutant, kernel, before)
            if after.overran or (
                not after.unsupported and (not after.finished or first_difference(before, after))
            ):
                return after.setting
        found = self._searched.compare(mutant)
        halts = found.before.finished and not found.after.finished and not found.after.unsupported
        return found.after.setting if found.difference or halts else None
