"""Runs two modules on the same launches, and compares what they store bit for bit."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, count

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation

from tritonlite.diagnostics import Diagnostic, Severity, collecting
from tritonlite.dialects import tt
from tritonlite.dialects.types import DescriptorType, bits_of
from tritonlite.execute.comparing.comparison import Comparison, Verdict
from tritonlite.execute.comparing.differences import comparable_count, first_difference
from tritonlite.execute.comparing.tolerance import Tolerance
from tritonlite.execute.comparing.unreached import unreached
from tritonlite.execute.errors import ArgumentError
from tritonlite.execute.faults import FaultKind
from tritonlite.execute.inputs.arguments import Given
from tritonlite.execute.inputs.seeded_data import Style
from tritonlite.execute.launch import Launch, find_kernel, functions_by_name, kernel_names
from tritonlite.execute.numerics import as_unsigned
from tritonlite.execute.results import Run
from tritonlite.execute.running import guess_matters, other_readings, read_as
from tritonlite.execute.search.plan import LaunchPlan
from tritonlite.ir.target import has_layouts

_FAULTS_OF_ARGUMENTS = (FaultKind.OUT_OF_BOUNDS, FaultKind.MISALIGNED)


def interface_of(kernel: tt.FuncOp) -> list[object]:
    """A pass may change a descriptor's block and layout, but not the tensor that it describes."""
    types = (argument.type for argument in kernel.arguments)
    return [(len(type.shape), bits_of(type)) if isinstance(type, DescriptorType) else type for type in types]


def judged(launch: Launch, before: Run, after: Run, tolerance: Tolerance | None) -> Comparison:
    if not (before.finished and after.finished):
        unsupported = before.unsupported or after.unsupported
        return Comparison(before, after, Verdict.UNSUPPORTED if unsupported else Verdict.UNFINISHED)
    inexact = first_difference(before, after)
    difference = first_difference(before, after, tolerance) if inexact and tolerance else inexact
    if tolerance and difference and Style.HUGE.value in launch.remarks:
        return Comparison(
            before, after, Verdict.NOTHING_STORED
        )  # whether a sum overflows depends on its order
    if difference:
        return Comparison(before, after, Verdict.DIFFERENT, difference)
    verdict = Verdict.EQUAL if (elements := comparable_count(before)) else Verdict.NOTHING_STORED
    return Comparison(before, after, verdict, elements=elements, tolerance=tolerance if inexact else None)


def _uniform(runs: Sequence[Run]) -> bool:
    words = [as_unsigned(stores.values) for run in runs for stores in run.stores.values()]
    alike = all(each.dtype == words[0].dtype and (each == words[0][0]).all() for each in words)
    return alike and sum(map(len, words)) > 1


class BaselineRuns:
    """One kernel's launches and what it stores in each, made as they are first needed."""

    def __init__(
        self,
        module: ModuleOp,
        args: Given | None = None,
        grid: int | Sequence[int] | None = None,
        *,
        kernel: str | None = None,
        seed: int = 0,
        effort: float = 1.0,
    ) -> None:
        self._module, self._name, self._kernel = module, kernel, find_kernel(module, kernel)
        self._plain = Launch.of(module, self._kernel, args, grid, seed)
        self._plan = LaunchPlan(module, self._kernel, self._plain, seed, effort)
        self._varies = grid is None
        self._made: list[tuple[Launch, Run]] = []
        self._making = self._own_runs()

    def _own_runs(self) -> Iterator[tuple[Launch, Run]]:
        plain, seeding = self._plain, self._plain.seeding
        first = plain.run(self._module, self._kernel)
        # Seeded numbers can lead a sound kernel out of an array. Any other halt is the kernel's own.
        last = first.faults[-1] if first.faults and not first.finished else None
        strayed = last is not None and last.kind in _FAULTS_OF_ARGUMENTS and last.other is None
        if (
            seeding is None
            or not self._varies
            or not (first.finished or (strayed and not seeding.has_arrays))
        ):
            yield plain, first
            return
        unsuited = not first.finished or self._plan.breaks_promise(plain)
        if not unsuited:
            yield plain, first
        finished = False
        for launch, run in self._plan.runs():
            finished |= run.finished
            yield launch, run
        if unsuited and not finished:
            yield plain, first

    def runs(self) -> Iterator[tuple[Launch, Run]]:
        for number in count():
            if number == len(self._made):
                if (made := next(self._making, None)) is None:
                    return
                self._made.append(made)
            yield self._made[number]

    def runs_for_new_code(self, after: ModuleOp) -> Iterator[tuple[Launch, Run]]:
        if self._varies and any(run.finished for _, run in self._made):
            yield from self._plan.runs_for(after, find_kernel(after, self._name))

    def is_plain(self, launch: Launch) -> bool:
        """If another launch does not finish, that may be the fault of its arguments."""
        return launch is self._plain

    def compare(self, after: ModuleOp, tolerance: Tolerance | None = None) -> Comparison:
        kernel = find_kernel(after, self._name)
        if interface_of(self._kernel) != interface_of(kernel):
            raise ArgumentError("the two kernels do not take the same arguments")
        agreed: list[Comparison] = []
        left_out, undecided = 0, None

        def for_new_code() -> Iterator[tuple[Launch, Run]]:
            if agreed:
                yield from self.runs_for_new_code(after)

        for launch, before in chain(self.runs(), for_new_code()):
            if not before.finished and not self.is_plain(launch):
                left_out += 1
                continue
            found = judged(
                launch, before, launch.run(after, kernel, before if before.finished else None), tolerance
            )
            if found.verdict not in (Verdict.EQUAL, Verdict.NOTHING_STORED):
                if found.regressions or not before.finished or found.after.overran:
                    return found
                undecided = undecided or found  # another launch may avoid what cannot be executed
                if not agreed:
                    break
            else:
                agreed.append(found)
        # A new fault does not end the search, since "equal" must hold for every launch.
        if worst := next((found for found in agreed if found.new_faults), undecided):
            return worst
        shown = next((found for found in agreed if found.equal), agreed[0])
        return replace(
            shown,
            elements=sum(found.elements for found in agreed),
            launches=len(agreed),
            left_out=left_out,
            tolerance=next((found.tolerance for found in agreed if found.tolerance), None),
            uniform=_uniform([found.before for found in agreed]),
            unreached=self._unreached(after, kernel, agreed) if shown.equal else (),
        )

    def _unreached(
        self, after: ModuleOp, kernel: tt.FuncOp, agreed: list[Comparison]
    ) -> tuple[Diagnostic, ...]:
        reached = set[Block | Operation]().union(
            *(found.before.reached | found.after.reached for found in agreed)
        )
        places = chain(
            unreached(self._kernel, functions_by_name(self._module), reached),
            unreached(kernel, functions_by_name(after), reached),
        )
        warnings = (
            Diagnostic.at(op, Severity.WARNING, f"not compared: {words} in any launch", rule="never-reached")
            for op, words in places
        )
        return tuple({str(warning): warning for warning in warnings}.values())


def compare(
    before: ModuleOp,
    after: ModuleOp,
    args: Given | None = None,
    grid: int | Sequence[int] | None = None,
    *,
    kernel: str | None = None,
    seed: int = 0,
    reorder: bool = False,
) -> Comparison:
    """Takes arguments as `run` does, with the names of `before`.

    A `grid` asks for that one launch. Without it there are several, over which all that is left out varies.

    If the modules have several kernels and none is named, the result is that of the one that fares worst.

    With `reorder`, or between TTIR and TTGIR, modules whose sums differ are held to a `Tolerance`.
    """
    may_reorder = reorder or has_layouts(before) != has_layouts(after)
    tolerance = Tolerance.between(before, after) if may_reorder else None
    names = kernel_names(before)
    chosen = names if kernel is None and len(names) > 1 else [kernel]

    def worst(first: ModuleOp, second: ModuleOp) -> Comparison:
        results = [
            BaselineRuns(first, args, grid, kernel=name, seed=seed).compare(second, tolerance)
            for name in chosen
        ]
        found = min(results, key=lambda result: (not result.regressions, result.equal))
        return replace(found, unreached=tuple(place for result in results for place in result.unreached))

    with collecting() as sink:
        result = worst(before, after)
    for other, guess in other_readings(sink).items():
        with collecting():
            second = worst(read_as(before, other), read_as(after, other))
        if (second.verdict, second.ok) != (result.verdict, result.ok):
            raise guess_matters(other, *guess)
    return result
