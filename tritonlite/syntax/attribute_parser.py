"""The part of the parser that reads types and attributes, memoised by their text."""

# pyright: reportPrivateUsage=false, reportIncompatibleMethodOverride=false

from __future__ import annotations

import re
from typing import Any, cast

from xdsl.context import Context
from xdsl.dialects.builtin import (
    AnyFloat,
    FloatAttr,
    IndexType,
    IntegerAttr,
    IntegerType,
    TensorType,
    f64,
    i1,
    i64,
)
from xdsl.ir import Attribute, TypeAttribute
from xdsl.utils.mlir_lexer import MLIRTokenKind

from tritonlite.diagnostics import Position, SourceFile
from tritonlite.release import Release
from tritonlite.syntax import limits
from tritonlite.syntax.alias_parser import AliasParser
from tritonlite.syntax.constants import SplatAttr, float_from_bits, rounded_float
from tritonlite.syntax.token_parser import parse_static_shape
from tritonlite.syntax.unchecked import ABSENT, tensor


def _balanced(depth: int) -> str:
    inner = f"|{_balanced(depth - 1)}" if depth else ""
    return rf"<(?:[^<>\n/]++{inner})*+>"


_TYPE_TEXT = re.compile(rf"!?[\w.]++(?:{_balanced(5)}|(?!\s*<))", re.ASCII)
_DICTIONARY_TEXT = re.compile(r'\{(?:[^{}"\n/]++|"[^"\\\n]*+")*+\}')
_NUMBERS = (MLIRTokenKind.INTEGER_LIT, MLIRTokenKind.FLOAT_LIT)
AMD_DIALECTS = ("amdg.", "amdgpu.", "rocdl.")
AMD_MESSAGE = "this is IR for an AMD GPU; tritonlite reads IR for NVIDIA targets only"


class AttributeParser(AliasParser):
    def __init__(self, ctx: Context, file: SourceFile, release: Release | None = None) -> None:
        super().__init__(ctx, file, release)
        self._types: dict[str, TypeAttribute] = {}
        self._dictionaries: dict[str, dict[str, Attribute]] = {}

    # Types

    def parse_optional_type(self) -> TypeAttribute | None:
        start = self.current_token.start
        match = _TYPE_TEXT.match(self.text, start)
        if match and (known := self._types.get(match[0])) is not None:
            self.skip_to(match.end())
            return known
        parsed = self.nested(self._parse_new_type)
        if not 0 < getattr(parsed, "bitwidth", 1) <= limits.MAX_INTEGER_BITS:
            self.raise_error(f"an integer type has 1 to {limits.MAX_INTEGER_BITS} bits", start)
        if parsed is not None:
            self.source.type_positions.setdefault(id(parsed), (Position(self.file, start), parsed))
        if match and parsed is not None and self._ended_at(match.end()):
            self._types[match[0]] = parsed
        return parsed

    def _parse_new_type(self) -> TypeAttribute | None:
        if not self.parse_optional_characters("tensor"):
            return super().parse_optional_type()
        self.parse_characters("<", " after 'tensor'")
        shape, element = parse_static_shape(self)
        encoding = self.parse_attribute() if self.parse_optional_characters(",") else ABSENT
        self.parse_characters(">", " at the end of a tensor type")
        return tensor(shape, element, encoding)

    def parse_type(self) -> TypeAttribute:
        if (parsed := self.parse_optional_type()) is None:
            self.raise_error(f"expected a type, but found {self.found()}")
        return parsed

    def _parse_dialect_type_or_attribute_body(self, attr_name: str, is_type: bool, *rest: Any) -> Attribute:
        start = max(0, self.text.rfind(attr_name, 0, self.pos) - 1)
        if attr_name.startswith((*AMD_DIALECTS, "ttg.amd_")):
            self.raise_error(AMD_MESSAGE, start)
        find = self.ctx.get_optional_type if is_type else self.ctx.get_optional_attr
        if "." in attr_name and find(attr_name) is None:
            self.raise_error(f"unknown {'type' if is_type else 'attribute'} '{attr_name}'", start)
        parsed = cast(Attribute, super()._parse_dialect_type_or_attribute_body(attr_name, is_type, *rest))
        if hasattr(parsed, "alias_stem") and start != self._defining:
            self.source.inline.add(parsed)
        return parsed

    # Attributes

    def parse_optional_attribute(self) -> Attribute | None:
        return self.nested(super().parse_optional_attribute)

    def parse_optional_attr_dict(self) -> dict[str, Attribute]:
        if self.current_token.text != "{":
            return {}
        match = _DICTIONARY_TEXT.match(self.text, self.pos)
        if match and (known := self._dictionaries.get(match[0])) is not None:
            self.skip_to(match.end())
            return dict(known)
        parsed = super().parse_optional_attr_dict()
        if match and self._ended_at(match.end()):
            self._dictionaries[match[0]] = dict(parsed)
        return parsed

    def _parse_optional_literal(self) -> str | None:
        sign = self.parse_optional_characters("-") or ""
        if self.current_token.kind in _NUMBERS or (not sign and self.current_token.text in ("true", "false")):
            return sign + self._consume_token().text
        if sign:
            self.raise_error(f"expected a number after '-', but found {self.found()}")
        return None

    def _typed_number(self, literal: str, type: Attribute, start: int) -> IntegerAttr[Any] | FloatAttr[Any]:
        if isinstance(type, IntegerType | IndexType):
            if "." in literal or (literal in ("true", "false") and type != i1):
                self.raise_error(f"{literal} is not a value of the integer type {type}", start)
            value = (
                int(literal == "true") if literal.isalpha() else int(literal, 16 if "x" in literal else 10)
            )
            bits = type.bitwidth if isinstance(type, IntegerType) else 64
            if not -(1 << bits - 1) <= value < 1 << bits:
                self.raise_error(f"{literal} does not fit in {type}", start)
            return IntegerAttr(value, cast(IntegerType, type))
        if not isinstance(type, AnyFloat):
            self.raise_error(f"a number cannot have the type {type}", start)
        if "x" in literal:
            if literal[0] == "-" or int(literal, 16).bit_length() > type.bitwidth:
                self.raise_error(f"{literal} is not a bit pattern of {type}", start)
            return float_from_bits(int(literal, 16), type)
        if "." not in literal:
            self.raise_error(f"{literal} is not a value of {type}; a float needs a decimal point", start)
        return rounded_float(float(literal), type)

    def parse_optional_builtin_int_or_float_attr(self) -> IntegerAttr[Any] | FloatAttr[Any] | None:
        start = self.pos
        if (literal := self._parse_optional_literal()) is None:
            return None
        if literal.isalpha():
            return self._typed_number(literal, i1, start)
        default = f64 if "." in literal else i64
        type = self.parse_type() if self.parse_optional_characters(":") else default
        return self._typed_number(literal, type, start)

    def _parse_builtin_dense_attr(self) -> Attribute:
        opening = self.pos
        self.parse_characters("<", " after 'dense'")
        start = self.pos
        literal = self._parse_optional_literal()
        if literal is None:
            return self._parse_listed_elements(opening)
        self.parse_characters(">", " after the value of a splat")
        self.parse_characters(":", " before the type of a constant")
        type = self.parse_type()
        if not isinstance(type, TensorType):
            self.raise_error(f"a dense constant needs a tensor type, not {type}", start)
        shaped = cast("TensorType[Attribute]", type)
        return SplatAttr(self._typed_number(literal, shaped.element_type, start), shaped)

    def _parse_listed_elements(self, opening: int) -> Attribute:
        """xDSL expands a one-element hex string, and reads the hex spelling of a float as a number."""
        blob = self.parse_optional_str_literal()
        if blob is not None and self.parse_optional_characters(">") and self.parse_optional_characters(":"):
            shaped = cast(TensorType[Any], self.parse_type())
            if re.fullmatch(r"0x(?:[0-9a-fA-F]{2})+", blob) and isinstance(cast(object, shaped), TensorType):
                raw = bytes.fromhex(blob[2:])
                if len(raw) == getattr(shaped.element_type, "compile_time_size", 0):
                    bits = hex(int.from_bytes(raw, "little"))
                    return SplatAttr(self._typed_number(bits, shaped.element_type, opening), shaped)
        self.skip_to(opening)
        listed = super()._parse_builtin_dense_attr()
        element = listed.get_element_type()
        literals = re.findall(
            r"-?[\w.]+(?:(?<=[eE])[+-]\d+)?", self.text[opening : self.text.index(">", opening)]
        )
        if blob is None and isinstance(element, AnyFloat) and any("x" in literal for literal in literals):
            values = [self._typed_number(literal, element, opening).value.data for literal in literals]
            return listed.from_list(cast(Any, listed.type), values)
        return listed
