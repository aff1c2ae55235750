"""The `llvm` ops of `tl.assume`, and those that take the address of a shared buffer."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import cast

from xdsl.ir import Attribute, Data, TypeAttribute
from xdsl.irdl import irdl_attr_definition, operand_def, prop_def, result_def, traits_def
from xdsl.parser import AttrParser, Parser
from xdsl.printer import Printer

from tritonlite.dialects.constraints import ANY, COUNTER, I1
from tritonlite.dialects.traits import ORDERED, PURE
from tritonlite.release import Release
from tritonlite.syntax.form import Directive, Parsed, Syntax, print_types
from tritonlite.syntax.op import TritonOp
from tritonlite.syntax.rules import INT32_ARRAY, INT64_ARRAY, ints_of


@irdl_attr_definition
class LLVMPointerType(Data[int], TypeAttribute):
    """Holds its address space."""

    name = "llvm.ptr"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> int:
        if not parser.parse_optional_characters("<"):
            return 0
        space = parser.parse_integer(False, False)
        parser.parse_characters(">")
        return space

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<{self.data}>" if self.data else "")


@irdl_attr_definition
class LLVMStructType(Data[tuple[Attribute, ...]], TypeAttribute):
    name = "llvm.struct"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> tuple[Attribute, ...]:
        def parse_member() -> Attribute:
            if parser.parse_optional_characters("ptr"):
                return LLVMPointerType(LLVMPointerType.parse_parameter(parser))
            return parser.parse_type()

        with parser.in_angle_brackets():
            return tuple(parser.parse_comma_separated_list(parser.Delimiter.PAREN, parse_member))

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<({', '.join(str(member).removeprefix('!llvm.') for member in self.data)})>")


def member_at(container: Attribute, position: Sequence[int]) -> Attribute | None:
    for index in position:
        if not isinstance(container, LLVMStructType) or not 0 <= index < len(container.data):
            return None
        container = container.data[index]
    return container if position else None


def _parse_member(parser: Parser, parsed: Parsed) -> None:
    start, container, position = parser.pos, parser.parse_type(), ints_of(parsed.properties["position"])
    if (member := member_at(container, position)) is None:
        parser.raise_error(f"{container} has no member {list(position)}", start)
    parsed.types.update(container=[container], result=[member])


_NO_BUNDLES = Directive(lambda parser, parsed: None, lambda printer, op, _: None, ("op_bundle_sizes",))
"""Only the generic form says that there are none."""
_MEMBER = Directive(_parse_member, lambda printer, op, _: print_types(printer, op.operands))


class AssumeOp(TritonOp):
    name = "llvm.intr.assume"
    condition = operand_def(I1)
    traits = traits_def(ORDERED, Syntax(" $condition&bundles{} : @condition", bundles=_NO_BUNDLES))

    def after_parsing(self, parser: Parser, start: int) -> None:
        for key in ("op_bundle_sizes", "op_bundle_tags"):
            self.properties.pop(key, None)

    def spelt_properties(self, release: Release) -> Mapping[str, Attribute]:
        return {**self.properties, "op_bundle_sizes": cast(Attribute, INT32_ARRAY.wrap(()))}


class ExtractValueOp(TritonOp):
    name = "llvm.extractvalue"
    container = operand_def(ANY)
    result = result_def(ANY)
    indices = prop_def(INT64_ARRAY, prop_name="position")
    traits = traits_def(PURE, Syntax(" $container[$indices]{} : &member", member=_MEMBER))


class PtrToIntOp(TritonOp):
    name = "llvm.ptrtoint"
    src = operand_def(ANY)
    result = result_def(COUNTER)
    traits = traits_def(PURE, Syntax(" $src{} : @src to @result"))
