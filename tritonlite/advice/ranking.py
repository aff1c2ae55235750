"""Runs the rules, and keeps the findings whose fix would be felt."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.ir import Operation

from tritonlite.advice.addresses import GlobalAccess
from tritonlite.advice.finding import SlowRule, Waste, Work
from tritonlite.advice.profile import Compiled, Profile
from tritonlite.advice.rules import (
    arithmetic,
    dots,
    global_memory,
    pipelining,
    products,
    resources,
    shared_memory,
)
from tritonlite.diagnostics import Diagnostic, Severity, position_of, python_line
from tritonlite.dialects import tt
from tritonlite.ir.flow import functions
from tritonlite.ir.target import has_layouts

_AREAS = (global_memory, resources, pipelining, shared_memory, dots, products, arithmetic)
_LEAST_GAIN = 1.1
"""The model is too rough to tell less from nothing."""
_LEAST_SHARE = 0.006
"""Less would read as 0%."""
_LEAST_CYCLES = 32
"""Starting a program takes longer."""
_MOST_NOTES = 3


@dataclass(frozen=True)
class Advice:
    rule: SlowRule
    op: Operation
    cause: str
    fix: str
    cycles: float
    """Of one SM, for each program."""
    share: float
    """Of the kernel's time."""
    others: tuple[Waste, ...]
    """The other places that the same fix mends."""

    def as_warning(self) -> Diagnostic:
        message = f"{self.cause}; estimated cost: {self.share:.0%} of the kernel's time"
        notes = [(other.op, other.cause) for other in self.others]
        return Diagnostic.at(
            self.op, Severity.WARNING, message, fix=self.fix, rule=self.rule.value, notes=notes
        )

    def to_json(self) -> dict[str, object]:
        return self.as_warning().to_json() | {"share": round(self.share, 3), "cycles": round(self.cycles)}


@dataclass(frozen=True)
class Appraisal:
    """Of one function."""

    function: tt.FuncOp
    advice: tuple[Advice, ...]
    registers: int
    stack_bytes: int | None
    """None without a cubin. The registers are then an estimate too."""
    shared_bytes: int
    warps: int
    resident_ctas: int
    accesses: tuple[GlobalAccess, ...]


def appraisals(module: Operation, compiled: Compiled | None) -> list[Appraisal]:
    return [_appraisal(function, compiled) for function in functions(module) if has_layouts(function)]


def costliest_first(found: Sequence[Appraisal]) -> list[Advice]:
    return sorted((advice for each in found for advice in each.advice), key=lambda advice: -advice.share)


def _appraisal(function: tt.FuncOp, compiled: Compiled | None) -> Appraisal:
    profile = Profile(function, compiled if function.is_public else None)
    groups = defaultdict[tuple[SlowRule, str], list[Waste]](list)
    wastes = [waste for area in _AREAS for waste in area.wastes(profile)]
    removers = {op: waste for waste in wastes for op in waste.removes}
    for waste in wastes:
        if removers.get(waste.op, waste) is waste:
            groups[waste.rule, waste.fix].append(waste)
    return Appraisal(
        function,
        _ranked(list(groups.values()), profile.total),
        profile.registers,
        profile.code and profile.code.stack_bytes,
        profile.shared_bytes,
        profile.warps,
        profile.resident_ctas,
        tuple(profile.addresses.accesses.values()),
    )


def _ranked(groups: list[list[Waste]], work: Work) -> tuple[Advice, ...]:
    """Each is weighed as if the costlier ones were mended, so that none hides behind another."""
    pending = {index: Work.total(waste.saved for waste in group) for index, group in enumerate(groups)}
    work = work._replace(waiting=work.waiting + sum(saved.waiting for saved in pending.values()))
    whole, found = work.cycles, list[Advice]()
    while pending:
        best = min(pending, key=lambda index: work.less(pending[index]).cycles)
        left = work.less(pending.pop(best))
        cycles = work.cycles - left.cycles
        if work.cycles < _LEAST_GAIN * left.cycles or cycles < max(_LEAST_SHARE * whole, _LEAST_CYCLES):
            break
        first, *others = _distinct_places(groups[best])
        notes = tuple(others[:_MOST_NOTES])
        found.append(Advice(first.rule, first.op, first.cause, first.fix, cycles, cycles / whole, notes))
        work = left
    return tuple(sorted(found, key=lambda advice: -advice.cycles))


def _distinct_places(group: list[Waste]) -> list[Waste]:
    """The costliest first. Pipelining repeats an op before its loop."""
    places: dict[object, Waste] = {}
    for waste in sorted(group, key=lambda waste: -waste.saved.cycles):
        places.setdefault(python_line(waste.op.location) or position_of(waste.op), waste)
    return list(places.values())
