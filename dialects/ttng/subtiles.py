"""fbtriton's region that stands for the same ops on each of several subtiles."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Self

from xdsl.ir import SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    prop_def,
    region_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import IsolatedFromAbove, IsTerminator

from tritonlite.dialects.constraints import ANY
from tritonlite.dialects.regions import (
    parse_result_types,
    parse_typed_argument,
    print_dictionary,
    print_result_types,
    split_properties,
)
from tritonlite.dialects.traits import PURE, UNKNOWN
from tritonlite.release.spelling import FB
from tritonlite.syntax.form import Syntax, parse_typed_values, print_typed_values
from tritonlite.syntax.op import Available, TritonOp
from tritonlite.syntax.rules import INT32


def _parse_group(parser: Parser, word: str) -> Sequence[SSAValue]:
    if not parser.parse_optional_characters(word):
        return ()
    with parser.in_parens():
        return parse_typed_values(parser)


class SubtiledRegionOp(TritonOp):
    name = "ttng.subtiled_region"
    per_tile = var_operand_def(ANY)
    shared = var_operand_def(ANY)
    outputs = var_result_def(ANY)
    num_tiles = prop_def(INT32, prop_name="numTiles")
    tile = region_def()
    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    traits = traits_def(UNKNOWN, IsolatedFromAbove(), Available(FB))

    @property
    def has_label(self) -> bool:
        """fbtriton prints the arguments in a block's label, but reads them only after `tile`."""
        return vars(self).get("has_label", False)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        per_tile, shared = _parse_group(parser, "per_tile"), _parse_group(parser, "shared")
        attributes = parser.parse_optional_attr_dict()
        parser.parse_characters("tile")
        arguments = parser.parse_optional_comma_separated_list(
            parser.Delimiter.PAREN, lambda: parse_typed_argument(parser)
        )
        tile = parser.parse_region(arguments)
        op = cls.build(operands=[per_tile, shared], result_types=[parse_result_types(parser)], regions=[tile])
        op.attributes, vars(op)["has_label"] = attributes, arguments is None
        split_properties(op)
        return op

    def print(self, printer: Printer) -> None:
        for word, values in ("per_tile", self.per_tile), ("shared", self.shared):
            if values:
                with printer.delimited(f" {word}(", ")"):
                    print_typed_values(printer, values)
        print_dictionary(printer, self)
        if self.has_label:
            printer.print_string(" tile")
        else:
            with printer.delimited(" tile(", ") "):
                printer.print_list(self.tile.block.args, printer.print_block_argument)
        printer.print_region(self.tile, print_entry_block_args=self.has_label)
        print_result_types(printer, self)


class SubtiledRegionYieldOp(TritonOp):
    name = "ttng.subtiled_region_yield"
    values = var_operand_def(ANY)
    traits = traits_def(PURE, IsTerminator(), Available(FB), Syntax("(? $values : @values?){}"))
