"""Functions, the grid, and what a kernel tells the host."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Self, cast

from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, FunctionType, StringAttr
from xdsl.ir import Attribute, BlockArgument, Operation, Region, SSAValue
from xdsl.irdl import (
    operand_def,
    opt_prop_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import CallableOpInterface, IsolatedFromAbove, IsTerminator, ReturnLike, SymbolOpInterface

from tritonlite.dialects.constraints import ANY, BOOL_LIKE, I32, VALUE
from tritonlite.dialects.enums import ProgramDim
from tritonlite.dialects.traits import ORDERED, PURE, UNKNOWN
from tritonlite.release import since
from tritonlite.syntax.form import Syntax, parse_keyword_dictionary
from tritonlite.syntax.names import take_name
from tritonlite.syntax.nesting import defined_values
from tritonlite.syntax.op import Available, TritonOp
from tritonlite.syntax.printer import TtgirPrinter
from tritonlite.syntax.rules import BOOL, INT32_ARRAY, STRING, SYMBOL, AttributeRule, one_of

_SIGNATURE = AttributeRule[FunctionType]("a function type", lambda found: isinstance(found, FunctionType))
_DICTIONARIES = AttributeRule[ArrayAttr[DictionaryAttr]](
    "an array of dictionaries",
    lambda found: (
        isinstance(found, ArrayAttr)
        and all(isinstance(entry, DictionaryAttr) for entry in cast(ArrayAttr[Attribute], found))
    ),
)
VISIBILITIES = ("public", "private", "nested")
_Entries = dict[str, Attribute]


def _parse_parameter(parser: Parser) -> tuple[Parser.Argument | None, Attribute, _Entries]:
    """An argument, or only its type in a declaration or a result."""
    argument = parser.parse_optional_argument()
    type = argument.type if argument else parser.parse_type()
    entries = parser.parse_optional_attr_dict()
    location = parser.parse_optional_location()
    if argument:
        argument.location = location
    return argument, type, entries


def _entries_at(dictionaries: ArrayAttr[DictionaryAttr] | None, index: int) -> Mapping[str, Attribute]:
    return dictionaries.data[index].data if dictionaries and index < len(dictionaries) else {}


class _Callable(CallableOpInterface):
    @classmethod
    def get_callable_region(cls, op: Operation) -> Region:
        return op.regions[0]

    @classmethod
    def get_argument_types(cls, op: Operation) -> tuple[Attribute, ...]:
        return cast(FuncOp, op).function_type.inputs.data

    @classmethod
    def get_result_types(cls, op: Operation) -> tuple[Attribute, ...]:
        return cast(FuncOp, op).function_type.outputs.data


class FuncOp(TritonOp):
    name = "tt.func"
    sym_name = prop_def(STRING)
    function_type = prop_def(_SIGNATURE)
    sym_visibility = opt_prop_def(STRING)
    arg_attrs = opt_prop_def(_DICTIONARIES)
    res_attrs = opt_prop_def(_DICTIONARIES)
    body = region_def()
    traits = traits_def(IsolatedFromAbove(), SymbolOpInterface(), _Callable())

    @property
    def arguments(self) -> Sequence[BlockArgument]:
        return self.body.blocks[0].args if self.body.blocks else ()

    @property
    def is_public(self) -> bool:
        return self.sym_visibility is None or self.sym_visibility.data == "public"

    def argument_attributes(self, index: int) -> Mapping[str, Attribute]:
        return _entries_at(self.arg_attrs, index)

    def clone(self, value_mapper: dict[SSAValue, SSAValue] | None = None, *args: Any, **kwargs: Any) -> Self:
        mapper = {} if value_mapper is None else value_mapper
        clone = super().clone(mapper, *args, **kwargs)
        for op in self.walk():
            for value in defined_values(op):
                take_name(mapper[value], value)
        return clone

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        properties: _Entries = {}
        visibility = next(filter(parser.parse_optional_characters, VISIBILITIES), None)
        if visibility is not None:
            properties["sym_visibility"] = StringAttr(visibility)
        properties["sym_name"] = parser.parse_symbol_name()
        start = parser.pos
        inputs = parser.parse_comma_separated_list(parser.Delimiter.PAREN, lambda: _parse_parameter(parser))
        outputs: list[tuple[Parser.Argument | None, Attribute, _Entries]] | None = []
        if parser.parse_optional_characters("->"):
            outputs = parser.parse_optional_comma_separated_list(
                parser.Delimiter.PAREN, lambda: _parse_parameter(parser)
            )
        if outputs is None:
            outputs = [(None, parser.parse_type(), {})]
        properties["function_type"] = FunctionType.from_lists([p[1] for p in inputs], [p[1] for p in outputs])
        for key, parameters in ("arg_attrs", inputs), ("res_attrs", outputs):
            if any(entries for _, _, entries in parameters):
                properties[key] = ArrayAttr(DictionaryAttr(entries) for _, _, entries in parameters)
        attributes = parse_keyword_dictionary(parser)
        arguments = [argument for argument, _, _ in inputs if argument]
        if arguments and len(arguments) != len(inputs):
            parser.raise_error("either every argument has a name, or none has", start)
        body = parser.parse_optional_region(arguments or None) or Region()
        return cls.create(properties=properties, attributes=attributes, regions=[body])

    def print(self, printer: Printer) -> None:
        printer.print_string(f" {self.sym_visibility.data} " if self.sym_visibility else " ")
        printer.print_symbol_name(self.sym_name)
        with printer.in_parens():
            _print_parameters(printer, self.function_type.inputs.data, self.arg_attrs, self.arguments)
        if outputs := self.function_type.outputs.data:
            with printer.delimited(*((" -> (", ")") if len(outputs) > 1 or self.res_attrs else (" -> ", ""))):
                _print_parameters(printer, outputs, self.res_attrs, ())
        printer.print_op_attributes(self.attributes, print_keyword=True)
        if self.body.blocks:
            printer.print_string(" ")
            printer.print_region(self.body, print_entry_block_args=False, print_empty_block=False)


def _print_parameters(
    printer: Printer,
    types: Sequence[Attribute],
    dictionaries: ArrayAttr[DictionaryAttr] | None,
    arguments: Sequence[BlockArgument],
) -> None:
    for index, type in enumerate([argument.type for argument in arguments] or types):
        printer.print_string(", " if index else "")
        if arguments:
            printer.print_ssa_value(arguments[index])
            printer.print_string(": ")
        printer.print_attribute(type)
        printer.print_op_attributes(_entries_at(dictionaries, index))
        if arguments and isinstance(printer, TtgirPrinter):
            printer.print_location(arguments[index].location)


class ReturnOp(TritonOp):
    name = "tt.return"
    srcs = var_operand_def(ANY)
    traits = traits_def(PURE, IsTerminator(), ReturnLike(), Syntax("{}(? $srcs : @srcs?)"))


class CallOp(TritonOp):
    name = "tt.call"
    arguments = var_operand_def(ANY)
    outputs = var_result_def(ANY)
    callee = prop_def(SYMBOL)
    arg_attrs = opt_prop_def(_DICTIONARIES)
    res_attrs = opt_prop_def(_DICTIONARIES)
    traits = traits_def(UNKNOWN, Syntax(" $callee($arguments){} : @signature"))


class GetProgramIdOp(TritonOp):
    name = "tt.get_program_id"
    result = result_def(I32)
    axis = prop_def(one_of(ProgramDim))
    traits = traits_def(PURE, Syntax(" $axis{} : @result"))


class GetNumProgramsOp(TritonOp):
    name = "tt.get_num_programs"
    result = result_def(I32)
    axis = prop_def(one_of(ProgramDim))
    traits = traits_def(PURE, Syntax(" $axis{} : @result"))


class PrintOp(TritonOp):
    name = "tt.print"
    args = var_operand_def(VALUE)
    prefix = prop_def(STRING)
    hex = prop_def(BOOL)
    is_signed = prop_def(INT32_ARRAY, prop_name="isSigned")
    traits = traits_def(ORDERED, Syntax(" $prefix{}(? : $args : @args?)"))


class AssertOp(TritonOp):
    name = "tt.assert"
    condition = operand_def(BOOL_LIKE)
    message = prop_def(STRING)
    traits = traits_def(ORDERED, Syntax(" $condition, $message{} : @condition"))


class GridDependencyWaitOp(TritonOp):
    name = "tt.grid_dependency_wait"
    traits = traits_def(UNKNOWN, Available(since("3.9")), Syntax("{}"))


class GridDependencyLaunchDependentsOp(TritonOp):
    name = "tt.grid_dependency_launch_dependents"
    traits = traits_def(UNKNOWN, Available(since("3.9")), Syntax("{}"))
