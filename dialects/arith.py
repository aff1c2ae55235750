"""MLIR's `arith` ops that Triton emits. xDSL's own refuse tensors with encodings."""

from __future__ import annotations

from typing import Any, cast

from xdsl.dialects.builtin import (
    AnyFloat,
    DenseIntOrFPElementsAttr,
    FloatAttr,
    IntegerAttr,
    IntegerType,
    i1,
    i32,
)
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.irdl import operand_def, opt_prop_def, prop_def, result_def, traits_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import ConstantLike, HasFolder, NoMemoryEffect

from tritonlite.dialects import inference
from tritonlite.dialects.attributes import FastMathAttr, OverflowAttr
from tritonlite.dialects.constraints import ANY, BOOL_LIKE, FLOAT_LIKE, INT_LIKE, NUMBER_LIKE, mask_of
from tritonlite.dialects.directives import flags
from tritonlite.dialects.enums import ArithRounding, CmpFPredicate, CmpIPredicate
from tritonlite.dialects.traits import COMMUTATIVE, ELEMENTWISE, PURE
from tritonlite.dialects.types import element_of
from tritonlite.syntax.constants import SplatAttr, rounded_float
from tritonlite.syntax.form import Directive, Parsed, Syntax, Values, print_types
from tritonlite.syntax.making import Infers
from tritonlite.syntax.names import give_name
from tritonlite.syntax.op import TritonOp
from tritonlite.syntax.rules import ANYTHING, FLAG, INT64, AttributeRule, int_of, keyword_of, one_of

FASTMATH = flags("fastmath", "fastmath", FastMathAttr)
_OVERFLOW = flags("overflow", "overflowFlags", OverflowAttr)
_CONSTANT = AttributeRule[Attribute](
    "a number or a dense tensor",
    lambda found: isinstance(found, IntegerAttr | FloatAttr | SplatAttr | DenseIntOrFPElementsAttr),
)


def _parse_value(parser: Parser, parsed: Parsed) -> None:
    start, value = parser.pos, parser.parse_attribute()
    if not _CONSTANT.accepts(value):
        parser.raise_error(f"a constant is {_CONSTANT.description}", start)
    parsed.properties["value"] = value
    parsed.types["result"] = [cast(Any, value).type]


_VALUE = Directive(
    _parse_value, lambda printer, op, _: printer.print_attribute(op.properties["value"]), ("value",)
)


class _FoldsToValue(HasFolder):
    @classmethod
    def fold(cls, op: Operation) -> list[Attribute]:
        return [op.properties["value"]]


class ConstantOp(TritonOp):
    name = "arith.constant"
    result = result_def(ANY)
    value = prop_def(_CONSTANT)
    traits = traits_def(
        PURE, ConstantLike(), _FoldsToValue(), Syntax("{} &value", value=_VALUE), Infers(inference.of_value)
    )

    @staticmethod
    def of(value: int | float, type: Attribute, cause: Operation | None = None) -> ConstantOp:
        """A scalar, or a splat where `type` is a tensor."""
        element = element_of(type)
        number: Attribute = (
            rounded_float(value, element)
            if isinstance(element, AnyFloat)
            else IntegerAttr(int(value), cast(IntegerType, element), truncate_bits=True)
        )
        op = ConstantOp.make(cause, value=number if element is type else SplatAttr(number, type), result=type)
        if element is not type or isinstance(value, float):
            op.result.name_hint = "cst"
        else:
            give_name(op.result, str(bool(value)).lower() if type == i1 else f"c{int(value)}_{type}")
        return op


def constant_value(value: SSAValue) -> int | float | None:
    """The number that a constant scalar or splat holds. Integers are signed, but `true` is 1."""
    if not isinstance(owner := value.owner, ConstantOp):
        return None
    held: Any = owner.value.element if isinstance(owner.value, SplatAttr) else owner.value
    if isinstance(held, DenseIntOrFPElementsAttr):
        return None
    return int(bool(held.value.data)) if held.type == i1 else held.value.data


class IntegerBinaryOp(TritonOp):
    lhs = operand_def(INT_LIKE)
    rhs = operand_def(INT_LIKE)
    result = result_def(INT_LIKE)
    overflow = opt_prop_def(ANYTHING, prop_name="overflowFlags")
    exact = opt_prop_def(FLAG, prop_name="isExact")
    traits = traits_def(
        ELEMENTWISE,
        Syntax("(? exact$exact?) $lhs, $rhs&overflow{} : @lhs", overflow=_OVERFLOW, rhs="lhs", result="lhs"),
    )


class FloatBinaryOp(TritonOp):
    lhs = operand_def(FLOAT_LIKE)
    rhs = operand_def(FLOAT_LIKE)
    result = result_def(FLOAT_LIKE)
    fastmath = opt_prop_def(ANYTHING)
    traits = traits_def(
        PURE, ELEMENTWISE, Syntax(" $lhs, $rhs&fastmath{} : @lhs", fastmath=FASTMATH, rhs="lhs", result="lhs")
    )


class FloatUnaryOp(TritonOp):
    operand = operand_def(FLOAT_LIKE)
    result = result_def(FLOAT_LIKE)
    fastmath = opt_prop_def(ANYTHING)
    traits = traits_def(
        PURE, ELEMENTWISE, Syntax(" $operand&fastmath{} : @operand", fastmath=FASTMATH, result="operand")
    )


class AddIOp(IntegerBinaryOp):
    name = "arith.addi"
    traits = traits_def(PURE, COMMUTATIVE)


class SubIOp(IntegerBinaryOp):
    name = "arith.subi"
    traits = traits_def(PURE)


class MulIOp(IntegerBinaryOp):
    name = "arith.muli"
    traits = traits_def(PURE, COMMUTATIVE)


class DivSIOp(IntegerBinaryOp):
    name = "arith.divsi"
    traits = traits_def(NoMemoryEffect())


class DivUIOp(IntegerBinaryOp):
    name = "arith.divui"
    traits = traits_def(NoMemoryEffect())


class CeilDivSIOp(IntegerBinaryOp):
    name = "arith.ceildivsi"
    traits = traits_def(NoMemoryEffect())


class CeilDivUIOp(IntegerBinaryOp):
    name = "arith.ceildivui"
    traits = traits_def(NoMemoryEffect())


class FloorDivSIOp(IntegerBinaryOp):
    name = "arith.floordivsi"
    traits = traits_def(NoMemoryEffect())


class RemSIOp(IntegerBinaryOp):
    name = "arith.remsi"
    traits = traits_def(NoMemoryEffect())


class RemUIOp(IntegerBinaryOp):
    name = "arith.remui"
    traits = traits_def(NoMemoryEffect())


class AndIOp(IntegerBinaryOp):
    name = "arith.andi"
    traits = traits_def(PURE, COMMUTATIVE)


class OrIOp(IntegerBinaryOp):
    name = "arith.ori"
    traits = traits_def(PURE, COMMUTATIVE)


class XOrIOp(IntegerBinaryOp):
    name = "arith.xori"
    traits = traits_def(PURE, COMMUTATIVE)


class ShLIOp(IntegerBinaryOp):
    name = "arith.shli"
    traits = traits_def(PURE)


class ShRSIOp(IntegerBinaryOp):
    name = "arith.shrsi"
    traits = traits_def(PURE)


class ShRUIOp(IntegerBinaryOp):
    name = "arith.shrui"
    traits = traits_def(PURE)


class MaxSIOp(IntegerBinaryOp):
    name = "arith.maxsi"
    traits = traits_def(PURE, COMMUTATIVE)


class MaxUIOp(IntegerBinaryOp):
    name = "arith.maxui"
    traits = traits_def(PURE, COMMUTATIVE)


class MinSIOp(IntegerBinaryOp):
    name = "arith.minsi"
    traits = traits_def(PURE, COMMUTATIVE)


class MinUIOp(IntegerBinaryOp):
    name = "arith.minui"
    traits = traits_def(PURE, COMMUTATIVE)


class AddFOp(FloatBinaryOp):
    name = "arith.addf"


class SubFOp(FloatBinaryOp):
    name = "arith.subf"


class MulFOp(FloatBinaryOp):
    name = "arith.mulf"


class DivFOp(FloatBinaryOp):
    name = "arith.divf"


class RemFOp(FloatBinaryOp):
    name = "arith.remf"


class MaximumFOp(FloatBinaryOp):
    name = "arith.maximumf"


class MinimumFOp(FloatBinaryOp):
    name = "arith.minimumf"


class MaxNumFOp(FloatBinaryOp):
    name = "arith.maxnumf"


class MinNumFOp(FloatBinaryOp):
    name = "arith.minnumf"


class NegFOp(FloatUnaryOp):
    name = "arith.negf"


class CmpIOp(TritonOp):
    name = "arith.cmpi"
    lhs = operand_def(INT_LIKE)
    rhs = operand_def(INT_LIKE)
    result = result_def(BOOL_LIKE)
    predicate = prop_def(one_of(CmpIPredicate, INT64))
    traits = traits_def(
        PURE, ELEMENTWISE, Syntax(" $predicate, $lhs, $rhs{} : @lhs", rhs="lhs", result=mask_of("lhs"))
    )


class CmpFOp(TritonOp):
    name = "arith.cmpf"
    lhs = operand_def(FLOAT_LIKE)
    rhs = operand_def(FLOAT_LIKE)
    result = result_def(BOOL_LIKE)
    predicate = prop_def(one_of(CmpFPredicate, INT64))
    fastmath = opt_prop_def(ANYTHING)
    traits = traits_def(
        PURE,
        ELEMENTWISE,
        Syntax(
            " $predicate, $lhs, $rhs&fastmath{} : @lhs", fastmath=FASTMATH, rhs="lhs", result=mask_of("lhs")
        ),
    )


def _parse_select_types(parser: Parser, parsed: Parsed) -> None:
    first = parser.parse_type()
    condition, chosen = (first, parser.parse_type()) if parser.parse_optional_characters(",") else (i1, first)
    parsed.types.update(condition=[condition], true_value=[chosen])


def _print_select_types(printer: Printer, op: Operation, values: Values) -> None:
    print_types(printer, op.results if op.operands[0].type == i1 else (op.operands[0], *op.results))


class SelectOp(TritonOp):
    name = "arith.select"
    condition = operand_def(BOOL_LIKE)
    true_value = operand_def(ANY)
    false_value = operand_def(ANY)
    result = result_def(ANY)
    traits = traits_def(
        PURE,
        ELEMENTWISE,
        Syntax(
            " $condition, $true_value, $false_value{} : &types",
            types=Directive(_parse_select_types, _print_select_types),
            false_value="true_value",
            result="true_value",
        ),
    )


def _parse_rounding(parser: Parser, parsed: Parsed) -> None:
    for mode in ArithRounding:
        if parser.parse_optional_characters(keyword_of(mode)):
            parsed.properties["roundingmode"] = IntegerAttr(int(mode), i32)


def _print_rounding(printer: Printer, op: Operation, values: Values) -> None:
    if (mode := op.properties.get("roundingmode")) is not None:
        printer.print_string(f" {keyword_of(ArithRounding(int_of(mode)))}")


_CAST = Syntax(
    " $src&rounding(? nneg$non_negative?)&overflow&fastmath{} : @src to @result",
    rounding=Directive(_parse_rounding, _print_rounding, ("roundingmode",)),
    overflow=_OVERFLOW,
    fastmath=FASTMATH,
)


class CastOp(TritonOp):
    rounding = opt_prop_def(one_of(ArithRounding), prop_name="roundingmode")
    non_negative = opt_prop_def(FLAG, prop_name="nonNeg")
    overflow = opt_prop_def(ANYTHING, prop_name="overflowFlags")
    fastmath = opt_prop_def(ANYTHING)
    traits = traits_def(PURE, ELEMENTWISE, _CAST, Infers(inference.cast_to))


class ExtSIOp(CastOp):
    name = "arith.extsi"
    src = operand_def(INT_LIKE)
    result = result_def(INT_LIKE)


class ExtUIOp(CastOp):
    name = "arith.extui"
    src = operand_def(INT_LIKE)
    result = result_def(INT_LIKE)


class TruncIOp(CastOp):
    name = "arith.trunci"
    src = operand_def(INT_LIKE)
    result = result_def(INT_LIKE)


class ExtFOp(CastOp):
    name = "arith.extf"
    src = operand_def(FLOAT_LIKE)
    result = result_def(FLOAT_LIKE)


class TruncFOp(CastOp):
    name = "arith.truncf"
    src = operand_def(FLOAT_LIKE)
    result = result_def(FLOAT_LIKE)


class SIToFPOp(CastOp):
    name = "arith.sitofp"
    src = operand_def(INT_LIKE)
    result = result_def(FLOAT_LIKE)


class UIToFPOp(CastOp):
    name = "arith.uitofp"
    src = operand_def(INT_LIKE)
    result = result_def(FLOAT_LIKE)


class FPToSIOp(CastOp):
    name = "arith.fptosi"
    src = operand_def(FLOAT_LIKE)
    result = result_def(INT_LIKE)


class FPToUIOp(CastOp):
    name = "arith.fptoui"
    src = operand_def(FLOAT_LIKE)
    result = result_def(INT_LIKE)


class BitcastOp(CastOp):
    name = "arith.bitcast"
    src = operand_def(NUMBER_LIKE)
    result = result_def(NUMBER_LIKE)


class IndexCastOp(CastOp):
    name = "arith.index_cast"
    src = operand_def(INT_LIKE)
    result = result_def(INT_LIKE)


class IndexCastUIOp(CastOp):
    name = "arith.index_castui"
    src = operand_def(INT_LIKE)
    result = result_def(INT_LIKE)
