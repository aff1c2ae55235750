"""What one elementwise op makes of each of a byte's 256 values.

Only the low bits of an integer count. A float is held as the whole number that it equals, and an op that
could round has no table.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import lru_cache

from xdsl.dialects.builtin import AnyFloat, BFloat16Type, Float16Type, Float32Type
from xdsl.ir import Attribute, Operation, SSAValue

from tritonlite.analysis.values.integers import IntegerFunction, integer_function, signed
from tritonlite.dialects import arith
from tritonlite.dialects.types import bits_of, element_of
from tritonlite.passes.convert.sequences import BitField, Half

Table = tuple[int, ...]
IDENTITY: Table = tuple(range(256))


_FLOAT_RULES: dict[type[Operation], Callable[..., int]] = {
    arith.SIToFPOp: int,
    arith.UIToFPOp: int,
    arith.ExtFOp: int,
    arith.TruncFOp: int,
    arith.AddFOp: operator.add,
    arith.SubFOp: operator.sub,
}
_HALVES: dict[type[Attribute], Half] = {BFloat16Type: Half.BF16, Float16Type: Half.F16}
_F32_WHOLE_NUMBERS = 1 << 24


def half_of(type: Attribute) -> Half | None:
    return _HALVES.get(element_of(type).__class__)


def has_rule(op: Operation) -> bool:
    return op.__class__ in _FLOAT_RULES or isinstance(op, arith.SelectOp) or integer_function(op) is not None


def constant_table(value: SSAValue) -> Table | None:
    number = arith.constant_value(value)
    # -0.0 is no whole number here: it would be lost.
    if number is None or (isinstance(number, float) and (not number.is_integer() or str(number) == "-0.0")):
        return None
    return (int(number),) * 256


def evaluate(op: Operation, operands: tuple[Table, ...]) -> Table | None:
    if function := integer_function(op):
        return _integers(function, operands)
    if isinstance(op, arith.SelectOp):
        return tuple(first if holds else second for holds, first, second in zip(*operands))
    return _floats(op.__class__, operands, bits_of(op.operands[0].type), element_of(op.results[0].type))


_integers = lru_cache(maxsize=1024)(IntegerFunction.each)


@lru_cache(maxsize=1024)
def _floats(kind: type[Operation], operands: tuple[Table, ...], bits: int, result: Attribute) -> Table | None:
    table = tuple(map(_FLOAT_RULES[kind], *operands))
    if kind is arith.SIToFPOp:
        table = tuple(signed(entry, bits) for entry in table)
    elif kind is arith.UIToFPOp:
        table = tuple(entry % (1 << bits) for entry in table)
    largest, half = max(map(abs, table)), half_of(result)
    exact = half.holds(largest) if half else isinstance(result, Float32Type) and largest <= _F32_WHOLE_NUMBERS
    return table if exact else None


def is_float(value: SSAValue) -> bool:
    return isinstance(element_of(value.type), AnyFloat)


@lru_cache(maxsize=256)
def table_of(field: BitField) -> Table:
    return tuple(map(field.read, IDENTITY))


@lru_cache(maxsize=256)
def field_of(table: Table) -> BitField | None:
    """The field that gives these numbers for all 256 bytes, if there is one."""
    used = [bit for bit in range(8) if table[1 << bit] != table[0]]
    if not used:
        return None
    field = BitField(used[0], used[-1] - used[0] + 1, table[1 << used[-1]] < table[0], min(table))
    return field if table_of(field) == table else None
