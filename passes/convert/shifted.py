"""Converts fields that each element takes from its word by a shift of its own, as in `word >> shifts & 15`.

No word is shifted. One `prmt` fetches the two bytes that hold a pair's fields, and each field is converted
where it lies in its byte. What differs between elements goes into operands that are the same on every trip.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from math import prod

from xdsl.dialects.builtin import i8, i16, i32
from xdsl.ir import Attribute, Operation, SSAValue

from tritonlite.analysis.memory.registers import known_layout, register_layout
from tritonlite.analysis.values.analysis import Values
from tritonlite.dialects import arith, tt
from tritonlite.dialects.types import bits_of, element_of, shape_of, with_element
from tritonlite.layout.linear import BLOCK, LANE, REGISTER, WARP
from tritonlite.passes.convert import sequences
from tritonlite.passes.convert.moves import move_again, moves_behind
from tritonlite.passes.convert.sequences import BitField, Half
from tritonlite.passes.convert.tables import half_of
from tritonlite.passes.editing import Builder, op_after

_F16_ONE, _BF16_ONE = 15, 127
"""Biased exponents."""


def shifted_word(source: SSAValue, field: BitField, values: Values) -> tuple[SSAValue, SSAValue] | None:
    """The words and their shifts, if `field` of `source` lies inside one byte of a word for every element."""
    op = source.owner
    if not isinstance(op, arith.ShRSIOp | arith.ShRUIOp):
        return None
    words, shifts = op.lhs, values.of(op.rhs)
    # 64-bit indices make 64-bit shifts, and those widen the words.
    if (
        bits_of(words.type) == 64
        and isinstance(words.owner, arith.ExtSIOp | arith.ExtUIOp)
        and shifts.range.greatest < bits_of(words.owner.src.type)
    ):
        words = words.owner.src
    fits = field.shift == 0 and shifts.constant is None and field.width <= min(shifts.alignment, 8)
    return (words, op.rhs) if fits and bits_of(words.type) in (8, 16, 32) and abs(field.bias) <= 256 else None


def convert_shifted(
    anchor: Operation, words: SSAValue, shifts: SSAValue, field: BitField, values: Values, capability: int
) -> Operation:
    result, is_byte = anchor.results[0].type, bits_of(words.type) == 8
    half = half_of(result)
    assert half is not None
    shares_a_byte = (
        half is Half.BF16
        and field.width == 4
        and field.fits(half)
        and _pairs_share_a_byte(words, shifts, values)
    )
    if bits_of(words.type) < 32:
        # A narrow load fills a register of its own, so this costs nothing.
        words = _before_repeats(words, lambda at, small: [at.cast(arith.ExtUIOp, small, i32)])[0]
    if shares_a_byte:
        sequence = sequences.neighbours_to_bf16(field, is_byte, capability)
        invariants = (
            [] if is_byte else _before_repeats(shifts, lambda at, small: _byte_and_bit(at, small)[:1])
        )
    else:
        sequence = sequences.shifted_to_half(half)
        invariants = _before_repeats(shifts, partial(_invariants, field, half, element_of(result)))
    return sequence.emit(Builder(anchor), [words, *invariants], [result])


def _pairs_share_a_byte(words: SSAValue, shifts: SSAValue, values: Values) -> bool:
    """A thread's first two registers, and so each pair, hold a byte's low and high nibble."""
    amounts = values.of(shifts)
    if not amounts.is_known or known_layout(words.type) is None:
        return False
    layout = register_layout(words.type, keep_copies=True).reshape([prod(shape_of(words.type))])
    step = next(iter(layout.images(REGISTER)), 0)
    if step.bit_count() != 1 or values.of(words).varies & step:
        return False
    others = layout.images(REGISTER, LANE, WARP, BLOCK)[1:]
    weights = [weight for bit, weight in enumerate(amounts.weights) if 1 << bit != step]
    is_aligned = all(number % 8 == 0 for number in (amounts.offset, *weights))
    return is_aligned and amounts.at(step) == amounts.offset + 4 and not any(image & step for image in others)


def _byte_and_bit(at: Builder, shifts: SSAValue) -> tuple[SSAValue, SSAValue]:
    shift = at.cast(arith.TruncIOp if bits_of(shifts.type) > 16 else arith.ExtUIOp, shifts, i16)
    return at.cast(arith.TruncIOp, at.binary(arith.ShRUIOp, shift, 3), i8), at.binary(arith.AndIOp, shift, 7)


def _invariants(
    field: BitField, half: Half, element: Attribute, at: Builder, shifts: SSAValue
) -> list[SSAValue]:
    """The operands of `sequences.shifted_to_half` after the words."""
    byte, bit = _byte_and_bit(at, shifts)
    mask, flip = (at.binary(arith.ShLIOp, bits, bit) for bits in (field.mask, field.flip))
    bias = at.constant(float(field.bias), with_element(shifts.type, element))

    def power_of_two(exponent: int) -> SSAValue:
        """The bits of 2 ** (that biased exponent - bit)."""
        return at.binary(arith.ShLIOp, at.binary(arith.SubIOp, exponent, bit), half.mantissa_bits)

    if half is Half.BF16:
        return [byte, mask, flip, at.cast(tt.BitcastOp, power_of_two(_BF16_ONE + 6), element), bias]
    base = power_of_two(_F16_ONE + half.mantissa_bits)
    offset = at.binary(arith.SubFOp, at.cast(tt.BitcastOp, base, element), bias)
    return [byte, mask, at.binary(arith.OrIOp, base, flip), offset]


def _before_repeats(
    value: SSAValue, compute: Callable[[Builder, SSAValue], Sequence[SSAValue]]
) -> list[SSAValue]:
    """Computes on the smallest tensor that `value` repeats, and repeats the results likewise."""
    value, moves = moves_behind(value, to_scalar=False)
    results: list[SSAValue] = list(compute(Builder(op_after(value.owner)), value))
    for move in moves:
        after = op_after(move)
        results = [move_again(after, move, [held]).results[0] for held in results]
    return results
