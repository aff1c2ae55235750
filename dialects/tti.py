"""What the floating-point sanitizer leaves in TTGIR. The other sanitizers add their ops while lowering."""

from __future__ import annotations

from xdsl.irdl import operand_def, prop_def, result_def, traits_def, var_operand_def

from tritonlite.dialects.constraints import FLOAT_LIKE, I32, INT_LIKE, MEMDESC, TENSOR
from tritonlite.dialects.traits import ELEMENTWISE, PURE, Effects
from tritonlite.release import since
from tritonlite.syntax.form import Syntax
from tritonlite.syntax.op import Available, TritonOp
from tritonlite.syntax.rules import BOOL, INT32

_SINCE_3_8 = Available(since("3.8"))


class FpSanEmbedOp(TritonOp):
    name = "tti.experimental_fpsan_embed"
    src = operand_def(FLOAT_LIKE)
    result = result_def(INT_LIKE)
    traits = traits_def(PURE, ELEMENTWISE, _SINCE_3_8, Syntax(" $src{} : @signature"))


class FpSanUnembedOp(TritonOp):
    name = "tti.experimental_fpsan_unembed"
    src = operand_def(INT_LIKE)
    result = result_def(FLOAT_LIKE)
    traits = traits_def(PURE, ELEMENTWISE, _SINCE_3_8, Syntax(" $src{} : @signature"))


class DotI8Op(TritonOp):
    name = "tti.dot_i8"
    a = operand_def(TENSOR)
    b = operand_def(TENSOR)
    c = operand_def(TENSOR)
    d = result_def(TENSOR)
    a_signed = prop_def(BOOL, prop_name="aSigned")
    b_signed = prop_def(BOOL, prop_name="bSigned")
    traits = traits_def(
        PURE,
        _SINCE_3_8,
        Syntax(" $a, $b, $c, aSigned = $a_signed, bSigned = $b_signed{} : @a * @b -> @d", c="d"),
    )


class OffsetGatherOp(TritonOp):
    name = "tti.experimental_local_gather"
    src = operand_def(MEMDESC)
    indices = operand_def(TENSOR)
    offsets = var_operand_def(I32)
    result = result_def(TENSOR)
    axis = prop_def(INT32)
    traits = traits_def(
        Effects(reads="src"),
        _SINCE_3_8,
        Syntax(" $src[$indices] offsets = [$offsets]{} : @src, @indices -> @result"),
    )
