"""An op's operands, results and properties by name, read once from its IRDL definition."""

# pyright: reportPrivateUsage=false

from __future__ import annotations

from collections.abc import Sequence
from enum import Enum, auto
from functools import cache
from typing import Any, NamedTuple, cast

from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.irdl import IRDLOperation, OptionalDef, VariadicDef

from tritonlite.syntax.rules import INT32_ARRAY, AttributeRule, TypeRule, ints_of

OPERAND_SEGMENTS = "operandSegmentSizes"
RESULT_SEGMENTS = "resultSegmentSizes"


class Arity(Enum):
    ONE = auto()
    OPTIONAL = auto()
    MANY = auto()


class Field(NamedTuple):
    name: str
    arity: Arity
    rule: TypeRule


def _field(name: str, definition: Any) -> Field:
    variadic = isinstance(definition, VariadicDef)
    arity = Arity.OPTIONAL if isinstance(definition, OptionalDef) else Arity.MANY if variadic else Arity.ONE
    rule = cast(Any, definition).constr
    while not isinstance(rule, TypeRule):  # IRDL wraps it in constraints on the number of values
        if (rule := getattr(rule, "constr", None) or getattr(rule, "constraint", None)) is None:
            raise TypeError(f"'{name}' needs a rule of tritonlite.dialects.constraints, such as ANY or I32")
    return Field(name, arity, rule)


_segment_sizes = cache(ints_of)


class Fields:
    def __init__(self, kind: type[IRDLOperation]) -> None:
        definition = kind.get_irdl_definition()
        self.op_name = kind.name
        self.operands = [_field(*entry) for entry in definition.operands]
        self.results = [_field(*entry) for entry in definition.results]
        self.by_name = {found.name: found for found in self.operands + self.results}
        self.segmented = {key for key in (OPERAND_SEGMENTS, RESULT_SEGMENTS) if key in definition.properties}
        self.property_rules = {
            key: cast(AttributeRule[Any], entry.constr)
            for key, entry in definition.properties.items()
            if key not in self.segmented
        }
        for key, rule in self.property_rules.items():
            if not isinstance(cast(object, rule), AttributeRule):
                raise TypeError(f"'{key}' needs a rule of tritonlite.syntax.rules, such as INT32")
        self.required = [
            key for key in self.property_rules if not isinstance(definition.properties[key], OptionalDef)
        ]
        self.properties = {
            name: (key, self.property_rules[key]) for name, (key, _) in definition.accessor_names.items()
        }
        self._single = all(found.arity is Arity.ONE for found in self.by_name.values())
        self.fixed_counts = (len(self.operands), len(self.results)) if self._single else None

    def split(self, op: Operation) -> dict[str, Sequence[SSAValue]]:
        """The values of each operand and result field."""
        operands, results = op._operands, op.results
        if self._single:
            return {name: (value,) for name, value in zip(self.by_name, (*operands, *results))}
        groups: dict[str, Sequence[SSAValue]] = {}
        for fields, values, key in (
            (self.operands, operands, OPERAND_SEGMENTS),
            (self.results, results, RESULT_SEGMENTS),
        ):
            listed, first = tuple(values), 0
            for found, size in zip(fields, self.sizes(op, fields, len(listed), key)):
                groups[found.name] = listed[first : first + size]
                first += size
        return groups

    def sizes(self, op: Operation, fields: list[Field], count: int, key: str) -> Sequence[int]:
        if key in self.segmented:
            return _segment_sizes(op.properties.get(key))
        return [1 if found.arity is Arity.ONE else count - len(fields) + 1 for found in fields]

    def segments(self, groups: dict[str, list[Any]]) -> dict[str, Attribute]:
        """The properties that say where each field's values start."""
        return {
            key: cast(Attribute, INT32_ARRAY.wrap(len(groups.get(found.name, ())) for found in fields))
            for key, fields in ((OPERAND_SEGMENTS, self.operands), (RESULT_SEGMENTS, self.results))
            if key in self.segmented
        }

    @staticmethod
    def distribute(fields: list[Field], types: Sequence[Attribute]) -> dict[str, list[Attribute]] | None:
        """Deals types out to fields, by position where that decides it and else by what each accepts."""
        flexible = sum(found.arity is not Arity.ONE for found in fields)
        spare, first = len(types) - (len(fields) - flexible), 0
        groups: dict[str, list[Attribute]] = {}
        for found in fields:
            size = 1
            if found.arity is not Arity.ONE:
                most = min(spare, 1) if found.arity is Arity.OPTIONAL else spare
                size = 0
                while size < most and (flexible == 1 or found.rule.accepts(types[first + size])):
                    size += 1
                spare -= size
            groups[found.name] = list(types[first : first + size])
            first += size
        return groups if spare == 0 else None
