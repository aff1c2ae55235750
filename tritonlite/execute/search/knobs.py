"""The numbers that make one launch differ from another, and the launch that a choice of them gives."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from enum import Enum, IntEnum, auto
from math import prod
from random import Random

import numpy as np
from xdsl.dialects.builtin import i64
from xdsl.ir import Operation, SSAValue

from tritonlite.dialects import tt
from tritonlite.execute.inputs.arguments import Seeding
from tritonlite.execute.inputs.default_integers import widest_side
from tritonlite.execute.inputs.roles import Role
from tritonlite.execute.inputs.seeded_data import Memory, Style
from tritonlite.execute.ir_types import dtype_of
from tritonlite.execute.launch import AXES, Launch
from tritonlite.execute.numerics import Array
from tritonlite.execute.search.steering import SteeringOps
from tritonlite.layout.encodings import Shape
from tritonlite.syntax.rules import int_of

_LARGEST = 46_000
"""The product of two such numbers still fits in 32 bits."""
_LARGEST_SEED = 1 << 62
_MOST_COOPERATING_PROGRAMS = 20
_TABLE_ENTRIES = 4093


class KnobKind(Enum):
    ARGUMENT = auto()
    PROGRAM_ID = auto()
    LATER_PROGRAMS = auto()
    TABLE_ORDER = auto()
    TABLE_START = auto()
    TABLE_SPREAD = auto()


class _Order(IntEnum):
    """Of a table: an array of integers that steers the kernel, as the lengths of sequences do."""

    SEEDED = 0
    RISING = 1
    SCATTERED = 2


@dataclass(frozen=True)
class Knob:
    part: KnobKind
    index: int
    """An argument's position, or an axis of the grid."""
    multiple: int = 1
    least: int = 0
    most: int = _LARGEST

    def nearest(self, wanted: float) -> int:
        steps = min(
            max(round(wanted / self.multiple), -(-self.least // self.multiple)), self.most // self.multiple
        )
        return steps * self.multiple

    def drawn(self, random: Random) -> int:
        if self.most < 8:
            return random.randint(self.least, self.most)
        if (self.least < 0 or self.most == _LARGEST_SEED) and random.random() < 0.4:
            return self.nearest(random.randint(self.least, -1 if self.least else self.most))
        if self.part in (KnobKind.PROGRAM_ID, KnobKind.LATER_PROGRAMS, KnobKind.TABLE_START):
            return self.nearest(random.randrange(1 << random.choice((0, 1, 2, 2, 3, 3, 4, 5, 6, 8, 10))))
        bits = random.uniform(0, 12 - min(6, self.multiple.bit_length()))
        return self.nearest(self.multiple * 2 ** (round(bits) if random.random() < 0.3 else bits))


Draft = Mapping[Knob, int]


class Knobs:
    def __init__(self, steerings: Iterable[SteeringOps], plain: Launch, seeding: Seeding) -> None:
        self._plain, self._seeding = plain, seeding
        self._positions: dict[SSAValue, int] = {}
        self._sentinels: dict[int, list[int]] = {}
        """A table that starts at -n has the nth of these in half of its entries, or in all."""
        self._left_out = seeding.left_out()
        steerings = list(steerings)
        self._widest = widest_side(steerings[0].kernel)
        self._cooperates = any(seeding.flow.role_of(value) is Role.LOCK for value in seeding.signature.values)
        """Its programs wait for each other, so a launch leaves none out unless there are too many."""
        self.behind: dict[Operation, list[Knob]] = {}
        """For each op that a rehearsal watches, the knobs that can change what it meets."""
        found: list[Knob] = []
        for steering in steerings:
            self._positions |= {value: position for position, value in enumerate(steering.kernel.arguments)}
            for value, number in steering.sentinels():
                if value in self._positions and number not in (
                    known := self._sentinels.setdefault(self._positions[value], [])
                ):
                    known.append(number)
        for steering in steerings:
            for op, inputs in steering.inputs.items():
                self.behind[op] = [knob for value in inputs for knob in self._knobs_of(value)]
                found += self.behind[op]
            for function in steering.functions.values():
                ids = (
                    op for op in function.walk() if isinstance(op, tt.GetProgramIdOp | tt.GetNumProgramsOp)
                )
                found += (knob for op in ids for knob in self._knobs_of(op.results[0]))
        self.start: Draft = {knob: self._plain_value(knob) for knob in found}
        self._indices = {
            position: argument.contents
            for position, (value, argument) in enumerate(zip(seeding.signature.values, plain.arguments))
            if isinstance(argument, Memory) and seeding.flow.role_of(value) is not Role.DATA
        }
        """A launch keeps the seeded indices and lengths that it was rehearsed with."""
        self._fractions = np.random.default_rng(0).permutation(_TABLE_ENTRIES) / _TABLE_ENTRIES

    def _knobs_of(self, value: SSAValue) -> list[Knob]:
        seeding, maker = self._seeding, value.owner
        if isinstance(maker, tt.GetProgramIdOp | tt.GetNumProgramsOp):
            part = KnobKind.PROGRAM_ID if isinstance(maker, tt.GetProgramIdOp) else KnobKind.LATER_PROGRAMS
            return [Knob(part, int_of(maker.axis))]
        position, signature = self._positions[value], seeding.signature
        if extras := signature.extras.get(position):
            return [knob for extra in extras for knob in self._knobs_of(signature.values[extra])]
        if position in seeding.free:
            multiple, least = seeding.free[position], 0
            for extras in signature.extras.values():
                if position in extras[len(extras) // 2 :]:
                    return []  # a descriptor's strides follow from its shape
                if position in extras:  # whose rows are multiples of 16 bytes
                    multiple, least = max(multiple, 16 if position == extras[len(extras) // 2 - 1] else 1), 1
            most = min(max(_LARGEST, 64 * multiple), int(np.iinfo(dtype_of(value.type)).max))
            if value.type == i64 and not least and seeding.flow.is_only_data(value):
                most = _LARGEST_SEED
            return [Knob(KnobKind.ARGUMENT, position, multiple, least, most)]
        argument = self._plain.arguments[position]
        if position not in self._left_out or position in signature.tiles:
            return []
        if not isinstance(argument, Memory):
            return (
                [Knob(KnobKind.ARGUMENT, position, most=1)]
                if argument.dtype.kind == "b" and not argument.ndim
                else []
            )
        is_table = argument.contents.dtype.name in ("int32", "int64") and argument.target is None
        if not is_table or seeding.flow.role_of(signature.values[position]) is Role.LOCK:
            return []
        return [
            Knob(KnobKind.TABLE_ORDER, position, most=max(_Order)),
            Knob(KnobKind.TABLE_START, position, least=-len(self._sentinels.get(position, ()))),
            Knob(KnobKind.TABLE_SPREAD, position, least=1),
        ]

    def _plain_value(self, knob: Knob) -> int:
        if knob.part is KnobKind.ARGUMENT:
            argument = self._plain.arguments[knob.index]
            assert not isinstance(argument, Memory)
            return knob.nearest(int(argument))
        return {KnobKind.PROGRAM_ID: 1, KnobKind.TABLE_SPREAD: 24}.get(knob.part, 0)

    @staticmethod
    def with_sentinels(draft: Draft) -> list[Draft]:
        """For each marker that a table may hold, the draft with that table full of it."""
        return [
            {**draft, knob: start, Knob(KnobKind.TABLE_ORDER, knob.index, most=max(_Order)): _Order.RISING}
            for knob in draft
            for start in range(knob.least, 0)
        ]

    @staticmethod
    def turned(draft: Draft, knob: Knob, value: int) -> Draft:
        """A table's start and spread count only once it is no longer the seeded one."""
        order = Knob(KnobKind.TABLE_ORDER, knob.index, most=max(_Order))
        if knob.part in (KnobKind.TABLE_START, KnobKind.TABLE_SPREAD) and draft[order] == _Order.SEEDED:
            return {**draft, knob: value, order: _Order.RISING if value % 2 else _Order.SCATTERED}
        return {**draft, knob: value}

    @staticmethod
    def _grid(draft: Draft) -> Shape:
        parts = (KnobKind.PROGRAM_ID, KnobKind.LATER_PROGRAMS)
        return tuple(1 + sum(draft.get(Knob(part, axis), 0) for part in parts) for axis in range(AXES))

    def is_alone(self, draft: Draft) -> bool:
        """Whether the launch runs just the program that is rehearsed."""
        return not self._cooperates or prod(self._grid(draft)) > _MOST_COOPERATING_PROGRAMS

    def programs(self, draft: Draft) -> int:
        return 1 if self.is_alone(draft) else prod(self._grid(draft))

    def launch(
        self, draft: Draft, seed: int, style: Style = Style.UNIT, random: Random | None = None
    ) -> Launch:
        """With `random`, the integers that steer nothing also change: strides, for the most part."""
        parts = {(knob.part, knob.index): value for knob, value in draft.items()}
        chosen: dict[int, int | Array] = {
            i: value for (part, i), value in parts.items() if part is KnobKind.ARGUMENT
        }
        if random:
            chosen |= self._strides(draft, random)
        names, remarks = self._plain.names, [style.value] * (style is not Style.UNIT)
        for (part, position), order in parts.items():
            if part is KnobKind.TABLE_ORDER and order != _Order.SEEDED:
                start, spread = parts[KnobKind.TABLE_START, position], parts[KnobKind.TABLE_SPREAD, position]
                chosen[position] = table = self._table(position, _Order(order), start, spread)
                remarks += [f"{names[position]}=[{table[0]}, {table[1]}, {table[2]}, ...]"] if random else []
            elif part is KnobKind.TABLE_ORDER and position in self._indices:
                chosen[position] = self._indices[position]
        arguments = self._seeding.arguments(seed, style, chosen)
        for position in self._seeding.signature.extras if random else ():
            if isinstance(tensor := arguments[position], Memory):
                remarks.append(f"{names[position]}.shape={list(tensor.shape)}")
        index = tuple(parts.get((KnobKind.PROGRAM_ID, axis), 0) for axis in range(AXES))
        alone = self.is_alone(draft)
        return replace(
            self._plain,
            grid=self._grid(draft),
            arguments=arguments,
            remarks=remarks,
            only_program=index if alone else None,
            may_wait_for_ever=alone and self._cooperates,
            seeks_global_races=False,
        )

    def _table(self, position: int, order: _Order, start: int, spread: int) -> Array:
        fractions = np.roll(self._fractions, 97 * position)
        steps = np.cumsum(fractions + 0.5) - (fractions[0] + 0.5) if order is _Order.RISING else fractions
        pointee = self._seeding.signature.pointee(position)
        assert pointee is not None
        table = max(0, start) + (steps * spread).astype(np.int64)
        if start < 0:
            table[(np.roll(fractions, 1) < 0.5) | (order is _Order.RISING)] = self._sentinels[position][
                -start - 1
            ]
        return table.astype(dtype_of(pointee))

    def _strides(self, draft: Draft, random: Random) -> dict[int, int]:
        """Each of its own size, and so long that the rows of a tile do not overlap."""
        signature = self._seeding.signature
        steering = {knob.index: value for knob, value in draft.items() if knob.part is KnobKind.ARGUMENT}
        extras = {position for positions in signature.extras.values() for position in positions}
        least, taken = max(self._widest, min(max(steering.values(), default=0), 1024)), set(steering.values())
        strides: dict[int, int] = {}
        for position, multiple in self._seeding.free.items():
            if position not in steering and position not in extras:
                steps = int(least * 6 ** random.random()) // multiple + 1
                while steps * multiple in taken:
                    steps += 1
                room = int(np.iinfo(dtype_of(signature.values[position].type)).max) // multiple
                if random.random() < 0.5 and self._seeding.flow.is_only_data(signature.values[position]):
                    steps = random.randint(-room, room)  # such as a seed, all of whose bits count
                strides[position] = (
                    steps if steps <= room else random.randint(min(1, room), room)
                ) * multiple
                taken.add(steps * multiple)
        return strides
