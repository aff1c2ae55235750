"""The report as one page that needs no other file, no network and no script."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from jinja2 import Environment, PackageLoader, StrictUndefined

from tritonlite.analysis.tma import TmaCopy
from tritonlite.analysis.tmem import PlacedBuffer
from tritonlite.analysis.wgmma.schedule import Schedule
from tritonlite.diagnostics import PythonLine
from tritonlite.layout.banks import SharedAccess
from tritonlite.layout.conversion import ConversionPlan
from tritonlite.report.diffs import pass_diffs
from tritonlite.report.figures.schedule import schedule_chart
from tritonlite.report.figures.shapes import Figure, hue
from tritonlite.report.figures.tmem import tmem_map
from tritonlite.report.figures.transfers import bank_bars, tma_boxes, traffic
from tritonlite.report.findings import Findings, Function
from tritonlite.report.places import KernelSources, SourcePlace
from tritonlite.report.sections import distinct_diagnostics, placement_title, resources_text, sections
from tritonlite.version import VERSION

_MOST_DIFF_LINES = 4000


@dataclass(frozen=True)
class _KernelLine:
    anchor: str
    label: str
    text: str
    mentions: dict[str, str]
    """From the anchor of each section that speaks of the line to its title."""


class _KernelLines:
    """Notes the Python lines that the page links to, so that they can be listed at its end."""

    def __init__(self, sources: KernelSources) -> None:
        self._sources = sources
        self._lines: dict[tuple[str, int], _KernelLine] = {}

    def mention(self, python: PythonLine, anchor: str, title: str) -> _KernelLine:
        key = python.file, python.line
        if key not in self._lines:
            label, text = SourcePlace(None, python).python_label, self._sources.text_at(python)
            self._lines[key] = _KernelLine(f"python-{len(self._lines)}", label, text, {})
        self._lines[key].mentions[anchor] = title
        return self._lines[key]

    def in_order(self) -> list[_KernelLine]:
        return [self._lines[key] for key in sorted(self._lines)]


def _hues(function: Function) -> dict[str, int]:
    """By name, so that a buffer has one colour before and after."""
    hues: dict[str, int] = {}
    for placement in filter(None, (function.tmem.before, function.tmem.after)):
        for buffer in placement.buffers:
            hues.setdefault(buffer.name, len(hues))
    return hues


def _tmem_maps(function: Function) -> Iterator[tuple[str, Figure]]:
    placements = [placement for placement in (function.tmem.before, function.tmem.after) if placement]
    extent = max((max(p.allocated, p.columns, 32) for p in placements), default=0)
    for placement in placements:
        yield placement_title(placement), tmem_map(placement, extent, _hues(function))


def _figure(subject: object) -> Figure | None:
    match subject:
        case Schedule():
            return schedule_chart(subject)
        case TmaCopy():
            return tma_boxes(subject)
        case ConversionPlan():
            return traffic(subject)
        case SharedAccess():
            return bank_bars(subject)
        case _:
            return None


def _swatch(subject: object, hues: dict[str, int]) -> str:
    return hue(hues[subject.name]) if isinstance(subject, PlacedBuffer) else ""


def to_html(findings: Findings) -> str:
    environment = Environment(
        loader=PackageLoader("tritonlite.report", "page"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    run = findings.run
    return environment.get_template("report.html.jinja").render(
        version=VERSION,
        run=run,
        functions=[(f, sections(f), list(_tmem_maps(f)), _hues(f)) for f in findings.functions],
        verdict=findings.verdict,
        advice=findings.advice,
        resources_of=resources_text,
        diagnostics=distinct_diagnostics(findings),
        diffs=pass_diffs(run),
        most_diff_lines=_MOST_DIFF_LINES,
        kernel_lines=_KernelLines(KernelSources(run.file.name)),
        place_of=SourcePlace.of,
        figure_of=_figure,
        swatch_of=_swatch,
    )
