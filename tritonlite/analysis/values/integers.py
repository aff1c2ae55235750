"""What the integer ops compute, one element at a time, and what a kernel promises of an integer."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, cast

from xdsl.dialects.builtin import DenseIntOrFPElementsAttr, IndexType, IntegerAttr, IntegerType
from xdsl.ir import Attribute, BlockArgument, Operation, SSAValue

from tritonlite.dialects import arith, llvm, tt
from tritonlite.dialects.enums import CmpIPredicate
from tritonlite.dialects.types import bits_of
from tritonlite.syntax.constants import SplatAttr
from tritonlite.syntax.rules import int_of


def wrapped(number: int, bits: int) -> int:
    """Signed, except that an `i1` is 0 or 1."""
    half = 1 << bits - 1 if bits > 1 else 0
    return (number + half & (1 << bits) - 1) - half


def signed(number: int, bits: int) -> int:
    """What the low bits are in two's complement, where a true `i1` is -1."""
    half = 1 << bits - 1
    return (number + half & (1 << bits) - 1) - half


def _quotient(a: int, b: int) -> int:
    """Rounds towards zero."""
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


_BINARY: dict[str, Callable[[int, int], int]] = {
    "addi": operator.add,
    "subi": operator.sub,
    "muli": operator.mul,
    "andi": int.__and__,
    "ori": int.__or__,
    "xori": int.__xor__,
    "divsi": _quotient,
    "divui": int.__floordiv__,
    "floordivsi": int.__floordiv__,
    "ceildivsi": lambda a, b: -(-a // b),
    "ceildivui": lambda a, b: -(-a // b),
    "remsi": lambda a, b: a - b * _quotient(a, b),
    "remui": operator.mod,
    "shli": lambda a, b: a << (b & 63),
    "shrsi": lambda a, b: a >> (b & 63),
    "shrui": lambda a, b: a >> (b & 63),
    "maxsi": max,
    "maxui": max,
    "minsi": min,
    "minui": min,
}
_CASTS = arith.ExtSIOp | arith.ExtUIOp | arith.TruncIOp | arith.IndexCastOp | arith.IndexCastUIOp
_SHIFTS = (arith.ShLIOp, arith.ShRSIOp, arith.ShRUIOp)
NEUTRAL: dict[type[Operation], int] = {
    **dict.fromkeys((arith.AddIOp, arith.SubIOp, arith.OrIOp, arith.XOrIOp, tt.AddPtrOp, *_SHIFTS), 0),
    **dict.fromkeys((arith.MulIOp, arith.DivSIOp, arith.DivUIOp), 1),
    arith.AndIOp: -1,
}
"""The right operand with which an op gives its left one."""
HINTS = CONTIGUITY, DIVISIBILITY, CONSTANCY = "tt.contiguity", "tt.divisibility", "tt.constancy"

Evaluator = Callable[[Sequence[int]], int]


class IntegerFunction(NamedTuple):
    """It reads the low bits of its operands, and gives a `wrapped` number."""

    name: str
    function: Callable[..., int]
    unsigned: bool
    operand_bits: int
    result_bits: int

    def __call__(self, operands: Sequence[int]) -> int:
        """A division by zero gives 0, and a shift wraps at 64."""
        try:
            return wrapped(self.function(*self._read(operands)), self.result_bits)
        except ZeroDivisionError:
            return 0

    def each(self, columns: Sequence[Sequence[int]]) -> tuple[int, ...] | None:
        """The result for each row of operands. None if one of them is undefined."""
        operands = [self._read(column) for column in columns]
        if self.name.startswith("sh") and not all(0 <= by < self.operand_bits for by in operands[1]):
            return None
        if "div" in self.name or "rem" in self.name:
            overflow = (-(1 << self.operand_bits - 1), -1)
            if 0 in operands[1] or overflow in zip(*operands):
                return None
        return tuple(wrapped(result, self.result_bits) for result in map(self.function, *operands))

    def _read(self, numbers: Iterable[int]) -> list[int]:
        mask, half = (1 << self.operand_bits) - 1, 0 if self.unsigned else 1 << self.operand_bits - 1
        return [(number + half & mask) - half for number in numbers]


def integer_function(op: Operation) -> IntegerFunction | None:
    if not isinstance(op, arith.CmpIOp | arith.IntegerBinaryOp | _CASTS):
        return None
    name = op.name.removeprefix("arith.")
    unsigned = name.endswith("ui")
    if isinstance(op, arith.CmpIOp):
        predicate = CmpIPredicate(int_of(op.predicate)).name
        unsigned, function = predicate[0] == "U", getattr(operator, predicate[-2:].lower())
    else:
        function = _BINARY.get(name, int)
    return IntegerFunction(
        name, function, unsigned, bits_of(op.operands[0].type), bits_of(op.results[0].type)
    )


def is_scalar(value: SSAValue) -> bool:
    return isinstance(value.type, IntegerType | IndexType)


def evaluator(op: Operation) -> Evaluator | None:
    """For an op that computes one scalar integer from others."""
    if len(op.results) != 1 or not all(map(is_scalar, (*op.operands, *op.results))):
        return None
    if isinstance(op, arith.ConstantOp):
        number = int(arith.constant_value(op.result) or 0)
        return lambda _: number
    if isinstance(op, arith.SelectOp):
        return lambda operands: operands[1] if operands[0] else operands[2]
    return integer_function(op)


def constant_result(op: Operation) -> int | None:
    """Of an integer op on constants, unless it is undefined."""
    numbers = [number for used in op.operands if isinstance(number := arith.constant_value(used), int)]
    function = integer_function(op) if len(numbers) == len(op.operands) else None
    results = function and function.each([[number] for number in numbers])
    return results[0] if results else None


def hint_numbers(hint: Attribute | None, rank: int) -> tuple[int, ...]:
    """What one of the `HINTS` says of each axis. Empty if it is missing, or does not fit."""
    held: Any = hint.element if isinstance(hint, SplatAttr) else hint
    if held.__class__ is IntegerAttr:
        return (int_of(held),) * rank
    numbers = tuple(map(int, held.get_values())) if held.__class__ is DenseIntOrFPElementsAttr else ()
    return numbers if len(numbers) == rank else ()


def assumed_bound(op: Operation) -> tuple[SSAValue, int] | None:
    """Of a `tl.assume(x >= c)` or `tl.assume(x > c)`: x, and the least that it can be."""
    claim = op.operands[0].owner if isinstance(op, llvm.AssumeOp) else None
    if not isinstance(claim, arith.CmpIOp) or not isinstance(bound := arith.constant_value(claim.rhs), int):
        return None
    least = {CmpIPredicate.SGE: bound, CmpIPredicate.SGT: bound + 1}.get(
        CmpIPredicate(int_of(claim.predicate))
    )
    return None if least is None else (claim.lhs, least)


def promised_divisor(value: SSAValue) -> int:
    """What it is a multiple of, by the launch's specialization, or by `tl.multiple_of`."""
    promise: Attribute | None = None
    if isinstance(value.owner, Operation):
        promise = value.owner.attributes.get(DIVISIBILITY)
    elif isinstance(function := value.owner.parent_op(), tt.FuncOp) and value.owner.prev_block is None:
        promise = function.argument_attributes(cast(BlockArgument, value).index).get(DIVISIBILITY)
    return max((1, *hint_numbers(promise, 1)))
