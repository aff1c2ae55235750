"""A kernel's arguments: those that the caller gives, and seeded ones for the rest."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import lcm, prod
from typing import Any, cast

import numpy as np
from xdsl.dialects.builtin import AnyFloat, i32, i64
from xdsl.ir import Attribute, SSAValue

from tritonlite.analysis.values.integers import promised_divisor
from tritonlite.dialects import tt
from tritonlite.dialects.types import (
    DescriptorType,
    MemDescType,
    PointerType,
    TensorDescIm2ColType,
    element_of,
    shape_of,
)
from tritonlite.execute.descriptors import PixelBox
from tritonlite.execute.errors import ArgumentError, Unsupported
from tritonlite.execute.inputs.default_integers import default_integers
from tritonlite.execute.inputs.given_arrays import converted, given_memory
from tritonlite.execute.inputs.roles import Flow, Role
from tritonlite.execute.inputs.seeded_data import (
    Memory,
    Placement,
    Style,
    seeded,
    seeded_memory,
    seeded_scalar,
)
from tritonlite.execute.ir_types import dtype_of
from tritonlite.execute.numerics import Array
from tritonlite.layout.encodings import Shape
from tritonlite.syntax.names import argument_name

Given = Mapping[str, Any] | Sequence[Any]
_BLOCKS_PER_SIDE = 16
_LEAST_VARIATION = 16
_IM2COL_RANKS = (3, 4, 5)
Argument = Memory | Array


def argument_names(kernel: tt.FuncOp) -> list[str]:
    return [argument_name(value) for value in kernel.arguments]


class Signature:
    def __init__(self, kernel: tt.FuncOp, flow: Flow) -> None:
        self.values: Sequence[SSAValue] = kernel.arguments
        self.names = argument_names(kernel)
        self.tiles: dict[int, Attribute] = {}
        """For each descriptor, a type with the shape and the elements of its blocks."""
        self.extras: dict[int, range] = {}
        """A descriptor from the host is followed by its shape and its strides."""
        for position, value in enumerate(self.values):
            if isinstance(value.type, DescriptorType):
                self.tiles[position] = value.type
                is_im2col = isinstance(value.type, TensorDescIm2ColType)
                for rank in _IM2COL_RANKS if is_im2col else [len(value.type.shape)]:
                    following = range(position + 1, position + 1 + 2 * rank)
                    types = [each.type for each in self.values[following.start : following.stop]]
                    if types == [i32] * rank + [i64] * rank:
                        self.extras[position] = following
            elif "tt.nv_tma_desc" in kernel.argument_attributes(position):
                self.tiles[position] = _tile_of_raw_descriptor(value, flow)

    def block(self, position: int) -> Shape:
        """What one copy spans along each dimension of a descriptor's tensor."""
        shape = shape_of(self.tiles[position])
        return (1,) * (len(self.extras.get(position, ())) // 2 - len(shape)) + shape

    def take_pixel_boxes(self, given: Given) -> tuple[Given, dict[int, PixelBox]]:
        """No argument holds an im2col descriptor's box, so it is given under names such as `x.lower.0`."""
        rest, boxes = dict(given) if isinstance(given, Mapping) else {}, dict[int, PixelBox]()
        for position, tile in self.tiles.items():
            if isinstance(tile, TensorDescIm2ColType):
                parts: list[Shape] = []
                for part, default in ("lower", 0), ("upper", 0), ("step", 1):
                    axes = range(len(self.block(position)) - 2)
                    keys = [f"{self.names[position]}.{part}.{axis}" for axis in axes]
                    parts.append(
                        tuple(int(converted(key, rest.pop(key, default), dtype_of(i32))) for key in keys)
                    )
                boxes[position] = PixelBox(*parts)
        return rest if isinstance(given, Mapping) else given, boxes

    def pointee(self, position: int) -> Attribute | None:
        """The type of the elements behind a pointer or a descriptor."""
        element = element_of(self.tiles.get(position, self.values[position].type))
        return (
            element
            if position in self.tiles
            else element.pointee
            if isinstance(element, PointerType)
            else None
        )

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


def _descriptor(memory: Memory, block: Shape, overrides: Sequence[int | None], size: int) -> Memory:
    rank = len(block)
    least = _BLOCKS_PER_SIDE * size if rank <= 2 else 1
    shape = memory.given.shape if memory.given else [max(least, _BLOCKS_PER_SIDE * side) for side in block]
    sizes = [default if given is None else given for default, given in zip(shape, overrides)]
    steps = memory.given.strides if memory.given else [prod(sizes[axis + 1 :]) for axis in range(rank)]
    strides = [default if given is None else given for default, given in zip(steps, overrides[rank:])]
    return replace(memory, shape=tuple(sizes), strides=tuple(strides))


def _require_describable(name: str, place: Placement, rank: int) -> None:
    if len(place.shape) != rank:
        raise ArgumentError(f"{name} describes {rank} dimensions, and its array has {len(place.shape)}")
    if place.strides[-1] != 1 and place.shape[-1] > 1:
        raise ArgumentError(f"{name} is a descriptor, so the last dimension of its array must be contiguous")


class Seeding:
    """Makes a kernel's arguments, once or in many variations. What the caller gave is the same in all."""

    def __init__(
        self, kernel: tt.FuncOp, functions: Mapping[str, tt.FuncOp], given: Given, grid: Shape
    ) -> None:
        self.flow = Flow(functions)
        self.signature = signature = Signature(kernel, self.flow)
        self._given: dict[int, Argument] = {}
        self._seeded: dict[tuple[int, Style, int], Argument] = {}
        given, self._pixel_boxes = signature.take_pixel_boxes(given)
        for position, own in signature.by_position(given).items():
            self._given[position] = self._read(position, own)
        for position, extras in signature.extras.items():
            memory = self._given.get(position)
            if isinstance(memory, Memory) and memory.given:
                for extra, number in zip(extras, memory.given.shape + memory.given.strides):
                    self._given.setdefault(
                        extra, np.array(number).astype(dtype_of(signature.values[extra].type))
                    )
        integers = [position for position in range(len(signature.values)) if self._is_integer(position)]
        fixed = {
            signature.values[position]: int(own)
            if isinstance(own := self._given.get(position), np.ndarray)
            else 0
            for position in integers
            if position in self._given or self.flow.picks_slot(signature.values[position])
        }
        self.free = {
            p: promised_divisor(kernel.arguments[p]) for p in integers if signature.values[p] not in fixed
        }
        """The integers that are ours to choose, by position, with what each must be a multiple of."""
        multiples = {signature.values[position]: multiple for position, multiple in self.free.items()}
        self._defaults = default_integers(kernel, multiples, fixed, grid)
        self._steering_extents = {
            extra
            for extras in signature.extras.values()
            for extra in extras
            if (value := signature.values[extra]) in self._defaults.binding
            or self.flow.ends_while_loop(value)
        }
        """Other extents of descriptors are made huge, to hold every tile. Here that would cost trips."""

    def left_out(self) -> list[int]:
        """The positions of the other arguments that are ours to choose."""
        positions = range(len(self.signature.values))
        return [p for p in positions if p not in self._given and not self._is_integer(p)]

    @property
    def has_arrays(self) -> bool:
        return any(isinstance(own, Memory) and own.given for own in self._given.values())

    def variations(self, arguments: Sequence[Argument]) -> list[list[Argument]]:
        """With other integers for those of our choice, and indices that all differ. Empty if we chose none.

        The first adds a little to each. The second keeps round sizes round, as a kernel may need.
        """
        signature, added, doubled = self.signature, dict[int, Argument](), dict[int, Argument]()
        extents = {position for extras in signature.extras.values() for position in extras}
        for position, (value, argument) in enumerate(zip(signature.values, arguments)):
            if value.first_use is None or position in self._given or position in extents:
                continue
            if isinstance(argument, Memory):
                is_index = self.flow.role_of(value) in (Role.INDEX, Role.LOOP_BOUND)
                if is_index and argument.contents.dtype.kind == "i":
                    contents = np.arange(argument.contents.size).astype(argument.contents.dtype)
                    added[position] = doubled[position] = replace(argument, contents=contents)
            elif position in self.free:
                # A small number is a count, of heads say, and the work grows with the product of those.
                is_size = int(argument) > _LEAST_VARIATION
                step = lcm(self.free[position], _LEAST_VARIATION if is_size else 1) * (1 + len(added) % 3)
                added[position] = np.asarray(argument + np.array(step).astype(argument.dtype))
                doubled[position] = np.asarray(argument + argument) if is_size else argument
        return [
            [changes.get(position, each) for position, each in enumerate(arguments)]
            for changes in (added, doubled)
            if changes
        ]

    def _is_integer(self, position: int) -> bool:
        type = self.signature.values[position].type
        return self.signature.pointee(position) is None and not shape_of(type) and dtype_of(type).kind == "i"

    def _read(self, position: int, given: Any) -> Argument:
        signature = self.signature
        name, type = signature.names[position], signature.values[position].type
        if (pointee := signature.pointee(position)) is not None:
            memory = given_memory(name, given, dtype_of(pointee))
            if memory.given and position in signature.tiles:
                _require_describable(name, memory.given, len(signature.block(position)))
            return memory
        numbers, shape = converted(name, given, dtype_of(type)), shape_of(type)
        if numbers.shape not in ((), shape):
            raise ArgumentError(
                f"{name} has the shape {list(shape)}, and cannot take an array of {list(numbers.shape)}"
            )
        return np.broadcast_to(numbers, shape)

    def _seed(self, position: int, style: Style, seed: int) -> Argument:
        signature = self.signature
        value, pointee = signature.values[position], signature.pointee(position)
        if isinstance(pointee, PointerType):
            raise Unsupported(f"the argument {signature.names[position]}, which points to pointers")
        if pointee is not None:
            return seeded_memory(value, dtype_of(pointee), self.flow, style, (seed, position))
        dtype = dtype_of(value.type)
        if shape := shape_of(value.type):  # only a function written by hand takes a tensor or a buffer
            return np.resize(seeded(dtype, value, self.flow, style, (seed, position)), shape)
        earlier = sum(isinstance(other.type, AnyFloat) for other in signature.values[:position])
        return seeded_scalar(dtype, earlier, style, (seed, position))

    def arguments(
        self, seed: int, style: Style = Style.UNIT, chosen: Mapping[int, int | Array] | None = None
    ) -> list[Argument]:
        """`chosen` replaces, by position, the defaults of scalars and the contents of pointers."""
        signature, chosen = self.signature, chosen or {}
        found: list[Argument] = []
        for position, value in enumerate(signature.values):
            own = chosen.get(position, self._defaults.values.get(value))
            if position in self._given:
                found.append(self._given[position])
            elif isinstance(own, np.ndarray):
                found.append(Memory(own))
            elif own is not None:
                found.append(np.array(own).astype(dtype_of(value.type)))
            else:
                if (key := (position, style, seed)) not in self._seeded:
                    self._seeded[key] = self._seed(*key)
                found.append(self._seeded[key])
        for position in signature.tiles:
            memory, block, extras = (
                found[position],
                signature.block(position),
                signature.extras.get(position, ()),
            )
            assert isinstance(memory, Memory)
            overrides = [
                int(cast(Array, found[extra])) if extra in chosen or extra in self._steering_extents else None
                for extra in extras
            ]
            memory = _descriptor(memory, block, overrides or [None] * (2 * len(block)), self._defaults.size)
            found[position] = replace(memory, pixel_box=self._pixel_boxes.get(position))
            for extra, number in zip(extras, memory.shape + memory.strides):
                found[extra] = np.array(number).astype(dtype_of(signature.values[extra].type))
        return found
