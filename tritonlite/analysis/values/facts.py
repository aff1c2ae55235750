"""What is known of a tensor's elements, as a function of the bits of their row-major position.

    element = offset + the weights of the bits that are set + rest        (modulo the type's width)

The rest is known only at run time. It is a multiple of `divisor`, and the same in all positions that agree in
`rest_bits`. So `pid * 64 + arange(64)` has the weights 1, 2, ... 32 and a uniform rest that 64 divides.
Divided by 8 it has the weights 0, 0, 0, 1, 2, 4: it is constant in runs of 8.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable
from math import gcd
from typing import NamedTuple

from tritonlite.layout.encodings import Shape
from tritonlite.layout.linear import axis_bits
from tritonlite.layout.positions import BitMap


class Range(NamedTuple):
    least: int
    greatest: int

    @staticmethod
    def signed(bits: int) -> Range:
        """An `i1` is 0 or 1."""
        return Range(-(1 << bits - 1), (1 << bits - 1) - 1) if bits > 1 else Range(0, 1)

    @staticmethod
    def around(numbers: Iterable[int]) -> Range:
        ordered = sorted(numbers)
        return Range(ordered[0], ordered[-1])

    def within(self, other: Range) -> bool:
        return other.least <= self.least and self.greatest <= other.greatest

    def plus(self, other: Range) -> Range:
        return Range(self.least + other.least, self.greatest + other.greatest)

    def minus(self, other: Range) -> Range:
        return Range(self.least - other.greatest, self.greatest - other.least)

    def times(self, other: Range) -> Range:
        return Range.around(ours * theirs for ours in self for theirs in other)


ANY_NUMBER = Range.signed(128)
_LARGEST_DIVISOR = 1 << 30


def power_of_two_in(*numbers: int) -> int:
    """The largest that divides them all; 0 if they are all 0."""
    common = gcd(*numbers)
    return common & -common


class AxisFacts(NamedTuple):
    weights: tuple[int, ...]
    offset: int = 0
    divisor: int = 0
    """A power of two, or 0 where there is no rest."""
    rest_bits: int = 0
    range: Range = ANY_NUMBER
    is_natural: bool = False
    """Not negative, provided that no index of 32 bits or more overflows. `range` needs no such proviso."""
    falls: int = 0
    """For a mask: the bits that, when set, can only turn it off."""

    @staticmethod
    def unknown(positions: int, bits: int | None = None, divisor: int = 1) -> AxisFacts:
        """Of a tensor with that many position bits, which varies with `bits` or else with all."""
        return AxisFacts((0,) * positions, 0, divisor, (1 << positions) - 1 if bits is None else bits)

    @property
    def is_known(self) -> bool:
        return self.divisor == 0

    @property
    def constant(self) -> int | None:
        return self.offset if self.is_known and not any(self.weights) else None

    @property
    def varies(self) -> int:
        """The position bits that an element may depend on."""
        return self.rest_bits | sum(1 << bit for bit, weight in enumerate(self.weights) if weight)

    @property
    def rises(self) -> int:
        return self.varies & ~self.falls

    @property
    def alignment(self) -> int:
        """The largest power of two that divides every element; 0 if they are all 0."""
        return power_of_two_in(self.offset, self.divisor, *self.weights)

    def run_alignment(self, run: Collection[int]) -> int:
        """As `alignment`, of the first element of each run. The position bits `run` count within one."""
        outside = (weight for bit, weight in enumerate(self.weights) if 1 << bit not in run)
        return power_of_two_in(self.offset, self.divisor, *outside)

    @property
    def known_range(self) -> Range:
        """Of the part that is not the rest."""
        below, above = (sum(pick(weight, 0) for weight in self.weights) for pick in (min, max))
        return Range(self.offset + below, self.offset + above)

    def at(self, position: int) -> int:
        """Without the rest."""
        return self.offset + sum(weight for bit, weight in enumerate(self.weights) if position >> bit & 1)

    def constancy(self, shape: Shape, axis: int) -> int:
        """The length of the aligned runs along `axis` in which all elements are equal."""
        varies = self.varies
        return next((1 << run for run, bit in enumerate(axis_bits(shape)[axis]) if bit & varies), shape[axis])

    def contiguity(self, shape: Shape, axis: int) -> int:
        """The length of the aligned runs along `axis` in which each element is one more than the last."""
        for run, bit in enumerate(axis_bits(shape)[axis]):
            if bit & self.rest_bits or self.weights[bit.bit_length() - 1] != 1 << run:
                return 1 << run
        return shape[axis]

    def through(self, bits: BitMap, start: int = 0) -> AxisFacts:
        """Of the tensor that reads this one by `bits`, from position `start` on."""

        def followed(mask: int) -> int:
            return sum(1 << bit for bit, source in enumerate(bits) if source & mask)

        return self._replace(
            weights=tuple(self.weights[source.bit_length() - 1] if source else 0 for source in bits),
            offset=self.at(start),
            rest_bits=followed(self.rest_bits),
            falls=followed(self.falls),
        )

    def bounded(self, found: Range, is_natural: bool = False) -> AxisFacts:
        return self._replace(range=found, is_natural=is_natural)

    def in_type(self, width: int) -> AxisFacts:
        """As an integer of that width holds it. Every op ends with this."""
        whole, facts = Range.signed(width), self
        if facts.is_known and not facts.known_range.within(whole):
            facts = AxisFacts.unknown(len(self.weights), self.varies, self.alignment)
        if facts.is_known:
            return facts.bounded(facts.known_range, facts.known_range.least >= 0)
        fits = facts.range.within(whole)
        if fits and facts.range.least == facts.range.greatest:
            return AxisFacts((0,) * len(self.weights), facts.range.least).in_type(width)
        is_natural = (fits and facts.range.least >= 0) or (facts.is_natural and (fits or width >= 32))
        divisor = min(facts.divisor, _LARGEST_DIVISOR, 1 << width - 1)
        return facts._replace(divisor=divisor).bounded(facts.range if fits else whole, is_natural)

    def below(self, limit: int = 0) -> AxisFacts:
        """Moves into the rest whatever keeps the known part from lying in [0, divisor).

        The two parts then share no bit, so nothing wraps when they are added. With `limit`, the divisor
        becomes that power of two or less.
        """
        divisor = power_of_two_in(self.divisor, limit)
        if divisor == 0:
            return self
        while self.offset % divisor + sum(weight % divisor for weight in self.weights) >= divisor:
            divisor //= 2
        low = tuple(weight % divisor for weight in self.weights)
        moved = sum(1 << bit for bit, weight in enumerate(self.weights) if weight != low[bit])
        return self._replace(
            weights=low, offset=self.offset % divisor, divisor=divisor, rest_bits=self.rest_bits | moved
        )


def opaque(*operands: AxisFacts, divisor: int = 1) -> AxisFacts:
    """Of any function of the operands' elements."""
    bits = 0
    for operand in operands:
        bits |= operand.varies
    return AxisFacts.unknown(len(operands[0].weights), bits, divisor)


def either(first: AxisFacts, second: AxisFacts, chosen_by: int = 0) -> AxisFacts:
    """Of one or the other, by a choice that varies with the bits `chosen_by`."""
    pairs = list(zip(first.weights, second.weights))
    weights = tuple(ours if ours == theirs else 0 for ours, theirs in pairs)
    apart = {1 << bit: pair for bit, pair in enumerate(pairs) if pair[0] != pair[1]}
    gaps = (first.offset - second.offset, *(weight for pair in apart.values() for weight in pair))
    divisor = power_of_two_in(first.divisor, second.divisor, *gaps)
    return AxisFacts(
        weights,
        first.offset,
        divisor,
        first.rest_bits | second.rest_bits | sum(apart) | chosen_by if divisor else 0,
        Range.around((*first.range, *second.range)),
        first.is_natural and second.is_natural,
        (first.falls | second.falls) & ~(first.rises | second.rises | chosen_by),
    )
