"""A kernel's arguments: those that the caller gives, and seeded ones for the rest."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from math import prod
from typing import Any

import numpy as np
from xdsl.dialects.builtin import i32, i64
from xdsl.ir import Attribute, SSAValue

from tritonlite.analysis.async_order.scalars import divisibility_of
from tritonlite.dialects import tt
from tritonlite.dialects.types import DescriptorType, MemDescType, PointerType, element_of, shape_of
from tritonlite.execute.default_integers import default_integers
from tritonlite.execute.errors import ArgumentError, Unsupported
from tritonlite.execute.ir_types import dtype_of
from tritonlite.execute.numerics import F64, Array, DType, is_float
from tritonlite.execute.roles import Flow
from tritonlite.execute.seeded_data import PERIOD, Memory, seeded, seeded_memory
from tritonlite.layout.encodings import Shape
from tritonlite.syntax.names import argument_name

Given = Mapping[str, Any] | Sequence[Any]
_DEFAULT_FLOAT = 0.5
_BLOCKS_PER_SIDE = 16
Argument = Memory | Array


def argument_names(kernel: tt.FuncOp) -> list[str]:
    return [argument_name(value) for value in kernel.arguments]


def _converted(name: str, given: Any, dtype: DType) -> Array:
    """Floats are rounded to the type. Integers must fit it, signed or not."""
    array = np.asarray(given)
    if array.dtype == dtype:
        return array
    if array.dtype.kind in "OSUMmc" or (is_float(array.dtype) and not is_float(dtype)):
        raise ArgumentError(f"{name} holds {dtype}, and cannot take a value of type {array.dtype}")
    if is_float(dtype):
        return array.astype(F64).astype(dtype)
    bits = 1 if dtype.kind == "b" else 8 * dtype.itemsize
    if array.size and not -(1 << (bits - 1)) <= int(array.min()) <= int(array.max()) < 1 << bits:
        raise ArgumentError(f"{name} holds {bits}-bit integers, and its value does not fit")
    return array.astype(dtype)


class _Signature:
    def __init__(self, kernel: tt.FuncOp, flow: Flow) -> None:
        self.values: Sequence[SSAValue] = kernel.arguments
        self.names = argument_names(kernel)
        self.tiles: dict[int, Attribute] = {}
        """For each descriptor, a type with the shape and the elements of its blocks."""
        self.extras: dict[int, range] = {}
        """A descriptor from the host is followed by its shape and its strides."""
        for position, value in enumerate(self.values):
            if isinstance(value.type, DescriptorType):
                rank = len(value.type.shape)
                self.tiles[position] = value.type
                following = range(position + 1, position + 1 + 2 * rank)
                types = [each.type for each in self.values[following.start : following.stop]]
                if types == [i32] * rank + [i64] * rank:
                    self.extras[position] = following
            elif "tt.nv_tma_desc" in kernel.argument_attributes(position):
                self.tiles[position] = _tile_of_raw_descriptor(value, flow)

    def by_position(self, given: Given) -> dict[int, Any]:
        if not isinstance(given, Mapping):
            implied = {position for extras in self.extras.values() for position in extras}
            positions = [position for position in range(len(self.values)) if position not in implied]
            if len(given) != len(positions):
                raise ArgumentError(f"the kernel takes {len(positions)} arguments, not {len(given)}")
            return {position: value for position, value in zip(positions, given) if value is not None}
        known = {str(position): position for position in range(len(self.values))}
        for position, extras in self.extras.items():
            for offset, extra in enumerate(extras):
                is_stride, axis = divmod(offset, len(extras) // 2)
                known[f"{self.names[position]}.{'stride' if is_stride else 'shape'}.{axis}"] = extra
        known |= {name: position for position, name in enumerate(self.names)}
        for name in given:
            if str(name).removeprefix("%") not in known:
                raise ArgumentError(
                    f"the kernel has no argument '{name}'; it has {', '.join(self.names) or 'none'}"
                )
        return {known[str(name).removeprefix("%")]: value for name, value in given.items()}


def _tile_of_raw_descriptor(argument: SSAValue, flow: Flow) -> Attribute:
    """Triton 3.3 types a descriptor as a byte pointer, so only the copies say what it describes."""
    for value in flow.reached_from(argument):
        for use in value.uses:
            types = [each.type for each in (*use.operation.operands, *use.operation.results)]
            if tiles := [type for type in types if isinstance(type, DescriptorType | MemDescType)]:
                return tiles[-1]
    raise Unsupported("a descriptor argument that no copy uses")


def _descriptor(
    name: str, memory: Memory, block: Shape, overrides: Sequence[int | None], size: int
) -> Memory:
    rank = len(block)
    if memory.is_whole and memory.contents.ndim != rank:
        raise ArgumentError(f"{name} describes {rank} dimensions, and its array has {memory.contents.ndim}")
    least = _BLOCKS_PER_SIDE * size if rank <= 2 else 1
    shape = (
        memory.contents.shape if memory.is_whole else [max(least, _BLOCKS_PER_SIDE * side) for side in block]
    )
    sizes = [default if given is None else given for default, given in zip(shape, overrides)]
    spans = shape if memory.is_whole else sizes
    strides = [
        prod(spans[axis + 1 :]) if given is None else given for axis, given in enumerate(overrides[rank:])
    ]
    return Memory(memory.contents, memory.is_whole, tuple(sizes), tuple(strides))


def _memory(
    name: str, pointer: SSAValue, element: Attribute, given: Any, flow: Flow, seed: Sequence[int]
) -> Memory:
    if given is not None:
        contents = _converted(name, given, dtype_of(element))
        return Memory(contents if contents.ndim else np.full(PERIOD, contents), contents.ndim > 0)
    if isinstance(element, PointerType):
        raise Unsupported(f"the argument {name}, which points to pointers")
    return seeded_memory(pointer, dtype_of(element), flow, seed)


def _numbers(name: str, value: SSAValue, given: Any, flow: Flow, seed: Sequence[int]) -> Array:
    """A scalar. Or a tensor or a buffer's contents, which only a function written by hand takes."""
    dtype, shape = dtype_of(value.type), shape_of(value.type)
    if given is None and shape:
        return np.resize(seeded(dtype, value, flow, seed), shape)
    numbers = np.array(_DEFAULT_FLOAT).astype(dtype) if given is None else _converted(name, given, dtype)
    if numbers.shape not in ((), shape):
        raise ArgumentError(
            f"{name} has the shape {list(shape)}, and cannot take an array of {list(numbers.shape)}"
        )
    return np.broadcast_to(numbers, shape)


def choose_arguments(
    kernel: tt.FuncOp, functions: Mapping[str, tt.FuncOp], given: Given, grid: Shape, seed: int
) -> list[Argument]:
    flow = Flow(functions)
    signature = _Signature(kernel, flow)
    names, values, supplied = signature.names, signature.values, signature.by_position(given)
    chosen: dict[SSAValue, Argument] = {}
    divisibility: dict[SSAValue, int] = {}
    given_integers: dict[SSAValue, int] = {}
    for position, (name, value) in enumerate(zip(names, values)):
        own, element = supplied.get(position), element_of(signature.tiles.get(position, value.type))
        if position in signature.tiles:
            chosen[value] = _memory(name, value, element, own, flow, (seed, position))
        elif isinstance(element, PointerType):
            chosen[value] = _memory(name, value, element.pointee, own, flow, (seed, position))
        elif shape_of(value.type) or dtype_of(element).kind != "i":
            chosen[value] = _numbers(name, value, own, flow, (seed, position))
        elif own is not None:
            given_integers[value] = int(_numbers(name, value, own, flow, ()))
        else:
            divisibility[value] = divisibility_of(kernel, position)
    slots = {value: 0 for value in divisibility if flow.picks_slot(value)}
    integers, binding, size = default_integers(kernel, divisibility, given_integers | slots, grid)
    for position, tile in signature.tiles.items():
        memory, block = chosen[values[position]], shape_of(tile)
        assert isinstance(memory, Memory)
        extras = [values[extra] for extra in signature.extras.get(position, ())]
        overrides = [binding.get(extra) for extra in extras] or [None] * (2 * len(block))
        memory = chosen[values[position]] = _descriptor(names[position], memory, block, overrides, size)
        integers.update(zip(extras, memory.shape + memory.strides))
    return [
        chosen[value] if value in chosen else np.array(integers[value]).astype(dtype_of(value.type))
        for value in values
    ]
