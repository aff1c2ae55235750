"""Warp specialization."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Self

from xdsl.ir import Block, Region, SSAValue
from xdsl.irdl import (
    opt_prop_def,
    prop_def,
    region_def,
    traits_def,
    var_operand_def,
    var_region_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import IsolatedFromAbove, IsTerminator, RecursiveMemoryEffect, ReturnLike

from tritonlite.diagnostics import Position
from tritonlite.dialects.constraints import ANY
from tritonlite.dialects.regions import (
    parse_num_warps,
    parse_typed_argument,
    print_dictionary,
    split_properties,
)
from tritonlite.dialects.traits import PURE, UNKNOWN
from tritonlite.release import Release, spelling
from tritonlite.syntax.form import Syntax, parse_keyword_dictionary
from tritonlite.syntax.op import TritonOp
from tritonlite.syntax.printer import scope_of_arguments
from tritonlite.syntax.rules import INT32_ARRAY, ints_of
from tritonlite.syntax.token_parser import TokenParser, require


class WarpYieldOp(TritonOp):
    name = "ttg.warp_yield"
    values = var_operand_def(ANY)
    traits = traits_def(PURE, IsTerminator(), ReturnLike(), Syntax("(? $values?){}(? : @values?)"))


class WarpReturnOp(TritonOp):
    name = "ttg.warp_return"
    traits = traits_def(PURE, IsTerminator(), ReturnLike(), Syntax("{}"))


class WarpSpecializePartitionsOp(TritonOp):
    name = "ttg.warp_specialize.partitions"
    partition_regions = var_region_def()
    traits = traits_def(IsolatedFromAbove(), IsTerminator(), RecursiveMemoryEffect())

    def generic_operands(self, release: Release) -> Sequence[SSAValue]:
        parent = self.parent_op()
        return parent.operands if parent and release.has(spelling.CAPTURES_ON_PARTITIONS) else ()


class WarpSpecializeOp(TritonOp):
    """Each partition runs on its own warps, and takes the captures as its arguments."""

    name = "ttg.warp_specialize"
    explicit_captures = var_operand_def(ANY)
    default_passthrough = var_result_def(ANY)
    partition_num_warps = prop_def(INT32_ARRAY, prop_name="partitionNumWarps")
    warp_group_start_ids = opt_prop_def(INT32_ARRAY, prop_name="warpGroupStartIds")
    requested_registers = opt_prop_def(INT32_ARRAY, prop_name="requestedRegisters")
    actual_registers = opt_prop_def(INT32_ARRAY, prop_name="actualRegisters")
    default_region = region_def()
    partition_op_holder = region_def()
    traits = traits_def(UNKNOWN)

    @property
    def partition_regions(self) -> Sequence[Region]:
        return self.partition_op_holder.ops.first.regions if self.partition_op_holder.ops.first else ()

    def generic_operands(self, release: Release) -> Sequence[SSAValue]:
        return () if release.has(spelling.CAPTURES_ON_PARTITIONS) else self.operands

    def after_parsing(self, parser: Parser, start: int) -> None:
        for holder in (op for region in self.regions[1:] for block in region.blocks for op in block.ops):
            if isinstance(holder, WarpSpecializePartitionsOp) and holder.operands:
                require(parser, spelling.CAPTURES_ON_PARTITIONS, start)
                self.operands, holder.operands = list(holder.operands), ()

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        start = parser.pos
        uses = parser.parse_op_args_list()
        attributes = parse_keyword_dictionary(parser)
        parser.parse_characters("default")
        default = parser.parse_region()
        holder = WarpSpecializePartitionsOp.create()
        if isinstance(parser, TokenParser):
            vars(holder)["position"] = Position(parser.file, parser.pos)
        warps: list[int] = []
        while parser.parse_optional_characters(f"partition{len(warps)}"):
            arguments = parser.parse_comma_separated_list(
                parser.Delimiter.PAREN, lambda: parse_typed_argument(parser)
            )
            warps.append(parse_num_warps(parser))
            holder.add_region(parser.parse_region(arguments))
        parser.parse_characters(":")
        signature = parser.parse_function_type()
        op = cls.make(
            explicit_captures=parser.resolve_operands(uses, signature.inputs.data, start),
            default_passthrough=signature.outputs.data,
            partition_num_warps=warps,
            regions=[default, Region(Block([holder]))],
        )
        op.attributes = attributes
        split_properties(op)
        return op

    def print(self, printer: Printer) -> None:
        printer.print_operands(self.operands)
        print_dictionary(printer, self, "partitionNumWarps", keyword=True)
        printer.print_string("\ndefault ")
        printer.print_region(self.default_region, print_entry_block_args=False)
        for index, (region, warps) in enumerate(
            zip(self.partition_regions, ints_of(self.partition_num_warps))
        ):
            with scope_of_arguments(printer):
                with printer.delimited(f"\npartition{index}(", f") num_warps({warps}) "):
                    printer.print_list(region.blocks[0].args, printer.print_block_argument)
                printer.print_region(region, print_entry_block_args=False)
        printer.print_string(" : ")
        printer.print_function_type(self.operand_types, self.result_types)
