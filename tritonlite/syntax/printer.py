"""Prints IR as Triton does, under the names, aliases and locations that it was read with."""

# pyright: reportPrivateUsage=false

from __future__ import annotations

import re
from collections.abc import Generator, Hashable, Iterable, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from io import StringIO
from typing import Any, cast

from xdsl.dialects.builtin import (
    UNKNOWN_LOC,
    AnyFloat,
    FloatAttr,
    IntegerAttr,
    ModuleOp,
    UnitAttr,
    UnregisteredOp,
    i1,
)
from xdsl.ir import Attribute, Block, BlockArgument, Operation, Region, SSAValue
from xdsl.printer import Printer
from xdsl.traits import IsTerminator

from tritonlite.syntax.aliases import AliasTable
from tritonlite.syntax.constants import float_text, number_text
from tritonlite.syntax.locations import LOCATION_CLASSES, location_body, quoted
from tritonlite.syntax.names import Namer
from tritonlite.syntax.op import TritonOp, identity_key, schema_of
from tritonlite.syntax.source import Source, source_of
from tritonlite.syntax.verbatim import is_verbatim, print_verbatim

_BARE_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_$.]*")


class TtgirPrinter(Printer):
    def __init__(
        self, source: Source, *, generic: bool = False, debuginfo: bool = False, aliases: bool = True
    ) -> None:
        super().__init__(StringIO(), print_generic_format=generic)
        self.release = source.release
        self.habits = {habit for habit in source.habits if habit.releases & source.candidates}
        self.aliases = AliasTable(source if aliases else Source(), invent=aliases)
        self._every_location = debuginfo
        self._parts: list[str] = []
        self._namer = Namer()
        self._texts: dict[int, tuple[str, Attribute]] = {}
        self._earlier: dict[Hashable, tuple[list[str], list[str]]] = {}

    def module_text(self, op: Operation) -> str:
        self._namer.enter_function(op)
        self.print_op(op)
        body = "".join(self._parts)
        before, after = self.aliases.definitions(self.spelt_out)
        return "\n".join([*before, body, *after, ""])

    def print_string(self, text: str, *, indent: int | None = None) -> None:
        self._parts.append(text.replace("\n", "\n" + "  " * self._indent) if "\n" in text else text)

    def _print_new_line(self, indent: int | None = None, print_message: bool = True) -> None:
        self._parts.append("\n" + "  " * self._indent)

    # Attributes

    def text_of(self, attribute: Attribute) -> str:
        known = self._texts.get(id(attribute))
        if known is None:
            text = self.aliases.name_for(attribute) or self.spelt_out(attribute)
            known = self._texts[id(attribute)] = (text, attribute)  # holding it keeps its id unique
        return known[0]

    def spelt_out(self, attribute: Attribute) -> str:
        """The text of `attribute` itself, though what it holds may be aliases."""
        if attribute.__class__ in LOCATION_CLASSES:
            return f"loc({location_body(attribute, self._inner_location, self.text_of)})"
        if isinstance(attribute, FloatAttr | IntegerAttr):
            number = cast(IntegerAttr[Any], attribute)
            return number_text(number) + ("" if number.type == i1 else f" : {self.text_of(number.type)}")
        outer, self._parts = self._parts, []
        super().print_attribute(attribute)
        text, self._parts = "".join(self._parts), outer
        return text

    def _inner_location(self, location: Attribute) -> str:
        alias = self.aliases.by_identity.get(id(location))
        return alias or location_body(location, self._inner_location, self.text_of)

    def print_attribute(self, attribute: Attribute) -> None:
        self._parts.append(self.text_of(attribute))

    def print_location(self, location: Attribute) -> None:
        if location is not UNKNOWN_LOC or self._every_location:
            self._parts.append(f" loc({self._inner_location(location)})")

    def print_float(self, value: float, type: AnyFloat) -> None:
        self._parts.append(float_text(value, type))

    def print_string_literal(self, string: str) -> None:
        self._parts.append(quoted(string))

    def print_attr_dict(self, attr_dict: Mapping[str, Attribute]) -> None:
        entries: list[str] = []
        for key in sorted(attr_dict):
            value = attr_dict[key]
            name = key if _BARE_NAME.fullmatch(key) else quoted(key)
            entries.append(name if value.__class__ is UnitAttr else f"{name} = {self.text_of(value)}")
        self._parts.append("{" + ", ".join(entries) + "}")

    # Values and ops

    def print_ssa_value(self, value: SSAValue) -> str:
        name = self._namer.names.get(value) or self._namer.name(value)
        self._parts.append(name)
        return name[1:]

    def print_block_argument(self, arg: BlockArgument, print_type: bool = True) -> None:
        self.print_ssa_value(arg)
        if print_type:
            self._parts.append(": " + self.text_of(arg.type))
            self.print_location(arg.location)

    def print_op(self, op: Operation) -> None:
        if op.results:
            self._parts.append(self._namer.define_results(op.results) + " = ")
        if not (op.regions or self.print_generic_format) and _prints_by_template(op.__class__):
            self._print_like_earlier(op)
        else:
            self._print_in_full(op)
        self.print_location(op.location)

    def _print_like_earlier(self, op: Operation) -> None:
        """Most ops differ from an earlier one only in the names of their operands."""
        key = identity_key(op), op.location is UNKNOWN_LOC, *op.attributes, *map(id, op.attributes.values())
        names = [self._namer.name(operand) for operand in op._operands]
        if (earlier := self._earlier.get(key)) is not None:
            renamed = dict(zip(earlier[0], names))
            self._parts += map(renamed.get, earlier[1], earlier[1])
            return
        start = len(self._parts)
        self._parts.append(op.name)
        op.print(self)
        if len(set(names)) == len(names):
            self._earlier[key] = names, self._parts[start:]

    def _print_in_full(self, op: Operation) -> None:
        # An op prints the arguments of its regions, so their scope starts here.
        mark = self._namer.open_scope()
        if op.regions and isinstance(op.parent_op(), ModuleOp):
            self._namer.enter_function(op)
        if is_verbatim(op):
            print_verbatim(self, op)
        elif self.print_generic_format or not _has_custom_form(op):
            self._print_generic(op)
        elif isinstance(op, ModuleOp):
            self._print_module(op)
        else:
            self._parts.append(op.name)
            op.print(self)
        if op.regions:
            self._namer.close_scope(mark)

    def _print_module(self, module: ModuleOp) -> None:
        self._parts.append("module")
        if module.sym_name is not None:
            self._parts.append(" ")
            self.print_symbol_name(module.sym_name)
        self.print_op_attributes(module.attributes, reserved_attr_names=("sym_name",), print_keyword=True)
        self._parts.append(" ")
        self.print_region(module.body, print_empty_block=False)

    def _print_generic(self, op: Operation) -> None:
        name, attributes = op.name, op.attributes
        operands: Sequence[SSAValue] = op.operands
        properties = op.properties
        if isinstance(op, UnregisteredOp):
            name = op.op_name.data
            attributes = {key: value for key, value in attributes.items() if key != "op_name__"}
        elif isinstance(op, TritonOp):
            operands = op.generic_operands(self.release)
            properties = schema_of(op.__class__).generic_properties(op, self.release)
        self._parts.append(quoted(name))
        self.print_operands(operands)
        if op.successors:
            with self.in_square_brackets():
                self.print_list(op.successors, self.print_block_name)
        self._print_op_properties(properties)
        self.print_regions(op.regions)
        self.print_op_attributes(attributes)
        self._parts.append(" : ")
        self.print_function_type([operand.type for operand in operands], op.result_types)

    # Regions

    def print_region(
        self,
        region: Region,
        print_entry_block_args: bool = True,
        print_empty_block: bool = True,
        print_block_terminators: bool = True,
    ) -> None:
        mark = self._namer.open_scope()
        self._blocks.update((block, f"bb{index}") for index, block in enumerate(region.blocks))
        self._parts.append("{")
        for index, block in enumerate(region.blocks):
            if index or (print_entry_block_args and block.args) or (print_empty_block and block.is_empty):
                self._print_label(block, is_entry=not index)
            self._print_ops(block.ops, None if print_block_terminators else block.last_op)
        self._print_new_line()
        self._parts.append("}")
        self._namer.close_scope(mark)

    def _print_ops(self, ops: Iterable[Operation], elided: Operation | None) -> None:
        self._indent += 1
        new_line = "\n" + "  " * self._indent
        for op in ops:
            if op is not elided or op.attributes or not op.has_trait(IsTerminator):
                self._parts.append(new_line)
                self.print_op(op)
        self._indent -= 1

    def _print_label(self, block: Block, is_entry: bool) -> None:
        self._print_new_line()
        self.print_block_name(block)
        if block.args:
            with self.in_parens():
                self.print_list(block.args, self.print_block_argument)
        self._parts.append(":")
        if is_entry:
            return
        sources = [self._blocks.get(cast(Block, use.operation.parent), "bb0") for use in block.uses]
        listed = ", ".join(f"^{name}" for name in sorted(sources, key=lambda name: int(name[2:])))
        label = {0: "no predecessors", 1: "pred: "}.get(len(sources), f"{len(sources)} preds: ")
        self._parts.append(f"  // {label}{listed}")


@contextmanager
def scope_of_arguments(printer: Printer) -> Generator[None]:
    """Ends the names of a region's arguments with the region, where its op has several that take some."""
    namer = printer._namer if isinstance(printer, TtgirPrinter) else Namer()
    mark = namer.open_scope()
    yield
    namer.close_scope(mark)


@cache
def _prints_by_template(kind: type[Operation]) -> bool:
    return issubclass(kind, TritonOp) and kind.print is TritonOp.print and bool(schema_of(kind).forms)


def _has_custom_form(op: Operation) -> bool:
    if isinstance(op, TritonOp):
        return schema_of(op.__class__).has_custom_form
    return op.__class__.print is not Operation.print


def module_text(
    op: Operation, *, generic: bool = False, debuginfo: bool = False, aliases: bool = True
) -> str:
    return TtgirPrinter(source_of(op), generic=generic, debuginfo=debuginfo, aliases=aliases).module_text(op)


def attribute_text(attribute: Attribute, source: Source) -> str:
    """A type or attribute for a message, under the aliases of the user's file."""
    printer = TtgirPrinter(source)
    printer.aliases = AliasTable(source, invent=False)
    return printer.text_of(attribute)
