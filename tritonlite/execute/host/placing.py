"""The values that a kernel starts with, from the caller's arguments."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import cast

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute

from tritonlite.dialects import tt
from tritonlite.dialects.types import PointerType
from tritonlite.execute.descriptors import Descriptor
from tritonlite.execute.faults import FaultLog
from tritonlite.execute.global_memory import GlobalMemory
from tritonlite.execute.host.arrays import HostArgument, HostArray, HostDescriptor
from tritonlite.execute.host.memory import HostMemory
from tritonlite.execute.ir_types import dtype_of
from tritonlite.execute.launch import Launch
from tritonlite.execute.limits import MOST_TRIPS, Progress
from tritonlite.execute.numerics import BF16, F32, DType, Rounding, is_float, round_to
from tritonlite.execute.ops.tma import with_layout
from tritonlite.execute.state import Runtime
from tritonlite.execute.values import Value


@dataclass(frozen=True)
class HostLaunch(Launch):
    given: Sequence[HostArgument] = ()

    def run_on(self, module: ModuleOp, kernel: tt.FuncOp, memory: GlobalMemory, log: FaultLog) -> None:
        self._run_programs(module, kernel, memory, log, Progress(most_open_trips=MOST_TRIPS))

    def place(self, kernel: tt.FuncOp, memory: GlobalMemory) -> list[Runtime]:
        return [
            _placed(argument, name.type, cast(HostMemory, memory))
            for name, argument in zip(kernel.arguments, self.given)
        ]


def typed_arrays(kernel: tt.FuncOp, given: Sequence[HostArgument]) -> list[tuple[HostArray, DType]]:
    """Each with the type that the kernel reads it as."""
    return [
        (argument.base if isinstance(argument, HostDescriptor) else argument, _pointee(name.type))
        for name, argument in zip(kernel.arguments, given)
        if isinstance(argument, HostArray | HostDescriptor)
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
