"""The report as terminal tables."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator, Sequence

from rich import box
from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from tritonlite.diagnostics import Diagnostic
from tritonlite.layout.conversion import ConversionPlan
from tritonlite.report.diffs import pass_diffs
from tritonlite.report.findings import Findings
from tritonlite.report.places import SourcePlace
from tritonlite.report.sections import Section, distinct_diagnostics, resources_text, sections
from tritonlite.report.terminal import printable, rendered
from tritonlite.report.verdict import Health

_MOST_TRANSFERS = 16
_COLOURS = {Health.BROKEN: "red", Health.UNCHECKED: "default", Health.CLEAN: "green"}


def to_text(findings: Findings) -> str:
    return rendered(sys.stderr, lambda _: list(_parts(findings)))


def _table(
    title: str, headings: Sequence[str], rows: Iterable[tuple[Sequence[str], str]]
) -> Iterator[RenderableType]:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, header_style="dim", pad_edge=False)
    for heading in headings:
        table.add_column(heading, overflow="fold")
    for cells, style in rows:
        table.add_row(*map(printable, cells), style=style)
    yield Text(f"\n{title}", "bold cyan")
    if table.rows:
        yield table


def _with_fix(cause: str, found: Diagnostic) -> str:
    return f"{cause}; fix: {found.fix}" if found.fix else cause


def _parts(findings: Findings) -> Iterator[RenderableType]:
    run = findings.run
    yield printable(f"Report on {run.file.name}, for Triton {run.release}", "bold")
    yield from _opening(findings)
    for function in findings.functions:
        yield Text()
        yield printable(f"@{function.name}", "bold underline")
        yield from map(printable, filter(None, [resources_text(function)]))
        found = sections(function)
        if not found:
            yield Text("It uses no tensor memory, WGMMA loop, TMA, conversion or shared memory.")
        for section in found:
            yield from _section(section)
    if diagnostics := distinct_diagnostics(findings):
        rows = (
            ((d.severity.value, _with_fix(d.message, d), str(SourcePlace.of(d))), "") for d in diagnostics
        )
        yield from _table("Diagnostics", ("", "message", "at"), rows)
    if run.steps:
        rows = (((d.name, str(d.count("added")), str(d.count("removed"))), "") for d in pass_diffs(run))
        yield from _table("Passes", ("pass", "lines added", "removed"), rows)


def _opening(findings: Findings) -> Iterator[RenderableType]:
    verdict = findings.verdict
    yield printable(
        f"Verdict: {verdict.state}. {verdict.text}", f"bold {_COLOURS.get(verdict.state, 'yellow')}"
    )
    top = [(found.severity.value, found.message, found) for found in verdict.problems]
    top += [(f"{each.share:.0%}", each.cause, each.as_warning()) for each in findings.advice]
    if top:
        rows = (
            ((weight, found.rule or "", _with_fix(cause, found), str(SourcePlace.of(found))), "")
            for weight, cause, found in top
        )
        yield from _table("Top findings", ("", "rule", "cause and fix", "at"), rows)


def _section(section: Section) -> Iterator[RenderableType]:
    rows = (((*row.cells, str(row.place)), "yellow" if row.alarming else "") for row in section.rows)
    yield from _table(section.title, (*section.headings, "at"), rows)
    yield from map(printable, section.notes)
    for row in section.rows:
        if isinstance(row.subject, ConversionPlan) and (transfers := row.subject.transfers):
            listed = [f"{t.sender}>{t.receiver}: {t.elements}" for t in transfers[:_MOST_TRANSFERS]]
            more = ", ..." if len(transfers) > _MOST_TRANSFERS else ""
            yield printable(f"Elements from CTA to CTA at {row.place}: {', '.join(listed)}{more}")
