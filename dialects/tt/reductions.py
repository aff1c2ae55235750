"""Ops that combine many elements: dots, reductions, scans and mapped regions."""

from __future__ import annotations

from xdsl.irdl import (
    AttrSizedOperandSegments,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.traits import IsTerminator, RecursivelySpeculatable, RecursiveMemoryEffect, ReturnLike

from tritonlite.dialects import inference
from tritonlite.dialects.constraints import (
    ANY,
    BOOL_LIKE,
    FLOAT_TENSOR,
    INT_TENSOR,
    NUMBER_TENSOR,
    TENSOR,
    VALUE,
    mask_of,
)
from tritonlite.dialects.enums import InputPrecision, ScaleDotElemType
from tritonlite.dialects.traits import PURE
from tritonlite.release import since
from tritonlite.syntax.form import Syntax
from tritonlite.syntax.making import Infers
from tritonlite.syntax.op import Available, TritonOp
from tritonlite.syntax.rules import BOOL, FLAG, INT32, STRING, one_of


class DotOp(TritonOp):
    name = "tt.dot"
    a = operand_def(NUMBER_TENSOR)
    b = operand_def(NUMBER_TENSOR)
    c = operand_def(NUMBER_TENSOR)
    d = result_def(NUMBER_TENSOR)
    input_precision = opt_prop_def(one_of(InputPrecision), prop_name="inputPrecision")
    max_num_imprecise_acc = opt_prop_def(INT32, prop_name="maxNumImpreciseAcc")
    two_ctas = opt_prop_def(FLAG)
    traits = traits_def(
        PURE,
        Syntax(" $a, $b, $c(?, inputPrecision = $input_precision?){} : @a * @b -> @d", c="d"),
        Infers(inference.accumulated),
    )


class DotScaledOp(TritonOp):
    name = "tt.dot_scaled"
    a = operand_def(NUMBER_TENSOR)
    b = operand_def(NUMBER_TENSOR)
    c = operand_def(FLOAT_TENSOR)
    a_scale = opt_operand_def(NUMBER_TENSOR)
    b_scale = opt_operand_def(NUMBER_TENSOR)
    d = result_def(FLOAT_TENSOR)
    a_elem_type = prop_def(one_of(ScaleDotElemType))
    b_elem_type = prop_def(one_of(ScaleDotElemType))
    fast_math = prop_def(BOOL, prop_name="fastMath")
    lhs_k_pack = opt_prop_def(BOOL)
    rhs_k_pack = opt_prop_def(BOOL)
    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    traits = traits_def(
        PURE,
        Available(lhs_k_pack=since("3.4"), rhs_k_pack=since("3.4")),
        Syntax(
            " $a(? scale $a_scale?), $b(? scale $b_scale?), $c lhs = $a_elem_type rhs = $b_elem_type{}"
            " : @a(?, @a_scale?) * @b(?, @b_scale?) -> @d",
            c="d",
        ),
        Infers(inference.accumulated),
    )


class ReduceOp(TritonOp):
    name = "tt.reduce"
    srcs = var_operand_def(TENSOR)
    outputs = var_result_def(VALUE)
    axis = prop_def(INT32)
    reduction_ordering = opt_prop_def(STRING)
    combine_op = region_def()
    traits = traits_def(RecursiveMemoryEffect(), RecursivelySpeculatable(), Infers(inference.reduced))


class ReduceReturnOp(TritonOp):
    name = "tt.reduce.return"
    values = var_operand_def(ANY)
    traits = traits_def(PURE, IsTerminator(), ReturnLike(), Syntax("(? $values?){} : @values"))


class ScanOp(TritonOp):
    name = "tt.scan"
    srcs = var_operand_def(TENSOR)
    outputs = var_result_def(TENSOR)
    axis = prop_def(INT32)
    reverse = prop_def(BOOL)
    combine_op = region_def()
    traits = traits_def(RecursiveMemoryEffect(), RecursivelySpeculatable(), Infers(inference.scanned))


class ScanReturnOp(TritonOp):
    name = "tt.scan.return"
    values = var_operand_def(ANY)
    traits = traits_def(PURE, IsTerminator(), ReturnLike(), Syntax("(? $values?){} : @values"))


class MapElementwiseOp(TritonOp):
    name = "tt.map_elementwise"
    srcs = var_operand_def(TENSOR)
    outputs = var_result_def(TENSOR)
    pack = prop_def(INT32)
    scalar_op = region_def()
    traits = traits_def(RecursiveMemoryEffect(), RecursivelySpeculatable(), Available(since("3.5")))


class MapElementwiseReturnOp(TritonOp):
    name = "tt.map_elementwise.return"
    values = var_operand_def(ANY)
    traits = traits_def(
        PURE, IsTerminator(), ReturnLike(), Available(since("3.5")), Syntax("{}(? $values : @values?)")
    )


class HistogramOp(TritonOp):
    name = "tt.histogram"
    src = operand_def(INT_TENSOR)
    mask = opt_operand_def(BOOL_LIKE)
    result = result_def(INT_TENSOR)
    traits = traits_def(
        PURE,
        Available(mask=since("3.4")),
        Syntax(" $src(?, $mask?){} : @src -> @result", mask=mask_of("src")),
    )
