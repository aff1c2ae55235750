"""Runs a kernel on the caller's memory, and says in which program each fault is."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import cast

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute, Operation, SSAValue

from tritonlite.diagnostics import Severity, collecting
from tritonlite.dialects import tt
from tritonlite.dialects.types import PointerType
from tritonlite.execute.descriptors import Descriptor
from tritonlite.execute.errors import ArgumentError, Unsupported
from tritonlite.execute.faults import Fault, FaultLog, Halt
from tritonlite.execute.global_memory import GlobalMemory, Witness
from tritonlite.execute.host.arrays import HostArgument, HostArray, HostDescriptor
from tritonlite.execute.host.memory import HostMemory, Written
from tritonlite.execute.host.non_finite import SilentLog, Tracer, non_finite_lanes
from tritonlite.execute.host.offsets import mark_wrapped, offset_arithmetic
from tritonlite.execute.host.printing import printed_lines
from tritonlite.execute.ir_types import dtype_of
from tritonlite.execute.launch import Launch, find_kernel, functions_by_name, require_whole_clusters
from tritonlite.execute.limits import Progress, require_bounded
from tritonlite.execute.numerics import BF16, F32, Array, DType, Rounding, as_numbers, is_float, round_to
from tritonlite.execute.ops.tma import with_layout
from tritonlite.execute.state import Partition, Runtime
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
    written: Sequence[Written]
    """Empty after an error."""


@dataclass(frozen=True)
class LaunchHost:
    """What a launch asks of its caller, and tells it."""

    other_arrays: Callable[[], Sequence[HostArray]]
    """For a kernel that reads addresses from a table."""
    print_line: Callable[[str], object]
    tick: Callable[[Shape], object]
    """Called now and then with the program that is running."""
    allowed: Collection[str] = ()
    """Kinds of fault that are only warnings, where the kernel can go on."""


class HostKernel:
    def __init__(self, module: ModuleOp, name: str | None = None) -> None:
        self.module, self.function = module, find_kernel(module, name)

    @cached_property
    def offset_arithmetic(self) -> frozenset[Operation]:
        return offset_arithmetic(self.module)

    def run(self, arguments: Sequence[HostArgument], grid: Shape, around: LaunchHost) -> HostRun:
        """Changes no memory: `Written.apply` does. Raises `Unsupported`."""
        if len(arguments) != len(self.function.arguments):
            raise ArgumentError(
                f"the kernel takes {len(self.function.arguments)} values, not {len(arguments)}"
            )
        require_whole_clusters(self.function, grid)
        first = _FirstPass(self, arguments, grid, around)
        if not first.run():
            return HostRun(first.faults, ())
        written, faults = first.memory.written(), first.faults
        if suspects := first.stored_non_finite:
            del first  # and its copy of the memory
            second = _TracingPass(self, arguments, grid, around, suspects)
            second.run()
            faults += second.faults
        return HostRun(faults, written)


class _Stop(Exception):
    """A pass has what it was run for."""


class _Pass:
    """One execution of the whole grid."""

    def __init__(
        self, kernel: HostKernel, arguments: Sequence[HostArgument], grid: Shape, around: LaunchHost
    ) -> None:
        self.kernel, self.arguments, self.grid, self.around = kernel, arguments, grid, around
        self.faults: list[ProgramFault] = []
        self.program: Shape = (0, 0, 0)
        self._steps = 0

    def execute(self, log: FaultLog) -> bool:
        """Returns whether it got to the end."""
        module, function = self.kernel.module, self.kernel.function
        arrays = [
            (argument.base if isinstance(argument, HostDescriptor) else argument, _pointee(name.type))
            for name, argument in zip(function.arguments, self.arguments)
            if isinstance(argument, HostArray | HostDescriptor)
        ]
        self.memory = _WatchedMemory(self, log, arrays)
        launch = _HostLaunch(
            self.grid,
            (),
            (),
            observer=self,
            given=self.arguments,
            seeks_global_races=not isinstance(log, SilentLog),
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
            self.around.tick(self.program)

    def loaded(self, op: Operation, value: Value) -> None:
        return

    def stores_non_finite(self, op: Operation, addresses: Array, value: Value, lanes: Array) -> None:
        return


class _FirstPass(_Pass):
    def run(self) -> bool:
        self.stored_non_finite: set[Shape] = set()
        self._offset_arithmetic = self.kernel.offset_arithmetic
        return self.execute(_StoppingLog(self))

    def bound(self, partition: Partition, names: Sequence[SSAValue]) -> None:
        super().bound(partition, names)
        if (op := partition.op) is None or names is not op.results:
            return
        if op in self._offset_arithmetic:
            mark_wrapped(op, partition)
        elif isinstance(op, tt.PrintOp):
            for line in printed_lines(op, partition):
                self.around.print_line(line)

    def stores_non_finite(self, op: Operation, addresses: Array, value: Value, lanes: Array) -> None:
        self.stored_non_finite.add(self.program)


class _StoppingLog(FaultLog):
    def __init__(self, owner: _Pass) -> None:
        super().__init__()
        self._owner = owner

    def report(self, fault: Fault) -> None:
        known = len(self._faults)
        super().report(fault)
        if len(self._faults) > known:
            if fault.severity is Severity.ERROR and fault.kind not in self._owner.around.allowed:
                raise Halt(fault)
            self._owner.faults.append(
                ProgramFault(replace(fault, severity=Severity.WARNING), self._owner.program)
            )


class _TracingPass(_Pass):
    def __init__(
        self,
        kernel: HostKernel,
        arguments: Sequence[HostArgument],
        grid: Shape,
        around: LaunchHost,
        suspects: Collection[Shape],
    ) -> None:
        super().__init__(kernel, arguments, grid, around)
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
    def __init__(self, owner: _Pass, log: FaultLog, arrays: Sequence[tuple[HostArray, DType]]) -> None:
        super().__init__(log, arrays, owner.around.other_arrays)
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


@dataclass(frozen=True)
class _HostLaunch(Launch):
    given: Sequence[HostArgument] = field(default=())

    def run_on(self, module: ModuleOp, kernel: tt.FuncOp, memory: GlobalMemory, log: FaultLog) -> None:
        self._run_programs(module, kernel, memory, log, Progress())

    def place(self, kernel: tt.FuncOp, memory: GlobalMemory) -> list[Runtime]:
        return [
            _placed(argument, name.type, cast(HostMemory, memory))
            for name, argument in zip(kernel.arguments, self.given)
        ]


def _pointee(type: Attribute) -> DType:
    return dtype_of(type.pointee if isinstance(type, PointerType) else type)


def _placed(argument: HostArgument, type: Attribute, memory: HostMemory) -> Runtime:
    if isinstance(argument, HostDescriptor):
        strides = tuple(stride * dtype_of(type).itemsize for stride in argument.strides[:-1])
        descriptor = Descriptor(memory.pointer_to(argument.base), argument.shape, strides, argument.fills_nan)
        descriptor = replace(descriptor, rounds_to_tf32=argument.rounds_to_tf32, pixel_box=argument.pixel_box)
        return with_layout(descriptor, type)
    if isinstance(argument, HostArray):
        return Value(np.array(memory.pointer_to(argument), np.int64))
    dtype = dtype_of(type)
    if dtype == BF16:  # Triton's launcher keeps the upper half of an f32
        return Value(np.asarray(round_to(np.array(argument, F32), BF16, Rounding.TOWARD_ZERO)))
    if is_float(dtype):
        return Value(np.asarray(round_to(np.array(float(argument)), dtype)))
    number = np.array(int(argument) % 2**64, np.uint64).astype(dtype)
    return Value(memory.as_pointers(number) if isinstance(type, PointerType) else number)
