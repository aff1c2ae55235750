"""The base of every op: parsing, printing and building, all driven by its fields and traits."""

# pyright: reportPrivateUsage=false

from __future__ import annotations

from abc import ABCMeta
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from functools import cache, cached_property
from threading import Lock
from typing import Any, ClassVar, Self, cast

from xdsl.dialects.builtin import UNKNOWN_LOC, LocationAttr
from xdsl.ir import Attribute, Block, Operation, OpResult, OpTraits, Region, SSAValue, SSAValues, Use
from xdsl.irdl import IRDLOperation, OpDef, irdl_op_definition
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.utils.exceptions import ParseError

from tritonlite.diagnostics import inherit_location
from tritonlite.release import ALL_RELEASES, Capability, Release
from tritonlite.syntax.fields import OPERAND_SEGMENTS, RESULT_SEGMENTS, Arity, Fields
from tritonlite.syntax.form import Form, Parsed, Syntax, Types, Unique, printing_release
from tritonlite.syntax.making import Maker
from tritonlite.syntax.rules import INT32_ARRAY, ints_of
from tritonlite.syntax.token_parser import require

_DEFINING = Lock()
DECLARED_OPS: dict[str, type[TritonOp]] = {}
"""By name, every op whose class has been defined, here or in a user's file."""


class Available(Unique):
    """The releases that have this op, and, by keyword, those that have a field of it."""

    def __init__(self, releases: frozenset[Release] = ALL_RELEASES, **fields: frozenset[Release]) -> None:
        self.releases = releases
        self.fields = fields


class Schema(Fields):
    """All that is known of one class of op."""

    def __init__(self, kind: type[TritonOp]) -> None:
        super().__init__(kind)
        self._kind = kind
        self.available = kind.get_trait(Available) or Available()
        self._syntaxes = sorted(kind.get_traits_of_type(Syntax), key=lambda syntax: -len(syntax.releases))
        self.inferred = tuple(self._syntaxes[0].inferred) if self._syntaxes else ()
        """The fields whose types follow from the others'."""
        self.has_custom_form = bool(self._syntaxes) or kind.print is not TritonOp.print

    @cached_property
    def forms(self) -> list[Form]:
        return [Form(syntax, self) for syntax in self._syntaxes]

    @cached_property
    def maker(self) -> Maker:
        return Maker(self._kind, self, next(iter(self.forms), None))

    def parse(self, parser: Parser) -> tuple[Form, Parsed]:
        """Tries each spelling, the most widely used first, and reports the failure that got furthest."""
        start = parser.pos
        failures: list[ParseError] = []
        for form in self.forms:
            try:
                parsed = form.parse(parser)
            except ParseError as failure:
                failures.append(failure)
                parser._resume_from(start)
                continue
            if form.exclusive:
                require(parser, Capability(f"this form of '{self.op_name}'", form.releases), start)
            return form, parsed
        if not failures:
            parser.raise_error(f"'{self.op_name}' has only the generic form, with its name in quotes")
        raise max(failures, key=lambda failure: failure.span.start)

    def adopt_generic(self, op: Operation) -> None:
        """Releases differ in the operand groups of an op, and older text keeps properties as attributes."""
        for key in [key for key in op.attributes if key in self.property_rules or key in self.segmented]:
            op.properties.setdefault(key, op.attributes.pop(key))
        sides = (
            (OPERAND_SEGMENTS, self.operands, op.operand_types),
            (RESULT_SEGMENTS, self.results, op.result_types),
        )
        for key, fields, types in sides:
            given = op.properties.pop(key, None)
            if key not in self.segmented:
                continue
            if given is not None and INT32_ARRAY.accepts(given) and len(ints_of(given)) == len(fields):
                op.properties[key] = given
            else:
                op.properties[key] = self.segments(self.distribute(fields, types) or {})[key]

    def generic_properties(self, op: TritonOp, release: Release) -> dict[str, Attribute]:
        properties = dict(op.spelt_properties(release))
        for key, fields in (OPERAND_SEGMENTS, self.operands), (RESULT_SEGMENTS, self.results):
            if key in properties:
                sized = zip(fields, ints_of(properties.pop(key)))
                kept = [
                    pair for pair in sized if release in self.available.fields.get(pair[0].name, ALL_RELEASES)
                ]
                if sum(found.arity is not Arity.ONE for found, _ in kept) > 1:
                    properties[key] = cast(Attribute, INT32_ARRAY.wrap(size for _, size in kept))
        return properties


schema_of = cache(Schema)


class _ExactBases(ABCMeta):
    """No op is a virtual subclass, and a failing `isinstance` would ask every subclass whether it is."""

    __instancecheck__ = type.__instancecheck__
    __subclasscheck__ = type.__subclasscheck__


class TritonOp(IRDLOperation, metaclass=_ExactBases):
    """A subclass needs no decorator. It gets its IRDL definition on first use: a kernel has few ops."""

    VERIFIERS: ClassVar[list[Callable[[Operation], None]]] = []
    """The dialects add their rules here, for xDSL's `verify` to find."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "name" in vars(cls):
            DECLARED_OPS[cls.name] = cls
        declared: list[OpTraits] = [vars(base)["traits"] for base in cls.__mro__ if "traits" in vars(base)]
        cls.traits = OpTraits(lambda: tuple(trait for traits in declared for trait in traits.gen_traits()))

    @classmethod
    def get_irdl_definition(cls) -> OpDef:
        with _DEFINING:
            if "get_irdl_definition" not in vars(cls):
                irdl_op_definition(cls)
        return cls.get_irdl_definition()

    @classmethod
    def create(
        cls,
        *,
        operands: Sequence[SSAValue] = (),
        result_types: Sequence[Attribute] = (),
        properties: Mapping[str, Attribute] = {},
        attributes: Mapping[str, Attribute] = {},
        location: LocationAttr | None = None,
        successors: Sequence[Block] = (),
        regions: Sequence[Region] = (),
    ) -> Self:
        """As xDSL's, in a third of the time. No field of our ops has a default to fill in."""
        cls.get_irdl_definition()  # which gives the class its accessors
        op = object.__new__(cls)
        op._operands = SSAValues(operands)
        op._operand_uses = uses = tuple([Use(op, index) for index in range(len(op._operands))])
        for operand, use in zip(op._operands, uses):
            operand.add_use(use)
        op.results = SSAValues([OpResult(type, op, index) for index, type in enumerate(result_types)])
        op.properties, op.attributes = dict(properties), dict(attributes)
        op.location = UNKNOWN_LOC if location is None else location
        if successors:
            op.successors = successors
        for region in regions:
            op.add_region(region)
        Operation.__post_init__(op)  # where an `ImplicitBuilder` inserts the op
        return op

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.get_irdl_definition()  # an op that is unpickled may be the first of its class
        vars(self).update(state)

    def walk(self, *, reverse: bool = False, region_first: bool = False) -> Iterator[Operation]:
        return (
            super().walk(reverse=reverse, region_first=region_first)
            if reverse or region_first
            else _walk(self)
        )

    def verify_(self) -> None:
        for verifier in self.VERIFIERS:
            verifier(self)

    @classmethod
    def make(
        cls, cause: Operation | None = None, /, *, regions: Sequence[Region] = (), **fields: Any
    ) -> Self:
        """Builds an op at the location of `cause`, from its fields by name.

        An operand is a value (or a list, or None), a result is a type, and a property is an attribute or a
        plain Python value. A result type that follows from the rest may be left out.
        """
        operands, types, properties = schema_of(cls).maker.parts(cause, fields)
        op = cls.create(operands=operands, result_types=types, properties=properties, regions=regions)
        if cause is not None:
            inherit_location(op, cause)
        return op

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        schema, start = schema_of(cls), parser.pos
        form, parsed = schema.parse(parser)
        types: Types = parsed.types
        operands: list[SSAValue] = []
        for operand in schema.operands:
            uses = parsed.uses.get(operand.name, ())
            if operand.name not in types:
                types[operand.name] = (form.implied_types(operand, len(uses), types) or []) if uses else []
            if len(uses) != len(types[operand.name]):
                given = len(types[operand.name])
                parser.raise_error(f"'{operand.name}' has {len(uses)} values but {given} types", start)
            operands += map(parser.resolve_operand, uses, types[operand.name])
        for result in schema.results:
            if result.name not in types:
                types[result.name] = form.implied_types(result, int(result.arity is Arity.ONE), types) or []
        op = cls.create(
            operands=operands,
            result_types=[type for result in schema.results for type in types[result.name]],
            properties=parsed.properties | schema.segments(types) if schema.segmented else parsed.properties,
            attributes=parsed.attributes,
        )
        op.after_parsing(parser, start)
        return op

    def print(self, printer: Printer) -> None:
        forms = schema_of(self.__class__).forms
        if not forms:
            return printer.print_op_with_default_format(self)
        release = printing_release(printer)
        return next((form for form in forms if release in form.releases), forms[0]).print(printer, self)

    def after_parsing(self, parser: Parser, start: int) -> None:
        """Brings a release's spelling into the one form that the op has in memory."""

    def spelt_properties(self, release: Release) -> Mapping[str, Attribute]:
        return self.properties

    def generic_operands(self, release: Release) -> Sequence[SSAValue]:
        return self.operands

    def spellings(self) -> Iterator[Capability]:
        """What this op needs of a release."""
        schema = schema_of(self.__class__)
        if schema.available.releases is not ALL_RELEASES:
            yield Capability(f"'{self.name}'", schema.available.releases)
        # Older releases keep a property that they do not know as a plain attribute, so only values count.
        if valued := [name for name in schema.available.fields if name in schema.by_name]:
            values = schema.split(self)
            for name in valued:
                if values.get(name):
                    yield Capability(f"the '{name}' of '{self.name}'", schema.available.fields[name])

    def clone_without_regions(self, *args: Any, **kwargs: Any) -> Self:
        clone = super().clone_without_regions(*args, **kwargs)
        vars(clone).update({key: vars(self)[key] for key in ("position", "source") if key in vars(self)})
        return clone


def identity_key(op: Operation, of_property: Callable[[Attribute], Hashable] = id) -> Hashable:
    """Equal for ops of one class that share their very types and properties, for as long as those live."""
    types = [id(value._type) for value in op._operands + op.results]
    return op.__class__, len(op.results), *types, *op.properties, *map(of_property, op.properties.values())


def _walk(op: Operation) -> Iterator[Operation]:
    """As xDSL's, which spends three generators on each op and each level of nesting."""
    yield op
    for region in op.regions:
        for block in region.blocks:
            following = block.first_op
            while (inner := following) is not None:
                following = inner._next_op
                if inner.regions:
                    yield from _walk(inner)
                else:
                    yield inner
