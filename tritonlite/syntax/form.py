"""Assembly forms: one template per spelling of an op, which both parses and prints it.

    Syntax(" $src(? token $token?){} : @src -> @result")

Text stands for itself, spaces included. `$name` is an operand or a property, and `@name` the type of an
operand or a result (`@~name` prints it as a bare `<...>`; `@operands` is all of them; `@signature` is
`(operands) -> results`). `{}` is the attribute dictionary, `(? ... ?)` is optional, and `&name` is a
`Directive` given as a keyword. Any other keyword says how a type that the text omits follows from the rest.

xDSL's own formats cannot infer types with a function, and cost five times as much to define.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, cast

from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.parser import Parser, UnresolvedOperand
from xdsl.printer import Printer
from xdsl.traits import OpTrait

from tritonlite.release import ALL_RELEASES, Release, newest
from tritonlite.syntax.fields import OPERAND_SEGMENTS, RESULT_SEGMENTS, Arity, Field, Fields
from tritonlite.syntax.rules import PropertyRule

Types = dict[str, list[Attribute]]
Values = Mapping[str, Sequence[SSAValue]]
Inference = str | Callable[[Types], Attribute]

_PIECE = re.compile(r"(\(\?|\?\)|\{\}|[$&]\w+|@~?\w+)")
_WORD = re.compile(r"->|\w+|\S")


class Parsed:
    def __init__(self) -> None:
        self.uses: dict[str, list[UnresolvedOperand]] = {}
        self.types: Types = {}
        self.properties: dict[str, Attribute] = {}
        self.attributes: dict[str, Attribute] = {}


@dataclass(frozen=True)
class Directive:
    """A part of a form. `present` and `try_parse` let it decide an optional group."""

    parse: Callable[[Parser, Parsed], object]
    print: Callable[[Printer, Operation, Values], object]
    spells: tuple[str, ...] = ()
    """The properties that it prints, and so the dictionary leaves out."""
    present: Callable[[Operation, Values], bool] | None = None
    try_parse: Callable[[Parser, Parsed], bool] | None = None


class Unique(OpTrait):
    """A trait that equals only itself, so that an op can have several of its class."""

    def __eq__(self, other: object) -> bool:
        return self is other

    def __hash__(self) -> int:
        return id(self)


class Syntax(Unique):
    def __init__(
        self,
        template: str,
        releases: frozenset[Release] = ALL_RELEASES,
        *,
        exclusive: bool = False,
        **named: Inference | Directive,
    ) -> None:
        """`releases` print this spelling. If it is `exclusive`, no other release reads it."""
        self.exclusive = exclusive
        self.template = template
        self.releases = releases
        self.directives = {name: value for name, value in named.items() if isinstance(value, Directive)}
        self.inferred = {name: value for name, value in named.items() if not isinstance(value, Directive)}


def printing_release(printer: Printer) -> Release:
    return getattr(printer, "release", None) or newest(ALL_RELEASES)


def parse_uses(parser: Parser) -> list[UnresolvedOperand]:
    uses = parser.parse_optional_undelimited_comma_separated_list(
        parser.parse_optional_unresolved_operand, parser.parse_unresolved_operand
    )
    return uses or []


def parse_types(parser: Parser) -> list[Attribute]:
    return parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_type)


def print_types(printer: Printer, values: Sequence[SSAValue]) -> None:
    printer.print_list([value.type for value in values], printer.print_attribute)


def parse_keyword_dictionary(parser: Parser) -> dict[str, Attribute]:
    return parser.parse_optional_attr_dict() if parser.parse_optional_characters("attributes") else {}


def parse_typed_values(parser: Parser) -> Sequence[SSAValue]:
    """`%a, %b : type, type`."""
    start, uses = parser.pos, parse_uses(parser)
    parser.parse_characters(":")
    return parser.resolve_operands(uses, parse_types(parser), start)


def print_typed_values(printer: Printer, values: Sequence[SSAValue]) -> None:
    printer.print_list(values, printer.print_ssa_value)
    printer.print_string(" : ")
    print_types(printer, values)


def _literal(text: str) -> Directive:
    words = _WORD.findall(text)

    def parse(parser: Parser, parsed: Parsed) -> None:
        for word in words:
            parser.parse_characters(word)

    def try_parse(parser: Parser, parsed: Parsed) -> bool:
        if parser.parse_optional_characters(words[0]) is None:
            return False
        for word in words[1:]:
            parser.parse_characters(word)
        return True

    return Directive(
        parse, lambda printer, op, values: printer.print_string(text), try_parse=try_parse if words else None
    )


def _operand(operand: Field) -> Directive:
    name = operand.name

    def try_parse(parser: Parser, parsed: Parsed) -> bool:
        if operand.arity is Arity.MANY:
            parsed.uses[name] = parse_uses(parser)
        elif use := parser.parse_optional_unresolved_operand():
            parsed.uses[name] = [use]
        return bool(parsed.uses.get(name))

    def parse(parser: Parser, parsed: Parsed) -> None:
        if not try_parse(parser, parsed) and operand.arity is Arity.ONE:
            parser.raise_error(f"expected a value as the operand '{name}'")

    def print(printer: Printer, op: Operation, values: Values) -> None:
        if len(group := values[name]) == 1:
            printer.print_ssa_value(group[0])
        else:
            printer.print_list(group, printer.print_ssa_value)

    return Directive(parse, print, present=lambda op, values: bool(values[name]), try_parse=try_parse)


def _property(key: str, rule: PropertyRule[Any]) -> Directive:
    def parse(parser: Parser, parsed: Parsed) -> None:
        parsed.properties[key] = cast(Attribute, rule.wrap(rule.parse(parser)))

    return Directive(
        parse,
        lambda printer, op, values: printer.print_string(rule.spell(op.properties[key])),
        spells=(key,),
        present=lambda op, values: key in op.properties,
    )


def _type(typed: Field, bare: bool) -> Directive:
    name, kind = typed.name, typed.rule.bare

    def parse_one(parser: Parser) -> Attribute:
        if kind is not None and parser.lexer.input.at(parser.pos) == "<":
            return kind.new(kind.parse_parameters(parser))
        return parser.parse_type()

    def parse(parser: Parser, parsed: Parsed) -> None:
        types = parsed.types[name] = [parse_one(parser)]
        wanted = len(parsed.uses[name]) if name in parsed.uses else None
        while typed.arity is Arity.MANY and len(types) != wanted and parser.parse_optional_characters(","):
            types.append(parse_one(parser))

    def print(printer: Printer, op: Operation, values: Values) -> None:
        group = values[name]
        if bare:
            cast(Any, group[0].type).print_parameters(printer)
        elif len(group) == 1:
            printer.print_attribute(group[0].type)
        else:
            print_types(printer, group)

    return Directive(parse, print, present=lambda op, values: bool(values[name]))


def _operand_types(fields: Fields, with_results: bool) -> Directive:
    def parse(parser: Parser, parsed: Parsed) -> None:
        start = parser.pos
        if with_results:
            signature = parser.parse_function_type()
            inputs = list(signature.inputs.data)
            groups = fields.distribute(fields.results, signature.outputs.data)
            if groups is None:
                parser.raise_error(f"'{fields.op_name}' cannot have these result types", start)
            parsed.types.update(groups)
        else:
            inputs = parse_types(parser)
        if len(inputs) != (count := sum(map(len, parsed.uses.values()))):
            parser.raise_error(f"there are {count} operands but {len(inputs)} types for them", start)
        for operand in fields.operands:
            size = len(parsed.uses.get(operand.name, ()))
            parsed.types[operand.name], inputs = inputs[:size], inputs[size:]

    def print(printer: Printer, op: Operation, values: Values) -> None:
        if with_results:
            printer.print_function_type(op.operand_types, op.result_types)
        else:
            print_types(printer, op.operands)

    return Directive(parse, print)


def _optional(parts: list[Directive], space: Directive | None) -> Directive:
    present = next(part.present for part in parts if part.present)
    first = cast(Callable[[Parser, Parsed], bool], parts[0].try_parse)
    printed = [space, *parts] if space else parts

    def parse(parser: Parser, parsed: Parsed) -> None:
        if first(parser, parsed):
            for part in parts[1:]:
                part.parse(parser, parsed)

    def print(printer: Printer, op: Operation, values: Values) -> None:
        if present(op, values):
            for part in printed:
                part.print(printer, op, values)

    return Directive(parse, print, spells=tuple(key for part in parts for key in part.spells))


class Form:
    """A `Syntax`, compiled against the fields of one op."""

    def __init__(self, syntax: Syntax, fields: Fields) -> None:
        self.releases = syntax.releases
        self.exclusive = syntax.exclusive
        self._syntax = syntax
        self._fields = fields
        stack: list[list[Directive]] = [[]]
        for piece in filter(None, _PIECE.split(syntax.template)):
            if piece == "(?":
                stack.append([])
            elif piece == "?)":
                parts = stack.pop()
                space = None if parts[0].try_parse else parts.pop(0)
                stack[-1].append(_optional(parts, space))
            else:
                stack[-1].append(self._compile(piece))
        self._parts = stack[0]
        self._spelt = {OPERAND_SEGMENTS, RESULT_SEGMENTS}
        self._spelt.update(key for part in self._parts for key in part.spells)

    def _compile(self, piece: str) -> Directive:
        fields, name = self._fields, piece.lstrip("$&@~")
        if piece == "{}":
            return Directive(self._parse_dictionary, self._print_dictionary)
        if piece[0] == "&":
            return self._syntax.directives[name]
        if piece[0] == "$" and name in fields.properties:
            key, rule = fields.properties[name]
            return _property(key, cast(PropertyRule[Any], rule))
        if piece[0] == "$":
            return _operand(fields.by_name[name])
        if piece in ("@operands", "@signature"):
            return _operand_types(fields, with_results=piece == "@signature")
        return _type(fields.by_name[name], bare=piece[1] == "~") if piece[0] == "@" else _literal(piece)

    def _parse_dictionary(self, parser: Parser, parsed: Parsed) -> None:
        for key, value in parser.parse_optional_attr_dict().items():
            if key in self._fields.property_rules:
                parsed.properties[key] = value
            elif key not in self._spelt:
                parsed.attributes[key] = value

    def _print_dictionary(self, printer: Printer, op: Operation, values: Values) -> None:
        if not op.properties and not op.attributes:
            return
        properties = cast(Any, op).spelt_properties(printing_release(printer))
        entries = {key: value for key, value in properties.items() if key not in self._spelt} | op.attributes
        if entries:
            printer.print_string(" ")
            printer.print_attr_dict(entries)

    def parse(self, parser: Parser) -> Parsed:
        parsed = Parsed()
        for part in self._parts:
            part.parse(parser, parsed)
        return parsed

    def print(self, printer: Printer, op: Operation) -> None:
        values = self._fields.split(op)
        for part in self._parts:
            part.print(printer, op, values)

    def implied_types(self, typed: Field, count: int, types: Types) -> list[Attribute] | None:
        """The types that `count` values of a field must have, where the text leaves them out."""
        rule = self._syntax.inferred.get(typed.name)
        if rule is None:
            return None if typed.rule.fixed is None else [typed.rule.fixed] * count
        if isinstance(rule, str):
            return types[rule] if typed.arity is Arity.MANY else types[rule] * count
        return [rule(types)] * count if count else []
