"""The value that a trace takes for each integer that only the launch or the data decide."""

from __future__ import annotations

from collections import Counter
from math import prod

from xdsl.ir import BlockArgument, Operation, SSAValue

from tritonlite.analysis.async_order.actions import CtaState
from tritonlite.analysis.async_order.gaps import Gap, TraceEnds
from tritonlite.analysis.async_order.launches import Inputs
from tritonlite.analysis.async_order.skeleton import Skeleton, address_of_argument
from tritonlite.analysis.values.integers import promised_divisor, wrapped
from tritonlite.dialects import gpu, nvg, tt, ttng, ub
from tritonlite.dialects.tt.memory import AtomicOp
from tritonlite.dialects.types import bits_of
from tritonlite.hardware.alignment import align_up
from tritonlite.ir.target import explicit_cluster_shape
from tritonlite.syntax.rules import int_of, is_set

_GUESSED_REPEATS = 4
"""A flag that is read from memory keeps its first value this many times, so that a loop on it ends."""


class Unknowns:
    def __init__(self, skeleton: Skeleton, inputs: Inputs) -> None:
        self._skeleton, self.inputs = skeleton, inputs
        self._guesses = Counter[tuple[SSAValue, int]]()
        self.first_guess: int | None = None
        """When a value read from memory first steered the trace."""

    def argument(self, value: BlockArgument) -> int:
        if value not in self._skeleton.inputs:
            return address_of_argument(value)
        if (bits := bits_of(value.type)) <= 1:
            return int(self.inputs.flag)
        size = self.inputs.size(value, self._skeleton.inputs[value])
        least = self._skeleton.assumed.get(value, int(value in self._skeleton.sharers))
        size += least * (size < least)  # the launches must stay different
        return wrapped(align_up(size, promised_divisor(value)), bits)

    def result(self, op: Operation, value: SSAValue, cta: CtaState, time: int) -> int:
        inputs = self.inputs
        if isinstance(op, tt.GetProgramIdOp | tt.GetNumProgramsOp):
            shape, axis = explicit_cluster_shape(op), int_of(op.axis)
            if isinstance(op, tt.GetNumProgramsOp):
                return inputs.programs * shape[axis]
            return inputs.program * shape[axis] + cta.rank // prod(shape[:axis]) % shape[axis]
        if isinstance(op, nvg.ClusterIdOp | ttng.ClusterSize1DOp):
            return cta.rank if isinstance(op, nvg.ClusterIdOp) else self._skeleton.ctas
        if isinstance(op, gpu.ThreadIdOp):
            raise TraceEnds(Gap(op, "threads that take different paths are not followed"))
        if isinstance(op, ub.PoisonOp):
            return 0
        self.first_guess = time if self.first_guess is None else self.first_guess
        self._guesses[value, cta.rank] += 1
        repeating = self._guesses[value, cta.rank] <= _GUESSED_REPEATS
        if isinstance(op, ttng.CLCQueryCancelOp):  # The program whose work it takes over, or -1 for none.
            return inputs.program if inputs.flag and repeating else -1
        if isinstance(op, ttng.CLCIsCanceledOp):
            return inputs.flag and repeating
        if (bits := bits_of(value.type)) <= 1:
            return int(inputs.flag == repeating)
        if not repeating and (isinstance(op, AtomicOp) or is_set(op.properties.get("isVolatile"))):
            return self._guesses[value, cta.rank] - _GUESSED_REPEATS - 1  # what a spin may be waiting for
        return wrapped(inputs.size(value, self._skeleton.inputs[value]), bits)

    def describe(self) -> str:
        """The launch, as far as it steers the function."""
        skeleton = self._skeleton
        arguments = [value for value in skeleton.function.arguments if value in skeleton.inputs]
        said = [f"{value.name_hint or f'arg{value.index}'} = {self.argument(value)}" for value in arguments]
        if any(isinstance(value.owner, tt.GetProgramIdOp) for value in skeleton.inputs):
            said.append(f"program {self.inputs.program * explicit_cluster_shape(skeleton.function)[0]}")
        if self.inputs.programs == 1 and any(
            isinstance(each.owner, tt.GetNumProgramsOp) for each in skeleton.inputs
        ):
            said.append("a grid of one")
        return ", ".join(said)
