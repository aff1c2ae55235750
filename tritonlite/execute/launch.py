"""A launch: a grid and arguments, and what running a kernel on them gives."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from math import prod

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute, Operation

from tritonlite.analysis.memory.lowering import lowering_of
from tritonlite.diagnostics import Diagnostic, Severity
from tritonlite.dialects import tt
from tritonlite.dialects.types import shape_of
from tritonlite.execute.descriptors import Descriptor
from tritonlite.execute.errors import ArgumentError, Unsupported
from tritonlite.execute.faults import FaultKind, FaultLog, Halt
from tritonlite.execute.global_memory import GlobalMemory, Region
from tritonlite.execute.global_races.detector import Collisions, RaceDetector
from tritonlite.execute.global_races.survey import RaceSurvey
from tritonlite.execute.grid import GridRun, aliased_arguments
from tritonlite.execute.inputs.arguments import Argument, Given, Seeding, argument_names
from tritonlite.execute.inputs.given_arrays import final_contents
from tritonlite.execute.inputs.seeded_data import Memory
from tritonlite.execute.limits import Progress, require_bounded
from tritonlite.execute.numerics import as_numbers
from tritonlite.execute.ops.tma import with_layout
from tritonlite.execute.results import Run
from tritonlite.execute.state import Observer, Program, Runtime
from tritonlite.execute.values import Value
from tritonlite.ir.flow import functions
from tritonlite.ir.target import cluster_size, explicit_cluster_shape
from tritonlite.layout.encodings import Shape
from tritonlite.layout.errors import LayoutError
from tritonlite.syntax.rules import int_of
from tritonlite.wording import extents

AXES = 3


def functions_by_name(module: ModuleOp) -> dict[str, tt.FuncOp]:
    return {function.sym_name.data: function for function in functions(module)}


def kernel_names(module: ModuleOp) -> list[str]:
    """The functions that can be launched: the public ones that nothing calls."""
    called = {op.callee.string_value() for op in module.walk() if isinstance(op, tt.CallOp)}
    return [
        name
        for name, function in functions_by_name(module).items()
        if function.is_public and name not in called
    ]


def find_kernel(module: ModuleOp, name: str | None) -> tt.FuncOp:
    known, kernels = functions_by_name(module), kernel_names(module)
    if name is None and len(kernels) != 1:
        choice = f"name one of {', '.join(kernels)}" if kernels else "there is nothing to run"
        raise ArgumentError(f"the module has {len(kernels)} kernels; {choice}")
    name = kernels[0] if name is None else name.removeprefix("@")
    if name not in known:
        raise ArgumentError(f"the module has no kernel '{name}'; it has {', '.join(kernels) or 'none'}")
    return known[name]


def default_grid(module: ModuleOp) -> Shape:
    """A second program shows the mistakes that an id of zero hides."""
    asked = {int_of(op.axis) for op in module.walk() if isinstance(op, tt.GetProgramIdOp)}
    return tuple(
        max(side, 2 if axis in asked else 1) for axis, side in enumerate(explicit_cluster_shape(module))
    )


def _grid(grid: int | Sequence[int]) -> Shape:
    sides = tuple(map(int, np.atleast_1d(grid)))
    if not 1 <= len(sides) <= AXES or min(sides) < 1:
        raise ArgumentError("a grid has one to three sides, each at least 1")
    return (*sides, 1, 1)[:AXES]


def require_whole_clusters(kernel: tt.FuncOp, grid: Shape) -> None:
    cluster = explicit_cluster_shape(kernel)
    if any(side % step for side, step in zip(grid, cluster)):
        raise ArgumentError(f"a grid of {extents(grid)} is no multiple of the {extents(cluster)} cluster")


@dataclass(frozen=True)
class Launch:
    """A grid and arguments, which can be given to several modules."""

    grid: Shape
    names: Sequence[str]
    arguments: Sequence[Argument]
    seeding: Seeding | None = None
    """What made the arguments."""
    refusal: Diagnostic | None = None
    """Why none could be made."""
    only_program: Shape | None = None
    """The id of the one program that runs. By default all do."""
    remarks: Sequence[str] = ()
    """What is unusual about its seeded data."""
    may_wait_for_ever: bool = False
    """For a program that is left out. It is then stopped early."""
    observer: Observer | None = None
    seeks_global_races: bool = True
    guesses_grid: bool = False

    @staticmethod
    def of(
        module: ModuleOp, kernel: tt.FuncOp, given: Given | None, grid: int | Sequence[int] | None, seed: int
    ) -> Launch:
        if seed < 0:
            raise ArgumentError("a seed is not negative")
        sides, names = default_grid(module) if grid is None else _grid(grid), argument_names(kernel)
        require_whole_clusters(kernel, sides)
        try:
            with np.errstate(all="ignore"):
                seeding = Seeding(kernel, functions_by_name(module), {} if given is None else given, sides)
                return Launch(sides, names, seeding.arguments(seed), seeding, guesses_grid=grid is None)
        except (Unsupported, LayoutError) as refusal:
            return Launch(sides, names, (), None, _cannot_execute(kernel, refusal))

    def run(self, module: ModuleOp, kernel: tt.FuncOp, first: Run | None = None) -> Run:
        """`first` is another module's run of this launch, whose arrays and length bound this one's.

        Seeded sizes, strides and indices make tiles overlap that never would. So a race in global memory
        counts only if the same elements meet again when those are other numbers.
        """
        variations = (
            self.seeding.variations(self.arguments) if self.seeding and self.seeks_global_races else []
        )
        collisions = Collisions()
        result = self._run_once(module, kernel, first, collisions if variations else None)
        races = [fault for fault in result.faults if fault.kind is FaultKind.GLOBAL_RACE]
        if not races or not collisions:
            return result
        others = [fault for fault in result.faults if fault.kind is not FaultKind.GLOBAL_RACE]
        for arguments in variations:
            again = Collisions()
            if replace(self, arguments=arguments)._run_once(module, kernel, None, again).finished:
                confirmed = {key[:2] for key, elements in collisions.items() if again.get(key) == elements}
                return replace(result, faults=(*others, *(f for f in races if (f.op, f.other) in confirmed)))
        return result

    def _run_once(
        self, module: ModuleOp, kernel: tt.FuncOp, first: Run | None, collisions: Collisions | None
    ) -> Run:
        log, progress = FaultLog(), Progress(first.blocks if first else 0 if self.may_wait_for_ever else None)
        memory, refusal, finished = GlobalMemory(log, first and first.reach_bytes), self.refusal, False
        try:
            if refusal is None:
                programs = 1 if self.only_program else prod(self.grid)
                require_bounded(kernel, functions_by_name(module), programs)
                with np.errstate(all="ignore"):
                    self._run_programs(module, kernel, memory, log, progress, collisions)
                finished = True
        except Halt as halt:
            log.report(halt.fault)
        except Unsupported as unsupported:
            refusal = _cannot_execute(unsupported.op or kernel, unsupported)
        except LayoutError as error:
            refusal = _cannot_execute(kernel, error)
        stores, scalars = memory.stores(), self._scalars(kernel)
        arrays = {
            name: final_contents(argument.contents, argument.given, stores.get(name))
            for name, argument in zip(self.names, self.arguments)
            if isinstance(argument, Memory) and argument.given
        }
        unused = {name for name, value in zip(self.names, kernel.arguments) if value.first_use is None}
        return Run(
            kernel.sym_name.data,
            self.grid,
            scalars,
            finished,
            log.faults,
            refusal,
            stores,
            arrays,
            self._setting(scalars),
            frozenset(progress.entered | memory.writers()),
            {name: size for name, size in memory.reach().items() if name not in unused},
            progress.count,
            progress.overran,
        )

    def _scalars(self, kernel: tt.FuncOp) -> Mapping[str, int | float]:
        """Without the shapes and strides of descriptors that the kernel never reads."""
        return {
            name: as_numbers(argument).item()
            for name, argument, value in zip(self.names, self.arguments, kernel.arguments)
            if not isinstance(argument, Memory) and not argument.ndim and value.first_use is not None
        }

    def _setting(self, scalars: Mapping[str, int | float]) -> str:
        program = f"program {','.join(map(str, self.only_program))} of " if self.only_program else ""
        numbers = [
            f"{name}={value:g}" if isinstance(value, float) else f"{name}={value}"
            for name, value in scalars.items()
        ]
        return ", ".join([f"{program}grid {extents(self.grid)}", *numbers, *self.remarks])

    def place(self, kernel: tt.FuncOp, memory: GlobalMemory) -> list[Runtime]:
        """The values of the kernel's arguments, with their arrays in `memory`."""
        return [
            _placed(name, argument, value.type, memory) if isinstance(argument, Memory) else Value(argument)
            for name, argument, value in zip(self.names, self.arguments, kernel.arguments)
        ]

    def _run_programs(
        self,
        module: ModuleOp,
        kernel: tt.FuncOp,
        memory: GlobalMemory,
        log: FaultLog,
        progress: Progress,
        collisions: Collisions | None = None,
    ) -> None:
        values = self.place(kernel, memory)
        known, constants = functions_by_name(module), dict[Operation, Value]()
        ctas, lowering = cluster_size(kernel), lowering_of(module)
        races = None
        if self.seeks_global_races:
            survey = RaceSurvey(known, aliased_arguments(kernel, values, memory))
            races = RaceDetector(survey, log, collisions, guesses_grid=self.guesses_grid)

        def new_program(grid: Shape, index: Shape) -> Program:
            shared = constants, progress, lowering, self.observer
            return Program(known, memory, log, ctas, grid, index, *shared, races=races)

        GridRun(kernel, values, new_program, self.grid, self.only_program).run(progress)


def _placed(name: str, argument: Memory, type: Attribute, memory: GlobalMemory) -> Runtime:
    contents = argument.contents
    if argument.target is not None:
        contents = contents + memory.add(Region(f"*{name}", argument.target.contents, bounded=False))
    given = argument.given
    address = memory.add(Region(name, contents, bounded=given is not None, first=given.first if given else 0))
    if argument.shape:
        strides = tuple(stride * contents.itemsize for stride in argument.strides[:-1])
        return with_layout(Descriptor(address, argument.shape, strides, pixel_box=argument.pixel_box), type)
    shape = shape_of(type)
    return Value(np.asarray(address + np.arange(prod(shape)).reshape(shape) * contents.itemsize))


def _cannot_execute(op: Operation, refusal: Exception) -> Diagnostic:
    what = f"a kernel in which {refusal}" if isinstance(refusal, LayoutError) else refusal
    fix = refusal.fix if isinstance(refusal, Unsupported) else None
    return Diagnostic.at(op, Severity.ERROR, f"cannot execute {what}", fix=fix)
