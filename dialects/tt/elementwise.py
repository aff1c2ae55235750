"""Triton's own elementwise ops."""

from __future__ import annotations

from xdsl.dialects.builtin import IntegerAttr, i32
from xdsl.ir import Operation
from xdsl.irdl import (
    operand_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer

from tritonlite.dialects import inference
from tritonlite.dialects.constraints import ANY, FLOAT_LIKE, I64_LIKE, INT_LIKE, POINTER_LIKE, VALUE
from tritonlite.dialects.enums import PropagateNan, RoundingMode
from tritonlite.dialects.traits import ELEMENTWISE, PURE, Effects
from tritonlite.release import since
from tritonlite.release.spelling import FB, UPSTREAM
from tritonlite.syntax.form import Directive, Parsed, Syntax, Values
from tritonlite.syntax.making import Infers
from tritonlite.syntax.op import Available, TritonOp
from tritonlite.syntax.rules import BOOL, INT32, STRING, int_of, is_set, keyword_of, one_of, parse_keyword


class IntToPtrOp(TritonOp):
    name = "tt.int_to_ptr"
    src = operand_def(I64_LIKE)
    result = result_def(POINTER_LIKE)
    traits = traits_def(PURE, ELEMENTWISE, Syntax(" $src{} : @src -> @result"), Infers(inference.cast_to))


class PtrToIntOp(TritonOp):
    name = "tt.ptr_to_int"
    src = operand_def(POINTER_LIKE)
    result = result_def(I64_LIKE)
    traits = traits_def(PURE, ELEMENTWISE, Syntax(" $src{} : @src -> @result"), Infers(inference.addresses))


class BitcastOp(TritonOp):
    name = "tt.bitcast"
    src = operand_def(VALUE)
    result = result_def(VALUE)
    traits = traits_def(PURE, ELEMENTWISE, Syntax(" $src{} : @src -> @result"), Infers(inference.cast_to))


def _parse_conversion_options(parser: Parser, parsed: Parsed) -> None:
    while parser.parse_optional_characters(","):
        option = parser.parse_keyword_in(("rounding", "rbits"))
        parser.parse_characters("=")
        if option == "rounding":
            parsed.properties["rounding"] = IntegerAttr(int(parse_keyword(parser, RoundingMode)), i32)
        else:
            parsed.uses["rbits"] = [parser.parse_unresolved_operand()]
            parser.parse_characters(":")
            parsed.types["rbits"] = [parser.parse_type()]


def _print_conversion_options(printer: Printer, op: Operation, values: Values) -> None:
    for bits in values["rbits"]:
        with printer.delimited(", rbits = ", " : "):
            printer.print_ssa_value(bits)
        printer.print_attribute(bits.type)
    if (mode := op.properties.get("rounding")) is not None:
        printer.print_string(f", rounding = {keyword_of(RoundingMode(int_of(mode)))}")


_OPTIONS = Directive(_parse_conversion_options, _print_conversion_options, ("rounding",))


class FpToFpOp(TritonOp):
    name = "tt.fp_to_fp"
    src = operand_def(FLOAT_LIKE)
    rbits = opt_operand_def(INT_LIKE)
    result = result_def(FLOAT_LIKE)
    rounding = opt_prop_def(one_of(RoundingMode))
    traits = traits_def(
        PURE,
        ELEMENTWISE,
        Available(rbits=FB),
        Syntax(" $src{}&options : @src -> @result", UPSTREAM, options=_OPTIONS),
        Syntax(" $src&options{} : @src -> @result", FB, options=_OPTIONS),
        Infers(inference.cast_to),
    )


class ClampFOp(TritonOp):
    name = "tt.clampf"
    x = operand_def(FLOAT_LIKE)
    min = operand_def(FLOAT_LIKE)
    max = operand_def(FLOAT_LIKE)
    result = result_def(FLOAT_LIKE)
    propagate_nan = prop_def(one_of(PropagateNan), prop_name="propagateNan")
    traits = traits_def(
        PURE,
        ELEMENTWISE,
        Syntax(" $x, $min, $max, propagateNan = $propagate_nan{} : @x", min="x", max="x", result="x"),
    )


class PreciseSqrtOp(TritonOp):
    name = "tt.precise_sqrt"
    x = operand_def(FLOAT_LIKE)
    result = result_def(FLOAT_LIKE)
    traits = traits_def(PURE, ELEMENTWISE, Syntax(" $x{} : @x", result="x"))


_BINARY = Syntax(" $x, $y{} : @x", y="x", result="x")


class PreciseDivFOp(TritonOp):
    name = "tt.precise_divf"
    x = operand_def(FLOAT_LIKE)
    y = operand_def(FLOAT_LIKE)
    result = result_def(FLOAT_LIKE)
    traits = traits_def(PURE, ELEMENTWISE, _BINARY)


class ApproxDivFOp(TritonOp):
    name = "tt.approx_divf"
    x = operand_def(FLOAT_LIKE)
    y = operand_def(FLOAT_LIKE)
    result = result_def(FLOAT_LIKE)
    traits = traits_def(PURE, ELEMENTWISE, Available(since("3.9")), _BINARY)


class MulhiUIOp(TritonOp):
    name = "tt.mulhiui"
    x = operand_def(INT_LIKE)
    y = operand_def(INT_LIKE)
    result = result_def(INT_LIKE)
    traits = traits_def(PURE, ELEMENTWISE, _BINARY)


class AddPtrOp(TritonOp):
    name = "tt.addptr"
    ptr = operand_def(POINTER_LIKE)
    offset = operand_def(INT_LIKE)
    result = result_def(POINTER_LIKE)
    traits = traits_def(PURE, ELEMENTWISE, Syntax(" $ptr, $offset{} : @ptr, @offset", result="ptr"))


UNLESS_PURE = Effects(unknown=lambda op: not is_set(op.pure))


class ExternElementwiseOp(TritonOp):
    name = "tt.extern_elementwise"
    srcs = var_operand_def(VALUE)
    result = result_def(VALUE)
    libname = prop_def(STRING)
    libpath = prop_def(STRING)
    symbol = prop_def(STRING)
    pure = prop_def(BOOL)
    traits = traits_def(ELEMENTWISE, UNLESS_PURE, Syntax("(? $srcs?){} : @signature"))


class ElementwiseInlineAsmOp(TritonOp):
    name = "tt.elementwise_inline_asm"
    args = var_operand_def(ANY)
    outputs = var_result_def(VALUE)
    asm_string = prop_def(STRING)
    constraints = prop_def(STRING)
    pure = prop_def(BOOL)
    packed_element = prop_def(INT32)
    traits = traits_def(ELEMENTWISE, UNLESS_PURE, Syntax(" $asm_string{}(? $args : @args?) -> @outputs"))
