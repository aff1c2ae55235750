"""Finds the values that depend on nothing but one byte per element.

Nothing here knows how a kernel spells its unpacking. Each chain of ops is evaluated on all 256 bytes,
and a conversion is used only if it gives the same 256 results.
"""

from __future__ import annotations

from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from tritonlite.analysis.memory.registers import renames_registers
from tritonlite.analysis.values.aliases import untethered
from tritonlite.analysis.values.analysis import Values
from tritonlite.analysis.values.facts import Range
from tritonlite.dialects import arith, tt, ttg
from tritonlite.dialects.types import bits_of, shape_of
from tritonlite.passes.convert.sequences import SOURCE_BITS, BitField
from tritonlite.passes.convert.tables import (
    IDENTITY,
    Table,
    constant_table,
    evaluate,
    field_of,
    has_rule,
    is_float,
    table_of,
)

MAX_DEPTH = 24
"""How far back a chain is followed. Unpacking takes a handful of ops."""


class Lookup(NamedTuple):
    """`table[low byte of source]`; or two tables' results, joined and then rearranged by `moves`."""

    source: SSAValue
    tables: tuple[Table, ...]
    moves: tuple[Operation, ...] = ()

    def fields(self) -> tuple[BitField, ...]:
        """One field, or a byte's two nibbles in either order, or nothing."""
        fields = tuple(field for table in self.tables if (field := field_of(table)))
        nibbles = sorted((field.shift, field.width) for field in fields) == [(0, 4), (4, 4)]
        return fields if nibbles or len(self.tables) == 1 else ()


class Lookups:
    def __init__(self) -> None:
        self.values = Values()
        self._known: dict[SSAValue, Lookup | None] = {}

    def of(self, value: SSAValue, depth: int = 0) -> Lookup | None:
        if (value := untethered(value)) not in self._known:
            op = value.owner
            found = self._derived(op, depth + 1) if isinstance(op, Operation) and depth < MAX_DEPTH else None
            if isinstance(op, arith.SIToFPOp | arith.UIToFPOp) and not (found and found.fields()):
                found = self._from_range(op, found)
            elif found is None and bits_of(value.type) == 8 and not is_float(value):
                found = Lookup(value, (IDENTITY,))
            self._known[value] = found
        return self._known[value]

    def _derived(self, op: Operation, depth: int) -> Lookup | None:
        if has_rule(op):
            return self._elementwise(op, depth)
        if isinstance(op, tt.JoinOp):
            left, right = self.of(op.lhs, depth), self.of(op.rhs, depth)
            if left and right and left.source is right.source and not left.moves and not right.moves:
                return Lookup(left.source, left.tables + right.tables, (op,))
        elif isinstance(op, tt.ReshapeOp | tt.TransOp | ttg.ConvertLayoutOp):
            inner = self.of(op.operands[0], depth)
            # Widening ahead of a conversion that leaves the thread would double its traffic.
            if inner and inner.moves and renames_registers(op):
                return Lookup(inner.source, inner.tables, (*inner.moves, op))
        return None

    def _elementwise(self, op: Operation, depth: int) -> Lookup | None:
        if shape_of(op.operands[0].type) != shape_of(op.results[0].type):
            return None  # a select on a scalar condition
        inputs = [
            constant_table(value) or self.of(value, depth) or _low_byte(op, value) for value in op.operands
        ]
        lookups = [found for found in inputs if isinstance(found, Lookup)]
        if None in inputs or len({(found.source, found.moves) for found in lookups}) != 1:
            return None
        tables: list[Table] = []
        for side in range(len(lookups[0].tables)):
            operands = (
                found.tables[side] if isinstance(found, Lookup) else found for found in inputs if found
            )
            if (table := evaluate(op, tuple(operands))) is None:
                return None
            tables.append(table)
        return Lookup(lookups[0].source, tuple(tables), lookups[0].moves)

    def _from_range(self, cast: arith.SIToFPOp | arith.UIToFPOp, chain: Lookup | None) -> Lookup | None:
        """However an integer came about, its low byte says all if its range is small."""
        if bits_of(cast.src.type) not in SOURCE_BITS or arith.constant_value(cast.src) is not None:
            return None
        found = (self.values.signed if isinstance(cast, arith.SIToFPOp) else self.values.unsigned)(cast.src)
        if chain is not None:
            least, greatest = self.values.signed(chain.source)
            reachable = range(least, min(greatest, least + 255) + 1)
            numbers = [table[byte % 256] for table in chain.tables for byte in reachable]
            found = Range(min(numbers), max(numbers))
        for width in range(1, 9):
            for field in (BitField(0, width, False, 0), BitField.signed(width)):
                if found.within(Range(field.bias, field.bias + field.mask)):
                    return Lookup(untethered(cast.src), (table_of(field),))
        return None


def _low_byte(user: Operation, value: SSAValue) -> Lookup | None:
    """A wide integer is as good as a byte to an op that drops the rest of it."""
    masks = [arith.constant_value(other) for other in user.operands] if isinstance(user, arith.AndIOp) else []
    truncates = isinstance(user, arith.TruncIOp) and bits_of(user.result.type) <= 8
    drops_the_rest = truncates or any(mask is not None and 0 <= mask < 256 for mask in masks)
    return (
        Lookup(value, (IDENTITY,)) if drops_the_rest and bits_of(value.type) in (*SOURCE_BITS, 64) else None
    )
