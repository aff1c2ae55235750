"""Views of a buffer."""

from __future__ import annotations

from xdsl.irdl import operand_def, prop_def, result_def, traits_def, var_operand_def

from tritonlite.dialects import inference
from tritonlite.dialects.constraints import I32, MEMDESC
from tritonlite.dialects.traits import PURE, VIEW
from tritonlite.release import since, until
from tritonlite.syntax.form import Syntax
from tritonlite.syntax.making import Infers
from tritonlite.syntax.op import Available, TritonOp
from tritonlite.syntax.rules import INT32_ARRAY


class MemDescIndexOp(TritonOp):
    name = "ttg.memdesc_index"
    src = operand_def(MEMDESC)
    index = operand_def(I32)
    result = result_def(MEMDESC)
    traits = traits_def(
        PURE,
        VIEW,
        Available(since("3.5")),
        Syntax(" $src[$index]{} : @src -> @result"),
        Infers(inference.slot),
    )


class MemDescSubsliceOp(TritonOp):
    name = "ttg.memdesc_subslice"
    src = operand_def(MEMDESC)
    result = result_def(MEMDESC)
    offsets = prop_def(INT32_ARRAY)
    traits = traits_def(
        PURE,
        VIEW,
        Available(since("3.5")),
        Syntax(" $src[$offsets]{} : @src -> @result"),
        Infers(inference.resized),
    )


class MemDescSubviewOp(TritonOp):
    """An index and a subslice in one, with an offset for each dimension of the source."""

    name = "ttg.memdesc_subview"
    src = operand_def(MEMDESC)
    offsets = var_operand_def(I32)
    result = result_def(MEMDESC)
    traits = traits_def(PURE, VIEW, Available(until("3.4")), Syntax(" $src[$offsets]{} : @src -> @result"))


class MemDescTransOp(TritonOp):
    name = "ttg.memdesc_trans"
    src = operand_def(MEMDESC)
    result = result_def(MEMDESC)
    order = prop_def(INT32_ARRAY)
    traits = traits_def(PURE, VIEW, Syntax(" $src{} : @src -> @result"), Infers(inference.transposed_view))


class MemDescReshapeOp(TritonOp):
    name = "ttg.memdesc_reshape"
    src = operand_def(MEMDESC)
    result = result_def(MEMDESC)
    traits = traits_def(PURE, VIEW, Available(since("3.4")), Syntax(" $src{} : @src -> @result"))


class MemDescReinterpretOp(TritonOp):
    name = "ttg.memdesc_reinterpret"
    src = operand_def(MEMDESC)
    result = result_def(MEMDESC)
    traits = traits_def(PURE, VIEW, Available(since("3.4")), Syntax(" $src{} : @src -> @result"))
