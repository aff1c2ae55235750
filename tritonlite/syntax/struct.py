"""`key = value` lists, as encodings spell their parameters."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any, NoReturn, cast

from xdsl.ir import Attribute
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from tritonlite.release import Capability
from tritonlite.syntax.token_parser import TokenParser, require

_MAX_LIST_DEPTH = 2
_MAX_VALUE = (1 << 32) - 1
_REQUIRED: Any = object()
_PLAIN_ENTRY = re.compile(r"([A-Za-z]+) = (?:\[((?:[0-9]{1,9}, )*[0-9]{1,9})\]|([0-9]{1,9})(?=[,}>]))")


class Struct:
    """Parsed entries. Each is taken once by its type; `finish` refuses any that are left."""

    def __init__(self, parser: AttrParser, delimiter: AttrParser.Delimiter) -> None:
        self._parser = parser
        self._start = parser.pos
        self._entries: dict[str, tuple[Any, int]] = {}
        parser.parse_comma_separated_list(delimiter, self._parse_entry)

    def _parse_entry(self) -> None:
        parser, start = self._parser, self._parser.pos
        if isinstance(parser, TokenParser) and (plain := _PLAIN_ENTRY.match(parser.text, start)):
            key, numbers, number = plain.groups()
            if key not in self._entries:
                self._entries[key] = (int(number) if number else (*map(int, numbers.split(",")),), start)
                parser.skip_to(plain.end())
                return
        key = parser.parse_identifier()
        if key in self._entries:
            parser.raise_error(f"'{key}' is given twice", start)
        parser.parse_characters("=")
        self._entries[key] = (self._parse_value(0), start)

    def _parse_value(self, depth: int) -> Any:
        parser, start = self._parser, self._parser.pos
        first = parser.lexer.input.at(start) or ""
        if first == "[" and depth < _MAX_LIST_DEPTH:
            return tuple(
                parser.parse_comma_separated_list(
                    parser.Delimiter.SQUARE, lambda: self._parse_value(depth + 1)
                )
            )
        if first == "#":
            return parser.parse_attribute()
        if first.isalpha():
            word = parser.parse_identifier()
            return {"true": True, "false": False}.get(word, word)
        value = parser.parse_integer(allow_boolean=False)
        if not 0 <= value <= _MAX_VALUE:
            parser.raise_error("expected an integer from 0 to 2^32 - 1", start)
        if parser.parse_optional_characters(":"):
            parser.parse_type()
        return value

    def __contains__(self, key: str) -> bool:
        return key in self._entries

    def refuse(self, message: str) -> NoReturn:
        self._parser.raise_error(message, self._start)

    def spelt(self, key: str, spelling: Capability) -> bool:
        """Whether `key` is there, which then narrows the releases to those with `spelling`."""
        if key in self._entries:
            require(self._parser, spelling, self._entries[key][1])
        return key in self._entries

    def _take(self, key: str, default: Any, kind: type, depth: int, description: str) -> Any:
        if key not in self._entries:
            return self.refuse(f"'{key}' is missing") if default is _REQUIRED else default
        value, start = self._entries.pop(key)
        if not _is_list_of(value, kind, depth):
            self._parser.raise_error(f"'{key}' must be {description}", start)
        return value

    def integer(self, key: str, default: int = _REQUIRED) -> int:
        return self._take(key, default, int, 0, "an integer")

    def boolean(self, key: str, default: bool = _REQUIRED) -> bool:
        return self._take(key, default, bool, 0, "true or false")

    def word(self, key: str, *choices: str) -> str:
        """The first choice is the default."""
        word = self._take(key, choices[0], str, 0, " or ".join(choices))
        return word if word in choices else self.refuse(f"'{key}' must be {' or '.join(choices)}")

    def attribute(self, key: str) -> Attribute:
        return self._take(key, _REQUIRED, Attribute, 0, "an encoding")

    def integers(self, key: str, default: tuple[int, ...] = _REQUIRED) -> tuple[int, ...]:
        return self._take(key, default, int, 1, "a list of integers")

    def bases(self, key: str, default: tuple[()] = _REQUIRED) -> tuple[tuple[int, ...], ...]:
        return self._take(key, default, int, 2, "a list of lists of integers")

    def finish(self) -> None:
        for key, (_, start) in self._entries.items():
            self._parser.raise_error(f"unexpected key '{key}'", start)


def _is_list_of(value: Any, kind: type, depth: int) -> bool:
    if depth == 0:
        return isinstance(value, kind) and (kind is bool or not isinstance(value, bool))
    return isinstance(value, tuple) and all(
        _is_list_of(v, kind, depth - 1) for v in cast(tuple[Any, ...], value)
    )


def print_struct(printer: Printer, entries: Mapping[str, object]) -> None:
    """Leaves out the entries whose value is None."""
    separator = ""
    for key, value in entries.items():
        if value is not None:
            printer.print_string(f"{separator}{key} = ")
            if isinstance(value, Attribute):
                printer.print_attribute(value)
            else:
                printer.print_string(_value_text(value))
            separator = ", "


def _value_text(value: object) -> str:
    if isinstance(value, tuple):
        return f"[{', '.join(map(_value_text, cast(tuple[object, ...], value)))}]"
    return str(value).lower() if isinstance(value, bool) else str(value)
