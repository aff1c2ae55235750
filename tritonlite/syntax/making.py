"""From an op's fields by name to its operands, properties and result types."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple, cast

from xdsl.ir import Attribute, Operation, SSAValue

from tritonlite.syntax.fields import Arity, Field, Fields
from tritonlite.syntax.form import Form, Types, Unique
from tritonlite.syntax.rules import PropertyRule


class Infers(Unique):
    """How the type of an op's first result follows, where the text has to spell it.

    Each parameter of the function is filled by its name: an operand's with its type, a property's with its
    attribute, `cause` with the first argument of `make`, and any other with that keyword of `make`.
    """

    def __init__(self, function: Callable[..., Attribute | Sequence[Attribute]]) -> None:
        self.function = function

    @cached_property
    def parameters(self) -> dict[str, bool]:
        """Whether each must be given."""
        found = inspect.signature(self.function).parameters
        return {name: parameter.default is parameter.empty for name, parameter in found.items()}


class Parts(NamedTuple):
    operands: list[SSAValue]
    result_types: list[Attribute]
    properties: dict[str, Attribute]


class Maker:
    """Raises `TypeError` for a field that is missing or unknown, and `ValueError` where no type follows."""

    def __init__(self, kind: type[Operation], fields: Fields, form: Form | None) -> None:
        self._kind = kind.__name__
        self._operands = {field.name: field for field in fields.operands}
        self._fields, self._form, self._infers = fields, form, kind.get_trait(Infers)
        self._known = dict.fromkeys([*fields.by_name, *fields.properties])
        asked = self._infers.parameters if self._infers else {}
        self.keywords = {name: asked[name] for name in asked if name not in self._known and name != "cause"}
        """What can stand in for the type of the first result, and whether each must then be given."""
        self._known |= self.keywords

    def parts(self, cause: Operation | None, given: dict[str, Any]) -> Parts:
        if unknown := given.keys() - self._known:
            raise TypeError(f"{self._kind} has no field '{min(unknown)}'; it has {', '.join(self._known)}")
        fields = self._fields
        values = {
            field.name: self.operand_values(field.name, given.get(field.name)) for field in fields.operands
        }
        types = {name: [value.type for value in group] for name, group in values.items()}
        properties = self._properties(given)
        for result in fields.results:
            if result.name in given:
                types[result.name] = _listed(given[result.name])
        if self._infers and fields.results[0].name not in types:
            types[fields.results[0].name] = self._inferred(self._infers, cause, given, types, properties)
        elif surplus := given.keys() & self.keywords:
            raise TypeError(f"{self._kind} takes '{min(surplus)}' or '{fields.results[0].name}', not both")
        for result in fields.results:
            if result.name not in types:
                types[result.name] = self._implied(result, types)
        return Parts(
            [value for group in values.values() for value in group],
            [type for result in fields.results for type in types[result.name]],
            fields.segments(types) | properties,
        )

    def operand_values(self, name: str, given: Any) -> list[SSAValue]:
        if (field := self._operands.get(name)) is None:
            raise TypeError(f"{self._kind} has no operand '{name}'; it has {', '.join(self._operands)}")
        values = [
            value.results[0] if isinstance(value, Operation) and len(value.results) == 1 else value
            for value in _listed(given)
        ]
        if not values and field.arity is Arity.ONE:
            raise TypeError(f"{self._kind} needs the operand '{field.name}'")
        if len(values) > 1 and field.arity is not Arity.MANY:
            raise TypeError(f"{self._kind} takes one value as '{field.name}', not {len(values)}")
        for value in values:
            if not isinstance(value, SSAValue):
                raise TypeError(
                    f"{self._kind} takes values, or ops with one result, as '{field.name}', "
                    f"not {type(value).__name__}"
                )
        return cast(list[SSAValue], values)

    def property_entry(self, name: str, given: Any) -> tuple[str, Attribute | None]:
        """Its key among the op's properties, and its attribute unless it is to be left out."""
        if name not in self._fields.properties:
            raise TypeError(
                f"{self._kind} has no property '{name}'; it has {', '.join(self._fields.properties)}"
            )
        key, rule = self._fields.properties[name]
        if given is None or isinstance(given, Attribute):
            return key, given
        if not isinstance(rule, PropertyRule):
            raise TypeError(f"{self._kind} takes an xDSL attribute as '{name}'")
        return key, rule.wrap(given)

    def _properties(self, given: dict[str, Any]) -> dict[str, Attribute]:
        entries = (
            self.property_entry(name, given[name]) for name in given if name in self._fields.properties
        )
        properties = {key: value for key, value in entries if value is not None}
        for name, (key, _) in self._fields.properties.items():
            if key not in properties and key in self._fields.required:
                raise TypeError(f"{self._kind} needs the property '{name}'")
        return properties

    def _inferred(
        self,
        infers: Infers,
        cause: Operation | None,
        given: dict[str, Any],
        types: Types,
        properties: dict[str, Attribute],
    ) -> list[Attribute]:
        fields = self._fields
        arguments: dict[str, Any] = {}
        for name, required in infers.parameters.items():
            if name in fields.by_name:
                many = fields.by_name[name].arity is Arity.MANY
                arguments[name] = types[name] if many else next(iter(types[name]), None)
            elif name in fields.properties:
                arguments[name] = properties.get(fields.properties[name][0])
            elif name == "cause" or name in given:
                arguments[name] = given.get(name, cause)
            elif required:
                raise TypeError(f"{self._kind} needs '{name}', or the type of '{fields.results[0].name}'")
        try:
            return _listed(infers.function(**arguments))
        except ValueError as failure:
            raise ValueError(f"{self._kind} finds no result type: {failure}") from None

    def _implied(self, result: Field, types: Types) -> list[Attribute]:
        count = int(result.arity is Arity.ONE)
        implied = self._form.implied_types(result, count, types) if self._form else None
        if implied is None and count:
            raise TypeError(f"{self._kind}.make needs the type of '{result.name}'")
        return implied or []


def _listed(value: Any) -> list[Any]:
    if value is None:
        return []
    return list(value) if hasattr(value, "__iter__") and not isinstance(value, Attribute) else [value]
