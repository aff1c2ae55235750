"""Runs two modules on the same inputs, and compares what they store bit for bit."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from tritonlite.diagnostics import Diagnostic, Severity
from tritonlite.dialects import tt
from tritonlite.dialects.types import DescriptorType, bits_of
from tritonlite.execute.arguments import Given
from tritonlite.execute.errors import ArgumentError
from tritonlite.execute.faults import Fault
from tritonlite.execute.global_memory import Stores
from tritonlite.execute.launch import Launch, find_kernel, kernel_names
from tritonlite.execute.numerics import Array, as_numbers, as_unsigned
from tritonlite.execute.results import Run
from tritonlite.wording import counted


class Verdict(StrEnum):
    EQUAL = "equal"
    DIFFERENT = "different"
    NOTHING_STORED = "nothing-stored"
    UNFINISHED = "unfinished"
    """One of the runs stopped at a fault."""
    UNSUPPORTED = "unsupported"


@dataclass(frozen=True)
class Element:
    value: int | float
    op: Operation
    """The op that stored it."""


@dataclass(frozen=True)
class Difference:
    """The first element that differs. A side that does not store it is None."""

    argument: str
    offset: int
    """In elements from the argument's first."""
    before: Element | None
    after: Element | None
    count: int
    """How many elements of this argument differ."""

    @property
    def diagnostic(self) -> Diagnostic:
        first, second = (f"{side.value!r}" if side else "not stored" for side in (self.before, self.after))
        message = f"{self.argument}[{self.offset}] differs: it was {first} and is now {second}"
        message += f"; {self.count} elements of {self.argument} differ in all" * (self.count > 1)
        ops = [side.op for side in (self.after, self.before) if side]
        notes = [(op, "the first module stores it here") for op in ops[1:]]
        return Diagnostic.at(ops[0], Severity.ERROR, message, notes=notes)


@dataclass(frozen=True, eq=False)
class Comparison:
    before: Run
    after: Run
    verdict: Verdict
    """Of the stores alone. A race does not stop a run, so a faulty kernel can equal its repair."""
    difference: Difference | None = None

    @property
    def equal(self) -> bool:
        return self.verdict is Verdict.EQUAL

    @property
    def new_faults(self) -> tuple[Fault, ...]:
        """Those of `after` of a kind that `before` does not have, if it ran far enough to tell."""
        known = {fault.kind for fault in self.before.faults}
        return tuple(fault for fault in self.after.faults if fault.kind not in known and self.before.finished)

    @property
    def regressions(self) -> tuple[Diagnostic, ...]:
        """The evidence that going from `before` to `after` broke the kernel."""
        differences = [self.difference.diagnostic] if self.difference else []
        return (*(fault.diagnostic for fault in self.new_faults), *differences)

    @property
    def ok(self) -> bool:
        return self.equal and not self.new_faults

    def summary(self) -> str:
        count = sum(int(stores.defined.sum()) for stores in self.before.stores.values())
        words = [as_unsigned(stores.values) for stores in self.before.stores.values()]
        uniform = count > 1 and len(words) == 1 and (words[0] == words[0][0]).all()
        weak = ", but all have one value" if uniform else ""
        return {
            Verdict.EQUAL: f"equal: {counted(count, 'stored element')} compared{weak}",
            Verdict.DIFFERENT: "different",
            Verdict.NOTHING_STORED: "not compared: the kernel stores nothing that is defined",
            Verdict.UNFINISHED: "not compared: a fault stopped a run",
            Verdict.UNSUPPORTED: "not compared: a module cannot be executed",
        }[self.verdict]

    def describe(self) -> str:
        difference = [str(self.difference.diagnostic)] if self.difference else []
        return "\n".join([self.before.describe(), self.after.describe(), *difference, self.summary()])


def _element(stores: Stores | None, offset: int) -> Element | None:
    position = 0 if stores is None else int(np.searchsorted(stores.offsets, offset))
    if stores is None or offset not in stores.offsets[position : position + 1]:
        return None
    return Element(as_numbers(stores.values[position : position + 1]).item(), stores.writer(position))


def _differing_offsets(before: Stores, after: Stores) -> Array:
    """Every NaN is like every other, and what was undefined may become anything."""
    if np.array_equal(before.offsets, after.offsets):
        common, old, new, one_sided = before.offsets, slice(None), slice(None), before.offsets[:0]
    else:
        common, old, new = np.intersect1d(before.offsets, after.offsets, True, return_indices=True)
        one_sided = np.setxor1d(before.offsets, after.offsets, True)
    first, second = before.values[old], after.values[new]
    changed = (as_unsigned(first) != as_unsigned(second)) & ~(np.isnan(first) & np.isnan(second))
    return np.sort(np.concatenate([common[changed & before.defined[old]], one_sided]))


def _first_difference(before: Run, after: Run) -> Difference | None:
    for name in {**before.stores, **after.stores}:
        old, new = before.stores.get(name), after.stores.get(name)
        if (either := old or new) is None:
            continue
        offsets = _differing_offsets(old, new) if old and new else either.offsets
        if offsets.size:
            offset = int(offsets[0])
            return Difference(name, offset, _element(old, offset), _element(new, offset), offsets.size)
    return None


def _interface(kernel: tt.FuncOp) -> list[object]:
    """A pass may change a descriptor's block and layout, but not the tensor that it describes."""
    types = (argument.type for argument in kernel.arguments)
    return [(len(type.shape), bits_of(type)) if isinstance(type, DescriptorType) else type for type in types]


def _compare_kernel(
    before: ModuleOp,
    after: ModuleOp,
    args: Given | None,
    grid: int | Sequence[int] | None,
    name: str | None,
    seed: int,
) -> Comparison:
    first, second = find_kernel(before, name), find_kernel(after, name)
    if _interface(first) != _interface(second):
        raise ArgumentError("the two kernels do not take the same arguments")
    launch = Launch.of(before, first, args, grid, seed)
    runs = launch.run(before, first), launch.run(after, second)
    if not all(run.finished for run in runs):
        unsupported = any(run.unsupported for run in runs)
        return Comparison(*runs, Verdict.UNSUPPORTED if unsupported else Verdict.UNFINISHED)
    if difference := _first_difference(*runs):
        return Comparison(*runs, Verdict.DIFFERENT, difference)
    stored = any(stores.defined.any() for stores in runs[0].stores.values())
    return Comparison(*runs, Verdict.EQUAL if stored else Verdict.NOTHING_STORED)


def compare(
    before: ModuleOp,
    after: ModuleOp,
    args: Given | None = None,
    grid: int | Sequence[int] | None = None,
    *,
    kernel: str | None = None,
    seed: int = 0,
) -> Comparison:
    """Takes arguments as `run` does, with the names and the defaults of `before`.

    If the modules have several kernels and none is named, the result is that of the one that fares worst.
    """
    names = kernel_names(before)
    chosen = names if kernel is None and len(names) > 1 else [kernel]
    results = [_compare_kernel(before, after, args, grid, name, seed) for name in chosen]
    return min(results, key=lambda result: (not result.regressions, result.equal))
