"""Runs a kernel on the caller's memory, and says in which program each fault is."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from tritonlite.diagnostics import Severity, collecting
from tritonlite.dialects import tt
from tritonlite.execute.errors import ArgumentError, Unsupported
from tritonlite.execute.faults import Fault, FaultLog, Halt
from tritonlite.execute.global_memory import Witness
from tritonlite.execute.host.arrays import HostArgument, HostArray
from tritonlite.execute.host.memory import HostMemory, Storage
from tritonlite.execute.host.non_finite import SilentLog, Tracer, non_finite_lanes
from tritonlite.execute.host.placing import HostLaunch, typed_arrays
from tritonlite.execute.host.printing import printed_lines
from tritonlite.execute.launch import find_kernel, functions_by_name, require_whole_clusters
from tritonlite.execute.limits import require_bounded
from tritonlite.execute.numerics import Array, DType, as_numbers
from tritonlite.execute.op_checks.checker import OpChecker
from tritonlite.execute.op_checks.requirements import check_specialization
from tritonlite.execute.state import Partition
from tritonlite.execute.values import Value
from tritonlite.layout.encodings import Shape
from tritonlite.layout.errors import LayoutError

_STEPS_PER_TICK = 512


@dataclass(frozen=True)
class ProgramFault:
    fault: Fault
    program: Shape
    notes: tuple[tuple[Operation, str], ...] = ()


@dataclass(frozen=True)
class HostRun:
    faults: Sequence[ProgramFault]
    """A run stops at its first error, which is then the last of these."""
    written: Sequence[Storage]
    """Empty after an error."""

    def write_back(self) -> None:
        for storage in self.written:
            storage.region.write_back()


@dataclass(frozen=True)
class LaunchHost:
    """What a launch asks of its caller, and tells it."""

    other_arrays: Callable[[], Sequence[HostArray]]
    """For a kernel that reads addresses from a table."""
    print_line: Callable[[str], object]
    tick: Callable[[Shape, Operation], object]
    """Called now and then with where the launch is."""
    allowed: Collection[str] = ()
    """Kinds of fault that are only warnings, where the kernel can go on."""


class HostKernel:
    def __init__(self, module: ModuleOp, name: str | None = None) -> None:
        self.module, self.function = module, find_kernel(module, name)

    @cached_property
    def checker(self) -> OpChecker:
        return OpChecker(self.module, is_seeded=False)

    def run(self, arguments: Sequence[HostArgument], grid: Shape, host: LaunchHost) -> HostRun:
        """Changes no memory: `HostRun.write_back` does. Raises `Unsupported`."""
        if len(arguments) != len(self.function.arguments):
            raise ArgumentError(
                f"the kernel takes {len(self.function.arguments)} values, not {len(arguments)}"
            )
        require_whole_clusters(self.function, grid)
        first = _CheckingRun(self, arguments, grid, host)
        if not first.run():
            return HostRun(first.faults, ())
        if not first.stored_non_finite:
            return HostRun(first.faults, first.memory.written())
        second = _TracingRun(self, arguments, grid, host, first.stored_non_finite)
        second.run()
        return HostRun(first.faults + second.faults, first.memory.written())


class _Stop(Exception):
    """An execution has what it was run for."""


class _Execution:
    """One execution of the whole grid."""

    def __init__(
        self, kernel: HostKernel, arguments: Sequence[HostArgument], grid: Shape, host: LaunchHost
    ) -> None:
        self.kernel, self.arguments, self.grid, self.host = kernel, arguments, grid, host
        self.faults: list[ProgramFault] = []
        self.program: Shape = (0, 0, 0)
        self._steps = 0

    def execute(self, log: FaultLog) -> bool:
        """Returns whether it got to the end."""
        module, function = self.kernel.module, self.kernel.function
        self.memory = _WatchedMemory(self, log, typed_arrays(function, self.arguments))
        seeks_races = not isinstance(log, SilentLog)
        launch = HostLaunch(
            self.grid, (), (), observer=self, seeks_global_races=seeks_races, given=self.arguments
        )
        try:
            require_bounded(function, functions_by_name(module), 1)
            with np.errstate(all="ignore"), collecting():
                launch.run_on(module, function, self.memory, log)
        except Halt as halt:
            self.faults.append(ProgramFault(replace(halt.fault, severity=Severity.ERROR), self.program))
        except LayoutError as error:
            raise Unsupported(f"a kernel in which {error}") from error
        except _Stop:
            pass
        else:
            return True
        return False

    def bound(self, partition: Partition, names: Sequence[SSAValue]) -> None:
        self.program = partition.program.index
        self._steps += 1
        if not self._steps % _STEPS_PER_TICK:
            self.host.tick(self.program, partition.op or self.kernel.function)

    def loaded(self, op: Operation, value: Value) -> None:
        return

    def stores_non_finite(self, op: Operation, addresses: Array, value: Value, lanes: Array) -> None:
        return


class _CheckingRun(_Execution):
    def run(self) -> bool:
        self.stored_non_finite: set[Shape] = set()
        return self.execute(_StoppingLog(self))

    def bound(self, partition: Partition, names: Sequence[SSAValue]) -> None:
        super().bound(partition, names)
        if self._steps == 1:
            check_specialization(self.kernel.function, partition)
        self.kernel.checker.bound(partition, names)
        if isinstance(op := partition.op, tt.PrintOp) and names is op.results:
            for line in printed_lines(op, partition):
                self.host.print_line(line)

    def stores_non_finite(self, op: Operation, addresses: Array, value: Value, lanes: Array) -> None:
        self.stored_non_finite.add(self.program)


class _StoppingLog(FaultLog):
    def __init__(self, owner: _Execution) -> None:
        super().__init__()
        self._owner = owner

    def report(self, fault: Fault) -> None:
        known = len(self._faults)
        super().report(fault)
        if len(self._faults) > known:
            if fault.severity is Severity.ERROR and fault.kind not in self._owner.host.allowed:
                raise Halt(fault)
            self._owner.faults.append(
                ProgramFault(replace(fault, severity=Severity.WARNING), self._owner.program)
            )


class _TracingRun(_Execution):
    def __init__(
        self,
        kernel: HostKernel,
        arguments: Sequence[HostArgument],
        grid: Shape,
        host: LaunchHost,
        suspects: Collection[Shape],
    ) -> None:
        super().__init__(kernel, arguments, grid, host)
        self._suspects, self._tracer = suspects, Tracer()

    def run(self) -> bool:
        return self.execute(SilentLog())

    def bound(self, partition: Partition, names: Sequence[SSAValue]) -> None:
        super().bound(partition, names)
        if self.program in self._suspects:
            self._tracer.bound(partition, names)

    def loaded(self, op: Operation, value: Value) -> None:
        self._tracer.follow(op, value, None)

    def stores_non_finite(self, op: Operation, addresses: Array, value: Value, lanes: Array) -> None:
        if found := self._tracer.explain(op, value, lanes):
            lane, (origin, *earlier) = found
            number = as_numbers(np.asarray(value.data.flat[lane]))
            element = self.memory.element_at(int(addresses.flat[lane])) or "scratch memory"
            notes = [*((step.op, step.message) for step in earlier), (op, f"{number} is stored to {element}")]
            self.faults.append(ProgramFault(origin, self.program, tuple(notes)))
            raise _Stop


class _WatchedMemory(HostMemory):
    def __init__(self, owner: _Execution, log: FaultLog, arrays: Sequence[tuple[HostArray, DType]]) -> None:
        super().__init__(log, arrays, owner.host.other_arrays)
        self._owner = owner

    def load(
        self,
        op: Operation,
        addresses: Array,
        dtype: DType,
        mask: Array | None = None,
        *,
        vouched: bool = True,
        by: Witness | None = None,
    ) -> Value:
        value = super().load(op, addresses, dtype, mask, vouched=vouched, by=by)
        self._owner.loaded(op, value)
        return value

    def store(
        self,
        op: Operation,
        addresses: Array,
        value: Value,
        mask: Array | None = None,
        *,
        by: Witness | None = None,
    ) -> None:
        super().store(op, addresses, value, mask, by=by)
        if (lanes := non_finite_lanes(value, mask)).size:
            self._owner.stores_non_finite(op, addresses, value, lanes)
