"""What each integer op makes of the facts about its operands."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from tritonlite.analysis.values.facts import ANY_NUMBER, AxisFacts, Range, either, opaque, power_of_two_in
from tritonlite.analysis.values.integers import IntegerFunction
from tritonlite.layout.gf2 import all_sums, is_power_of_two

_MOST_BITS_TO_TABULATE = 9
_LARGEST_STRIDE = 1 << 20
"""A larger constant factor is a hash's, which is meant to overflow."""
_Rule = Callable[[AxisFacts, AxisFacts], AxisFacts]


def constant(number: int, like: AxisFacts) -> AxisFacts:
    return AxisFacts((0,) * len(like.weights), number, range=Range(number, number), is_natural=number >= 0)


def add(left: AxisFacts, right: AxisFacts) -> AxisFacts:
    return AxisFacts(
        tuple(map(int.__add__, left.weights, right.weights)),
        left.offset + right.offset,
        power_of_two_in(left.divisor, right.divisor),
        left.rest_bits | right.rest_bits,
        left.range.plus(right.range),
        left.is_natural and right.is_natural,
    )


def subtract(left: AxisFacts, right: AxisFacts) -> AxisFacts:
    return add(left, multiply(right, constant(-1, right)))


def multiply(left: AxisFacts, right: AxisFacts) -> AxisFacts:
    if left.constant is not None:
        left, right = right, left
    found, is_natural = left.range.times(right.range), left.is_natural and right.is_natural
    if (factor := right.constant) is None:
        return opaque(left, right, divisor=left.alignment * right.alignment).bounded(found, is_natural)
    return AxisFacts(
        tuple(weight * factor for weight in left.weights),
        left.offset * factor,
        power_of_two_in(left.divisor * factor),
        left.rest_bits if factor else 0,
        found,
        is_natural and factor <= _LARGEST_STRIDE,
    )


def _split(dividend: AxisFacts, by: AxisFacts) -> tuple[AxisFacts, AxisFacts]:
    """The quotient and the remainder of a division that rounds down."""
    positions, divisor, exact = len(dividend.weights), by.constant, dividend.below()
    if divisor and exact.divisor % divisor == 0:
        low = AxisFacts(tuple(weight % divisor for weight in exact.weights), exact.offset % divisor)
        if low.known_range.greatest < divisor:
            weights = tuple(weight // divisor for weight in exact.weights)
            return AxisFacts(weights, exact.offset // divisor, exact.divisor // divisor, exact.rest_bits), low
    # What lies below a common factor passes into the remainder, and cannot change the quotient.
    low = dividend.below(by.alignment or 1)
    bits = low.rest_bits | by.varies
    return AxisFacts.unknown(positions, bits), low._replace(rest_bits=bits, falls=0)


def floor_divide(left: AxisFacts, right: AxisFacts) -> AxisFacts:
    by = right.constant or 0
    found = Range(*(end // by for end in left.range)) if by > 0 else ANY_NUMBER
    return _split(left, right)[0].bounded(found, left.is_natural and right.is_natural)


def _rounds_down(left: AxisFacts, right: AxisFacts) -> bool:
    """By a negative divisor, the quotient of a natural dividend only changes its sign."""
    if right.constant is None:
        return left.is_natural
    return right.constant > 0 and (left.is_natural or left.alignment % right.constant == 0)


def _divide(left: AxisFacts, right: AxisFacts) -> AxisFacts:
    """Towards zero."""
    quotient = floor_divide(left, right) if _rounds_down(left, right) else opaque(left, right)
    if (by := right.constant or 0) <= 0:
        return quotient
    least, greatest = left.range
    found = Range(-(-least // by) if least < 0 else least // by, max(greatest, 0) // by)
    return quotient.bounded(found, left.is_natural)


def _remainder(left: AxisFacts, right: AxisFacts) -> AxisFacts:
    most = max(map(abs, right.range)) - 1
    found = Range(0 if left.range.least >= 0 else -most, most)
    if _rounds_down(left, right):
        return _split(left, right)[1].bounded(found, True)
    return opaque(left, right, divisor=power_of_two_in(left.alignment, right.alignment) or 1).bounded(found)


def _unsigned(rule: _Rule, left: AxisFacts, right: AxisFacts) -> AxisFacts:
    if not (left.is_natural and right.is_natural):
        return opaque(left, right)
    found = rule(left, right)
    return found if left.range.least >= 0 else found.bounded(ANY_NUMBER, found.is_natural)


def _shift_left(left: AxisFacts, right: AxisFacts) -> AxisFacts:
    if right.constant is not None and 0 <= right.constant < 64:
        return multiply(left, constant(1 << right.constant, right))
    return opaque(left, right, divisor=left.alignment or 1)


def _shift_right(left: AxisFacts, right: AxisFacts) -> AxisFacts:
    if right.constant is not None and 0 <= right.constant < 64:
        return floor_divide(left, constant(1 << right.constant, right))
    by = min(max(right.range.least, 0), 64)
    found = Range(min(left.range.least >> by, 0), max(left.range.greatest >> by, 0))
    return opaque(left, right).bounded(found, left.is_natural)


def _as_unsigned(facts: AxisFacts, width: int) -> AxisFacts:
    if facts.range.least >= 0:
        return facts
    return facts.below(1 << width - 1).bounded(Range(0, (1 << width) - 1), True)


def _and(left: AxisFacts, right: AxisFacts) -> AxisFacts:
    if left.constant is not None:
        left, right = right, left
    masks = [side.range.greatest for side in (left, right) if side.range.least >= 0]
    found, is_natural = Range(0, min(masks)) if masks else ANY_NUMBER, left.is_natural or right.is_natural
    mask = right.constant
    if mask is not None and mask > 0 and is_power_of_two(mask + (lowest := mask & -mask)):
        field = _split(_split(left, constant(lowest, left))[0], constant(mask // lowest + 1, left))[1]
        return multiply(field, constant(lowest, left)).bounded(found, True)
    if mask is not None and mask < 0 and is_power_of_two(-mask):
        step = constant(-mask, left)
        return multiply(_split(left, step)[0], step).bounded(found, is_natural)
    return opaque(left, right, divisor=max(left.alignment, right.alignment, 1)).bounded(found, is_natural)


def _or(left: AxisFacts, right: AxisFacts) -> AxisFacts:
    """Also exclusive or. Both add where the operands share no bit."""
    for high, low in ((left, right), (right, left)):
        if low.range.within(Range(0, high.alignment - 1)):
            return add(high, low)
    found = ANY_NUMBER
    if min(left.range.least, right.range.least) >= 0:
        found = Range(0, (1 << max(left.range.greatest, right.range.greatest).bit_length()) - 1)
    return opaque(left, right).bounded(found, left.is_natural and right.is_natural)


def _extreme(pick: Callable[[int, int], int], left: AxisFacts, right: AxisFacts) -> AxisFacts:
    found = Range(*map(pick, left.range, right.range))
    chosen = either(left, right, left.varies | right.varies)
    return chosen.bounded(found, bool(pick(left.is_natural, right.is_natural)))


def _compare(function: IntegerFunction, left: AxisFacts, right: AxisFacts) -> AxisFacts:
    """The rests decide, unless they are equal. Then the known parts do, perhaps alike everywhere."""
    order = function.function.__name__
    if order in ("eq", "ne"):
        return opaque(left, right)
    if order in ("gt", "le"):
        left, right = right, left
    # Now it is `left < right`, or the negation of that.
    if not function.unsigned or min(left.range.least, right.range.least) >= 0:
        gap = left.range.minus(right.range)
        if gap.least >= 0 or gap.greatest < 0:
            return constant(int((gap.greatest < 0) == (order in ("lt", "gt"))), left)
    bits, limit = left.varies | right.varies, 1 << function.operand_bits - 1
    while limit > 1:
        ours, theirs = left.below(limit), right.below(limit)
        gap = ours.known_range.minus(theirs.known_range)
        if ours.divisor == theirs.divisor and (gap.least >= 0 or gap.greatest < 0):
            bits = ours.rest_bits | theirs.rest_bits
            break
        limit = min(ours.divisor, theirs.divisor, limit // 2)
    grows, other = (left, right) if order in ("lt", "gt") else (right, left)
    exact = grows.below(1 << function.operand_bits - 1)
    falls = exact.varies & ~exact.rest_bits & ~other.varies
    return AxisFacts.unknown(len(left.weights), bits)._replace(falls=falls)


def _masks(name: str, left: AxisFacts, right: AxisFacts) -> AxisFacts:
    if name not in ("andi", "ori"):
        return opaque(left, right)
    return opaque(left, right)._replace(falls=(left.falls | right.falls) & ~(left.rises | right.rises))


_BINARY: dict[str, _Rule] = {
    "addi": add,
    "subi": subtract,
    "muli": multiply,
    "divsi": _divide,
    "divui": partial(_unsigned, _divide),
    "floordivsi": partial(_unsigned, _divide),
    "remsi": _remainder,
    "remui": partial(_unsigned, _remainder),
    "shli": _shift_left,
    "shrsi": _shift_right,
    "andi": _and,
    "ori": _or,
    "xori": _or,
    "minsi": partial(_extreme, min),
    "maxsi": partial(_extreme, max),
}


def _by_rule(function: IntegerFunction, operands: Sequence[AxisFacts]) -> AxisFacts:
    name, first, width = function.name, operands[0], function.operand_bits
    if width == 1:
        return first if name == "extui" else _masks(name, first, operands[-1])
    match name:
        case "cmpi":
            return _compare(function, *operands)
        case "extsi":
            return first.below()
        case "extui":
            return _as_unsigned(first.below(), width)
        case "trunci":
            return first.bounded(first.range, first.is_natural and function.result_bits >= 32)
        case "shrui":
            shifted = _shift_right(_as_unsigned(first, width), operands[1])
            return shifted.bounded(shifted.range)  # a shift by 0 leaves the sign bit
        case _:
            return _BINARY.get(name, opaque)(*operands)


def _tabulated(function: IntegerFunction, operands: Sequence[AxisFacts]) -> AxisFacts | None:
    """Evaluates the op in every position that differs, however it is spelt."""
    varies, positions = opaque(*operands).varies, len(operands[0].weights)
    bits = [1 << bit for bit in range(positions) if varies >> bit & 1]
    if len(bits) > _MOST_BITS_TO_TABULATE:
        return None
    places = all_sums(bits)
    if (results := function.each([[operand.at(place) for place in places] for operand in operands])) is None:
        return None
    table = dict(zip(places, results))
    fitted = AxisFacts(tuple(table.get(1 << bit, table[0]) - table[0] for bit in range(positions)), table[0])
    if all(fitted.at(place) == number for place, number in table.items()):
        return fitted
    used = sum(bit for bit in bits if any(table[place] != table[place ^ bit] for place in places))
    falls = sum(bit for bit in bits if all(table[place] >= table[place | bit] for place in places))
    unfitted = AxisFacts.unknown(positions, used, power_of_two_in(*results))
    return unfitted._replace(range=Range.around(results), falls=falls if function.result_bits == 1 else 0)


def applied(function: IntegerFunction, operands: Sequence[AxisFacts]) -> AxisFacts:
    found = _by_rule(function, operands).in_type(function.result_bits)
    if not found.is_known and all(operand.is_known for operand in operands):
        return (_tabulated(function, operands) or found).in_type(function.result_bits)
    return found
