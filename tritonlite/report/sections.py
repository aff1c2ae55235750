"""The findings as titled tables, which the terminal and the page both show."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, replace
from itertools import groupby, zip_longest
from typing import TypeVar

from xdsl.ir import Attribute

from tritonlite.advice.addresses import GlobalAccess
from tritonlite.analysis.cluster.conversions import Strategy
from tritonlite.analysis.memory.banks import SharedMove
from tritonlite.analysis.tmem import TmemPlacement
from tritonlite.analysis.wgmma.schedule import Activity, Schedule, Unit
from tritonlite.diagnostics import Diagnostic, Severity
from tritonlite.dialects.types import element_of, shape_of
from tritonlite.hardware.throughput import SECTOR_BYTES
from tritonlite.report.findings import Convert, Copy, Findings, Function, Tmem
from tritonlite.report.places import SourcePlace
from tritonlite.report.wording import SCOPE_COSTS, conflicts, remote_traffic
from tritonlite.wording import counted, extents

_T = TypeVar("_T")
_MOST_SLOTS = 8


@dataclass(frozen=True)
class TableRow:
    cells: tuple[str, ...]
    place: SourcePlace
    subject: object
    """What the row describes, for the page to draw."""
    alarming: bool = False


@dataclass(frozen=True)
class Section:
    key: str
    title: str
    headings: tuple[str, ...]
    rows: tuple[TableRow, ...]
    notes: tuple[str, ...] = ()


def distinct_diagnostics(findings: Findings) -> list[Diagnostic]:
    """Errors first and remarks last, without the advice. One repeated for a Python line says how often."""
    advice = {each.as_warning() for each in findings.advice}
    others = (found for found in findings.run.diagnostics if found not in advice)
    ordered = sorted(others, key=lambda found: list(Severity).index(found.severity))
    groups = _distinct(ordered, lambda found: (found.severity, found.message, str(SourcePlace.of(found))))
    return [replace(found, message=found.message + _times(count)) for found, count in groups]


def sections(function: Function) -> list[Section]:
    """Those that have something to say."""
    built = (_tmem(function.tmem), _loops(function), _copies(function), _converts(function), _banks(function))
    return [section for section in (*built, _global(function)) if section.rows or section.notes]


def resources_text(function: Function) -> str:
    if (found := function.appraisal) is None:
        return ""
    about, stack = (
        ("about ", "") if found.stack_bytes is None else ("", f" and {found.stack_bytes} bytes of stack")
    )
    text = f"{counted(found.warps, 'warp')}, {about}{found.registers} registers{stack} a thread, "
    text += f"{about}{found.shared_bytes} bytes of shared memory; "
    text += f"an SM holds {counted(found.resident_ctas, 'program')}."
    return text + " A cubin beside the dump makes these exact." * bool(about)


def _distinct(items: Iterable[_T], key: Callable[[_T], Hashable]) -> list[tuple[_T, int]]:
    """The first item with each key, and how many have it. Pipelining and subtiling repeat ops."""
    firsts: dict[Hashable, _T] = {}
    counts = Counter[Hashable]()
    for item in items:
        found = key(item)
        firsts.setdefault(found, item)
        counts[found] += 1
    return [(item, counts[found]) for found, item in firsts.items()]


def _merged(rows: Iterable[TableRow], details: Iterable[Hashable] = ()) -> tuple[TableRow, ...]:
    """Rows that read the same, and agree in their `details`, become one that says how many there are."""
    groups = _distinct(zip_longest(rows, details), lambda pair: (pair[0].cells, str(pair[0].place), pair[1]))
    return tuple(replace(row, cells=(row.cells[0] + _times(n), *row.cells[1:])) for (row, _), n in groups)


def _times(count: int) -> str:
    return f" ({count}x)" if count > 1 else ""


def _tile(type: Attribute) -> str:
    return f"{extents(shape_of(type))}x{element_of(type)}"


def placement_title(placement: TmemPlacement) -> str:
    placer = "Triton" if placement.origin == "triton" else placement.origin
    outcome = (
        f"{placement.allocated} allocated" if placement.fits else f"over the limit of {placement.capacity}"
    )
    return f"{placer}: {counted(placement.columns, 'column')}, {outcome}"


def _tmem(tmem: Tmem) -> Section:
    def slots(firsts: tuple[int, ...]) -> str:
        return ", ".join(map(str, firsts[:_MOST_SLOTS])) + (", ..." if len(firsts) > _MOST_SLOTS else "")

    final = tmem.final
    if final is None:
        return Section("tmem", "Tensor memory", (), (), (tmem.error,) if tmem.error else ())
    notes = [f"{placement_title(placement)}." for placement in (tmem.before, tmem.after) if placement]
    live = ", ".join(f"%{name}" for name in final.peak)
    peak = counted(final.lower_bound, "column")
    notes.append(f"At the peak, at {SourcePlace.of(final.peak_op)}, {peak} must be live: {live}.")
    if tmem.after and not final.applied:
        notes.append("This placement was not applied: the IR is as it was.")
    notes.append("No placement has been run on Blackwell hardware.")
    earlier = {b.name: b for b in reversed(tmem.before.buffers)} if tmem.before and tmem.after else {}
    rows = (
        TableRow(
            (
                f"%{buffer.name}",
                f"{buffer.rows}" + (f" from row {buffer.row}" if buffer.row else ""),
                str(buffer.columns),
                slots(buffer.slots),
                *([slots(earlier[buffer.name].slots) if buffer.name in earlier else ""] if earlier else []),
            ),
            SourcePlace.of(buffer.op),
            buffer,
        )
        for buffer in final.buffers
    )
    headings = ("buffer", "rows", "columns", "slots at", *(["before"] if earlier else []))
    return Section("tmem", "Tensor memory", headings, tuple(rows), tuple(notes))


def event_text(event: Activity) -> str:
    return _activity_text(event) + " (next trip)" * event.is_ahead


def _activity_text(event: Activity) -> str:
    if event.unit is Unit.WAIT:
        return f"wait({event.pendings})"
    if event.unit is Unit.MATH:
        return f"{counted(len(event.ops), 'op')} on {extents(event.shape)}"
    name = event.ops[0].name.partition(".")[2]
    return f"{name} {extents(event.shape)}" if event.shape else name


def _order(schedule: Schedule) -> str:
    runs = groupby(map(event_text, schedule.events))
    return " > ".join(text + _times(len(list(run))) for text, run in runs)


def _loops(function: Function) -> Section:
    rows = (
        TableRow((name, _order(schedule)), SourcePlace.of(schedule.loop), schedule)
        for loop in function.loops
        for version, schedule in loop.versions
        for name in [": ".join(filter(None, (version, schedule.partition)))]
    )
    return Section("wgmma", "WGMMA loops", ("", "one trip, in program order"), tuple(rows))


def _copy_cells(copy: Copy) -> tuple[str, ...]:
    found = copy.found
    tile = f"{extents(found.shape)}x{element_of(found.type)}"
    if found.box is None:
        return found.kind, tile, f"none: {found.error}", "", ""
    swizzle = f"{found.swizzle_bytes} bytes" if found.swizzle_bytes else "none"
    legalized = f", legalized ({copy.legalized.strategy})" if copy.legalized else ""
    return found.kind, tile, extents(found.box), str(found.messages), swizzle + legalized


def _copies(function: Function) -> Section:
    rows = (
        TableRow(_copy_cells(copy), SourcePlace.of(copy.found.op), copy.found, copy.found.box is None)
        for copy in function.copies
    )
    return Section("tma", "TMA copies", ("copy", "tile", "box", "messages", "swizzle"), _merged(rows))


def _convert_cells(convert: Convert) -> tuple[str, ...]:
    plan, decision = convert.found.plan, convert.decision
    tensor = convert.found.op.result.type
    remote = remote_traffic(plan) if plan.transfers else ""
    decided = decision and (plan.transfers or decision.strategy is not Strategy.KEPT)
    outcome = decision.why if decision and decided else SCOPE_COSTS[plan.scope]
    if decision and decision.strategy is Strategy.FOLDED:
        outcome = f"folded: {outcome}"
    return _tile(tensor), plan.scope.value, remote, outcome


def _converts(function: Function) -> Section:
    rows = (
        TableRow(_convert_cells(convert), SourcePlace.of(convert.found.op), convert.found.plan)
        for convert in function.converts
    )
    headings = ("tensor", "scope", "between CTAs", "outcome")
    plans = (convert.found.plan for convert in function.converts)
    return Section("converts", "Layout conversions", headings, _merged(rows, plans))


def _banks(function: Function) -> Section:
    def row(move: SharedMove) -> TableRow:
        access = move.access
        cells = (
            move.op.name.partition(".")[2],
            _tile(move.tensor),
            access.instruction,
            counted(access.vector_bytes, "byte"),
            conflicts(access),
            str(access.wavefronts),
        )
        return TableRow(cells, SourcePlace.of(move.op), access, access.conflicts > 0)

    headings = ("op", "tensor", "instruction", "vector", "banks", "wavefronts")
    rows = _merged(map(row, function.moves), ((move.tensor, move.access) for move in function.moves))
    return Section("banks", "Shared memory banks", headings, rows)


def _global(function: Function) -> Section:
    found = function.appraisal
    advice, accesses = (found.advice, found.accesses) if found else ((), ())
    blamed = {SourcePlace.of(place.op) for each in advice for place in (each, *each.others)}

    def row(access: GlobalAccess) -> TableRow:
        name = "cp.async" if access.op.name.startswith("ttg.") else access.op.name.partition(".")[2]
        sectors, place = access.blocks_per_request(SECTOR_BYTES), SourcePlace.of(access.op)
        cells = name, extents(access.shape), counted(access.vector_bytes, "byte"), str(sectors)
        return TableRow(cells, place, access, place in blamed)

    headings = ("op", "tile", "vector", "sectors per warp")
    return Section("global", "Global memory", headings, _merged(map(row, accesses)))
