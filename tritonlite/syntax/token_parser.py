"""The base of the parser: tokens, nesting, shapes, and the releases that the text fits."""

# pyright: reportPrivateUsage=false, reportIncompatibleMethodOverride=false

from __future__ import annotations

import math
import re
from collections.abc import Callable
from operator import attrgetter
from typing import Any, TypeVar

from xdsl.context import Context
from xdsl.dialects.builtin import DYNAMIC_INDEX
from xdsl.ir import Attribute
from xdsl.parser import AttrParser, Parser
from xdsl.utils.lexer import Input

from tritonlite.diagnostics import Diagnostic, Position, Severity, SourceFile, TritonliteError, emit
from tritonlite.release import ALL_RELEASES, Capability, Release, describe
from tritonlite.syntax import limits
from tritonlite.syntax.lexer import Lexer, Token
from tritonlite.syntax.source import Source

_T = TypeVar("_T")
_PLAIN_SHAPE = re.compile(r"(?:[1-9][0-9]{0,4}x){1,2}(?=[a-z!])")
"""Too small to pass a limit."""


class TokenParser(Parser):
    """It is its own `ParserState`, which saves a step at every token."""

    def __init__(self, ctx: Context, file: SourceFile, release: Release | None = None) -> None:
        super().__init__(ctx, "", file.name)
        self.file = file
        self.text = file.text
        self._lexer = Lexer(Input(file.text, file.name))
        self._parser_state: Any = self
        self.dialect_stack = ["builtin"]
        self.current_token: Token = self._lexer.lex()
        self.attribute_aliases = {}
        self.source = Source(frozenset({release}) if release else ALL_RELEASES)
        self._given_release = release
        self._narrowed_by: Capability | None = None
        self._misfits: set[Capability] = set()
        self._depth = 0

    lexer = property(attrgetter("_lexer"))  # pyright: ignore[reportAssignmentType]
    _current_token = property(attrgetter("current_token"))  # pyright: ignore[reportAssignmentType]

    @property
    def pos(self) -> int:
        return self.current_token.start

    def skip_to(self, offset: int) -> None:
        self._lexer.pos = offset
        self.current_token = self._lexer.lex()

    def _consume_token(self, expected_kind: object = None) -> Any:
        consumed, self.current_token = self.current_token, self._lexer.lex()
        return consumed

    def _parse_optional_token(self, expected_kind: object) -> Any:
        return self._consume_token() if self.current_token.kind is expected_kind else None

    def parse_optional_characters(self, text: str) -> str | None:
        if self.current_token.text != text:
            return None
        self.current_token = self._lexer.lex()
        return text

    def parse_characters(self, text: str, context_msg: str = "") -> str:
        if self.parse_optional_characters(text) is None:
            self.raise_error(f"expected '{text}'{context_msg}, but found {self.found()}")
        return text

    parse_optional_punctuation = parse_optional_characters  # pyright: ignore[reportAssignmentType]
    parse_punctuation = parse_characters  # pyright: ignore[reportAssignmentType]

    def found(self) -> str:
        return f"'{self.current_token.text[:40]}'" if self.current_token.text else "the end of the text"

    def nested(self, parse: Callable[[], _T]) -> _T:
        if self._depth >= limits.MAX_NESTING:
            self.raise_error(f"types and attributes may nest at most {limits.MAX_NESTING} deep")
        self._depth += 1
        try:
            return parse()
        finally:
            self._depth -= 1

    def _ended_at(self, offset: int) -> bool:
        return self.pos >= offset and not self.text[offset : self.pos].strip()

    # Releases

    def require(self, spelling: Capability, offset: int) -> None:
        """Narrows the releases that the text fits to those with `spelling`."""
        if remaining := self.source.candidates & spelling.releases:
            if remaining != self.source.candidates:
                self.source.candidates, self._narrowed_by = remaining, spelling
            return
        belongs = f"{spelling.what} belongs to Triton {describe(spelling.releases)}"
        if self._given_release:
            fix = "give the release that printed this file, and use --to-release to respell it"
            raise TritonliteError.at(self.file, offset, f"{belongs}, not to {self._given_release}", fix)
        if spelling not in self._misfits and self._narrowed_by:
            self._misfits.add(spelling)
            fitted = describe(self.source.candidates)
            earlier = f"with {self._narrowed_by.what} the text before it fits {fitted}"
            message = f"no one release reads this file: {belongs}, but {earlier}"
            emit(Diagnostic(Severity.WARNING, message, Position(self.file, offset)))

    def note_spacing(self, habit: Capability) -> None:
        """Two spaces before this token say how to print it again, but nothing of what the text fits."""
        if self.text[self.pos - 2 : self.pos] == "  ":
            self.source.habits.add(habit)


def require(parser: AttrParser, spelling: Capability, offset: int | None = None) -> None:
    """Notes a spelling that only some releases have. xDSL's own parser takes them all."""
    if isinstance(parser, TokenParser):
        parser.require(spelling, parser.pos if offset is None else offset)


def parse_extents(parser: AttrParser) -> list[int]:
    """`128x64`."""
    start = parser.pos
    shape = parser.parse_dimension_list()
    if DYNAMIC_INDEX in shape:
        parser.raise_error("shapes in TTGIR are static, and cannot hold '?'", start)
    if len(shape) > limits.MAX_RANK:
        parser.raise_error(f"a shape may have at most {limits.MAX_RANK} dimensions", start)
    if math.prod(size or 1 for size in shape) > limits.MAX_ELEMENTS:
        parser.raise_error(
            f"a shape may have at most 2^{limits.MAX_ELEMENTS.bit_length() - 1} elements", start
        )
    return shape


def parse_static_shape(parser: AttrParser) -> tuple[list[int], Attribute]:
    """`128x64xf16`."""
    if isinstance(parser, TokenParser) and (plain := _PLAIN_SHAPE.match(parser.text, parser.pos)):
        parser.skip_to(plain.end())
        return [*map(int, plain[0].split("x")[:-1])], parser.parse_type()
    if shape := parse_extents(parser):
        parser.parse_shape_delimiter()
    return shape, parser.parse_type()
