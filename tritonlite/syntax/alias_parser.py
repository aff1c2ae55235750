"""The part of the parser that reads aliases, and the locations that most of them name."""

# pyright: reportPrivateUsage=false, reportIncompatibleMethodOverride=false

from __future__ import annotations

import re
from typing import Any, cast

from xdsl.context import Context
from xdsl.dialects.builtin import UnknownLoc
from xdsl.ir import Attribute
from xdsl.utils.mlir_lexer import MLIRTokenKind

from tritonlite.diagnostics import SourceFile
from tritonlite.release import Release
from tritonlite.syntax import limits, locations
from tritonlite.syntax.lexer import ALIAS_USE, SUFFIX_ID
from tritonlite.syntax.locations import LOCATION_CLASSES, Location
from tritonlite.syntax.source import Alias
from tritonlite.syntax.token_parser import TokenParser
from tritonlite.syntax.unchecked import ABSENT

_ALIAS_DEFINITION = re.compile(rf"[#!]{SUFFIX_ID}\s*=")
_LOCATION_DEFINITION = re.compile(rf"^[ \t]*(#{SUFFIX_ID})\s*=\s*(?=loc\s*\()", re.MULTILINE)
_COMMON_LOCATION = re.compile(
    r'loc\((?:(#\w+)|"([^"\\\n]*)"(?::(\d{1,9}):(\d{1,9})|\((#\w+)\))|callsite\((#\w+) at (#\w+)\))\)',
    re.ASCII,
)
_NESTING_PARTS = re.compile(rf'"(?:[^"\\\n]|\\.)*+"|//.*|->|([(\[{{<])|([)\]}}>])|({ALIAS_USE.pattern})')
_LONGEST_REMEMBERED = 4096
_PLAIN_PLACE = re.compile(r'"([^"\\\n]*)":([0-9]{1,9}):([0-9]{1,9})(?=\)| at )')


class AliasParser(TokenParser):
    def __init__(self, ctx: Context, file: SourceFile, release: Release | None = None) -> None:
        super().__init__(ctx, file, release)
        self._location_starts: dict[str, int] | None = None
        self._location_ends: dict[str, int] = {}
        self._written_locations: dict[str, Location | None] = {}
        self._alias_extents: dict[str, tuple[int, int]] = {}
        """The characters that each alias stands for, and how deep they nest."""
        self._defining: int | None = None

    def parse_optional_location(self) -> Location | None:
        if self.current_token.text != "loc":
            return None
        if match := _COMMON_LOCATION.match(self.text, self.pos):
            location = self._common_location(match)
            self.skip_to(match.end())
            return location
        self._consume_token()
        with self.in_parens():
            return self._parse_location()

    def parse_location_of_op(self) -> Location | None:
        """Ops may share one that recurs. An alias may not, since the printer knows it by identity."""
        if self.current_token.text != "loc":
            return None
        start = self.pos
        end = self.text.find("\n", start, start + _LONGEST_REMEMBERED)
        written = self.text[start:end] if end >= 0 else ""
        if (location := self._written_locations.get(written)) is not None:
            self.skip_to(end)
            return location
        location = self.parse_optional_location()
        if written.endswith(")") and not written.startswith("loc(#") and self._ended_at(end):
            self._written_locations[written] = location
        return location

    def _common_location(self, match: re.Match[str]) -> Location:
        (alias, name, line, column, inner, callee, caller), start = match.groups(), match.start()
        if alias:
            return self.location_alias(alias, start)
        if line:
            return locations.file_location(name, int(line), int(column))
        if inner:
            return locations.named_location(name, self.location_alias(inner, start))
        return locations.call_site(self.location_alias(callee, start), self.location_alias(caller, start))

    def _parse_location(self) -> Location:
        return self.nested(self._parse_location_body)

    def _parse_location_body(self) -> Location:
        start = self.pos
        if plain := _PLAIN_PLACE.match(self.text, start):
            self.skip_to(plain.end())
            return locations.file_location(plain[1], int(plain[2]), int(plain[3]))
        if self.current_token.kind is MLIRTokenKind.HASH_IDENT:
            return self.location_alias(self._consume_token().text, start)
        if self.parse_optional_characters("unknown"):
            return UnknownLoc()
        if self.parse_optional_characters("callsite"):
            with self.in_parens():
                callee = self._parse_location()
                self.parse_characters("at")
                return locations.call_site(callee, self._parse_location())
        if self.parse_optional_characters("fused"):
            metadata: Attribute = ABSENT
            if self.current_token.text == "<":
                with self.in_angle_brackets():
                    metadata = self.parse_attribute()
            parts = self.parse_comma_separated_list(self.Delimiter.SQUARE, self._parse_location)
            return locations.fused_location(parts, metadata)
        if (name := self.parse_optional_str_literal()) is None:
            self.raise_error(f"expected a location, but found {self.found()}")
        if self.parse_optional_characters(":"):
            return self._parse_file_span(name)
        if self.current_token.text != "(":
            return locations.named_location(name)
        with self.in_parens():
            return locations.named_location(name, self._parse_location())

    def _parse_file_span(self, file: str) -> Location:
        line = self.parse_integer(False, False)
        if not self.parse_optional_characters(":"):
            return locations.file_location(file, line, 0, f":{line}")
        column = self.parse_integer(False, False)
        if not self.parse_optional_characters("to"):
            return locations.file_location(file, line, column)
        last_line = "" if self.current_token.text == ":" else self.parse_integer(False, False)
        self.parse_characters(":")
        span = f":{line}:{column} to {last_line}:{self.parse_integer(False, False)}"
        return locations.file_location(file, line, column, span)

    def location_alias(self, name: str, offset: int) -> Location:
        """Triton defines most location aliases after the module that uses them."""
        location: Any = self.attribute_aliases.get(name)
        if location is None:
            location = self.attribute_aliases[name] = self._read_ahead(name, offset)
        if location.__class__ not in LOCATION_CLASSES:
            self.raise_error(f"'{name}' is not a location", offset)
        return location

    def _read_ahead(self, name: str, offset: int) -> Any:
        if self._location_starts is None:
            self._location_starts = {m[1]: m.end() for m in _LOCATION_DEFINITION.finditer(self.text)}
        if (start := self._location_starts.pop(name, None)) is None:
            self.raise_error(f"the location alias '{name}' is not defined, or is defined by itself", offset)
        if match := _COMMON_LOCATION.match(self.text, start):
            self._location_ends[name] = match.end()
            location = self.nested(lambda: self._common_location(match))
            self._bound_expansion(name, start, match.end())
            return location
        token, resume = self.current_token, self._lexer.pos
        self.skip_to(start)
        location = self.nested(self.parse_optional_location)
        self._location_ends[name] = self.pos
        self._bound_expansion(name, start, self.pos)
        self.current_token, self._lexer.pos = token, resume
        return location

    def _parse_extended_type_or_attribute(self, attr_or_dialect_name: str, is_type: bool) -> Any:
        name = ("!" if is_type else "#") + attr_or_dialect_name
        if "." in name or self.current_token.text == "<":
            return super()._parse_extended_type_or_attribute(attr_or_dialect_name, cast(Any, is_type))
        if name not in self.attribute_aliases:
            self.raise_error(f"the alias '{name}' is not defined", self.text.rfind(name, 0, self.pos))
        self.source.used_aliases.add(name)
        return self.attribute_aliases[name]

    def at_alias_definition(self) -> bool:
        return _ALIAS_DEFINITION.match(self.text, self.pos) is not None

    def parse_alias_definition(self, after_module: bool) -> None:
        name, start = self.current_token.text, self.pos
        if (end := self._location_ends.pop(name, None)) is not None and end > start:
            self.skip_to(end)
        else:
            if name in self.attribute_aliases:
                self.raise_error(f"the alias '{name}' is defined twice")
            if "." in name:
                self.raise_error(f"the name of an alias cannot hold a '.', as '{name}' does")
            self._consume_token()
            self.parse_characters("=", " after the name of an alias")
            start = self._defining = self.pos
            self.attribute_aliases[name] = self.parse_type() if name[0] == "!" else self.parse_attribute()
            self._defining = None
            self._bound_expansion(name, start, self.pos)
        self.source.aliases.append(Alias(name, self.attribute_aliases[name], after_module))

    def _bound_expansion(self, name: str, start: int, end: int) -> None:
        """Aliases of aliases could nest, or double in size, past what the text itself shows."""
        size, deepest = end - start, 0
        depth = -self.text.startswith("loc", start)  # `loc(` is not written around a location inside another
        for opens, closes, use in _NESTING_PARTS.findall(self.text, start, end):
            depth += bool(opens) - bool(closes)
            inner_size, inner_depth = self._alias_extents.get(use, (0, 0))
            size, deepest = size + inner_size, max(deepest, depth + inner_depth)
        self._alias_extents[name] = size, deepest
        if size > limits.MAX_ALIAS_EXPANSION + len(self.text) or deepest > limits.MAX_NESTING:
            self.raise_error(f"the alias '{name}' nests too deeply or stands for too much text", start)
