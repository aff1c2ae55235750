"""Ops that nothing declares, in their custom form: the rest of the line is kept as text.

Only values and aliases mean anything in that text. A result has no type until an op that uses it gives one.
"""

# pyright: reportPrivateUsage=false

from __future__ import annotations

from typing import cast

from xdsl.dialects.builtin import ArrayAttr, NoneAttr, NoneType, StringAttr, UnregisteredOp
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.printer import Printer
from xdsl.utils.mlir_lexer import MLIRTokenKind

from tritonlite.syntax.alias_parser import AliasParser

NOT_YET_TYPED = NoneType()
_PIECES = "pieces__"
"""Text, then an alias's value or a gap for the next operand, then text again, and so on."""
_GAP = NoneAttr()
_DEPTHS = {"{": 1, "(": 1, "}": -1, ")": -1}


def parse_verbatim(parser: AliasParser, name: str, start: int, results: int) -> Operation | None:
    """None if the op goes on past its line, as one with a region does."""
    text = parser.text
    line_end = text.find("\n", start) % (len(text) + 1)
    pieces, operands = list[Attribute](), list[SSAValue]()
    kept = end = start + len(name)
    depth = 0
    while parser.pos < line_end and (depth or parser.current_token.text not in ("loc", "}")):
        token = parser._consume_token()
        depth, end = depth + _DEPTHS.get(token.text, 0), token.start + len(token.text)
        if token.kind is MLIRTokenKind.PERCENT_IDENT:
            index = "0"
            if parser.pos == end and parser.current_token.text[1:].isdigit():
                index = parser._consume_token().text[1:]
                end += 1 + len(index)
            values = parser.ssa_values.get(token.text[1:], ())
            if int(index) >= len(values):
                return None
            operands.append(values[int(index)])
            pieces += StringAttr(text[kept : token.start]), _GAP
            kept = end
        elif (aliased := parser.attribute_aliases.get(token.text)) is not None:
            parser.source.used_aliases.add(token.text)
            pieces += StringAttr(text[kept : token.start]), aliased
            kept = end
    if depth:
        return None
    return UnregisteredOp.with_name(name).create(
        operands=operands,
        result_types=[NOT_YET_TYPED] * results,
        attributes={_PIECES: ArrayAttr([*pieces, StringAttr(text[kept:end])])},
    )


def is_verbatim(op: Operation) -> bool:
    return _PIECES in op.attributes and isinstance(op, UnregisteredOp)


def written_name(op: Operation) -> str:
    """xDSL calls every op that nothing declares `builtin.unregistered`."""
    return op.op_name.data if isinstance(op, UnregisteredOp) else op.name


def print_verbatim(printer: Printer, op: Operation) -> None:
    printer.print_string(written_name(op))
    operands = iter(op.operands)
    for position, piece in enumerate(cast(ArrayAttr[Attribute], op.attributes[_PIECES]).data):
        if position % 2 == 0:
            printer.print_string(cast(StringAttr, piece).data)
        elif piece == _GAP:
            printer.print_ssa_value(next(operands))
        else:
            printer.print_attribute(piece)
