"""Ops that make tensors and rearrange their elements."""

from __future__ import annotations

from xdsl.irdl import operand_def, opt_prop_def, prop_def, result_def, traits_def

from tritonlite.dialects import inference
from tritonlite.dialects.constraints import INT_TENSOR, TENSOR, VALUE
from tritonlite.dialects.traits import PURE
from tritonlite.dialects.types import element_of
from tritonlite.release import since
from tritonlite.syntax.form import Syntax
from tritonlite.syntax.making import Infers
from tritonlite.syntax.op import Available, TritonOp
from tritonlite.syntax.rules import FLAG, INT32, INT32_ARRAY


class MakeRangeOp(TritonOp):
    name = "tt.make_range"
    result = result_def(INT_TENSOR)
    start = prop_def(INT32)
    end = prop_def(INT32)
    traits = traits_def(PURE, Syntax("{} : @result"), Infers(inference.counted))


class SplatOp(TritonOp):
    name = "tt.splat"
    src = operand_def(VALUE)
    result = result_def(TENSOR)
    traits = traits_def(PURE, Syntax(" $src{} : @src -> @result"), Infers(inference.splatted))


class UnsplatOp(TritonOp):
    name = "tt.unsplat"
    src = operand_def(TENSOR)
    result = result_def(VALUE)
    traits = traits_def(
        PURE,
        Available(since("3.5")),
        Syntax(" $src{} : @src", result=lambda types: element_of(types["src"][0])),
    )


class BroadcastOp(TritonOp):
    name = "tt.broadcast"
    src = operand_def(TENSOR)
    result = result_def(TENSOR)
    traits = traits_def(PURE, Syntax(" $src{} : @src -> @result"), Infers(inference.resized))


class ExpandDimsOp(TritonOp):
    name = "tt.expand_dims"
    src = operand_def(TENSOR)
    result = result_def(TENSOR)
    axis = prop_def(INT32)
    traits = traits_def(PURE, Syntax(" $src{} : @src -> @result"), Infers(inference.expanded))


class ReshapeOp(TritonOp):
    name = "tt.reshape"
    src = operand_def(TENSOR)
    result = result_def(TENSOR)
    allow_reorder = opt_prop_def(FLAG)
    efficient_layout = opt_prop_def(FLAG)
    traits = traits_def(
        PURE,
        Syntax(
            " $src(? allow_reorder$allow_reorder?)(? efficient_layout$efficient_layout?){} : @src -> @result"
        ),
        Infers(inference.reshaped),
    )


class TransOp(TritonOp):
    name = "tt.trans"
    src = operand_def(TENSOR)
    result = result_def(TENSOR)
    order = prop_def(INT32_ARRAY)
    traits = traits_def(PURE, Syntax(" $src{} : @src -> @result"), Infers(inference.transposed))


class CatOp(TritonOp):
    """Its elements come in no promised order."""

    name = "tt.cat"
    lhs = operand_def(TENSOR)
    rhs = operand_def(TENSOR)
    result = result_def(TENSOR)
    traits = traits_def(PURE, Syntax(" $lhs, $rhs{} : @lhs -> @result", rhs="lhs"))


class JoinOp(TritonOp):
    name = "tt.join"
    lhs = operand_def(TENSOR)
    rhs = operand_def(TENSOR)
    result = result_def(TENSOR)
    traits = traits_def(PURE, Syntax(" $lhs, $rhs{} : @lhs -> @result", rhs="lhs"), Infers(inference.joined))


class SplitOp(TritonOp):
    name = "tt.split"
    src = operand_def(TENSOR)
    out_lhs = result_def(TENSOR)
    out_rhs = result_def(TENSOR)
    traits = traits_def(
        PURE, Syntax(" $src{} : @src -> @out_lhs", out_rhs="out_lhs"), Infers(inference.split)
    )


class GatherOp(TritonOp):
    name = "tt.gather"
    src = operand_def(TENSOR)
    indices = operand_def(INT_TENSOR)
    result = result_def(TENSOR)
    axis = prop_def(INT32)
    efficient_layout = opt_prop_def(FLAG)
    traits = traits_def(PURE, Syntax(" $src[$indices]{} : @signature"), Infers(inference.gathered))
