"""MLIR's structured control flow."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Self, cast

from xdsl.dialects.builtin import IndexType, UnitAttr, i1
from xdsl.ir import BlockArgument, Region
from xdsl.irdl import operand_def, opt_prop_def, region_def, traits_def, var_operand_def, var_result_def
from xdsl.parser import Parser, UnresolvedOperand
from xdsl.printer import Printer
from xdsl.traits import IsTerminator, RecursivelySpeculatable, RecursiveMemoryEffect, ReturnLike

from tritonlite.dialects import inference
from tritonlite.dialects.constraints import ANY, COUNTER, I1
from tritonlite.dialects.regions import (
    ensure_terminator,
    parse_assignments,
    parse_result_types,
    print_assignments,
    print_dictionary,
    print_result_types,
)
from tritonlite.dialects.traits import PURE
from tritonlite.release import since
from tritonlite.syntax.form import Syntax, parse_keyword_dictionary
from tritonlite.syntax.making import Infers
from tritonlite.syntax.op import Available, TritonOp
from tritonlite.syntax.printer import scope_of_arguments
from tritonlite.syntax.rules import FLAG


class YieldOp(TritonOp):
    name = "scf.yield"
    values = var_operand_def(ANY)
    traits = traits_def(PURE, IsTerminator(), ReturnLike(), Syntax("{}(? $values : @values?)"))


class ConditionOp(TritonOp):
    name = "scf.condition"
    condition = operand_def(I1)
    args = var_operand_def(ANY)
    traits = traits_def(PURE, IsTerminator(), Syntax("($condition){}(? $args : @args?)"))


class ForOp(TritonOp):
    name = "scf.for"
    lower_bound = operand_def(COUNTER)
    upper_bound = operand_def(COUNTER)
    step = operand_def(COUNTER)
    init_args = var_operand_def(ANY)
    outputs = var_result_def(ANY)
    unsigned = opt_prop_def(FLAG, prop_name="unsignedCmp")
    body = region_def()
    traits = traits_def(RecursiveMemoryEffect(), Available(unsigned=since("3.5")), Infers(inference.carried))

    @property
    def induction_variable(self) -> BlockArgument:
        return self.body.block.args[0]

    @property
    def iter_args(self) -> Sequence[BlockArgument]:
        return self.body.block.args[1:]

    @property
    def terminator(self) -> YieldOp:
        return cast(YieldOp, self.body.block.last_op)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        start, unsigned = parser.pos, parser.parse_optional_characters("unsigned")
        counter = parser.parse_argument(expect_type=False)
        bounds: list[UnresolvedOperand] = []
        for word in ("=", "to", "step"):
            parser.parse_characters(word)
            bounds.append(parser.parse_unresolved_operand())
        carries = parser.parse_optional_characters("iter_args")
        arguments, uses = parse_assignments(parser) if carries else ([], [])
        types = parse_result_types(parser)
        counter_type = parser.parse_type() if parser.parse_optional_characters(":") else IndexType()
        if len(types) != len(uses):
            parser.raise_error(
                f"the loop carries {len(uses)} values but has {len(types)} result types", start
            )
        operands = parser.resolve_operands([*bounds, *uses], [*[counter_type] * 3, *types], start)
        typed = [
            argument.resolve(type) for argument, type in zip([counter, *arguments], [counter_type, *types])
        ]
        body = ensure_terminator(parser.parse_region(typed), YieldOp)
        return cls.create(
            operands=operands,
            result_types=types,
            regions=[body],
            properties={"unsignedCmp": UnitAttr()} if unsigned else {},
            attributes=parser.parse_optional_attr_dict(),
        )

    def print(self, printer: Printer) -> None:
        counter = self.induction_variable
        words = (" unsigned " if self.unsigned else " ", " = ", " to ", " step ")
        for word, value in zip(words, (counter, *self.operands[:3])):
            printer.print_string(word)
            printer.print_ssa_value(value)
        if self.results:
            printer.print_string(" iter_args")
            print_assignments(printer, self.iter_args, self.init_args)
        print_result_types(printer, self)
        printer.print_string(" ")
        if not isinstance(counter.type, IndexType):
            with printer.delimited(" : ", " "):
                printer.print_attribute(counter.type)
        printer.print_region(self.body, False, False, print_block_terminators=bool(self.results))
        printer.print_op_attributes(self.attributes)


class IfOp(TritonOp):
    """Without an `else`, `else_region` has no block."""

    name = "scf.if"
    condition = operand_def(I1)
    outputs = var_result_def(ANY)
    then_region = region_def()
    else_region = region_def()
    traits = traits_def(RecursiveMemoryEffect(), RecursivelySpeculatable())

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        condition = parser.parse_operand(i1)
        types = parse_result_types(parser)
        regions = [ensure_terminator(parser.parse_region(), YieldOp), Region()]
        if parser.parse_optional_characters("else"):
            regions[1] = ensure_terminator(parser.parse_region(), YieldOp)
        attributes = parser.parse_optional_attr_dict()
        return cls.create(operands=[condition], result_types=types, regions=regions, attributes=attributes)

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_ssa_value(self.condition)
        print_result_types(printer, self)
        for word, region in (" ", self.then_region), (" else ", self.else_region):
            if region.blocks:
                printer.print_string(word)
                printer.print_region(region, False, False, print_block_terminators=bool(self.results))
        printer.print_op_attributes(self.attributes)


class WhileOp(TritonOp):
    name = "scf.while"
    inits = var_operand_def(ANY)
    outputs = var_result_def(ANY)
    before = region_def()
    after = region_def()
    traits = traits_def(RecursiveMemoryEffect())

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        start = parser.pos
        arguments, uses = parse_assignments(parser)
        parser.parse_characters(":")
        signature = parser.parse_function_type()
        operands = parser.resolve_operands(uses, signature.inputs.data, start)
        before = parser.parse_region([argument.resolve(v.type) for argument, v in zip(arguments, operands)])
        parser.parse_characters("do")
        return cls.create(
            operands=operands,
            result_types=signature.outputs.data,
            regions=[before, parser.parse_region()],
            attributes=parse_keyword_dictionary(parser),
        )

    def print(self, printer: Printer) -> None:
        with scope_of_arguments(printer):
            if self.operands:
                printer.print_string(" ")
                print_assignments(printer, self.before.block.args, self.operands)
            with printer.delimited(" : ", " "):
                printer.print_function_type(self.operand_types, self.result_types)
            printer.print_region(self.before, print_entry_block_args=False)
        printer.print_string(" do ")
        printer.print_region(self.after)
        print_dictionary(printer, self, keyword=True)
