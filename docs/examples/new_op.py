from xdsl.irdl import operand_def, result_def, traits_def

from tritonlite.dialects.constraints import INT_LIKE
from tritonlite.dialects.traits import PURE
from tritonlite.syntax.form import Syntax
from tritonlite.syntax.op import TritonOp


class CountOnesOp(TritonOp):
    name = "ttng.count_ones"
    src = operand_def(INT_LIKE)
    result = result_def(INT_LIKE)
    traits = traits_def(PURE, Syntax(" $src{} : @src", result="src"))
