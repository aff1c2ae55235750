"""From an op's fields by name to its operands, properties and result types."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, cast

from xdsl.ir import Attribute, Operation, SSAValue

from tritonlite.syntax.fields import Arity, Fields
from tritonlite.syntax.form import Form, Types, Unique
from tritonlite.syntax.rules import PropertyRule


class Infers(Unique):
    """How the type of an op's first result follows, where the text has to spell it.

    Each parameter of the function is filled by its name: an operand's with its type, a property's with its
    attribute, `cause` with the first argument of `make`, and any other with that keyword of `make`.
    """

    def __init__(self, function: Callable[..., Attribute | Sequence[Attribute]]) -> None:
        self.function = function


class Maker:
    """Raises `TypeError` for a field that is missing or unknown, and `ValueError` where no type follows."""

    def __init__(self, kind: type[Operation], fields: Fields, form: Form | None) -> None:
        self._kind, self._fields, self._form = kind.__name__, fields, form
        self._infers = kind.get_trait(Infers)
        self._asked: Mapping[str, inspect.Parameter] = (
            inspect.signature(self._infers.function).parameters if self._infers else {}
        )
        own = [*fields.by_name, *fields.properties]
        self.keywords = {n: p.default is p.empty for n, p in self._asked.items() if n not in (*own, "cause")}
        """What can stand in for the type of the first result, and whether each must then be given."""
        self._known = [*own, *self.keywords]

    def parts(
        self, cause: Operation | None, given: dict[str, Any]
    ) -> tuple[list[SSAValue], list[Attribute], dict[str, Attribute]]:
        """The operands, result types and properties."""
        fields = self._fields
        for name in given:
            self._require(name, "field", self._known)
        values = {
            field.name: self.operand_values(field.name, given.get(field.name)) for field in fields.operands
        }
        entries = (self.property_entry(name, given.get(name)) for name in fields.properties)
        properties = {key: value for key, value in entries if value is not None}
        types = {name: [value.type for value in group] for name, group in values.items()}
        for result in fields.results:
            if result.name in given:
                types[result.name] = _listed(given[result.name])
                if result is fields.results[0] and (surplus := given.keys() & self.keywords):
                    raise TypeError(f"{self._kind} takes '{min(surplus)}' or '{result.name}', not both")
            elif self._infers and result is fields.results[0]:
                types[result.name] = self._inferred(self._infers, given | {"cause": cause}, types, properties)
        for result in (result for result in fields.results if result.name not in types):
            count = int(result.arity is Arity.ONE)
            types[result.name] = (self._form and self._form.implied_types(result, count, types)) or []
            if count and not types[result.name]:
                raise TypeError(f"{self._kind} needs the type of '{result.name}'")
        operands = [value for group in values.values() for value in group]
        results = [type for result in fields.results for type in types[result.name]]
        return operands, results, fields.segments(types) | properties

    def operand_values(self, name: str, given: Any) -> list[SSAValue]:
        self._require(name, "operand", [field.name for field in self._fields.operands])
        arity = self._fields.by_name[name].arity
        values = [
            v.results[0] if isinstance(v, Operation) and len(v.results) == 1 else v for v in _listed(given)
        ]
        if not values and arity is Arity.ONE:
            raise TypeError(f"{self._kind} needs the operand '{name}'")
        if len(values) > 1 and arity is not Arity.MANY:
            raise TypeError(f"{self._kind} takes one value as '{name}', not {len(values)}")
        if wrong := [type(value).__name__ for value in values if not isinstance(value, SSAValue)]:
            raise TypeError(f"{self._kind} takes values, or ops with one result, as '{name}', not {wrong[0]}")
        return cast(list[SSAValue], values)

    def property_entry(self, name: str, given: Any) -> tuple[str, Attribute | None]:
        """Its key among the op's properties, and its attribute unless it is to be left out."""
        self._require(name, "property", self._fields.properties)
        key, rule = self._fields.properties[name]
        if given is not None and not isinstance(given, Attribute):
            if not isinstance(rule, PropertyRule):
                raise TypeError(f"{self._kind} takes an xDSL attribute as '{name}'")
            given = rule.wrap(given)
        if given is None and key in self._fields.required:
            raise TypeError(f"{self._kind} needs the property '{name}'")
        return key, given

    def _require(self, name: str, role: str, known: Collection[str]) -> None:
        if name not in known:
            raise TypeError(f"{self._kind} has no {role} '{name}'; it has {', '.join(known) or 'none'}")

    def _inferred(
        self, infers: Infers, given: dict[str, Any], types: Types, properties: dict[str, Attribute]
    ) -> list[Attribute]:
        fields = self._fields
        if missing := [name for name, needed in self.keywords.items() if needed and name not in given]:
            raise TypeError(f"{self._kind} needs '{missing[0]}', or the type of '{fields.results[0].name}'")
        given |= {name: properties.get(key) for name, (key, _) in fields.properties.items()}
        for name, arity, _ in fields.operands:
            given[name] = types[name] if arity is Arity.MANY else next(iter(types[name]), None)
        try:
            return _listed(infers.function(**{name: given[name] for name in self._asked if name in given}))
        except ValueError as failure:
            raise ValueError(f"{self._kind} finds no result type: {failure}") from None


def _listed(value: Any) -> list[Any]:
    if value is None:
        return []
    return list(value) if hasattr(value, "__iter__") and not isinstance(value, Attribute) else [value]
