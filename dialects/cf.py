"""MLIR's branches, which an early `return` in a kernel becomes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Self

from xdsl.dialects.builtin import i1
from xdsl.ir import Block, SSAValue
from xdsl.irdl import AttrSizedOperandSegments, operand_def, successor_def, traits_def, var_operand_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import IsTerminator

from tritonlite.dialects.constraints import ANY, I1
from tritonlite.dialects.traits import PURE
from tritonlite.syntax.form import parse_typed_values, print_typed_values
from tritonlite.syntax.op import TritonOp


def _parse_target(parser: Parser) -> tuple[Block, Sequence[SSAValue]]:
    block = parser.parse_successor()
    if not parser.parse_optional_characters("("):
        return block, ()
    values = parse_typed_values(parser)
    parser.parse_characters(")")
    return block, values


def _print_target(printer: Printer, block: Block, values: Sequence[SSAValue]) -> None:
    printer.print_block_name(block)
    if values:
        with printer.in_parens():
            print_typed_values(printer, values)


class BranchOp(TritonOp):
    name = "cf.br"
    dest_operands = var_operand_def(ANY)
    traits = traits_def(PURE, IsTerminator())

    dest = successor_def()

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        block, values = _parse_target(parser)
        return cls.create(operands=values, successors=[block], attributes=parser.parse_optional_attr_dict())

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        _print_target(printer, self.dest, self.dest_operands)
        printer.print_op_attributes(self.attributes)


class CondBranchOp(TritonOp):
    name = "cf.cond_br"
    condition = operand_def(I1)
    true_operands = var_operand_def(ANY)
    false_operands = var_operand_def(ANY)
    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    traits = traits_def(PURE, IsTerminator())

    true_dest = successor_def()
    false_dest = successor_def()

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        condition = parser.parse_operand(i1)
        parser.parse_characters(",")
        true_dest, true_operands = _parse_target(parser)
        parser.parse_characters(",")
        false_dest, false_operands = _parse_target(parser)
        return cls.build(
            operands=[condition, true_operands, false_operands],
            successors=[true_dest, false_dest],
            attributes=parser.parse_optional_attr_dict(),
        )

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_ssa_value(self.condition)
        for block, values in (self.true_dest, self.true_operands), (self.false_dest, self.false_operands):
            printer.print_string(", ")
            _print_target(printer, block, values)
        printer.print_op_attributes(self.attributes)
