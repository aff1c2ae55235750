"""xDSL's lexer, with one regular expression in front of it for the common tokens."""

from __future__ import annotations

import re
from typing import Any

from xdsl.utils.exceptions import ParseError
from xdsl.utils.lexer import Input, Span
from xdsl.utils.mlir_lexer import MLIRLexer, MLIRToken, MLIRTokenKind, StringLiteral

from tritonlite.syntax.limits import MAX_NUMBER_LENGTH

SUFFIX_ID = r"(?:[0-9]+|[A-Za-z_$.-][A-Za-z0-9_$.-]*)"
ALIAS_USE = re.compile(rf"[#!]{SUFFIX_ID}")
_STRING = re.compile(r'"(?:[^"\\\n\v\f]++|\\["nt\\]|\\[0-9A-Fa-f]{2})*+"')
_TOKEN = re.compile(
    r"(?:\s+|//[^\n]*)*+(?:"
    r"(->|[:,=>(\[<+?})\]*|-]|\{(?!-\#))"
    rf"|(%{SUFFIX_ID})"
    r"|([A-Za-z_][A-Za-z0-9_$.]*)"
    rf"|(\#(?!-\}}){SUFFIX_ID})"
    rf"|(!{SUFFIX_ID})"
    r"|([0-9]+\.[0-9]*(?:[eE][+-]?[0-9]+)?)"
    r"|(0x[0-9a-fA-F]+|[0-9]+)"
    rf"|({_STRING.pattern})"
    r"|())",
    re.ASCII,
)
_KINDS = (
    MLIRTokenKind.PERCENT_IDENT,
    MLIRTokenKind.BARE_IDENT,
    MLIRTokenKind.HASH_IDENT,
    MLIRTokenKind.EXCLAMATION_IDENT,
    MLIRTokenKind.FLOAT_LIT,
    MLIRTokenKind.INTEGER_LIT,
    MLIRTokenKind.STRING_LIT,
)
_PUNCTUATION_GROUP, _NUMBER_GROUPS, _STRING_GROUP, _OTHER_GROUP = 1, (6, 7), 8, 9
_PUNCTUATION = {kind.value: kind for kind in MLIRTokenKind if isinstance(kind.value, str)}


class Token:
    """Stands in for xDSL's token, and builds a span only when asked."""

    __slots__ = ("_input", "kind", "start", "text")

    def __init__(self, kind: MLIRTokenKind, text: str, start: int, source: Input[str]) -> None:
        self.kind = kind
        self.text = text
        self.start = start
        self._input = source

    @property
    def span(self) -> Span[str]:
        return Span(self.start, self.start + len(self.text), self._input)


class Lexer(MLIRLexer):
    def lex(self) -> Any:
        source = self.input
        match: Any = _TOKEN.match(source.content, self.pos)
        group: int = match.lastindex
        start, self.pos = match.span(group)
        text: str = match[group]
        if group == _PUNCTUATION_GROUP:
            return Token(_PUNCTUATION[text], text, start, source)
        if group == _OTHER_GROUP or (group == _STRING_GROUP and "\\" in text):
            self.pos = start
            rare = super().lex()
            kind = MLIRTokenKind.STRING_LIT if _is_escaped_text(rare) else rare.kind
            return Token(kind, rare.text, rare.span.start, source)
        token = Token(_KINDS[group - 2], text, start, source)
        if group in _NUMBER_GROUPS and len(text) > MAX_NUMBER_LENGTH:
            raise ParseError(token.span, f"a number may have at most {MAX_NUMBER_LENGTH} digits")
        return token

    def _lex_prefixed_ident(self, start_pos: int) -> MLIRToken:
        """xDSL's own message holds a placeholder that it never fills."""
        try:
            return super()._lex_prefixed_ident(start_pos)
        except ParseError as failure:
            raise ParseError(failure.span, f"expected a name after '{self.input.at(start_pos)}'") from None

    def _lex_string_literal(self, start_pos: int) -> MLIRToken:
        """xDSL's own pattern takes exponential time to refuse a string."""
        if not _STRING.match(self.input.content, start_pos):
            message = "this string does not end on its line, or holds a bad escape"
            raise ParseError(Span(start_pos, start_pos + 1, self.input), message)
        return super()._lex_string_literal(start_pos)


def _is_escaped_text(token: MLIRToken) -> bool:
    """Triton escapes the bytes of non-ASCII text, which xDSL would take for binary data."""
    if token.kind is not MLIRTokenKind.BYTES_LIT:
        return False
    try:
        StringLiteral.from_span(token.span).bytes_contents.decode()
    except UnicodeDecodeError:
        return False
    return True
