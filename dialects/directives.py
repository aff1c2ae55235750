"""The pieces of assembly that several ops share and that a template cannot express."""

from __future__ import annotations

from enum import IntEnum
from typing import cast

from xdsl.ir import Attribute, Operation
from xdsl.parser import Parser
from xdsl.printer import Printer

from tritonlite.dialects.attributes import KeywordsAttr
from tritonlite.dialects.enums import CacheModifier, EvictionPolicy
from tritonlite.dialects.types import ASYNC_TOKEN
from tritonlite.release import Capability, spelling
from tritonlite.syntax.form import Directive, Parsed, Values
from tritonlite.syntax.rules import INT32, int_of, keyword_of, parse_keyword
from tritonlite.syntax.token_parser import TokenParser, require


def keyword_list(**entries: tuple[str, type[IntEnum]]) -> Directive:
    """` keyword = choice`, any of them in any order. Each keyword has a property and its choices."""

    def parse(parser: Parser, parsed: Parsed) -> None:
        while word := next(filter(parser.parse_optional_characters, entries), None):
            require(parser, spelling.CACHE_KEYWORDS)
            parser.parse_characters("=")
            key, choices = entries[word]
            parsed.properties[key] = cast(Attribute, INT32.wrap(parse_keyword(parser, choices)))

    def print(printer: Printer, op: Operation, values: Values) -> None:
        for word, (key, choices) in entries.items():
            # Leaving the default out keeps text that gave it in the dictionary portable.
            default = next(iter(choices))
            if (choice := choices(int_of(op.properties.get(key), default))) != default:
                printer.print_string(f" {word} = {keyword_of(choice)}")

    return Directive(parse, print, spells=tuple(key for key, _ in entries.values()))


CACHE_KEYWORDS = {"cacheModifier": ("cache", CacheModifier), "evictionPolicy": ("evict", EvictionPolicy)}
CACHE_HINTS = keyword_list(**CACHE_KEYWORDS)


def dependency(operand: str) -> Directive:
    """`[]` or `[%token]` after a memdesc: the op then has a token as a result."""

    def parse(parser: Parser, parsed: Parsed) -> None:
        if parser.parse_optional_characters("["):
            parsed.types["token"] = [ASYNC_TOKEN]
            if use := parser.parse_optional_unresolved_operand():
                parsed.uses[operand] = [use]
            parser.parse_characters("]")

    def print(printer: Printer, op: Operation, values: Values) -> None:
        if values["token"]:
            with printer.in_square_brackets():
                printer.print_list(values[operand], printer.print_ssa_value)

    return Directive(parse, print)


def indexed_list(values_field: str, indices_field: str, introducer: str = ",") -> Directive:
    """`, %barrier[%pred]`, repeated."""

    def parse(parser: Parser, parsed: Parsed) -> None:
        while parser.parse_optional_characters(introducer):
            parsed.uses.setdefault(values_field, []).append(parser.parse_unresolved_operand())
            with parser.in_square_brackets():
                parsed.uses.setdefault(indices_field, []).append(parser.parse_unresolved_operand())

    def print(printer: Printer, op: Operation, values: Values) -> None:
        for value, index in zip(values[values_field], values[indices_field]):
            printer.print_string(", " if introducer == "," else f" {introducer} ")
            printer.print_ssa_value(value)
            with printer.in_square_brackets():
                printer.print_ssa_value(index)

    return Directive(parse, print)


def flags(word: str, key: str, kind: type[KeywordsAttr]) -> Directive:
    """` fastmath<fast>`."""

    def parse(parser: Parser, parsed: Parsed) -> None:
        if parser.parse_optional_characters(word):
            parsed.properties[key] = kind(kind.parse_parameter(parser))

    def print(printer: Printer, op: Operation, values: Values) -> None:
        given = op.properties.get(key)
        if isinstance(given, kind) and given.data != ("none",):
            printer.print_string(f" {word}")
            given.print_parameter(printer)

    return Directive(parse, print, spells=(key,))


def stray_space(spelt_by: Capability) -> Directive:
    """Older releases print the space before an operand list even when the list is empty."""

    def parse(parser: Parser, parsed: Parsed) -> None:
        if isinstance(parser, TokenParser) and not any(parsed.uses.values()):
            parser.note_spacing(spelt_by)

    def print(printer: Printer, op: Operation, values: Values) -> None:
        if not op.operands and spelt_by in getattr(printer, "habits", ()):
            printer.print_string(" ")

    return Directive(parse, print)
