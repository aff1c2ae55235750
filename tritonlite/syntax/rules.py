"""What an op's operands, results and properties may be, and how a property is spelt."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import IntEnum
from functools import cache
from typing import Any, Generic, Self, TypeVar, cast

from xdsl.dialects.builtin import (
    DenseArrayBase,
    IntegerAttr,
    IntegerType,
    StringAttr,
    SymbolRefAttr,
    UnitAttr,
    i1,
    i32,
    i64,
)
from xdsl.ir import Attribute, ParametrizedAttribute
from xdsl.irdl import AttrConstraint
from xdsl.parser import AttrParser, Parser
from xdsl.utils.exceptions import VerifyException

from tritonlite.syntax.locations import quoted

_A = TypeVar("_A", bound=Attribute)
_E = TypeVar("_E", bound=IntEnum)


@dataclass(frozen=True)
class AttributeRule(AttrConstraint[_A], Generic[_A]):
    description: str
    accepts: Callable[[Attribute], bool]

    def verify(self, attr: Attribute, constraint_context: Any) -> None:
        if not self.accepts(attr):
            raise VerifyException(f"expected {self.description}, but found {attr}")

    def mapping_type_vars(self, type_var_mapping: Mapping[Any, Any]) -> Self:
        return self


@dataclass(frozen=True)
class TypeRule(AttributeRule[Attribute]):
    fixed: Attribute | None = None
    """The only type allowed, which the text then need not give."""
    bare: type[ParametrizedAttribute] | None = None
    """The class that a bare `<...>` stands for here."""


def exactly(type: Attribute, description: str | None = None) -> TypeRule:
    return TypeRule(description or str(type), lambda found: found == type, fixed=type)


@dataclass(frozen=True)
class PropertyRule(AttributeRule[_A], Generic[_A]):
    wrap: Callable[[Any], Attribute | None]
    """From a plain Python value."""
    parse: Callable[[Parser], Any]
    spell: Callable[[Any], str]


def _integer_rule(type: IntegerType, description: str) -> PropertyRule[IntegerAttr[IntegerType]]:
    return PropertyRule(
        description,
        lambda found: isinstance(found, IntegerAttr) and cast(IntegerAttr[Any], found).type == type,
        lambda value: _integer(type, int(value)),
        lambda parser: parser.parse_integer(allow_boolean=type == i1),
        lambda attr: str(bool(attr.value.data)).lower() if type == i1 else str(attr.value.data),
    )


def _array_rule(type: IntegerType) -> PropertyRule[DenseArrayBase[IntegerType]]:
    return PropertyRule(
        f"an array<{type}>",
        lambda found: isinstance(found, DenseArrayBase) and cast(DenseArrayBase[Any], found).elt_type == type,
        lambda values: _array(type, tuple(values)),
        lambda parser: parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_integer),
        lambda attr: ", ".join(map(str, attr.get_values())),
    )


@cache
def _integer(type: IntegerType, value: int) -> IntegerAttr[IntegerType]:
    return IntegerAttr(value, type)


@cache
def _array(type: IntegerType, values: tuple[int, ...]) -> DenseArrayBase[IntegerType]:
    return DenseArrayBase.from_list(type, values)


INT32 = _integer_rule(i32, "an i32")
INT64 = _integer_rule(i64, "an i64")
BOOL = _integer_rule(i1, "true or false")
INT32_ARRAY = _array_rule(i32)
INT64_ARRAY = _array_rule(i64)
FLAG = PropertyRule[UnitAttr](
    "a flag with no value",
    lambda found: isinstance(found, UnitAttr),
    lambda value: UnitAttr() if value else None,
    lambda parser: True,
    lambda attr: "",
)
STRING = PropertyRule[StringAttr](
    "a string",
    lambda found: isinstance(found, StringAttr),
    StringAttr,
    lambda parser: parser.parse_str_literal(),
    lambda attr: quoted(attr.data),
)
SYMBOL = PropertyRule[SymbolRefAttr](
    "a symbol",
    lambda found: isinstance(found, SymbolRefAttr),
    SymbolRefAttr,
    lambda parser: parser.parse_symbol_name(),
    str,
)
ANYTHING = AttributeRule[Attribute]("an attribute", lambda found: True)


def parse_keyword(parser: AttrParser, choices: type[_E]) -> _E:
    start = parser.pos
    try:
        return _choice_named(parser.parse_optional_identifier_or_str_literal() or "", choices)
    except ValueError as failure:
        parser.raise_error(str(failure), start)


def _choice_named(word: str, choices: type[_E]) -> _E:
    by_spelling = {keyword_of(choice): choice for choice in choices}
    if word not in by_spelling:
        raise ValueError(f"expected one of {', '.join(by_spelling)}")
    return by_spelling[word]


def keyword_of(choice: IntEnum) -> str:
    return choice.name.lower()


@cache
def one_of(
    choices: type[IntEnum], stored: PropertyRule[Any] = INT32
) -> PropertyRule[IntegerAttr[IntegerType]]:
    """A keyword in the op's own form, and a number in a dictionary or the generic form."""
    numbers = {int(choice) for choice in choices}
    return PropertyRule(
        f"one of {', '.join(f'{int(choice)} ({keyword_of(choice)})' for choice in choices)}",
        lambda found: stored.accepts(found) and cast(IntegerAttr[Any], found).value.data in numbers,
        lambda value: stored.wrap(_choice_named(value, choices) if isinstance(value, str) else value),
        lambda parser: parse_keyword(parser, choices),
        lambda attr: keyword_of(choices(attr.value.data)),
    )


def int_of(attr: Attribute | None, default: int = 0) -> int:
    return default if attr is None else cast(IntegerAttr[Any], attr).value.data


def ints_of(attr: Attribute | None) -> tuple[int, ...]:
    return () if attr is None else tuple(cast(DenseArrayBase[IntegerType], attr).get_values())


def is_set(attr: Attribute | None) -> bool:
    """Whether a flag is present, or a boolean is true."""
    return isinstance(attr, UnitAttr) or bool(int_of(attr))
