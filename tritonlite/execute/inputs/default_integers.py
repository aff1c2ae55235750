"""Values for the integer arguments that the caller leaves out.

Those that bound a loop get the least round value that takes it through several trips. The others are sizes
and strides. Each gets a value of its own that is no less, so that masks let the tiles through. They rise in
the order of the signature, where strides follow sizes, so that rows do not overlap.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from xdsl.ir import BlockArgument, Operation, SSAValue

from tritonlite.analysis.values.formulas import Formula
from tritonlite.dialects import arith, scf, tt, ttg
from tritonlite.dialects.traits import is_pure
from tritonlite.dialects.types import MemDescType, shape_of
from tritonlite.execute.errors import Unsupported
from tritonlite.execute.faults import FaultLog, Halt
from tritonlite.execute.global_memory import GlobalMemory
from tritonlite.execute.interpreter import execute
from tritonlite.execute.ir_types import dtype_of, tiling_of
from tritonlite.execute.ops.control import trips_of
from tritonlite.execute.state import Partition, Program
from tritonlite.execute.values import Value
from tritonlite.hardware.alignment import align_up
from tritonlite.ir.flow import handed_from
from tritonlite.ir.nesting import op_of
from tritonlite.syntax.nesting import parents

_LEAST_TRIPS, _MOST_WANTED_TRIPS = 6, 10
_LEAST_GROWTH = 3
_MOST_NESTED_TRIPS = 2000
_LEAST_SIZE, _SIZE_STEP = 512, 32
_UNKNOWN_COUNT = 4
"""Stands for a number that is loaded or carried, while the trips are estimated."""
_ROUND_VALUES = sorted({multiple << shift for multiple in range(1, 8) for shift in range(15)})


class DefaultIntegers(NamedTuple):
    values: dict[SSAValue, int]
    binding: dict[SSAValue, int]
    """Those that are given or steer a loop. The others only have to be large enough."""
    size: int
    """What the sides of the kernel's tensors should be."""


class _Bounds:
    """The scalar ops that a loop's bounds come from, as its first program would compute them."""

    def __init__(self, loop: scf.ForOp, kernel: tt.FuncOp) -> None:
        self.loop, bounds = loop, (loop.upper_bound, loop.lower_bound, loop.step)
        self._formula = Formula(bounds, _is_arithmetic, _renamed)
        self.ends, self.starts, self.steps = (
            set(Formula([bound], _is_arithmetic, _renamed).inputs) & set(kernel.arguments) for bound in bounds
        )

    def trips(self, numbers: Mapping[SSAValue, int], grid: tuple[int, ...]) -> int:
        log = FaultLog()
        partition = Partition(Program({}, GlobalMemory(log), log, grid=grid), 1)
        try:
            for value in self._formula.inputs:
                number = np.array(numbers.get(value, _UNKNOWN_COUNT))
                partition.bindings[value] = Value(number.astype(dtype_of(value.type)))
            for value, step in self._formula.steps.items():
                if isinstance(step, Operation):
                    execute(step, partition)
                else:
                    partition.bindings[value] = partition.bindings[step]
            return len(trips_of(self.loop, partition))
        except (Unsupported, Halt):
            return 0


def _is_arithmetic(op: Operation) -> bool:
    """Floats too, which is why the executor computes it."""
    return not op.regions and is_pure(op) and not any(shape_of(operand.type) for operand in op.operands)


def _renamed(value: SSAValue) -> SSAValue | None:
    """A partition's argument is a capture, a loop's is its initial value, and a branch is taken."""
    holder = op_of(value)
    if isinstance(value, BlockArgument) and isinstance(holder, scf.ForOp):
        return [holder.lower_bound, *holder.init_args][value.index]
    return handed_from(value)[0] if isinstance(holder, scf.IfOp | ttg.WarpSpecializePartitionsOp) else None


def _wanted_trips(kernel: tt.FuncOp) -> int:
    """Enough for the deepest ring of buffers to wrap, and its barriers to flip."""
    rings = [
        tiling.shape[0]
        for op in kernel.walk()
        if isinstance(op, ttg.LocalAllocOp) and isinstance(op.result.type, MemDescType)
        if len((tiling := tiling_of(op.result.type)).shape) > len(tiling.slot_shape)
    ]
    loops = [op for op in kernel.walk() if isinstance(op, scf.ForOp)]
    depth = max((1 + sum(isinstance(outer, scf.ForOp) for outer in parents(op)) for op in loops), default=1)
    affordable = int(_MOST_NESTED_TRIPS ** (1 / depth))
    return min(max(_LEAST_TRIPS, max(rings, default=0) + 2), _MOST_WANTED_TRIPS, affordable)


def _only_subtracted(value: SSAValue) -> bool:
    """Such as a padding, which would push every index out of its mask if it were as large as a size."""
    return value.first_use is not None and all(
        _only_subtracted(use.operation.results[0])
        if isinstance(use.operation, tt.SplatOp | arith.ExtSIOp)
        else isinstance(use.operation, arith.SubIOp) and use.index == 1
        for use in value.uses
    )


def widest_side(kernel: tt.FuncOp) -> int:
    return max(
        (side for op in kernel.walk() for result in op.results for side in shape_of(result.type)), default=1
    )


def default_integers(
    kernel: tt.FuncOp,
    divisibility: Mapping[SSAValue, int],
    given: Mapping[SSAValue, int],
    grid: tuple[int, ...],
) -> DefaultIntegers:
    """`divisibility` names the arguments that need a value."""
    chosen = dict(given)
    loops = [_Bounds(op, kernel) for op in kernel.walk(region_first=True) if isinstance(op, scf.ForOp)]
    ends = {argument for loop in loops for argument in loop.ends}
    for loop in loops:
        for argument in (loop.steps | loop.starts) & divisibility.keys() - ends - chosen.keys():
            chosen[argument] = divisibility[argument] if argument in loop.steps else 0
    wanted = _wanted_trips(kernel)
    for loop in loops:
        if free := loop.ends & divisibility.keys() - chosen.keys():
            # A flattened nest may have enough trips already, but these arguments must add their own.
            needed = max(
                wanted, min(wanted, _LEAST_GROWTH) * loop.trips(chosen | dict.fromkeys(free, 1), grid)
            )
            for value in _ROUND_VALUES:
                trial = {argument: align_up(value, divisibility[argument]) for argument in free}
                if loop.trips(chosen | trial, grid) >= needed:
                    chosen |= trial
                    break
    size = max(
        _LEAST_SIZE,
        widest_side(kernel) * max(grid),
        *(chosen[argument] for argument in chosen if argument in ends),
    )
    binding, last = dict(chosen), size - 1
    for argument, multiple in divisibility.items():
        if _only_subtracted(argument):
            chosen.setdefault(argument, multiple)
        if argument not in chosen:
            largest = int(np.iinfo(dtype_of(argument.type)).max) // multiple * multiple
            last = align_up(last + 1, max(multiple, _SIZE_STEP))
            last += _SIZE_STEP * multiple * (last in binding.values())
            chosen[argument] = min(last, largest)
    return DefaultIntegers(chosen, binding, size)
