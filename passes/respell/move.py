"""What the steps of a respelling share: where it goes, and how a value gets another type."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, TypeVar

from xdsl.dialects.builtin import FunctionType, ModuleOp
from xdsl.ir import Attribute, Operation, SSAValue

from tritonlite.diagnostics import error
from tritonlite.dialects import tt
from tritonlite.dialects.types import MemDescType
from tritonlite.ir.flow import Links
from tritonlite.passes.editing import set_type
from tritonlite.release import Capability, Release
from tritonlite.syntax.locations import LOCATION_CLASSES
from tritonlite.syntax.nesting import defined_values
from tritonlite.syntax.source import attach_source, source_of

_Op = TypeVar("_Op", bound=Operation)


class Move:
    def __init__(self, module: ModuleOp, sources: frozenset[Release], target: Release) -> None:
        self.module = module
        self.sources = sources
        """The releases that the text may have been for."""
        self.target = target
        self._ops: list[Operation] | None = None
        self._linked: Links | None = None
        self._successors: dict[Attribute, Attribute] = {}

    def has(self, capability: Capability) -> bool:
        return self.target.has(capability)

    def surely_had(self, capability: Capability) -> bool:
        return self.sources <= capability.releases

    def may_have_had(self, capability: Capability) -> bool:
        return bool(self.sources & capability.releases)

    def may_gain(self, capability: Capability) -> bool:
        return self.has(capability) and not self.surely_had(capability)

    def refuse(self, op: Operation, why: str) -> None:
        error(op, f"'{op.name}' has no equivalent in Triton {self.target}: {why}")

    def ops(self, *kinds: type[_Op]) -> list[_Op]:
        """In program order. A step that has added ops calls `changed`."""
        if self._ops is None:
            self._ops = list(self.module.walk())
        return [op for op in self._ops if isinstance(op, kinds) and (op.parent or op is self.module)]

    def changed(self) -> None:
        self._ops = self._linked = None

    def values(self) -> Iterator[tuple[Operation, SSAValue]]:
        """Each value, with the op that defines it or whose region does."""
        return ((op, value) for op in self.ops(Operation) for value in defined_values(op))

    def map_types(self, convert: Callable[[Any], Attribute], kind: type[Attribute] = MemDescType) -> None:
        """Converts every type of one kind, wherever it is."""
        known: dict[Attribute, Attribute] = {}

        def mapped(type: Attribute) -> Attribute:
            if isinstance(type, kind) and type not in known:
                known[type] = convert(type)
            return known[type] if isinstance(type, kind) and known[type] != type else type

        for _, value in self.values():
            set_type(value, mapped(value.type))
        for function in self.ops(tt.FuncOp):
            sides = function.function_type.inputs, function.function_type.outputs
            function.function_type = FunctionType.from_lists(*([*map(mapped, side)] for side in sides))
        for old, new in known.items():
            before, after = vars(old)["encoding"], vars(new)["encoding"]
            if before != after:
                self._successors = {k: after if v == before else v for k, v in self._successors.items()}
                self._successors.setdefault(before, after)

    def retype(self, value: SSAValue, type: Attribute) -> None:
        """Also retypes the names under which loops, branches and partitions pass the value on."""
        if self._linked is None:
            self._linked = Links(self.ops(Operation))
        if value.type != type:
            for name in self._linked.connected(value):
                set_type(name, type)

    def keep_alias_names(self) -> None:
        """An alias whose encoding is gone names what took its place. One that nothing uses is dropped."""
        source = source_of(self.module)
        in_use = {getattr(value.type, "encoding", None) for _, value in self.values()}
        aliases = [
            alias._replace(value=self._successors.get(alias.value, alias.value))
            if hasattr(alias.value, "alias_stem") and alias.value not in in_use
            else alias
            for alias in source.aliases
        ]
        used = {alias.name for alias in aliases if type(alias.value) not in LOCATION_CLASSES}
        attach_source(self.module, replace(source, aliases=aliases, used_aliases=used))
