"""SSA names: kept as they were read, and made unique for new values."""

# pyright: reportPrivateUsage=false

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import BlockArgument, Operation, OpResult, SSAValue

from tritonlite.syntax.nesting import defined_values


def source_name(value: SSAValue) -> str | None:
    """The name that `value` was read with, without `%`; `acc#1` for one of a group of results."""
    name = _kept_name(value)
    if (
        name is not None
        and isinstance(value, OpResult)
        and vars(value).get("grouped")
        and len(value.op.results) > 1
    ):
        return f"{name}#{value.index}"
    return name


def argument_name(argument: BlockArgument) -> str:
    return source_name(argument) or f"arg{argument.index}"


def give_name(value: SSAValue, name: str, grouped: bool = False) -> None:
    stem, _, counter = name.rpartition("_")
    value._name = None if name[0].isdigit() else stem if stem and counter.isdigit() else name
    fields = vars(value)
    fields["source_name"] = name
    if grouped:
        fields["grouped"] = True


def take_name(new: SSAValue, old: SSAValue) -> None:
    """Lets `new` print under the name of the value that it replaces, so its users print unchanged."""
    if (name := vars(old).get("source_name")) is not None:
        give_name(new, name, vars(old).get("grouped", False))
    else:
        new._name = old._name


def _kept_name(value: SSAValue) -> str | None:
    name: str | None = vars(value).get("source_name")
    renamed = name and value._name and not name.startswith(value._name) and not name[0].isdigit()
    return None if renamed else name


class Namer:
    """Hands out names while printing. MLIR forbids a name that an enclosing region has defined."""

    def __init__(self) -> None:
        self.names: dict[SSAValue, str] = {}
        self._visible: dict[str, None] = {}
        self._function: Operation | None = None
        self._taken: set[str] | None = None
        self._counters: dict[str, int] = {}

    def enter_function(self, function: Operation) -> None:
        self._function, self._taken, self._counters = function, None, {}

    def open_scope(self) -> int:
        return len(self._visible)

    def close_scope(self, mark: int) -> None:
        while len(self._visible) > mark:
            self._visible.popitem()

    def name(self, value: SSAValue) -> str:
        if (known := self.names.get(value)) is None:
            if isinstance(value, OpResult):
                self.define_results(value.op.results)
                return self.names[value]
            known = self.names[value] = self._claim(value)
        return known

    def define_results(self, results: Sequence[OpResult]) -> str:
        """The text before `=`."""
        first = results[0]
        if len(results) == 1:
            known = self.names.get(first)
            if known is None:
                known = self.names[first] = self._claim(first)
            return known
        grouped = vars(first).get("grouped") or not any(_kept_name(result) for result in results)
        if first not in self.names:
            group = self._claim(first) if grouped else ""
            for result in results:
                self.names[result] = f"{group}#{result.index}" if grouped else self._claim(result)
        if grouped:
            return f"{self.names[first].removesuffix('#0')}:{len(results)}"
        return ", ".join(self.names[result] for result in results)

    def _claim(self, value: SSAValue) -> str:
        name = _kept_name(value)
        if name is None or name in self._visible:
            name = self._fresh(value._name or "")
        self._visible[name] = None
        return "%" + name

    def _fresh(self, stem: str) -> str:
        if self._taken is None:
            self._taken = self._names_in_function()
        name, counter = stem, self._counters.get(stem, 0)
        while not name or name in self._taken or name in self._visible:
            name = f"{stem}_{counter}" if stem else str(counter)
            counter += 1
        self._counters[stem] = counter
        self._taken.add(name)
        return name

    def _names_in_function(self) -> set[str]:
        ops = self._function.walk() if self._function else ()
        return {name for op in ops for value in defined_values(op) if (name := _kept_name(value))}
