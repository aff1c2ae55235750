"""Ops on values in registers."""

from __future__ import annotations

from xdsl.irdl import (
    operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)

from tritonlite.dialects import inference
from tritonlite.dialects.constraints import ANY, FLOAT_TENSOR, I32, I64, INT_TENSOR, TENSOR, VALUE
from tritonlite.dialects.traits import ORDERED, PURE
from tritonlite.dialects.tt.elementwise import UNLESS_PURE
from tritonlite.release import since
from tritonlite.release.spelling import FB
from tritonlite.syntax.form import Syntax
from tritonlite.syntax.making import Infers
from tritonlite.syntax.op import Available, TritonOp
from tritonlite.syntax.rules import BOOL, FLAG, INT32, STRING


class ConvertLayoutOp(TritonOp):
    name = "ttg.convert_layout"
    src = operand_def(TENSOR)
    result = result_def(TENSOR)
    force_warp_shuffle = opt_prop_def(FLAG)
    traits = traits_def(PURE, Syntax(" $src{} : @src -> @result"), Infers(inference.in_registers))


class Fp4ToFpOp(TritonOp):
    name = "ttg.fp4_to_fp"
    src = operand_def(INT_TENSOR)
    result = result_def(FLOAT_TENSOR)
    axis = prop_def(INT32)
    traits = traits_def(PURE, Syntax(" $src{} : @src -> @result"))


class InlineAsmOp(TritonOp):
    name = "ttg.inline_asm"
    args = var_operand_def(ANY)
    outputs = var_result_def(VALUE)
    asm_string = prop_def(STRING)
    constraints = prop_def(STRING)
    pure = prop_def(BOOL)
    traits = traits_def(UNLESS_PURE, Available(since("3.9")), Syntax(" $asm_string{}(? $args?) : @signature"))


class WarpIdOp(TritonOp):
    name = "ttg.warp_id"
    result = result_def(I32)
    omit_uniform_hint = opt_prop_def(FLAG, prop_name="omitUniformHint")
    traits = traits_def(PURE, Available(since("3.7")), Syntax("{}"))


class Clock64Op(TritonOp):
    name = "ttg.clock64"
    result = result_def(I64)
    traits = traits_def(ORDERED, Available(FB), Syntax("{}"))
