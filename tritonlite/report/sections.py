"""The findings as titled tables, which the terminal and the page both show."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby

from xdsl.ir import Attribute

from tritonlite.advice.addresses import GlobalAccess
from tritonlite.advice.ranking import Appraisal
from tritonlite.analysis.cluster.conversions import Strategy
from tritonlite.analysis.tmem import TmemPlacement
from tritonlite.analysis.wgmma.schedule import Activity, Schedule, Unit
from tritonlite.diagnostics import Diagnostic, Severity
from tritonlite.dialects.types import element_of, shape_of
from tritonlite.hardware.throughput import SECTOR_BYTES
from tritonlite.report.findings import Convert, Copy, Findings, Function, Tmem, distinct
from tritonlite.report.places import SourcePlace
from tritonlite.report.wording import SCOPE_COSTS, conflicts
from tritonlite.wording import counted, extents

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
    groups = distinct(ordered, lambda found: (found.severity, found.message, str(SourcePlace.of(found))))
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
    def rows() -> Iterator[TableRow]:
        for copy, count in distinct(
            function.copies, lambda c: (_copy_cells(c), str(SourcePlace.of(c.found.op)))
        ):
            kind, *rest = _copy_cells(copy)
            yield TableRow(
                (kind + _times(count), *rest),
                SourcePlace.of(copy.found.op),
                copy.found,
                copy.found.box is None,
            )

    return Section("tma", "TMA copies", ("copy", "tile", "box", "messages", "swizzle"), tuple(rows()))


def _convert_cells(convert: Convert) -> tuple[str, ...]:
    plan, decision = convert.found.plan, convert.decision
    tensor = convert.found.op.result.type
    remote = (
        f"{counted(plan.remote_elements, 'element')}, {counted(plan.remote_bytes, 'byte')}"
        if plan.transfers
        else ""
    )
    decided = decision and (plan.transfers or decision.strategy is not Strategy.KEPT)
    outcome = decision.why if decision and decided else SCOPE_COSTS[plan.scope]
    if decision and decision.strategy is Strategy.FOLDED:
        outcome = f"folded: {outcome}"
    return _tile(tensor), plan.scope.value, remote, outcome


def _converts(function: Function) -> Section:
    def key(convert: Convert) -> tuple[object, ...]:
        return convert.found.plan, _convert_cells(convert), str(SourcePlace.of(convert.found.op))

    def rows() -> Iterator[TableRow]:
        for convert, count in distinct(function.converts, key):
            tensor, *rest = _convert_cells(convert)
            yield TableRow(
                (tensor + _times(count), *rest), SourcePlace.of(convert.found.op), convert.found.plan
            )

    return Section(
        "converts", "Layout conversions", ("tensor", "scope", "between CTAs", "outcome"), tuple(rows())
    )


def _banks(function: Function) -> Section:
    def rows() -> Iterator[TableRow]:
        for move, count in distinct(
            function.moves, lambda m: (m.op.name, m.tensor, m.access, str(SourcePlace.of(m.op)))
        ):
            access = move.access
            cells = (
                move.op.name.partition(".")[2] + _times(count),
                _tile(move.tensor),
                access.instruction,
                counted(access.vector_bytes, "byte"),
                conflicts(access),
                str(access.wavefronts),
            )
            yield TableRow(cells, SourcePlace.of(move.op), access, access.conflicts > 0)

    headings = ("op", "tensor", "instruction", "vector", "banks", "wavefronts")
    return Section("banks", "Shared memory banks", headings, tuple(rows()))


def _global(function: Function) -> Section:
    def cells(access: GlobalAccess) -> tuple[str, ...]:
        name = "cp.async" if access.op.name.startswith("ttg.") else access.op.name.partition(".")[2]
        sectors = access.blocks_per_request(SECTOR_BYTES)
        return name, extents(access.shape), counted(access.vector_bytes, "byte"), str(sectors)

    def rows(found: Appraisal) -> Iterator[TableRow]:
        blamed = {
            SourcePlace.of(op)
            for each in found.advice
            for op in (each.op, *(other.op for other in each.others))
        }
        for access, count in distinct(found.accesses, lambda a: (cells(a), str(SourcePlace.of(a.op)))):
            (name, *rest), place = cells(access), SourcePlace.of(access.op)
            yield TableRow((name + _times(count), *rest), place, access, place in blamed)

    headings = ("op", "tile", "vector", "sectors per warp")
    return Section(
        "global", "Global memory", headings, tuple(rows(function.appraisal)) if function.appraisal else ()
    )
