"""Assembly that the ops with regions share."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.parser import Parser, UnresolvedOperand
from xdsl.printer import Printer
from xdsl.traits import IsTerminator

from tritonlite.syntax.fields import OPERAND_SEGMENTS
from tritonlite.syntax.form import print_types
from tritonlite.syntax.op import TritonOp


def parse_assignments(parser: Parser) -> tuple[list[Parser.UnresolvedArgument], list[UnresolvedOperand]]:
    """`(%argument = %value, ...)`."""

    def parse_assignment() -> tuple[Parser.UnresolvedArgument, UnresolvedOperand]:
        argument = parser.parse_argument(expect_type=False)
        parser.parse_characters("=")
        return argument, parser.parse_unresolved_operand()

    pairs = parser.parse_optional_comma_separated_list(parser.Delimiter.PAREN, parse_assignment) or []
    return [argument for argument, _ in pairs], [use for _, use in pairs]


def print_assignments(printer: Printer, arguments: Sequence[SSAValue], values: Sequence[SSAValue]) -> None:
    with printer.in_parens():
        for index, (argument, value) in enumerate(zip(arguments, values)):
            printer.print_string(", " if index else "")
            printer.print_ssa_value(argument)
            printer.print_string(" = ")
            printer.print_ssa_value(value)


def parse_result_types(parser: Parser) -> list[Attribute]:
    """`-> type`, `-> (types)` or nothing."""
    if not parser.parse_optional_characters("->"):
        return []
    listed = parser.parse_optional_comma_separated_list(parser.Delimiter.PAREN, parser.parse_type)
    return [parser.parse_type()] if listed is None else list(listed)


def print_result_types(printer: Printer, op: Operation) -> None:
    if op.results:
        with printer.delimited(" -> (", ")"):
            print_types(printer, op.results)


def parse_num_warps(parser: Parser) -> int:
    parser.parse_characters("num_warps")
    with parser.in_parens():
        return parser.parse_integer(False, False)


def parse_typed_argument(parser: Parser) -> Parser.Argument:
    argument = parser.parse_argument()
    argument.location = parser.parse_optional_location()
    return argument


def split_properties(op: TritonOp) -> None:
    """Moves the entries of a parsed dictionary that the op defines to its properties."""
    for key in op.get_irdl_definition().properties.keys() & op.attributes.keys():
        op.properties[key] = op.attributes.pop(key)


def print_dictionary(printer: Printer, op: Operation, *spelt: str, keyword: bool = False) -> None:
    entries = op.properties | op.attributes
    printer.print_op_attributes(
        entries, reserved_attr_names=(*spelt, OPERAND_SEGMENTS), print_keyword=keyword
    )


def ensure_terminator(region: Region, kind: type[TritonOp]) -> Region:
    """The text may leave out a terminator that has no operands."""
    if not region.blocks:
        region.add_block(Block())
    block = region.blocks[-1]
    if block.last_op is None or not block.last_op.has_trait(IsTerminator, value_if_unregistered=False):
        block.add_op(kind.create())
    return region
