"""The arithmetic that leads to some scalars, cut out of the kernel so that it can be run alone."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from operator import itemgetter
from typing import cast

from xdsl.ir import Operation, SSAValue

from tritonlite.analysis.values.integers import Evaluator, evaluator


class Formula:
    """It goes back through the ops that `computes` accepts, and through what `renamed` calls a mere name."""

    def __init__(
        self,
        results: Iterable[SSAValue],
        computes: Callable[[Operation], object] = evaluator,
        renamed: Callable[[SSAValue], SSAValue | None] = lambda _: None,
    ) -> None:
        self.inputs: list[SSAValue] = []
        """Where it stops."""
        self.steps: dict[SSAValue, Operation | SSAValue] = {}
        """Each other value, after those it needs, with its op or the value that it renames."""
        pending: list[tuple[SSAValue, Operation | SSAValue | None]] = [(value, None) for value in results]
        seen = set[SSAValue]()
        while pending:
            value, step = pending.pop()
            if step is not None:
                self.steps[value] = step
            elif value not in seen:
                seen.add(value)
                if (source := renamed(value)) is not None:
                    pending += (value, source), (source, None)
                elif isinstance(op := value.owner, Operation) and computes(op):
                    pending += (value, op), *((operand, None) for operand in op.operands)
                else:
                    self.inputs.append(value)

    def run(self, inputs: Mapping[SSAValue, int]) -> dict[SSAValue, int]:
        """Every value of a formula of integer ops."""
        known = dict(inputs)
        for value, function, operands in self._program:
            known[value] = function([known[operand] for operand in operands])
        return known

    @cached_property
    def _program(self) -> list[tuple[SSAValue, Evaluator, Sequence[SSAValue]]]:
        return [
            (value, cast(Evaluator, evaluator(step)), tuple(step.operands))
            if isinstance(step, Operation)
            else (value, itemgetter(0), (step,))
            for value, step in self.steps.items()
        ]
