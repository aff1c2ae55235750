"""What Triton's warp specialization makes on its way. These ops are only in the logs between its passes."""

from __future__ import annotations

from typing import Self, cast

from xdsl.dialects.builtin import ArrayAttr
from xdsl.ir import Attribute, Operation, ParametrizedAttribute, Region, TypeAttribute
from xdsl.irdl import (
    AttrSizedOperandSegments,
    irdl_attr_definition,
    operand_def,
    opt_operand_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
    var_region_def,
    var_result_def,
)
from xdsl.parser import AttrParser, Parser
from xdsl.printer import Printer
from xdsl.traits import IsTerminator

from tritonlite.dialects.attributes import KeywordsAttr
from tritonlite.dialects.constraints import ANY, DESCRIPTOR, I1, I32, INT_TENSOR, MEMDESC, TOKEN
from tritonlite.dialects.directives import CACHE_HINTS
from tritonlite.dialects.regions import parse_num_warps, parse_result_types, print_dictionary
from tritonlite.dialects.traits import PURE, UNKNOWN, Effects
from tritonlite.dialects.tt.memory import CachedOp
from tritonlite.dialects.types import element_of, shape_of
from tritonlite.release import since
from tritonlite.syntax.form import (
    Directive,
    Parsed,
    Syntax,
    Values,
    parse_keyword_dictionary,
    parse_types,
    print_types,
    printing_release,
)
from tritonlite.syntax.op import Available, TritonOp
from tritonlite.syntax.rules import ANYTHING, INT32, INT32_ARRAY, TypeRule, ints_of


@irdl_attr_definition
class ArefType(ParametrizedAttribute, TypeAttribute):
    """Rings of buffers, which one partition fills and another reads."""

    name = "nvws.aref"
    buffers: ArrayAttr[Attribute]

    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> list[Attribute]:
        with parser.in_angle_brackets():
            return [ArrayAttr(parser.parse_comma_separated_list(parser.Delimiter.SQUARE, parser.parse_type))]

    def print_parameters(self, printer: Printer) -> None:
        with printer.delimited("<[", "]>"):
            printer.print_list(self.buffers.data, printer.print_attribute)


@irdl_attr_definition
class ChannelType(ParametrizedAttribute, TypeAttribute):
    """Only as the element of a tensor, which has one for each slot of a ring."""

    name = "nvws.token"


@irdl_attr_definition
class AsyncOpAttr(KeywordsAttr):
    name = "nvws.async_op"
    CHOICES = ("none", "tma_load", "tc5mma", "tmem_copy", "cp_async", "wgmma", "clc")


AREF = TypeRule("an aref", lambda type: isinstance(type, ArefType), bare=ArefType)
CHANNELS = TypeRule(
    "a tensor of nvws tokens",
    lambda type: bool(shape_of(type)) and element_of(type) == ChannelType(),
)


def _parse_created(parser: Parser, parsed: Parsed) -> None:
    aref = ArefType.new(ArefType.parse_parameters(parser))
    parsed.types.update(result=[aref], buffers=list(aref.buffers))


def _print_created(printer: Printer, op: Operation, values: Values) -> None:
    cast(ArefType, op.result_types[0]).print_parameters(printer)


def _parse_entered(parser: Parser, parsed: Parsed) -> None:
    *parsed.types["buffers"], token = parse_types(parser)
    parsed.types["token"] = [token]


def _parse_async_ops(parser: Parser, parsed: Parsed) -> None:
    parsed.properties["async_ops"] = parser.parse_attribute()


_ENTERED = Directive(_parse_entered, lambda printer, op, _: print_types(printer, op.results))
_ASYNC_OPS = Directive(
    _parse_async_ops,
    lambda printer, op, _: printer.print_attribute(op.properties["async_ops"]),
    ("async_ops",),
)


class ArefCreateOp(TritonOp):
    name = "nvws.aref.create"
    buffers = var_operand_def(MEMDESC)
    result = result_def(AREF)
    traits = traits_def(
        UNKNOWN, Syntax(" $buffers{} : &aref", aref=Directive(_parse_created, _print_created))
    )


class _ArefEnterOp(TritonOp):
    aref = operand_def(AREF)
    stage = opt_operand_def(I32)
    phase = opt_operand_def(I32)
    buffers = var_result_def(MEMDESC)
    token = result_def(TOKEN)
    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    traits = traits_def(
        UNKNOWN, Syntax(" $aref(?[$stage, $phase]?){} : @~aref -> &entered", entered=_ENTERED)
    )


class ArefPutEnterOp(_ArefEnterOp):
    name = "nvws.aref.put.enter"


class ArefGetEnterOp(_ArefEnterOp):
    name = "nvws.aref.get.enter"


class _ArefExitOp(TritonOp):
    aref = operand_def(AREF)
    token = operand_def(TOKEN)
    stage = opt_operand_def(I32)
    async_ops = prop_def(ANYTHING)
    traits = traits_def(UNKNOWN, Syntax(" $aref(?[$stage]?), $token &ops{} : @~aref, @token", ops=_ASYNC_OPS))


class ArefPutExitOp(_ArefExitOp):
    name = "nvws.aref.put.exit"


class ArefGetExitOp(_ArefExitOp):
    name = "nvws.aref.get.exit"


class ArefBufferOp(TritonOp):
    name = "nvws.aref.buffer"
    aref = operand_def(AREF)
    token = operand_def(TOKEN)
    stage = opt_operand_def(I32)
    buffers = var_result_def(MEMDESC)
    traits = traits_def(UNKNOWN, Syntax(" $aref(?[$stage]?), $token{} : @~aref, @token -> @buffers"))


class DescriptorLoadToSharedOp(CachedOp):
    name = "nvws.descriptor_load"
    desc = operand_def(DESCRIPTOR)
    indices = var_operand_def(I32)
    dst = operand_def(MEMDESC)
    tx_count = prop_def(INT32, prop_name="txCount")
    traits = traits_def(
        Effects(reads="desc", writes="dst"),
        Syntax(" $desc[$indices] $tx_count $dst&hints{} : @operands", hints=CACHE_HINTS),
    )


class DescriptorGatherToSharedOp(TritonOp):
    name = "nvws.descriptor_gather"
    desc = operand_def(DESCRIPTOR)
    x_offsets = operand_def(INT_TENSOR)
    y_offset = operand_def(I32)
    dst = operand_def(MEMDESC)
    tx_count = prop_def(INT32, prop_name="txCount")
    traits = traits_def(
        Effects(reads="desc", writes="dst"),
        Syntax(" $desc[$x_offsets, $y_offset] $tx_count $dst{} : @operands"),
    )


class TryCancelToSharedOp(TritonOp):
    name = "nvws.clc_try_cancel"
    dst = operand_def(MEMDESC)
    traits = traits_def(UNKNOWN, Available(since("3.9")), Syntax(" $dst{} : @dst"))


class CreateChannelsOp(TritonOp):
    name = "nvws.create_token"
    result = result_def(CHANNELS)
    num_buffers = prop_def(INT32, prop_name="numBuffers")
    load_type = prop_def(INT32, prop_name="loadType")
    traits = traits_def(UNKNOWN, Syntax("{} : @result"))


class _ChannelWaitOp(TritonOp):
    channels = operand_def(CHANNELS)
    slot = operand_def(I32)
    phase = operand_def(I1)
    traits = traits_def(UNKNOWN, Syntax(" $channels, $slot, $phase{} : @operands"))


class ProducerAcquireOp(_ChannelWaitOp):
    name = "nvws.producer_acquire"


class ConsumerWaitOp(_ChannelWaitOp):
    name = "nvws.consumer_wait"


class _ChannelSignalOp(TritonOp):
    channels = operand_def(CHANNELS)
    slot = operand_def(I32)
    traits = traits_def(UNKNOWN, Syntax(" $channels, $slot{} : @operands"))


class ProducerCommitOp(_ChannelSignalOp):
    name = "nvws.producer_commit"


class ConsumerReleaseOp(_ChannelSignalOp):
    name = "nvws.consumer_release"


class WarpGroupYieldOp(TritonOp):
    name = "nvws.warp_group.yield"
    values = var_operand_def(ANY)
    traits = traits_def(PURE, IsTerminator(), Syntax("(? $values?){}(? : @values?)"))


class WarpGroupReturnOp(TritonOp):
    name = "nvws.warp_group.return"
    traits = traits_def(PURE, IsTerminator(), Syntax("{}"))


class WarpGroupOp(TritonOp):
    """`ttg.warp_specialize` before its partitions are isolated. The first one gives the results."""

    name = "nvws.warp_group"
    outputs = var_result_def(ANY)
    num_warps = prop_def(INT32_ARRAY, prop_name="numWarps")
    partition_regions = var_region_def()
    traits = traits_def(UNKNOWN)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        attributes, warps, regions = parse_keyword_dictionary(parser), list[int](), list[Region]()
        while parser.parse_optional_characters(f"partition{len(warps)}"):
            warps.append(parse_num_warps(parser))
            regions.append(parser.parse_region())
        outputs = parse_result_types(parser)
        if not outputs and regions and (block := regions[0].last_block) and block.last_op:
            outputs = list(block.last_op.operand_types)
        op = cls.make(outputs=outputs, num_warps=warps, regions=regions)
        op.attributes = attributes
        return op

    def print(self, printer: Printer) -> None:
        print_dictionary(printer, self, "numWarps", keyword=True)
        for index, (region, warps) in enumerate(zip(self.regions, ints_of(self.num_warps))):
            printer.print_string(f"\npartition{index} num_warps({warps}) ")
            printer.print_region(region)
        # Earlier releases leave the types out, and then cannot read the op back.
        if self.results and printing_release(printer) in since("3.9"):
            with printer.delimited(" -> (", ")") if len(self.results) > 1 else printer.delimited(" -> ", ""):
                printer.print_list(self.result_types, printer.print_attribute)
