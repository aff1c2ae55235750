"""MLIR's undefined value."""

from __future__ import annotations

from xdsl.ir import ParametrizedAttribute
from xdsl.irdl import irdl_attr_definition, opt_prop_def, result_def, traits_def
from xdsl.parser import Parser
from xdsl.traits import ConstantLike

from tritonlite.dialects.constraints import ANY
from tritonlite.dialects.traits import PURE
from tritonlite.syntax.form import Syntax
from tritonlite.syntax.op import TritonOp
from tritonlite.syntax.rules import ANYTHING


@irdl_attr_definition
class PoisonAttr(ParametrizedAttribute):
    name = "ub.poison"


class PoisonOp(TritonOp):
    name = "ub.poison"
    result = result_def(ANY)
    value = opt_prop_def(ANYTHING)
    traits = traits_def(PURE, ConstantLike(), Syntax("{} : @result"))

    def after_parsing(self, parser: Parser, start: int) -> None:
        self.properties.pop("value", None)
