"""MLIR's `gpu` ops that Triton emits."""

from __future__ import annotations

from typing import cast

from xdsl.ir import Data, SpacedOpaqueSyntaxAttribute
from xdsl.irdl import irdl_attr_definition, prop_def, result_def, traits_def
from xdsl.parser import AttrParser, Parser
from xdsl.printer import Printer

from tritonlite.dialects.constraints import INDEX
from tritonlite.dialects.enums import ProgramDim
from tritonlite.dialects.traits import PURE, RENDEZVOUS
from tritonlite.syntax.form import Directive, Parsed, Syntax
from tritonlite.syntax.op import TritonOp
from tritonlite.syntax.rules import AttributeRule, keyword_of, parse_keyword


class BarrierOp(TritonOp):
    """Every thread of the CTA waits for the others. All releases lower it."""

    name = "gpu.barrier"
    traits = traits_def(RENDEZVOUS, Syntax("{}"))


def _parse_dimension(parser: Parser, parsed: Parsed) -> None:
    parsed.properties["dimension"] = DimensionAttr(parse_keyword(parser, ProgramDim))


@irdl_attr_definition
class DimensionAttr(Data[ProgramDim], SpacedOpaqueSyntaxAttribute):
    name = "gpu.dim"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> ProgramDim:
        return parse_keyword(parser, ProgramDim)

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(keyword_of(self.data))


_DIMENSION = Directive(
    _parse_dimension,
    lambda printer, op, _: cast(DimensionAttr, op.properties["dimension"]).print_parameter(printer),
    ("dimension",),
)
_IS_DIMENSION = AttributeRule[DimensionAttr]("a dimension", lambda found: isinstance(found, DimensionAttr))


class ThreadIdOp(TritonOp):
    name = "gpu.thread_id"
    result = result_def(INDEX)
    dimension = prop_def(_IS_DIMENSION)
    traits = traits_def(PURE, Syntax(" &dimension{}", dimension=_DIMENSION))
